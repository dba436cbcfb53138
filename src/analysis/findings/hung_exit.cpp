#include "analysis/findings/hung_exit.hpp"

#include "base/text.hpp"
#include "base/units.hpp"

namespace kvmscope {
namespace {

// Why the exit may be harmless, or nothing.
std::string_view innocent_reading(const StillOpen& open, Coverage coverage) {
  const Exit& exit = open.exit;
  const u32 last_return = exit.last_return.reason;
  if (open.state == State::blocked || open.state == State::runqueue) return "";
  if (last_return == vmm_reason::kSignal || last_return == vmm_reason::kSystemEvent)
    return "The VMM stopped it, as for a pause, a snapshot or a shutdown.";
  if (open.thread_has_ended)
    return "Its thread then ended, so the VMM may only have been shutting down.";
  if (open.state == State::unknown && !coverage.has(EventKind::thread_end) && !open.in_vmm)
    return "Its thread may also have ended, which this trace cannot show.";
  // A vCPU that gets an INIT sleeps in the kernel until it is started again.
  if (exit.has_trait(trait::kAsync) && !open.in_vmm)
    return "It may have been paused, or be waiting to be started.";
  return "";
}

}  // namespace

void report_hung_exits(const std::vector<StillOpen>& open_exits, const FindingContext& context,
                       std::vector<Finding>& findings) {
  for (const StillOpen& open : open_exits) {
    const Exit& exit = open.exit;
    // A death has its own finding. A thread that ends after a signal was stopped on purpose.
    if (exit.failed_in_vmm() || exit.has_trait(trait::kFatal) ||
        (open.thread_has_ended && exit.last_return.reason == vmm_reason::kSignal))
      continue;
    const ExitSummary summary = context.names.summarize(exit);
    const std::string_view excuse = innocent_reading(open, context.coverage);
    const std::string_view doing = open.state == State::sleeping   ? ", asleep"
                                   : open.state == State::blocked  ? ", blocked"
                                   : open.state == State::runqueue ? ", waiting for a CPU"
                                   : open.state == State::unknown  ? ""
                                                                   : ", on a CPU";
    NamedValues evidence = context.identify(exit.vcpu);
    evidence.insert(
        evidence.end(),
        {{"reason", summary.reason},
         {"detail", text_or_null(summary.detail.value)},
         {"rip", hex(exit.rip)},
         {"time_ns", context.since_start(exit.time)},
         {"age_ns", exit.open_for},
         {"in_vmm", open.in_vmm},
         {"state", open.state == State::unknown ? Value{} : std::string(name_of(open.state))}});
    findings.push_back(
        {"hung_exit", excuse.empty() ? Severity::critical : Severity::note,
         fmt::format("{} {} in one {} exit{} for {}{}{}.{}{}",
                     context.names.describe_vcpu(exit.vcpu),
                     open.thread_has_ended ? "was" : "has been", summary.reason,
                     summary.detail.value.empty() ? "" : " (" + summary.detail.value + ")",
                     format_duration(exit.open_for), open.in_vmm ? ", in the VMM" : "", doing,
                     excuse.empty() ? "" : " ", excuse),
         fmt::format("See where it waits: cat /proc/{}/stack{}. For the events: {} --last 1",
                     known_thread(exit.vcpu) ? std::to_string(exit.vcpu.thread) : "THREAD",
                     open.in_vmm ? ", and the VMM's own backtrace" : "",
                     context.events_command(exit.vcpu)),
         std::move(evidence)});
  }
}

}  // namespace kvmscope
