// The vCPUs that the recorder knew of, for as long as they have logged no exit and no entry. No
// event says what such a one does, so the recorder notes where it sleeps:
//
//   noted as halted   | halted ........ | entry, exit, ...     from here on it has a clock
//   noted as halted   | halted ........ | stopped ........ |   it was paused meanwhile
//   noted as stopped  | stopped .......................... |
#pragma once

#include "analysis/track/exit_sink.hpp"

namespace kvmscope {

class SilentVcpus {
 public:
  // Returns the identity that the thread keeps if it logs something later.
  using Identify = std::function<VcpuThread(u32 thread)>;

  // `sink` is that of the current call.
  SilentVcpus(const TraceInfo& info, const GapLedger& gaps, const Coverage& coverage,
              ExitSink* const& sink, Identify identify);

  // Returns the identity that it has been given, if any.
  std::optional<VcpuThread> identity_of(u32 thread) const;
  // It has logged an exit or an entry, and its own clock begins at that time.
  void on_first_event(const VcpuThread& vcpu, u64 time);
  // For an event of a thread that leaves KVM_RUN or calls it.
  void on_call(const Event& event);
  // With no time, the thread has ended unseen.
  void end(u32 thread, std::optional<u64> time);
  void pass_on_until(u64 time);
  // For the end of the trace, when it is known which have logged nothing at all.
  void finish(u64 time);
  // Those that have been held up in the VMM or the host's kernel for kLongOpen.
  void add_hung(u64 time, std::vector<StillOpen>& open);
  // Of those that have been given an identity.
  std::set<u32> vms() const;

 private:
  struct Silent {
    u32 pid;
    std::optional<NotedSleep> sleep;
    u64 passed_until;
    u64 ended_by = kNever;
    std::optional<VcpuThread> who{};
  };

  bool is_followed(const Silent& silent) const;
  const VcpuThread& identify(u32 thread, Silent& silent);
  void pass_on(u32 thread, Silent& silent, u64 until);
  void conclude(u32 thread, Silent& silent, u64 time);

  const GapLedger& gaps_;
  const Coverage& coverage_;
  ExitSink* const& sink_;
  Identify identify_;
  u64 start_;
  bool is_flight_;
  std::map<u32, Silent> silent_;  // by thread
  std::set<u32> running_vms_;     // the pids of those of which some vCPU has logged something
};

}  // namespace kvmscope
