#include "analysis/findings/emulation_failure.hpp"

#include "base/text.hpp"
#include "base/units.hpp"

namespace kvmscope {
namespace {

struct OutcomeWords {
  std::string_view name;
  std::string_view sentence;
};

constexpr auto kOutcomes = std::to_array<OutcomeWords>({
    {"", "The trace does not show what came of it."},
    {"guest_ud", "The guest got #UD."},
    {"guest_gp", "The guest got #GP."},
    {"vmm_error", "The VMM got an internal error."},
    {"left_to_vmm", "KVM left it to the VMM."},
});

Finding finding_for(const FailedInstruction& failed, const FindingContext& context) {
  const Names& names = context.names;
  std::string access;
  if (failed.address) {
    const std::string device =
        names.describe_detail(Detail::mmio, make_access(*failed.address, false)).name;
    access = fmt::format(", accessing {:#x}{}", *failed.address,
                         device.empty() ? "" : " (" + device + ")");
  }
  const auto* outcome = std::find_if(kOutcomes.begin(), kOutcomes.end(), [&](const auto& words) {
    return words.name == failed.outcome;
  });
  std::string what = "emulate an instruction";
  std::string_view advice =
      "KVM emulates only simple instructions. If this one touches a device, make the guest use "
      "plain "
      "loads and stores, or check whether that memory should be RAM";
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
  return {"emulation_failure",
          Severity::warning,
          fmt::format("KVM failed {} to {} at {}{}{}. {}", count_of(failed.count, "time"), what,
                      names.describe_rip(failed.rip), failed.vm.empty() ? "" : " in " + failed.vm,
                      access, outcome->sentence),
          fmt::format("{}. For the events: {} --where rip={:#x} --last 1", advice,
                      suggested_command("events", context.info), failed.rip),
          {{"vm", text_or_null(failed.vm)},
           {"count", failed.count},
           {"rip", hex(failed.rip)},
           {"asm", text_or_null(failed.assembly)},
           {"guessed", failed.guessed},
           {"address", text_or_null(failed.address ? hex(*failed.address) : "")},
           {"cause", failed.cause},
           {"outcome", text_or_null(failed.outcome)}}};
}

}  // namespace

void report_emulation_failures(const EmulationSummary& emulation, const FindingContext& context,
                               std::vector<Finding>& findings) {
  for (const FailedInstruction& failed : emulation.failed)
    findings.push_back(finding_for(failed, context));
}

}  // namespace kvmscope
