// What the words of all kinds of finding share.
#pragma once

#include <cstring>

#include "base/text.hpp"
#include "reports/common/origin.hpp"
#include "reports/common/suggested_command.hpp"
#include "reports/findings/words.hpp"

namespace kvmscope::finding_words {

inline Value text_or_null(std::string_view text) {
  return text.empty() ? Value{} : Value{std::string(text)};
}
template <typename Number>
Value number_or_null(std::optional<Number> number) {
  return number ? Value{u64{*number}} : Value{};
}

inline std::string errno_name(u32 error) {
  const char* name = strerrorname_np(static_cast<int>(error));
  return name != nullptr ? name : fmt::format("error {}", error);
}
// " at 1.20s", or nothing without a clock. The start of `top` is no moment to count from.
inline std::string at_time(std::optional<u64> time, const Report& report) {
  if (!time) return "";
  return " at " + (report.live ? describe_moment(report.trace, *time) : format_duration(*time));
}

// "0x104f", or "0x104f (poll+0x3)".
inline std::string describe(const facts::Rip& rip) {
  return rip.symbol.empty() ? hex(rip.address) : fmt::format("{:#x} ({})", rip.address, rip.symbol);
}

// "vCPU 0 of web (thread 135)".
inline std::string describe(const VcpuName& who) {
  std::string name = who.vcpu ? fmt::format("vCPU {}", *who.vcpu) : "A vCPU";
  return who.thread ? fmt::format("{} of {} (thread {})", name, who.vm, *who.thread) : name;
}

// The evidence that says which vCPU is meant, and then the rest.
inline NamedValues evidence_about(const VcpuName& who, const NamedValues& rest) {
  NamedValues values{{"vm", who.vm},
                     {"vcpu", number_or_null(who.vcpu)},
                     {"kvm_id", number_or_null(who.kvm_id)},
                     {"thread", number_or_null(who.thread)}};
  values.insert(values.end(), rest.begin(), rest.end());
  return values;
}

// The start of a command that lists this vCPU's exits.
inline std::string events_command(const VcpuName& who, const Report& report) {
  return suggested_command("events", report.trace) +
         (who.thread ? fmt::format(" --where thread={}", *who.thread) : "");
}

// One for each kind of facts. They leave the kind and the severity to the caller.
FindingWords word(const facts::Incident& incident, const Finding& finding, const Report& report);
FindingWords word(const facts::Crash& crash, const Finding& finding, const Report& report);
FindingWords word(const facts::Reset& reset, const Finding& finding, const Report& report);
FindingWords word(const facts::Hang& hang, const Finding& finding, const Report& report);
FindingWords word(const facts::Loop& loop, const Finding& finding, const Report& report);
FindingWords word(const FailedInstruction& failed, const Finding& finding, const Report& report);
FindingWords word(const facts::Refusal& refusal, const Finding& finding, const Report& report);
FindingWords word(const facts::Pattern& pattern, const Finding& finding, const Report& report);
FindingWords word(const facts::LostTime& lost, const Finding& finding, const Report& report);
FindingWords word(const facts::Stalls& stalls, const Finding& finding, const Report& report);
FindingWords word(const facts::Kept& kept, const Finding& finding, const Report& report);

}  // namespace kvmscope::finding_words
