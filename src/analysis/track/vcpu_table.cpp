#include "analysis/track/vcpu_table.hpp"

#include "base/limits.hpp"

namespace kvmscope {

[[gnu::cold]] Vcpu& VcpuTable::add(const Event& event) {
  if (vcpus_.size() == limits::kVcpuThreads) {
    fail("the trace has more than {} live vCPU threads; it is probably damaged",
         limits::kVcpuThreads);
  }
  if (free_indexes_.empty()) free_indexes_.push_back(static_cast<u32>(vcpus_.size()));
  directory_.meet_vcpu_thread(event.thread);
  Vcpu& vcpu = vcpus_.add(event.thread);
  VcpuThread& who = vcpu.exit.vcpu = directory_.identify(event.thread);
  who.serial = ++latest_serial_;
  who.index = free_indexes_.back();
  free_indexes_.pop_back();
  Thread& thread = timelines_.follow_vcpu(event);
  vcpu.clock.start(context_, thread, vcpu.exit, event.time);
  awake_.insert(event.thread);
  by_vm_[who.vm].push_back(&thread);
  return vcpu;
}

void VcpuTable::erase(const Vcpu& vcpu) {
  const VcpuThread who = vcpu.exit.vcpu;
  std::erase(by_vm_.at(who.vm), &vcpu.clock.thread());
  if (by_vm_.at(who.vm).empty()) by_vm_.erase(who.vm);
  free_indexes_.push_back(who.index);
  awake_.erase(who.thread);
  vcpus_.erase(who.thread);
}

std::vector<Vcpu*> VcpuTable::awake() const {
  std::vector<Vcpu*> vcpus;
  vcpus.reserve(awake_.size());
  for (const u32 id : awake_) vcpus.push_back(find(id));
  std::ranges::stable_sort(vcpus, {}, [](const Vcpu* vcpu) { return vcpu->exit.time; });
  return vcpus;
}

void VcpuTable::let_silent_ones_rest(Span interval) {
  interval_start_ = interval.end;
  if (vcpus_.size() <= kMostAwake) return;
  std::erase_if(awake_, [&](u32 id) {
    Vcpu& vcpu = *find(id);
    vcpu.is_dormant = vcpu.clock.thread().seen < interval.start && !vcpu.exit.failed_in_vmm();
    return vcpu.is_dormant;
  });
}

// Its time in the intervals that have been reported is left out.
[[gnu::cold]] void VcpuTable::wake(Vcpu& vcpu) {
  if (!std::exchange(vcpu.is_dormant, false)) return;
  vcpu.clock.skip_until(interval_start_);
  awake_.insert(vcpu.exit.vcpu.thread);
}

void VcpuTable::wake_all() {
  for (auto& [id, vcpu] : vcpus_) wake(vcpu);
}

}  // namespace kvmscope
