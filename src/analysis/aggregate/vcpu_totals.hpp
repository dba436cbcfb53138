// Where each vCPU thread's time went, and how many exits and emulations it had.
#pragma once

#include <algorithm>
#include <functional>
#include <map>

#include "analysis/aggregate/vcpu_account.hpp"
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
    VcpuAccount account{};

    void merge(const Entry& other);
  };

  // `with_details` is as in VcpuAccount.
  explicit VcpuTotals(bool with_details) : with_details_(with_details) {}

  void add(const TimeSpent& spent) { entry_for(spent.exit.vcpu).account.add(spent, with_details_); }
  // For exits of one thread that each `tells_all_time`. Returns how many emulations they had.
  [[gnu::always_inline]] u64 add_plain(std::span<const Exit> exits) {
    Entry& entry = entry_for(exits.front().vcpu);
    u64 emulations = 0;
    u64 guest = 0;
    u64 duration = 0;
    u64 user = 0;
    for (const Exit& exit : exits) {
      emulations += exit.emulations;
      guest += exit.guest_time;
      duration += exit.duration;
      user += exit.phases[Phase::user];
      entry.account.add_on_cpu(exit, with_details_);
    }
    entry.has_run = true;
    entry.vcpu.number = exits.back().vcpu.number;
    entry.vcpu.kvm_id = exits.back().vcpu.kvm_id;
    entry.exits += exits.size();
    entry.emulations += emulations;
    entry.time.guest += guest;
    entry.time.exits += duration;
    entry.user += user;
    entry.account.add_guest(guest);
    return emulations;
  }
  void add(const Exit& exit) {
    if (exit.tells_all_time) {
      add_plain({&exit, 1});
      return;
    }
    Entry& entry = entry_for(exit.vcpu);
    entry.has_run = true;
    // A vCPU's number may be learnt late, and on POWER one thread can run several.
    entry.vcpu.number = std::min(entry.vcpu.number, exit.vcpu.number);
    entry.vcpu.kvm_id = std::min(entry.vcpu.kvm_id, exit.vcpu.kvm_id);
    entry.exits += exit.was_logged ? 1 : 0;
    entry.emulations += exit.emulations;
    // A halt that lasts to the end of the trace is not timed, but it has a length.
    if (!exit.is_timed && (exit.guest_ran_again || exit.idle == 0)) return;
    entry.time.guest += exit.guest_time;
    entry.time.halted += exit.idle;
    if (!exit.is_timed) return;
    entry.time.exits += exit.duration - exit.idle;
    entry.runqueue += exit.phases[Phase::runqueue];
    // The VMM's part of a halt is idle time.
    if (!exit.has_trait(trait::kHalt)) entry.user += exit.phases[Phase::user];
  }
  void add_failure(const Exit& exit, u64 times = 1) { entry_for(exit.vcpu).failures += times; }
  // These two are for what was summed elsewhere. The exit's times are those of all `count`.
  void add_sum(const Exit& exit, u64 count, u64 emulations);
  VcpuAccount& account_of(const VcpuThread& vcpu) { return entry_for(vcpu).account; }
  // VMs that would exceed `most_vms` go into kOtherVms.
  void merge(const VcpuTotals& other, size_t most_vms = ~size_t{0});
  // The same for threads that have no account here yet. They keep theirs just as it is.
  void adopt(VcpuTotals other);
  void keep_vms(const std::function<bool(u32 vm)>& keep);

  // By VM, and then by thread.
  std::vector<const Entry*> entries() const;

 private:
  using Order = std::tuple<u32, u32, u32>;  // the VM, the thread and its serial number

  Entry& entry_for(const VcpuThread& vcpu) {
    if (latest_.serial != vcpu.serial) {
      if (vcpu.index >= recent_.size() || recent_[vcpu.index].serial != vcpu.serial)
        find_or_add(vcpu);
      latest_ = recent_[vcpu.index];
    }
    return entries_[latest_.position];
  }
  [[gnu::cold]] Entry& find_or_add(const VcpuThread& vcpu);

  struct Recent {
    u32 serial = 0;
    u32 position = 0;
  };
  bool with_details_;
  std::vector<Entry> entries_;
  std::map<Order, u32> positions_;
  // By VcpuThread::index. Sparing each exit the search saves 12% of the plain report's
  // instructions.
  std::vector<Recent> recent_;
  Recent latest_{~u32{0}, 0};  // Findings has the gain
};

}  // namespace kvmscope
