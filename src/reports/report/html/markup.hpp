// What the parts of the page share. All text from a trace goes through escape().
#pragma once

#include <string>

#include "model/report.hpp"

namespace kvmscope {

// Safe as content and inside quotes. To bound the page, it cuts a text that is far longer than any
// real name or message.
std::string escape(std::string_view text, size_t most_width = 2000);
// All that comes before and after a page's content. The script needs a table with the id "exits".
std::string page_start(std::string_view title);
std::string page_end();
std::string warning_boxes(const std::vector<Warning>& warnings);
// A legend's entry. `colour` is a class of the style sheet.
std::string swatch(std::string_view colour, std::string_view escaped_label);

// The latencies whose nanoseconds have `bits` bits: "1.02us to 2.05us".
std::string describe_octave(size_t bits);

// The report gives these three their marks and their time of day.
std::string lost_time_chart(const VmAccount& account, const Report& report, std::string_view id);
std::string rate_chart(const Activity& activity, const Report& report);
std::string heat_map(const Activity& activity, const Report& report);
std::string verdict_boxes(const Report& report);
std::string account_bars(const Report& report);
std::string vcpu_table(const Report& report);
std::string exit_table(const Report& report);

}  // namespace kvmscope
