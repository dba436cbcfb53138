// The words for a guest that crashed, or that KVM failed.
#include "reports/findings/parts.hpp"

namespace kvmscope::finding_words {
namespace {

struct Deed {
  std::string_view name;
  std::string_view what;
  std::string_view advice;  // empty: the architecture's
};

// In the order of facts::Incident::Manner.
constexpr auto kDeaths = std::to_array<Deed>({
    {"triple_fault", "triple-faulted", ""},
    {"failed_entry", "could not be entered", ""},
    {"internal_error", "stopped on a KVM internal error",
     "The VMM's log has the suberror and the registers"},
    {"run_error", "could not be run",
     "The VMM's log has the registers. With EFAULT the host could not map the guest's memory "
     "there: check what backs it, such as a full hugetlbfs or tmpfs, a file that was cut short, or "
     "a passed-through device that is switched off"},
});
constexpr Deed kDoubleFault{"", "double-faulted",
                            "The guest could not deliver the exception before it. Check for an "
                            "overflow of its kernel stack, and read its console"};
constexpr Deed kNestedFailure{"", "could not enter its nested guest",
                              "The processor refused the state that the guest's hypervisor gave "
                              "it. Read that hypervisor's log"};

std::string_view outcome_in_words(std::string_view outcome) {
  if (outcome == "guest_ud") return "The guest got #UD.";
  if (outcome == "guest_gp") return "The guest got #GP.";
  if (outcome == "vmm_error") return "The VMM got an internal error.";
  return outcome == "left_to_vmm" ? "KVM left it to the VMM."
                                  : "The trace does not show what came of it.";
}

}  // namespace

FindingWords word(const facts::Incident& incident, const Finding& finding, const Report& report) {
  const bool is_death = finding.kind == FindingKind::fatal_exit;
  const Deed& deed = is_death ? kDeaths[static_cast<u8>(incident.manner)]
                     : finding.kind == FindingKind::double_fault ? kDoubleFault
                                                                 : kNestedFailure;
  std::string what(deed.what);
  if (is_death && incident.error != 0) {
    what += fmt::format(", since KVM_RUN failed with {}{},", errno_name(incident.error),
                        incident.address ? " on address " + hex(*incident.address) : "");
  }
  const bool has_exit = !incident.reason.empty();
  FindingWords words{
      .message = fmt::format(
          "{} {}{}{}{}.{}{}", describe(finding.who), what, at_time(incident.time, report),
          has_exit ? fmt::format(": {} at {}", incident.reason, describe(incident.rip)) : "",
          incident.count > 1 ? fmt::format(" (the first of {})", format_count(incident.count)) : "",
          incident.exceptions.empty()
              ? ""
              : " KVM had injected " + join(incident.exceptions, ", then ") + ".",
          incident.has_recovered ? " The guest ran on." : ""),
      .next_step = fmt::format("{}. For the events: {} --last 20",
                               deed.advice.empty() ? incident.advice : deed.advice,
                               events_command(finding.who, report)),
      .evidence =
          evidence_about(finding.who, {{"reason", text_or_null(incident.reason)},
                                       {"rip", has_exit ? hex(incident.rip.address) : Value{}},
                                       {"time_ns", number_or_null(incident.time)},
                                       {"count", incident.count},
                                       {"exceptions", text_or_null(join(incident.exceptions, " "))},
                                       {"recovered", incident.has_recovered}}),
      .exits = incident.exits};
  if (!is_death) return words;
  words.evidence.insert(words.evidence.end(),
                        {{"cause", std::string(deed.name)},
                         {"errno", incident.error != 0 ? errno_name(incident.error) : Value{}},
                         {"address", incident.address ? hex(*incident.address) : Value{}}});
  return words;
}

FindingWords word(const FailedInstruction& failed, const Finding& /*finding*/,
                  const Report& report) {
  std::string access;
  if (failed.address) {
    access = fmt::format(", accessing {:#x}{}", *failed.address,
                         failed.device.empty() ? "" : " (" + failed.device + ")");
  }
  std::string what = "emulate an instruction";
  std::string_view advice =
      "KVM emulates only simple instructions. If this one touches a device, make the guest use "
      "plain loads and stores, or check whether that memory should be RAM";
  if (failed.cause == "page_walk") {
    what = "fetch the instruction, because the walk of the guest's page tables failed,";
    advice =
        "The instruction is not to blame. Check that the guest's page tables are valid and lie "
        "in RAM, and that the rip is mapped";
  } else if (failed.cause == "no_syndrome") {
    what = "emulate an access that has no valid syndrome,";
    advice =
        "The processor does not describe accesses of several registers, with write-back, or by "
        "vector instructions. Make the guest use a plain load or store on this device";
  } else if (!failed.assembly.empty()) {
    what = "emulate `" + failed.assembly + (failed.guessed ? "` (guessed)" : "`");
  }
  return {
      .message = fmt::format("KVM failed {} to {} at {}{}{}. {}", count_of(failed.count, "time"),
                             what, describe(facts::Rip{failed.rip, failed.symbol}),
                             failed.vm.empty() ? "" : " in " + failed.vm, access,
                             outcome_in_words(failed.outcome)),
      .next_step = fmt::format("{}. For the events: {} --where rip={:#x} --last 1", advice,
                               suggested_command("events", report.trace), failed.rip),
      .evidence = {{"vm", text_or_null(failed.vm)},
                   {"count", failed.count},
                   {"rip", hex(failed.rip)},
                   {"asm", text_or_null(failed.assembly)},
                   {"guessed", failed.guessed},
                   {"address", failed.address ? hex(*failed.address) : Value{}},
                   {"cause", failed.cause},
                   {"outcome", text_or_null(failed.outcome)}}};
}

FindingWords word(const facts::Refusal& refusal, const Finding& finding, const Report& /*report*/) {
  return {.message = fmt::format(
              "KVM refused {} MSR {:#x}{} {}, last for {} at {}. The guest got #GP, and {}.",
              refusal.is_write ? "to write" : "to read", refusal.number,
              refusal.name.empty() ? "" : " (" + refusal.name + ")",
              count_of(refusal.count, "time"), describe(finding.who), describe(refusal.rip),
              refusal.was_last_act ? "stopped there" : "went on"),
          .next_step =
              finding.severity != Severity::note
                  ? fmt::format("{}.", refusal.advice)
                  : "Nothing, unless the guest misbehaves: guests probe for MSRs as they boot.",
          .evidence = evidence_about(finding.who, {{"msr", hex(refusal.number)},
                                                   {"name", text_or_null(refusal.name)},
                                                   {"write", refusal.is_write},
                                                   {"rip", hex(refusal.rip.address)},
                                                   {"count", refusal.count}})};
}

}  // namespace kvmscope::finding_words
