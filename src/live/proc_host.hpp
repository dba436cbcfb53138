// What both collectors know of this host, and what they ask /proc about its threads.
#pragma once

#include "record/limit_watch.hpp"
#include "record/targets.hpp"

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
  // Keeps those up to date. Call it before each step of the analysis.
  void attend();

 private:
  void recall_birth(u32 thread, Identities& known) const;

  const Targets& targets_;
  mutable LimitWatch limits_;
  Pace forgetting_pace_{60 * kSecond};
  u64 started_at_;
  bool events_name_vcpus_;  // not on arm64 and RISC-V
};

}  // namespace kvmscope
