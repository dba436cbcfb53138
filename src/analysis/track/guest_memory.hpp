// Knows which pages each vCPU waits for, and who has lately taken pages away from each VM.
//
// KVM logs that some VM loses a range of its VMM's addresses, in the thread that causes it. The
// recorded mappings say which VM, and that thread says why. No event ties such an address to the
// guest's own, so the pages are only counted, and each later fault is put down to one of them.
#pragma once

#include "analysis/track/vcpu_table.hpp"

namespace kvmscope {

class GuestMemory {
 public:
  GuestMemory(const HostSetup& setup, const Timelines& timelines, VcpuTable& vcpus)
      : setup_(setup), timelines_(timelines), vcpus_(vcpus) {}

  void on_unmap(const Event& event);
  void on_housekeeping(const Event& event);
  void on_page_wait(const Event& event);
  void on_page_ready(const Event& event);
  // For a trace that does not say when a page has arrived. The worker that fetched it then wakes
  // the vCPU.
  void on_wake(const Event& event);
  void on_gap();
  void end_vm(u32 pid) { vms_.erase(pid); }

  // Who has taken most of the pages that no fault has claimed yet, or Problem::none.
  Problem claim_page(u32 pid, u64 time);
  // Who took a page last, if that was lately.
  Problem latest_taker(u32 pid, u64 time) const;

 private:
  struct Taken {
    Problem by;
    u64 pages;
    u64 time;  // of the latest
  };

  Problem taker_for(const Thread* thread, const Event::Range& range, u32 pid);
  void take(u32 pid, const Event& event);

  const HostSetup& setup_;
  const Timelines& timelines_;
  VcpuTable& vcpus_;
  std::map<u32, std::vector<Taken>> vms_;  // by pid
};

}  // namespace kvmscope
