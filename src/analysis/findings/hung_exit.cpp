#include "analysis/findings/hung_exit.hpp"

namespace kvmscope {
namespace {

facts::Hang::Excuse excuse_for(const StillOpen& open, const Coverage& coverage) {
  using enum facts::Hang::Excuse;
  const u32 last_return = open.exit.last_return.reason;
  if (open.state == State::blocked || open.state == State::runqueue) return none;
  if (last_return == vmm_reason::kSignal || last_return == vmm_reason::kSystemEvent) return stopped;
  if (open.thread_has_ended) return ended;
  if (open.state == State::unknown && !coverage.has(EventKind::thread_end) && !open.in_vmm)
    return may_have_ended;
  // A vCPU that gets an INIT sleeps in the kernel until it is started again.
  return open.exit.has_trait(trait::kAsync) && !open.in_vmm ? may_await_start : none;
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
    facts::Hang hang{exit.was_logged ? context.names.summarize(exit) : ExitSummary{}, open.in_vmm,
                     open.thread_has_ended, open.state, excuse_for(open, context.coverage)};
    hang.exit.time = context.since_start(exit.time);
    hang.exit.duration = exit.open_for;
    findings.push_back(
        {FindingKind::hung_exit,
         hang.excuse == facts::Hang::Excuse::none ? Severity::critical : Severity::note,
         context.names.identify(exit.vcpu), hang});
  }
}

}  // namespace kvmscope
