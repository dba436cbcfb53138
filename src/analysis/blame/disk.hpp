// Says for how long each disk request held its guest up, and who was to blame.
//
// A guest's own timers end many of the halts in which it waits for a disk, and those look idle. So
// such time is held back until the VM's requests have ended, and is lost where it lies in one of
// them:
//
//   request   | VMM | queued behind restic ....... | in the device | VMM |
//   vCPU        | halted ..... | tick | halted ........................ | runs
//   is          | idle| lost . |      | lost ..... | idle ............. |
#pragma once

#include "analysis/account/vcpu_account.hpp"
#include "analysis/track/guest_requests.hpp"

namespace kvmscope {

// A part of a request. With Problem::none, it was slow only because the guest kept the disk busy.
struct DiskStage {
  Span time;
  Problem problem;
  u32 subject;  // as in Line
};
// The one rule, for a trace and for eBPF: held by a limit, queued, and in the device. Each may be
// empty.
std::array<DiskStage, 3> stages_of(const DiskRequest& request);

class DiskBlame {
 public:
  DiskBlame(const GuestRequests& requests, const CpuBlame& tasks)
      : requests_(requests), tasks_(tasks) {}

  void add(const DiskRequest& request);
  // Takes the place of VcpuAccount::add().
  void add(VcpuAccount& account, const VcpuAccount::Entry& entry);
  // Passes on all that is held back.
  void release(AccountBook& book);

 private:
  // A stage of one of a vCPU's requests, or of several.
  struct Hold {
    Span time;
    u32 vcpu;
    Problem problem;
    u32 subject;  // as in Line
    Culprit culprit;
  };

  void add_holds(const DiskRequest& request, std::vector<Hold>& holds) const;
  void release(VcpuAccount& account, size_t count);
  void pass_on(VcpuAccount& account, const VcpuAccount::Entry& entry) const;

  const GuestRequests& requests_;
  const CpuBlame& tasks_;
  std::map<u32, std::vector<Hold>> holds_;  // by pid
  std::map<u32, u64> limited_at_;  // by vCPU thread: when a limit last held one of its requests
  std::vector<Hold> relevant_;     // in the current call, by their start
};

}  // namespace kvmscope
