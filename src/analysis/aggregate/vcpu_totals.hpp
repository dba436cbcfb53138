// Where each vCPU thread's time went, and how many exits and emulations it had.
#pragma once

#include <algorithm>
#include <functional>
#include <map>

#include "analysis/verdict/thresholds.hpp"
#include "model/exit.hpp"
#include "model/report.hpp"

namespace kvmscope {

class VcpuTotals {
 public:
  // Stands for all the VMs past a limit.
  static constexpr u32 kOtherVms = ~u32{0};

  struct Entry {
    VcpuThread vcpu;
    bool has_run = false;
    u64 exits = 0;
    u64 emulations = 0;
    u64 failures = 0;
    VcpuTime time{};
    u64 user = 0;  // these two are parts of time.exits
    u64 runqueue = 0;
    u64 silent = 0;  // the part of time.guest that came in long runs with no exit

    void merge(const Entry& other);
  };

  void add(const Exit& exit) {
    Entry& entry = entry_for(exit.vcpu);
    entry.has_run = true;
    // A vCPU's number may be learnt late, and on POWER one thread can run several.
    if (exit.vcpu.number < entry.vcpu.number) entry.vcpu.number = exit.vcpu.number;
    if (exit.vcpu.kvm_id < entry.vcpu.kvm_id) entry.vcpu.kvm_id = exit.vcpu.kvm_id;
    entry.exits += exit.was_logged ? 1 : 0;
    entry.emulations += exit.emulations;
    // A halt that lasts to the end of the trace is not timed, but it has a length.
    if (!exit.is_timed && (exit.guest_ran_again || exit.idle == 0)) return;
    entry.time.guest += exit.guest_time;
    if (exit.guest_time >= threshold::kSilence) entry.silent += exit.guest_time;
    entry.time.halted += exit.idle;
    if (!exit.is_timed) return;
    entry.time.exits += exit.duration - exit.idle;
    entry.runqueue += exit.phases[Phase::runqueue];
    // The VMM's part of a halt is idle time.
    if (!exit.has_trait(trait::kHalt)) entry.user += exit.phases[Phase::user];
  }
  void add_failure(const Exit& exit, u64 times = 1) { entry_for(exit.vcpu).failures += times; }
  // For what was summed elsewhere. The exit's times are those of all `count`.
  void add_sum(const Exit& exit, u64 count, u64 emulations);
  // For a trace with holes, where a long silence may be another.
  void drop_silences() {
    for (Entry& entry : entries_) entry.time.guest -= std::exchange(entry.silent, 0);
  }
  // VMs that would exceed `most_vms` go into kOtherVms.
  void merge(const VcpuTotals& other, size_t most_vms = ~size_t{0});
  void keep_vms(const std::function<bool(u32 vm)>& keep);

  // By VM, and then by thread.
  std::vector<const Entry*> entries() const;

 private:
  using Order = std::tuple<u32, u32, u32>;  // the VM, the thread and its serial number

  Entry& entry_for(const VcpuThread& vcpu) {
    if (vcpu.index >= recent_.size() || recent_[vcpu.index].serial != vcpu.serial)
      return find_or_add(vcpu);
    return entries_[recent_[vcpu.index].position];
  }
  [[gnu::cold, gnu::noinline]] Entry& find_or_add(const VcpuThread& vcpu);

  struct Recent {
    u32 serial = ~u32{0};
    u32 position = 0;
  };
  std::vector<Entry> entries_;
  std::map<Order, u32> positions_;
  // By VcpuThread::index. Sparing each exit the search saves 12% of the plain report's
  // instructions.
  std::vector<Recent> recent_;
};

}  // namespace kvmscope
