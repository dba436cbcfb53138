#include "analysis/findings/refused_msr.hpp"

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
    const Names& names = context.names;
    const bool is_grave = refusal.was_last_act || refusal.count >= kManyRefusals;
    findings.push_back(
        {FindingKind::refused_msr, is_grave ? Severity::warning : Severity::note,
         names.identify(refusal.vcpu),
         facts::Refusal{access_address(key.second),
                        names.describe_detail(key.first, key.second).name,
                        access_is_write(key.second), names.locate(refusal.rip), refusal.count,
                        refusal.was_last_act, names.architecture().advice.refused_register}});
  }
}

}  // namespace kvmscope
