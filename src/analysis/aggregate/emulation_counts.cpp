#include "analysis/aggregate/emulation_counts.hpp"

#include "analysis/keys/code_lookup.hpp"

namespace kvmscope {

void EmulationCounts::add_failure(const Exit& exit, const EmulationFailure& failure, u64 times) {
  failures_ += times;
  std::optional<u64> address = exit.details.get(Detail::page);
  if (!address && exit.details.has(Detail::mmio))
    address = access_address(exit.details[Detail::mmio]);
  add_site({failure, exit.time, address, times, exit.vcpu.vm});
}

void EmulationCounts::add_site(const Site& site) {
  const auto instruction = instruction_key(site.failure.instruction);
  const std::array<u64, 4> key{site.failure.rip, instruction[0], instruction[1],
                               instruction[2] | u64{static_cast<u8>(site.failure.fault)} << 32};
  const u32 number = index_.find(key.data());
  if (number == FlatIndex::kAbsent) {
    if (sites_.size() == kMostSites) return;
    index_.add(key.data());
    return sites_.push_back(site);
  }
  Site& known = sites_[number];
  known.count += site.count;
  if (known.vm != site.vm) known.vm.reset();
  known.failure.outcome = std::max(known.failure.outcome, site.failure.outcome);
  if (site.first_time >= known.first_time) return;
  known.first_time = site.first_time;
  known.address = site.address;
}

void EmulationCounts::merge(const EmulationCounts& other) {
  attempts_ += other.attempts_;
  failures_ += other.failures_;
  for (const Site& site : other.sites_) add_site(site);
}

std::vector<EmulationCounts::Site> EmulationCounts::sites() const {
  std::vector<Site> sorted = sites_;
  std::stable_sort(sorted.begin(), sorted.end(), [](const Site& left, const Site& right) {
    return left.first_time < right.first_time;
  });
  return sorted;
}

}  // namespace kvmscope
