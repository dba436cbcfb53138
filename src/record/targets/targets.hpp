// Decides which threads are traced, and finds out who they are. The kernel's filter and its events
// know only thread ids, and /proc can explain an id only while its thread lives. So discover() is
// called again and again during a recording, and what it learns is kept.
//
//   --vm web    Targets()    finds the VM's process, 293
//               attach()     puts threads 293, 294 and 295 in the kernel's filter
//               discover()   returns: 295 is "CPU 0/KVM" and vCPU 0 of 293, which is "web"
//   a vCPU is hot-plugged, and the kernel adds its thread 310 to the filter by itself
//               discover()   returns only: 310 is "CPU 1/KVM" and vCPU 1 of 293
//
// A thread is remembered with its start time, so an id that is used again begins a new life.
#pragma once

#include <set>

#include "base/pace.hpp"
#include "host/tracing/thread_filter.hpp"
#include "model/trace_info.hpp"
#include "record/targets/named_vms.hpp"
#include "record/targets/vm_births.hpp"

namespace kvmscope {

struct TargetChoice {
  std::vector<u32> pids;
  std::vector<std::string> vm_names;
  bool whole_host = false;
  u64 restart_wait = 15 * kSecond;

  bool is_empty() const { return pids.empty() && vm_names.empty() && !whole_host; }
};

class Targets {
 public:
  // An empty choice waits for add_command(). Fails if a target does not exist.
  explicit Targets(const TargetChoice& choice);

  void add_command(u32 pid) { add(pid); }
  // The processes that -p and --vm named.
  const std::vector<u32>& chosen_pids() const { return chosen_pids_; }
  bool is_whole_host() const { return whole_host_; }
  // Starts the thread that notes each new VM. Call it once the signals are blocked.
  void watch_births();
  // Null in a PID namespace. discover() takes them, so they are for a caller that does not search.
  const VmBirths* births() const { return births_.get(); }
  void attach(ThreadFilter& filter);
  // The kernel adds new threads to the filter by itself, but not a vhost worker that is a kernel
  // thread. This does nothing if it is called too soon after the last search for those.
  void attach_vhost_workers(ThreadFilter& filter);
  // Attaches to the VMs of --vm that have restarted. Returns what the user should hear.
  std::vector<Warning> follow_names(ThreadFilter& filter);
  bool have_all_ended() const;
  bool await_a_restart() const { return named_->is_waiting(); }
  // Whether a VM that a traced process started still runs, as after -daemonize.
  bool have_live_vms(const ThreadFilter& filter) const;

  // Looks for new threads and VMs, and returns only what is new. If it is called too soon
  // after the last search, it looks only at the VMs that are starting.
  ThreadLives discover(const ThreadFilter& filter);
  // The same without that pause, for when a file is about to be written.
  ThreadLives discover_now(const ThreadFilter& filter);
  // Notes the VMs that are not traced, so that a report can name one that took a traced VM's CPU.
  void discover_neighbours();
  // Notes where each of the traced vCPUs sleeps. The trace will not show that of one that sleeps
  // on.
  void note_sleeps();
  // For a thread whose task_newtask was read. It may have ended before any search could see it.
  void note_new_thread(u64 time, u32 parent, u32 thread);
  const ThreadLives& lives() const { return lives_; }
  // The traced VMs, those that have ended included.
  std::vector<u32> vms() const { return {traced_vms_.begin(), traced_vms_.end()}; }
  // The threads that those have now, with their vhost workers, in order.
  std::vector<u32> vm_threads() const;
  // The VM's threads that are known to run vCPUs or are named so, and else all of its threads.
  std::vector<u32> likely_vcpu_threads(u32 pid) const;

 private:
  void add(u32 pid);
  std::vector<u32> known_vcpu_threads(u32 pid) const;
  // The latest life of an id that /proc has shown.
  struct Latest {
    u64 start_time = 0;
    u64 from = 0;
    bool is_vm = false;
    u64 changed_at = 0;  // when a VM last got a thread
    u64 asked_at = 0;    // for its facts
  };
  // Returns null if the thread has ended.
  Latest* note_thread(u32 thread, u32 pid, ThreadLives& found);
  Latest& note_thread(u32 thread, u32 pid, const ThreadStatus& status, u64 seen_at,
                      ThreadLives& found);
  ThreadLives note_births();
  void note_starting_vms(ThreadLives& found);
  bool note_vm(u32 pid, ThreadLives& found);
  void note_threads(u32 pid, ThreadLives& found);
  void note_vcpus(u32 pid, const std::map<u32, u32>& vcpus, ThreadLives& found);
  void ask_for_vcpus(u32 pid, ThreadLives& found);
  void note_ended_vcpus();
  void set_neighbour(u32 pid, bool is_neighbour);
  void forget_ended_threads();

  bool whole_host_;
  bool ids_are_global_;
  std::optional<NamedVms> named_;
  std::unique_ptr<VmBirths> births_;
  std::map<u32, u64> start_times_;  // by pid
  std::vector<u32> chosen_pids_;
  ThreadLives lives_;
  std::map<u32, Latest> latest_;
  std::set<u32> traced_vms_;
  std::set<u32> starting_vms_;                   // no search has seen a vCPU of these yet
  std::set<std::pair<u32, u64>> running_vcpus_;  // keys of `lives_`
  bool has_searched_ = false;
  Pace search_pace_{0};
  Pace starting_pace_{0};
  Pace vhost_pace_{kSecond};
};

}  // namespace kvmscope
