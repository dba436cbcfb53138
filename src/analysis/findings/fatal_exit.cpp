#include "analysis/findings/fatal_exit.hpp"

namespace kvmscope {
namespace {

constexpr u64 kExitsShown = 8;

facts::Incident::Manner manner_of(const Exit& exit) {
  using enum facts::Incident::Manner;
  if (exit.last_return.reason == vmm_reason::kShutdown) return triple_fault;
  if (exit.last_return.reason == vmm_reason::kFailEntry) return failed_entry;
  if (exit.last_return.reason == vmm_reason::kInternalError) return internal_error;
  if (exit.last_return.reason == vmm_reason::kFailedCall) return run_error;
  return exit.has_trait(trait::kShutdown) ? triple_fault : failed_entry;
}

std::optional<u64> accessed_address(const Exit& exit) {
  if (exit.details.has(Detail::page)) return exit.details[Detail::page];
  return exit.details.has(Detail::mmio) ? std::optional(access_address(exit.details[Detail::mmio]))
                                        : std::nullopt;
}

}  // namespace

bool FatalWatch::is_death(const Exit& exit, const FindingContext& context) {
  if (vmm_reason::is_deadly(exit.last_return.reason)) return true;
  if (exit.failed_in_vmm()) {
    // Some VMMs repair these at once. With such a one, a short wait only means that the trace has
    // ended before the next entry.
    const bool is_brief = (exit.is_timed ? exit.duration : exit.open_for) < kLongOpen;
    vmm_repairs_errors_ = vmm_repairs_errors_ || (is_brief && exit.guest_ran_again);
    return !is_brief || !vmm_repairs_errors_;
  }
  if (!exit.was_logged || !exit.has_trait(trait::kFatal) || exit.level == Level::l2) return false;
  // A nested guest's death is its own hypervisor's business, and does not always carry KVM's mark.
  // But the guest's own death would have gone to the VMM before it ran again.
  const bool would_show_vmm = context.coverage.has(EventKind::to_vmm) && exit.is_timed;
  return !exit.guest_ran_again || !(would_show_vmm || runs_nested_guests_);
}

void FatalWatch::note(std::optional<Incident>& incident, const Exit& exit, const History& history,
                      u64 times) const {
  if (!incident) {
    incident = Incident{exit};
    for (u64 steps = std::min(history.count(), kExitsShown); steps-- > 0;)
      incident->history.push_back(history.back(steps));
    for (const Injection& injection : injections_) {
      if (injection.exit_number + History::kLength > history.count())
        incident->exceptions.push_back(injection.exception);
    }
  }
  if (incident->count > 0) incident->life_before = exit.time - std::min(exit.time, incident->time);
  incident->count += times;
  incident->time = exit.time;
  incident->guest_ran_again = exit.guest_ran_again;
}

void FatalWatch::see(const Exit& exit, const History& history, const FindingContext& context,
                     u64 times) {
  runs_nested_guests_ = runs_nested_guests_ || exit.has_trait(trait::kEntersNested);
  if (exit.has_sign(sign::kException)) {
    if (injections_.size() == kExitsShown) injections_.pop_front();
    injections_.push_back({history.count(), exit.injected_exception});
  }
  if (exit.has_sign(sign::kDoubleFault) && exit.level != Level::l2)
    note(double_fault_, exit, history, times);
  if (is_death(exit, context)) {
    note(death_, exit, history, times);
  } else if (exit.level == Level::l2 && exit.has_trait(trait::kFatal) &&
             !exit.has_trait(trait::kShutdown)) {
    note(nested_failure_, exit, history, times);
  }
}

Finding FatalWatch::describe(FindingKind kind, const Incident& incident, bool has_recovered,
                             const FindingContext& context) {
  const Names& names = context.names;
  const Exit& exit = incident.exit;
  facts::Incident facts{exit.was_logged ? names.describe_reason(exit.reason).name : "",
                        names.locate(exit.rip), context.since_start(exit.time), incident.count};
  for (const u64 exception : incident.exceptions) {
    facts.exceptions.push_back(
        names.describe_detail(names.architecture().exception_detail, exception).value);
  }
  for (const BriefExit& brief : incident.history) {
    facts.exits.push_back({context.since_start(brief.time),
                           brief.is_timed ? std::optional(brief.duration) : std::nullopt,
                           names.describe_reason(brief.reason).name, brief.rip,
                           names.describe_detail(brief.cause, brief.detail)});
  }
  facts.has_recovered = has_recovered;
  facts.manner = manner_of(exit);
  facts.error = exit.last_return.error;
  if (facts.error != 0) facts.address = accessed_address(exit);
  const Architecture::Advice& advice = names.architecture().advice;
  facts.advice =
      facts.manner == facts::Incident::Manner::triple_fault ? advice.shutdown : advice.failed_entry;
  const Severity severity = kind == FindingKind::nested_failed_entry || has_recovered
                                ? Severity::note
                                : Severity::critical;
  return {kind, severity, names.identify(exit.vcpu), std::move(facts)};
}

void FatalWatch::report(const History& history, const Guest& guest, const FindingContext& context,
                        std::vector<Finding>& findings) {
  using enum FindingKind;
  for (const auto& [kind, incident] :
       {std::pair(fatal_exit, &death_), std::pair(double_fault, &double_fault_),
        std::pair(nested_failed_entry, &nested_failure_)}) {
    const auto one = std::exchange(*incident, std::nullopt);
    if (!one) continue;
    // A vCPU that runs after its death has been reset. After a double fault it runs to panic.
    const u64 since = end_of_probation(one->time, one->life_before);
    const bool has_run_on = kind == double_fault ? guest.has_run_on(since)
                                                 : std::max(guest.lived_at, history.back(0).time) >=
                                                       since + threshold::kLeastLoss;
    const bool has_recovered = kind != nested_failed_entry && context.coverage.has_clock &&
                               one->guest_ran_again && has_run_on;
    findings.push_back(describe(kind, *one, has_recovered, context));
  }
}

}  // namespace kvmscope
