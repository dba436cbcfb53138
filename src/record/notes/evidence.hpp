// Keeps the first and the last look at each traced VM's cgroup, affinity and swap use. A VM takes
// its files with it when it ends, so the last look is renewed all through the recording. It also
// follows their CPU limits, and notes the cgroups of the tasks that may take their CPUs, and how
// their disks and memory are set up.
#pragma once

#include "record/notes/limit_watch.hpp"
#include "record/targets/targets.hpp"
#include "sources/trace_dat/recording_notes.hpp"

namespace kvmscope {

// Nothing if the VM has ended.
std::optional<HostSample> sample_of_vm(const std::vector<u32>& vcpu_threads,
                                       const Cgroups& cgroups);
// Begins anew for a VM that was moved, since the counters of two cgroups cannot be compared.
HostEvidence continued(const HostEvidence* earlier, const HostSample& sample);

class Evidence {
 public:
  // Only a trace that `is_of_whole_host` has a use for the cgroups of other tasks, and for the
  // setup.
  Evidence(const Targets& targets, bool is_of_whole_host)
      : targets_(targets), is_of_whole_host_(is_of_whole_host) {}

  // Looks at the VMs that are new, and now and then at all of them.
  void update();
  // For the first notes.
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
  void note_setup(u32 pid);
  const HostSetup& whole_setup();

  const Targets& targets_;
  bool is_of_whole_host_;
  Cgroups cgroups_;
  LimitWatch limits_;
  HostCgroups members_;
  HostSetup setup_;
  Pace pace_{500 * kMillisecond};
  std::map<u32, Watched> vms_;
};

}  // namespace kvmscope
