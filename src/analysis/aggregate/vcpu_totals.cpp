#include "analysis/aggregate/vcpu_totals.hpp"

#include <set>

namespace kvmscope {

void VcpuTotals::Entry::merge(const Entry& other) {
  vcpu.number = std::min(vcpu.number, other.vcpu.number);
  vcpu.kvm_id = std::min(vcpu.kvm_id, other.vcpu.kvm_id);
  has_run = has_run || other.has_run;
  exits += other.exits;
  emulations += other.emulations;
  failures += other.failures;
  time += other.time;
  user += other.user;
  runqueue += other.runqueue;
  silent += other.silent;
}

VcpuTotals::Entry& VcpuTotals::find_or_add(const VcpuThread& vcpu) {
  const auto [place, is_new] = positions_.try_emplace({vcpu.vm, vcpu.thread, vcpu.serial},
                                                      static_cast<u32>(entries_.size()));
  if (is_new) entries_.push_back({vcpu});
  if (vcpu.index >= recent_.size()) recent_.resize(vcpu.index + 1);
  recent_[vcpu.index] = {vcpu.serial, place->second};
  return entries_[place->second];
}

void VcpuTotals::merge(const VcpuTotals& other, size_t most_vms) {
  std::set<u32> vms;
  for (const Entry& entry : entries_) vms.insert(entry.vcpu.vm);
  vms.erase(kOtherVms);
  for (const Entry* theirs : other.entries()) {
    const Entry& entry = *theirs;
    const bool fits = vms.contains(entry.vcpu.vm) || vms.size() < most_vms;
    if (fits) vms.insert(entry.vcpu.vm);
    find_or_add(fits ? entry.vcpu : VcpuThread{.vm = kOtherVms}).merge(entry);
  }
}

void VcpuTotals::keep_vms(const std::function<bool(u32 vm)>& keep) {
  for (const Entry& entry : std::exchange(*this, VcpuTotals()).entries_) {
    if (entry.vcpu.vm == kOtherVms || keep(entry.vcpu.vm)) find_or_add(entry.vcpu) = entry;
  }
}

std::vector<const VcpuTotals::Entry*> VcpuTotals::entries() const {
  std::vector<const Entry*> sorted;
  sorted.reserve(entries_.size());
  for (const auto& [order, position] : positions_) sorted.push_back(&entries_[position]);
  return sorted;
}

}  // namespace kvmscope
