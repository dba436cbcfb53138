// What both collectors know of this host, and what they ask /proc about its threads.
#pragma once

#include "record/notes/limit_watch.hpp"
#include "record/targets/targets.hpp"

namespace kvmscope {

// Without its events and its threads.
TraceInfo describe_this_host();

class ProcHost final : public LiveHost {
 public:
  // `info` has the events' formats and the start. This is not for a PID namespace, whose ids are
  // not the trace's.
  ProcHost(const Targets& targets, const TraceInfo& info);

  void identify(u32 thread, Identities& known) const override;
  bool has_thread(u32 thread) const override;
  std::vector<u32> vms_at_start() const override { return targets_.vms(); }
  const CpuLimits& cpu_limits() const override { return limits_.limits(); }
  const HostSetup& setup() const override { return setup_; }
  const std::map<u32, HostEvidence>& evidence() const override { return evidence_; }
  const Cgroups& cgroups() const { return cgroups_; }
  // Keeps those up to date. Call it before each step of the analysis.
  void attend();
  void begin_interval();

 private:
  // The disks are also named again for each new VM.
  static constexpr u64 kNamingPause = 10 * kSecond;

  void recall_birth(u32 thread, Identities& known) const;
  bool look_at(u32 pid, std::vector<u32>& vcpu_threads);

  const Targets& targets_;
  mutable LimitWatch limits_;
  Cgroups cgroups_;
  mutable std::map<u32, std::vector<u32>> vcpu_threads_;  // by pid
  std::map<u32, HostEvidence> evidence_;
  HostSetup setup_;
  Pace looking_pace_{kSecond};
  Pace naming_pace_{kNamingPause};
  Pace forgetting_pace_{60 * kSecond};
  u64 started_at_;
  bool follows_disks_;
  bool follows_unmaps_;
  bool events_name_vcpus_;  // not on arm64 and RISC-V
};

}  // namespace kvmscope
