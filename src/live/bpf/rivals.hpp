// Names the tasks behind which a thread waited, as a trace's timelines would.
#pragma once

#include "analysis/account/vcpu_account.hpp"
#include "host/resources/cgroups.hpp"
#include "live/bpf/shared.h"

namespace kvmscope::bpf {

class Rivals {
 public:
  Rivals(ThreadDirectory& threads, const Cgroups& files, const TraceInfo& info)
      : threads_(threads), files_(files), info_(info) {}

  // The VM for which the task works, or else the task itself.
  Culprit culprit_for(const Task& task);
  // The parts of `time` in a wait for a CPU. They are valid until the next call.
  std::span<const CpuPart> divide(const Wait& wait, Span time, VcpuAccount& account);
  // That a Culprit can point into.
  std::span<const std::string> cgroups() const { return cgroups_; }
  // A task can move to another cgroup, and its id can pass to another task.
  void forget_tasks() { cgroup_of_process_.clear(); }

 private:
  u32 cgroup_of(const Task& task);

  ThreadDirectory& threads_;
  const Cgroups& files_;
  const TraceInfo& info_;
  std::vector<std::string> cgroups_{""};
  u32 latest_cgroup_ = 0;
  std::map<u32, u32> cgroup_of_process_;
  std::vector<CpuPart> parts_;
};

// The messages that the program would send for a wait that goes on, if it ended at that time.
std::vector<Wait> as_ended(Wait wait, u64 time, std::span<const CpuLog> cpus);

}  // namespace kvmscope::bpf
