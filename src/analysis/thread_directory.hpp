// Who a thread id is: its name, its process and its VM.
#pragma once

#include <set>

#include "model/event.hpp"
#include "model/trace_info.hpp"

namespace kvmscope {

class ThreadDirectory {
 public:
  explicit ThreadDirectory(Identities known) : known_(std::move(known)) {}

  // For thread_start, thread_rename and thread_end.
  void apply(const Event& event);

  void set_vcpu(u32 thread, u32 vcpu) { known_.vcpus[thread] = vcpu; }

  u32 pid(u32 thread) const;
  u32 vcpu(u32 thread) const;
  std::string comm(u32 thread) const;

  bool knows_a_vm_process() const { return !vm_processes_.empty(); }
  bool is_vm(u32 pid) const { return vm_processes_.contains(pid); }
  void note_vm_process(u32 pid) {
    if (pid != 0) vm_processes_.insert(pid);
  }

  // Numbers the VMs in the order asked for.
  u32 vm(u32 thread);
  // The guest's name, else "comm:pid", else "comm:thread".
  std::string vm_label(u32 vm) const;
  // What else a user may call it.
  std::vector<std::string> vm_aliases(u32 vm) const;

 private:
  struct Vm {
    u32 id;  // the pid, or the thread where that is unknown
    std::string comm;
  };

  void add_thread(const Event& event);
  std::string guest_name(u32 vm) const;

  Identities known_;
  std::set<u32> vm_processes_;
  std::vector<Vm> vms_;
  std::map<u32, u32> vm_by_id_;
};

}  // namespace kvmscope
