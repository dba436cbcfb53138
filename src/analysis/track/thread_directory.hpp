// Who a thread id is: its name, its process and its VM.
//
// Records carry only a thread id. The rest comes from what the recorder saved, from the trace's own
// task events, and in a live trace from /proc. VMs are numbered from 0 as they appear, since a pid
// may be unknown or be used again. A VM keeps its name when its pid passes to another process.
#pragma once

#include <set>

#include "model/exit.hpp"
#include "model/trace_info.hpp"

namespace kvmscope {

class ThreadDirectory {
 public:
  explicit ThreadDirectory(const TraceInfo& info);

  // For thread_start, thread_rename and thread_end.
  void apply(const Event& event);

  // For a thread that turns out to run a vCPU.
  void meet_vcpu_thread(u32 thread);
  // Also settles the vCPU's number.
  void set_kvm_id(VcpuThread& vcpu, u32 id);

  u32 pid(u32 thread) const;
  u32 vcpu(u32 thread) const;
  std::string comm(u32 thread) const;
  // 0 if it is not known.
  u64 born_by(u32 thread) const {
    const auto found = known_.threads.find(thread);
    return found == known_.threads.end() ? 0 : found->second.born_by;
  }

  bool knows_a_vm_process() const { return !vm_processes_.empty(); }
  // Whether our recorder, which tries to, could not find the process of some vCPU's thread.
  bool has_stray_vcpus() const { return has_stray_vcpus_; }
  // Grows whenever pid() or is_vm() may answer differently for a VM's thread.
  u64 changes() const { return changes_; }
  bool is_vm(u32 pid) const { return vm_processes_.contains(pid); }

  // All but the index and the serial number. Gives the thread's VM a number if it has none.
  VcpuThread identify(u32 thread) { return {thread, pid(thread), vm(thread), vcpu(thread)}; }
  // Nothing unless the thread's process is known to run a VM.
  std::optional<u32> vm_of_task(u32 thread);
  bool has_vm(u32 vm) const { return vms_.contains(vm); }
  u32 process_of_vm(u32 vm) const { return vms_.at(vm).id; }
  // The guest's name, else "comm:pid", else "comm:thread". If an earlier VM had the same name and
  // the same pid, "#2" follows.
  std::string vm_label(u32 vm) const;
  const VmFacts& vm_facts(u32 vm) const { return vms_.at(vm).facts; }
  // What else a user may call it.
  std::vector<std::string> vm_aliases(u32 vm) const;

  // The rest keeps a live run's memory flat. `busy` are the VMs that have a live vCPU thread.
  std::set<u32> running_vms(const std::set<u32>& busy) const;
  void forget_ended(const std::set<u32>& busy);
  std::vector<u32> known_threads() const;

 private:
  struct Vm {
    u32 id;  // the pid, or the thread where that is unknown
    std::string comm;
    std::string name{};  // the guest's
    VmFacts facts{};
    u32 repeat = 0;  // 1 for the first VM with this id and name; 0 until a vCPU of it is met
    bool has_ended = false;

    const std::string& any_name() const { return name.empty() ? comm : name; }
  };

  u32 vm(u32 thread);
  void add_thread(const Event& event);
  void adopt(u32 thread, const ThreadLife& life);
  bool knows_lives_of(u32 thread) const;
  std::string guest_name(u32 pid) const;
  VmFacts facts_of(u32 pid) const;
  void count_names();

  Identities known_;  // as of the latest event
  ThreadLives lives_;
  std::map<std::string, u32> name_counts_;
  std::map<std::pair<u32, std::string>, u32> repeats_;  // by id and name
  std::map<u32, u32> untimed_name_holders_;             // VMs by pid
  std::set<u32> vm_processes_;
  const LiveHost* host_;
  bool is_live_;
  bool is_our_recording_;
  bool has_stray_vcpus_ = false;
  std::set<u32> ended_;  // but still needed for their names
  u32 next_vm_ = 0;
  u64 changes_ = 0;
  std::map<u32, Vm> vms_;
  std::map<u32, u32> vm_by_id_;
};

}  // namespace kvmscope
