// The words for what a guest says of its own crash, and for its resets.
#include "reports/findings/parts.hpp"

namespace kvmscope::finding_words {
namespace {

std::string stop_code_in_words(const facts::Crash& crash) {
  if (crash.stop_code.value_or(0) == 0) return "";
  return fmt::format(", with stop code {:#x}{}", *crash.stop_code,
                     crash.stop_name.empty() ? "" : " (" + crash.stop_name + ")");
}

}  // namespace

FindingWords word(const facts::Crash& crash, const Finding& finding, const Report& report) {
  std::vector<std::string> signs;
  std::string evidence;
  const auto add = [&](bool holds, std::string_view sign, const std::string& sentence) {
    if (!holds) return;
    signs.emplace_back(sign);
    evidence += " " + sentence + ".";
  };
  add(!crash.line.empty(), "console", fmt::format("Its console says \"{}\"", crash.line));
  add(crash.by_pvpanic, "pvpanic", "It wrote to its pvpanic device");
  add(crash.by_hyper_v, "hyper_v", "It wrote to Hyper-V's crash MSRs" + stop_code_in_words(crash));
  add(crash.by_system_event && !crash.by_hyper_v, "system_event",
      "KVM passed that on to the VMM as a system event");
  add(crash.by_stopping, "stopped",
      "It switched its interrupt controller off and nothing in the guest has run since, as when a "
      "kernel panics or halts");
  const std::string_view outcome = !crash.has_recovered ? ""
                                   : crash.was_reset    ? ", and the guest was reset and ran on"
                                                        : ", but the guest carried on";
  return {
      .message = fmt::format(
          "{} {}{}{}{}.{}", describe(finding.who),
          crash.by_stopping ? "stopped the guest" : "reported a crash", at_time(crash.time, report),
          crash.count > 1 ? fmt::format(" (the last of {})", format_count(crash.count)) : "",
          outcome, evidence),
      .next_step = crash.line.empty()
                       ? "Read the guest's screen or its crash dump. Before a reset, virsh dump "
                         "--memory-only saves its memory."
                       : fmt::format("Read all that it printed: {} --console --vm {}",
                                     suggested_command("events", report.trace),
                                     as_shell_word(finding.who.vm)),
      .evidence = evidence_about(finding.who,
                                 {{"time_ns", number_or_null(crash.time)},
                                  {"count", crash.count},
                                  {"signs", join(signs, " ")},
                                  {"line", text_or_null(crash.line)},
                                  {"stop_code", crash.stop_code ? hex(*crash.stop_code) : Value{}},
                                  {"stop_name", text_or_null(crash.stop_name)},
                                  {"recovered", crash.has_recovered}})};
}

FindingWords word(const facts::Reset& reset, const Finding& finding, const Report& report) {
  return {.message = fmt::format(
              "{} {}{}{}.", finding.who.vm,
              reset.was_asked_for ? "asked for a reset" : "was reset, and ran its firmware again",
              at_time(reset.time, report),
              reset.count > 1 ? fmt::format(" (the first of {})", format_count(reset.count)) : ""),
          .next_step =
              "Nothing, if it was meant to reboot. Otherwise read the guest's log and the "
              "VMM's, which also tells of a watchdog.",
          .evidence = evidence_about(finding.who, {{"time_ns", number_or_null(reset.time)},
                                                   {"count", reset.count},
                                                   {"asked_for", reset.was_asked_for}})};
}

}  // namespace kvmscope::finding_words
