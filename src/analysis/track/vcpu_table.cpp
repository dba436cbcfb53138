#include "analysis/track/vcpu_table.hpp"

#include "base/limits.hpp"

namespace kvmscope {

VcpuThread VcpuTable::identify(u32 thread) {
  if (free_indexes_.empty()) free_indexes_.push_back(indexes_++);
  directory_.meet_vcpu_thread(thread);
  VcpuThread who = directory_.identify(thread);
  who.serial = ++latest_serial_;
  who.index = free_indexes_.back();
  free_indexes_.pop_back();
  return who;
}

[[gnu::cold]] Vcpu& VcpuTable::add(const Event& event) {
  if (vcpus_.size() == limits::kVcpuThreads) {
    fail("the trace has more than {} live vCPU threads; it is probably damaged",
         limits::kVcpuThreads);
  }
  const auto known = silent_.identity_of(event.thread);
  const VcpuThread who = known ? *known : identify(event.thread);
  Vcpu& vcpu = vcpus_.add(event.thread);
  vcpu.exit.vcpu = who;
  Thread& thread = timelines_.follow_vcpu(event);
  vcpu.clock.start(context_, thread, vcpu.exit, event.time);
  silent_.on_first_event(who, vcpu.clock.passed_until());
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
