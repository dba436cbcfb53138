// Keeps the first and the last look at each traced VM's cgroup, affinity and swap use. A VM takes
// its files with it when it ends, so the last look is renewed all through the recording. It also
// follows their CPU limits, and notes the cgroups of the tasks that may take their CPUs.
#pragma once

#include "record/limit_watch.hpp"
#include "record/targets.hpp"
#include "sources/trace_dat/recording_notes.hpp"

namespace kvmscope {

class Evidence {
 public:
  explicit Evidence(const Targets& targets) : targets_(targets) {}

  // Looks at the VMs that are new, and now and then at all of them.
  void update();
  // For the first notes. Only a trace with all the host's switches has a use for the cgroups.
  void begin(RecordingNotes& notes);
  CpuLimits take_news() { return limits_.take_news(); }
  // Takes a last look, and adds all that is known.
  void conclude(RecordingNotes& notes);

 private:
  struct Watched {
    std::optional<u64> start_time;
    std::optional<HostEvidence> evidence;
  };

  void look_at_all();
  void look_at(u32 pid);

  const Targets& targets_;
  Cgroups cgroups_;
  LimitWatch limits_;
  HostCgroups members_;
  Pace pace_{500 * kMillisecond};
  std::map<u32, Watched> vms_;
};

}  // namespace kvmscope
