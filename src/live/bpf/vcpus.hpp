// Knows who the program's threads are. It meets each one soon after its first exit, while /proc can
// still name its VM, and takes the slot of one that has ended back at once.
#pragma once

#include "live/bpf/errands.hpp"
#include "live/bpf/program.hpp"
#include "live/bpf/sampler.hpp"

namespace kvmscope::bpf {

struct Vcpu {
  VcpuThread who;
  Thread state;  // a copy
  Ledger ledger{};
  Errands errands{};
  Sampler sampler{};
  // Of the counts in `state`, what earlier reports have had.
  u64 emulations = 0;
  u64 uncounted = 0;
  bool has_died = false;  // in this interval, and its open exit says how

  bool has_ended() const { return state.ended_at != 0; }
};

class Vcpus {
 public:
  Vcpus(Program& program, ThreadDirectory& directory);

  // Looks for threads that have begun or ended. It may be called often.
  void attend();
  // Copies the state of each thread.
  void look(u64 time);
  // By serial number.
  std::map<u32, Vcpu>& all() { return vcpus_; }
  // Drops the threads that had ended by `time`, and notes the VMs that have.
  void drop_ended(u64 time);
  std::set<u32> running_vms() const { return directory_.running_vms(busy_vms()); }
  // Their names are then gone.
  void forget_ended_vms() { directory_.forget_ended(busy_vms()); }

 private:
  struct Process {
    std::optional<u64> start_in_proc;
    u64 start_in_kernel = 0;  // 0 until a vCPU of it is met
  };

  void meet(const Thread& thread);
  void copy(const Thread& thread, Vcpu& vcpu);
  void tell_directory(EventKind kind, u32 id, u32 parent, const Name& name, u64 time);
  std::set<u32> busy_vms() const;

  Program& program_;
  ThreadDirectory& directory_;
  std::map<u32, Vcpu> vcpus_;
  std::map<u32, Process> processes_;  // by pid
  std::vector<u32> free_indexes_;
  u32 changes_seen_ = 0;
};

}  // namespace kvmscope::bpf
