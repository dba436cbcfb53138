#include "analysis/findings/refused_msr.hpp"

#include "base/text.hpp"
#include "base/units.hpp"

namespace kvmscope {
namespace {

constexpr size_t kMostRefusedRegisters = 1000;
// More than any guest probes one register, even on each of hundreds of vCPUs.
constexpr u64 kManyRefusals = 1000;
constexpr u64 kJustBeforeDeath = 10 * kMillisecond;

}  // namespace

void RefusalWatch::see(const Exit& exit, u64 times) {
  const std::pair key(exit.details.cause(), exit.details.cause_value());
  if (refusals_.size() == kMostRefusedRegisters && !refusals_.contains(key)) return;
  Refusal& refusal = refusals_[key];
  refusal = {exit.vcpu, exit.time, exit.rip, refusal.count + times, !exit.guest_ran_again};
}

void RefusalWatch::see_death(const Exit& exit) {
  for (auto& [key, refusal] : refusals_) {
    if (refusal.vcpu.serial == exit.vcpu.serial && refusal.time + kJustBeforeDeath >= exit.time)
      refusal.was_last_act = true;
  }
}

void RefusalWatch::report(const FindingContext& context, std::vector<Finding>& findings) const {
  for (const auto& [key, refusal] : refusals_) {
    const Label label = context.names.describe_detail(key.first, key.second);
    const std::string number = hex(access_address(key.second));
    const bool is_write = access_is_write(key.second);
    const bool is_grave = refusal.was_last_act || refusal.count >= kManyRefusals;
    NamedValues evidence = context.identify(refusal.vcpu);
    evidence.insert(evidence.end(), {{"msr", number},
                                     {"name", text_or_null(label.name)},
                                     {"write", is_write},
                                     {"rip", hex(refusal.rip)},
                                     {"count", refusal.count}});
    findings.push_back(
        {"refused_msr", is_grave ? Severity::warning : Severity::note,
         fmt::format("KVM refused {} MSR {}{} {}, last for {} at {}. The guest got #GP, and {}.",
                     is_write ? "to write" : "to read", number,
                     label.name.empty() ? "" : " (" + label.name + ")",
                     count_of(refusal.count, "time"), context.names.describe_vcpu(refusal.vcpu),
                     context.names.describe_rip(refusal.rip),
                     refusal.was_last_act ? "stopped there" : "went on"),
         is_grave ? fmt::format("{}.", context.names.architecture().advice.refused_register)
                  : "Nothing, unless the guest misbehaves: guests probe for MSRs as they boot.",
         std::move(evidence)});
  }
}

}  // namespace kvmscope
