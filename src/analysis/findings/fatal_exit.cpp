#include "analysis/findings/fatal_exit.hpp"

#include <cstring>

#include "base/text.hpp"

namespace kvmscope {
namespace {

constexpr u64 kExitsShown = 8;

struct Manner {
  std::string_view name;
  std::string_view what;
  std::string_view advice;
};

constexpr Manner kInternalError{"internal_error", "stopped on a KVM internal error",
                                "The VMM's log has the suberror and the registers"};

constexpr Manner kRunError{
    "run_error", "could not be run",
    "The VMM's log has the registers. With EFAULT the host could not map the guest's memory there: "
    "check what backs it, such as a full hugetlbfs or tmpfs, a file that was cut short, or a "
    "passed-through device that is switched off"};

Manner manner_of(const Exit& exit, const Architecture::Advice& advice) {
  const Manner triple_fault{"triple_fault", "triple-faulted", advice.shutdown};
  const Manner failed_entry{"failed_entry", "could not be entered", advice.failed_entry};
  if (exit.last_return.reason == vmm_reason::kShutdown) return triple_fault;
  if (exit.last_return.reason == vmm_reason::kFailEntry) return failed_entry;
  if (exit.last_return.reason == vmm_reason::kInternalError) return kInternalError;
  if (exit.last_return.reason == vmm_reason::kFailedCall) return kRunError;
  return exit.has_trait(trait::kShutdown) ? triple_fault : failed_entry;
}

std::string errno_name(u32 error) {
  const char* name = strerrorname_np(static_cast<int>(error));
  return name != nullptr ? name : fmt::format("error {}", error);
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
  incident->count += times;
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

Finding FatalWatch::describe(std::string_view kind, std::string_view what, std::string_view advice,
                             const Incident& incident, const FindingContext& context) {
  const Names& names = context.names;
  const Exit& exit = incident.exit;
  const std::string reason = exit.was_logged ? names.describe_reason(exit.reason).name : "";
  const u64 time = context.since_start(exit.time);
  std::vector<std::string> exceptions;
  exceptions.reserve(incident.exceptions.size());
  for (const u64 exception : incident.exceptions)
    exceptions.push_back(
        names.describe_detail(names.architecture().exception_detail, exception).value);
  Finding finding{
      std::string(kind), Severity::critical,
      fmt::format(
          "{} {}{}{}{}.{}", names.describe_vcpu(exit.vcpu), what,
          context.clock_is_time ? " at " + format_duration(time) : "",
          exit.was_logged ? fmt::format(": {} at {}", reason, names.describe_rip(exit.rip)) : "",
          incident.count > 1 ? fmt::format(" (the first of {})", format_count(incident.count)) : "",
          exceptions.empty() ? "" : " KVM had injected " + join(exceptions, ", then ") + "."),
      fmt::format("{}. For the events: {} --last 20", advice, context.events_command(exit.vcpu)),
      context.identify(exit.vcpu)};
  finding.evidence.insert(finding.evidence.end(),
                          {{"reason", text_or_null(reason)},
                           {"rip", exit.was_logged ? hex(exit.rip) : Value{}},
                           {"time_ns", context.clock_is_time ? time : Value{}},
                           {"count", incident.count},
                           {"exceptions", text_or_null(join(exceptions, " "))}});
  for (const BriefExit& brief : incident.history) {
    finding.exits.push_back(
        {context.clock_is_time ? std::optional(context.since_start(brief.time)) : std::nullopt,
         brief.is_timed ? std::optional(brief.duration) : std::nullopt,
         names.describe_reason(brief.reason).name, brief.rip,
         names.describe_detail(brief.cause, brief.detail)});
  }
  return finding;
}

void FatalWatch::report(const FindingContext& context, std::vector<Finding>& findings) {
  if (const auto death = std::exchange(death_, std::nullopt)) {
    const Manner manner = manner_of(death->exit, context.names.architecture().advice);
    const u32 error = death->exit.last_return.error;
    const auto address = error != 0 ? accessed_address(death->exit) : std::nullopt;
    const std::string what =
        error == 0 ? std::string(manner.what)
                   : fmt::format("{}, since KVM_RUN failed with {}{},", manner.what,
                                 errno_name(error), address ? " on address " + hex(*address) : "");
    Finding& finding =
        findings.emplace_back(describe("fatal_exit", what, manner.advice, *death, context));
    finding.evidence.insert(finding.evidence.end(),
                            {{"cause", std::string(manner.name)},
                             {"errno", error != 0 ? errno_name(error) : Value{}},
                             {"address", address ? hex(*address) : Value{}}});
  }
  if (const auto fault = std::exchange(double_fault_, std::nullopt)) {
    findings.push_back(describe("double_fault", "double-faulted",
                                "The guest could not deliver the exception before it. Check for an "
                                "overflow of its kernel stack, and read its console",
                                *fault, context));
  }
  if (const auto failure = std::exchange(nested_failure_, std::nullopt)) {
    findings.push_back(describe("nested_failed_entry", "could not enter its nested guest",
                                "The processor refused the state that the guest's hypervisor gave "
                                "it. Read that hypervisor's log",
                                *failure, context));
    findings.back().severity = Severity::note;
  }
}

}  // namespace kvmscope
