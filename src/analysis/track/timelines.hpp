// What each of the host's threads did lately, from the scheduler's events. A vCPU, an I/O thread
// and a kernel worker are followed alike. It knows no exits, and blames nobody.
//
//   vCPU        | runs | sleeps ...................................... | ready | runs
//   iothread    | sleeps | runs | sleeps .................. | runs ----^
//   worker      | sleeps .....| runs | blocked ...... | runs ^
//
// Each sleep keeps who ended it, so a wake-up can be followed back afterwards.
#pragma once

#include <bitset>
#include <functional>

#include "analysis/track/cpu_log.hpp"
#include "analysis/track/id_map.hpp"
#include "analysis/track/thread_directory.hpp"
#include "base/limits.hpp"

namespace kvmscope {

// A time in one state. State::vmm stands for running, wherever that is.
struct Stretch {
  u64 start = 0;
  u64 end = kNever;
  State state = State::unknown;
  u16 cpu = kNoCpu;  // on which it runs, waits or last ran
  // Of a sleep.
  WaitCause ended_by = WaitCause::none;
  u32 waker = 0;
  u64 stack = 0;  // a number that KernelStacks knows, or 0
  // Of a wait for a CPU, which is several stretches if the thread is moved.
  u64 ready_since = 0;
  u16 end_cpu = kNoCpu;  // that it got
  bool was_preempted = false;
  bool is_queued = false;  // on `cpu`, which sched_waking only guesses

  Span span() const { return {start, end}; }
  bool is_asleep() const { return state == State::sleeping || state == State::blocked; }
};

// Where the time of a thread that runs no vCPU went.
struct ThreadTime {
  struct Part {
    State state;
    u64 stack;
    u64 time;
  };

  u32 id = 0;
  u32 pid = 0;  // of the VM that it works for, or 0
  Comm comm{};
  std::vector<Part> parts{};
};

// A time in which a thread served one of the host's interrupts.
struct Interruption {
  u64 start = kNever;
  u64 end = 0;
  u16 cpu = kNoCpu;
  Event::Interrupt by{};
};

struct Thread : ThreadTime {
  std::vector<Stretch> history = std::vector<Stretch>(1);  // the latest, with no time between them
  u16 cgroup = 0;                                          // an index into Timelines::cgroups()
  bool is_vcpu = false;
  bool has_ended = false;
  Housekeeping housekeeping = Housekeeping::none;
  u64 seen = 0;             // when it was last seen to run
  u64 contradicted_at = 0;  // when its events last did not fit together
  u64 counted_until = 0;
  u64 awake = 0;               // before its present stretch; only of a VM's main thread
  u64 identified_at = kNever;  // the directory's changes()
  // sched_waking can be logged while the thread is still on its way off the CPU.
  std::optional<Event> early_wake{};
  // Only of a vCPU, in time order, until its time has been passed on.
  std::vector<Interruption> interruptions{};
  // Only of a ksoftirqd: the soft interrupt that has lately taken most of its time, and by how
  // much.
  Comm softirq{};
  u64 softirq_lead = 0;

  bool is_named(std::string_view start) const {
    return std::string_view(comm.data(), comm.size()).starts_with(start);
  }
  Stretch& now() { return history.back(); }
  const Stretch& now() const { return history.back(); }
  // For how long it has run, been ready or been blocked since the trace began.
  u64 awake_until(u64 time) const {
    const bool is_awake = now().state != State::sleeping && now().state != State::unknown;
    return awake + (is_awake ? time - std::min(time, now().start) : 0);
  }
  // Pasted text can step back in time.
  void rewind(u64 time) {
    seen = now().start = time;
    history.erase(history.begin(), history.end() - 1);
  }
  // The index of the stretch that lasts past that time, or else of the oldest.
  size_t index_at(u64 time) const {
    size_t index = history.size() - 1;
    while (index > 0 && history[index].start > time) --index;
    return index;
  }
};

class Timelines {
 public:
  // Is called before a vCPU's stretches up to that time are dropped.
  using Forgetting = std::function<void(const Thread& thread, u64 until)>;

  Timelines(const TraceInfo& info, const ThreadDirectory& directory, GapLedger& gaps,
            Coverage& coverage, Forgetting forgetting);

  void on_switch(const Event& event);
  // `is_ipi`: a vCPU woke its sibling from inside KVM.
  void on_wake(const Event& event, bool is_ipi);
  void on_migration(const Event& event);
  void on_stack(const Event& event);
  void on_birth(const Event& event);
  void on_interrupt(const Event& event);
  // A device that ends a request from a timer's function is still a device.
  void set_in_timer(u16 cpu, bool is_in_timer) {
    if (cpu < in_timer_.size()) in_timer_[cpu] = is_in_timer;
  }
  void on_housekeeping(const Event& event) {
    follow(event.thread, {}).housekeeping = static_cast<Housekeeping>(event.value);
  }
  // The ends of what was under way may be lost.
  void on_gap(u16 cpu);
  // For a thread that may not have been switched since the trace began.
  void meet(u32 id);
  // A program that has just been started may keep its CPU, with no switch to give its new name.
  void on_rename(const Event& event) {
    cpus_.rename(event.cpu, event.task.thread, event.task.comm);
  }
  void end(u32 id, u64 time);
  // For a live trace, once all the vCPUs' time up to there has been passed on.
  void forget_before(u64 time);
  // For the first event that shows a thread to run a vCPU. It stays where it is until its end.
  Thread& follow_vcpu(const Event& event);
  // For an event that the thread has logged itself.
  void see_running(Thread& thread, const Event& event) {
    if (thread.now().state != State::vmm || thread.now().cpu != event.cpu) resume(thread, event);
    thread.seen = std::max(thread.seen, event.time);
  }

  const Thread* find(u32 id) const { return threads_.find(id); }
  const CpuLog& cpus() const { return cpus_; }
  // Their paths. The first is empty, for a thread whose cgroup is not known.
  const std::vector<std::string>& cgroups() const { return cgroups_; }
  // Whether lost events may have been this thread's, in a stretch that has not ended.
  // `last_cpu` is where the event that ends it says that the thread had been.
  bool is_in_doubt(const Thread& thread, const Stretch& stretch, u16 last_cpu = kNoCpu) const {
    return gaps_.end() > stretch.start && is_near_a_gap(thread, stretch, last_cpu);
  }
  // The time of the VMs' other threads since the last call.
  std::vector<ThreadTime> take_times(u64 time);

 private:
  Thread& follow(u32 id, const Comm& comm);
  Thread& add(u32 id);
  void identify(Thread& thread) const;
  void change(Thread& thread, u64 time, State state, u16 cpu);
  void count(Thread& thread, u64 time) const;
  void add_part(Thread& thread, u64 length) const;
  bool is_near_a_gap(const Thread& thread, const Stretch& stretch, u16 last_cpu) const;
  void resume(Thread& thread, const Event& event);
  void contradict(Thread& thread, u64 time);
  void switch_out(Thread& thread, const Event& event);
  void switch_in(Thread& thread, const Event& event);
  void wake(Thread& thread, const Event& event, bool is_ipi);

  const TraceInfo& info_;
  const ThreadDirectory& directory_;
  GapLedger& gaps_;
  Coverage& coverage_;
  Forgetting forgetting_;
  CpuLog cpus_{gaps_, coverage_};
  IdMap<Thread> threads_;
  size_t next_sweep_ = 0;  // in threads
  u64 swept_at_ = 0;
  u64 latest_ = 0;  // the time of the latest switch or wake-up
  std::vector<ThreadTime> ended_;
  std::vector<std::string> cgroups_{""};
  std::unordered_map<u32, u16> first_cgroups_;  // these two by thread
  std::unordered_map<u32, u16> last_cgroups_;
  std::bitset<limits::kCpus> in_timer_;
  std::vector<std::array<Interruption, 2>> open_interrupts_;  // by CPU: the hard and the soft one
  bool has_waking_ = false;
  bool has_wakeup_ = false;
  std::unordered_map<u32, u32> latest_to_run_;  // by pid; only without sched_waking
};

}  // namespace kvmscope
