// Words that the text, the screen and the page share.
#pragma once

#include "model/report.hpp"

namespace kvmscope {

std::string describe_trace(const TraceSummary& trace);
// The first few, and "and 3 more".
std::string list_vms(std::vector<std::string> vms);
// The values that apply, with spaces between.
std::string join_values(const std::vector<Label>& key);
std::string describe_vcpu_time(const VcpuTime& time);
std::string describe_open_exit(const OpenExit& open);
// "with no entry", for one of kUntimedNames.
std::string_view describe_untimed(std::string_view cause);
// "61.0% guest, 2.1% steal, 30.2% halted".
std::string describe_vm_time(const VmAccount& account, const Coverage& coverage);
// At most a few of each kind, so that one kind does not hide the others. JSON has them all.
std::vector<const Finding*> findings_to_show(const std::vector<Finding>& findings);
// The gravest come first, and of the slow ones those that lose the largest share.
std::vector<const VmAccount*> slowest_first(const std::vector<VmAccount>& accounts);
// A row's share of the time that was not idle.
std::string busy_share(const Stats& stats, const Stats& total);
// The figures from which the total's line takes its latencies.
const Stats& headline_latencies(const Report& report);
// Says that those leave out the halts. Empty if none is timed.
std::string describe_left_out_halts(const Report& report);
// "10:42:07Z", from nanoseconds since 1970.
std::string clock_reading(u64 time);
std::string upper_case(std::string text);
// A command that ends the step gets lines of its own, joined by backslashes, so that it can be
// pasted.
std::vector<std::string> next_step_lines(std::string_view step, size_t width);

}  // namespace kvmscope
