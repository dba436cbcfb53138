// Joins the host's disk requests to the guest's kick before them, and to its interrupt after them.
//
//   vCPU       kick
//   VMM           ^ runs | sleeps ......... ^ runs, submits | sleeps ............ ^ runs,
//   interrupts the host                           timer                | queued | in the device ^
//   layer      |<---- held by a limit ----->|<--- VMM ----->|<-queue>|<-- device --->|<-- VMM -->|
//
// No event shows a guest's queue. So each end is found by following the VMM's turn back to what
// began it: a vCPU, a timer or a completion.
#pragma once

#include "analysis/track/errands.hpp"
#include "analysis/track/vcpu_table.hpp"

namespace kvmscope {

class GuestRequests {
 public:
  GuestRequests(const HostSetup& setup, const Timelines& timelines, const VcpuTable& vcpus,
                ExitSink* const& sink)
      : setup_(setup), timelines_(timelines), vcpus_(vcpus), sink_(sink) {}

  void on_block(const Event& event);
  void on_ring(const Event& event);
  // A vCPU that wakes a thread of its VMM kicks a device, and the reverse is an interrupt.
  void on_wake(const Event& event);
  void on_doorbell(const Event& event);
  void on_interrupt(const Event& event);
  void on_gap();
  // Passes on the requests that have had no interrupt so far.
  void close_completed();
  void end_vm(u32 pid) { vms_.erase(pid); }

  // Whether a request may yet turn out to have held the VM up.
  bool awaits_any(u32 pid) const;
  // Those that have not been passed on, as they stand at that time.
  std::vector<DiskRequest> open_of(u32 pid, u64 time) const;
  u64 latest_completion(u32 pid) const;
  std::span<const Errand> errands_of(u32 pid) const;

 private:
  // What began a thread's work.
  struct Origin {
    u64 time = 0;
    WaitCause cause = WaitCause::none;
    u32 vcpu = 0;
    u64 idle_since = 0;  // of the thread that it woke
  };
  struct Kick {
    u64 time = kNever;
    u32 vcpu = 0;
    u64 doorbell = 0;
  };
  struct Disk {
    // A backup's request can end just before an interrupt by chance. So one that no kick is known
    // to have caused is the guest's only where this is above 0: on a disk whose requests mostly
    // follow a kick, or bring an interrupt that no other disk's can account for.
    int trust = 0;
    u32 vcpu = 0;  // that last kicked it
  };
  struct Vm {
    Kick latest;
    Kick unserved;  // the first since the VMM last sent a request
    std::optional<u64> disk_doorbell;
    std::map<u32, Disk> disks;
    Errands errands;
    u64 completed_at = 0;
    u32 under_way = 0;
    u32 last_woken = 0;                              // the vCPU whose halt the VMM last ended
    std::vector<DiskRequest> completed;              // and awaiting an interrupt
    std::vector<std::pair<u64, DiskRequest>> rings;  // under way, by their address
  };

  Origin origin_of(const Thread& thread, u64 time, bool passes_blocks) const;
  Sender sender_of(u32 id) const;
  static void weigh_latest_kick(Vm& vm);
  static u32 awaiting_answer(Vm& vm, u64 time);
  void begin(DiskRequest& request, Vm& vm) const;
  void add_blocked(const Thread& thread, const Stretch& blocked);
  void complete(DiskRequest request);
  void offer_to_limited_vms(const DiskRequest& request);
  void add_completed(Vm& vm, const DiskRequest& request);
  void close(const DiskRequest& request);

  const HostSetup& setup_;
  const Timelines& timelines_;
  const VcpuTable& vcpus_;
  ExitSink* const& sink_;
  BlockLayer blocks_;
  std::map<u32, Vm> vms_;  // by pid
};

}  // namespace kvmscope
