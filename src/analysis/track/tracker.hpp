// Pairs each kvm_exit with its thread's next kvm_entry, and gathers what happened between them.
//
// State is kept by thread id, because vCPU threads migrate between CPUs, vCPU numbers repeat across
// VMs, and most events carry no vCPU number at all. Each thread is in one of two states:
//
//                       kvm_exit
//      +----------+ --------------> +---------+ --+  details, emulations, returns to the VMM,
//      | in guest |                 | in exit |   |  switches and wake-ups add to the open exit
//      +----------+ <-------------- +---------+ <-+
//                      kvm_entry:        |
//                  closed and timed      +--> a second kvm_exit, the thread's end or the trace's:
//                                             closed, and counted but not timed
//
// An exit that a gap has touched is also counted but not timed, since the gap may hide an entry and
// another exit. tests/unit/tracker_test.cpp shows events beside the exits that they make.
//
// The attributes that inline the common path and keep the rare ones out of it, here and in the
// aggregate and the findings, together save 7% of the plain report's instructions.
#pragma once

#include <unordered_map>

#include "analysis/stream/batch_pool.hpp"
#include "analysis/stream/gap_ledger.hpp"
#include "analysis/track/host_threads.hpp"
#include "analysis/track/mark_log.hpp"
#include "analysis/track/run_queues.hpp"
#include "base/units.hpp"
#include "decoders/decoder.hpp"

namespace kvmscope {

class ExitSink {
 public:
  virtual ~ExitSink() = default;
  // Also gets stand-ins (`was_logged` is false) for what happens outside any exit.
  virtual void on_exit(const Exit& exit) = 0;
  // The same for several in a row, which are of one thread and each `tells_all_time`.
  virtual void on_plain_exits(std::span<const Exit> exits) {
    for (const Exit& exit : exits) on_exit(exit);
  }
  // For all of a vCPU's time that no exit with `tells_all_time` covers.
  virtual void on_time(const TimeSpent& /*spent*/) {}
  // Comes before the on_exit of the exit that it belongs to.
  virtual void on_failure(const Exit& exit, const EmulationFailure& failure) = 0;
  // A sink that returns true has the run analysed elsewhere, by Tracker::replay().
  virtual bool takes_run(const Run& /*run*/, const VcpuThread& /*vcpu*/, RunStart /*start*/) {
    return false;
  }
  // It may keep these for as long as it needs the runs that it has taken so far.
  virtual void keep(std::vector<BatchPool::Loan>& /*batches*/) {}
  // Gaps, marks, shadow pages, host faults and raw records.
  virtual void on_other(const Event& event) = 0;
};

class Tracker {
 public:
  Tracker(const Decoder& decoder, ThreadDirectory& directory, GapLedger& gaps, MarkLog& marks,
          bool clock_is_time);

  // The events must come in time order.
  void consume(std::span<const Event* const> events, ExitSink& sink);
  // Passes a run's exits to the sink. It uses no state of this tracker but coverage(), so another
  // tracker can do it.
  void replay(const Run& run, const VcpuThread& vcpu, RunStart start, ExitSink& sink);
  void set_coverage(Coverage coverage) { coverage_ = coverage; }
  // Closes the exits that have no entry, in the order in which they began.
  void finish(u64 time, ExitSink& sink);
  // Closes the exits that killed their vCPU, so that they count in the interval where they
  // happened.
  void close_fatal_exits(u64 time, ExitSink& sink);
  // Passes on each vCPU's time up to here, so that none of it falls into a later interval.
  void account_until(u64 time, ExitSink& sink);

  // An interval costs some work for each thread. So in a trace with more threads than this, one
  // that logs nothing in an interval is left out of the next ones, until it logs something again.
  static constexpr size_t kMostAwake = 4096;
  void let_silent_threads_rest(Span interval);
  bool has_dormant_threads() const { return !dormant_.empty(); }

  // The exits other than halts that have been open for kLongOpen, oldest first. One whose thread
  // has ended is returned once.
  std::vector<StillOpen> take_open_exits(u64 time);
  std::vector<ThreadTime> take_host_threads(u64 time) { return host_threads_.take_times(time); }
  std::set<u32> vms_with_a_vcpu_thread() const;
  // Call before the first event. spans_of() is then valid while the sink has that thread's exit.
  void keep_spans() { keeps_spans_ = true; }
  std::span<const PhaseSpan> spans_of(u32 thread) const {
    return threads_.at(thread).clock.spans();
  }
  // Null if the thread is in no exit. The caller may add the details that no event has.
  Exit* open_exit(u32 id) {
    Thread* thread = find(id);
    return thread != nullptr && thread->exit.was_logged ? &thread->exit : nullptr;
  }
  const Coverage& coverage() const { return coverage_; }

 private:
  struct Thread {
    Exit exit;  // the open one, if it `was_logged`
    u64 entered_at = kNever;
    DetailSet hinted = 0;  // taken from the exit's own record; an event of their own knows better
    bool has_failure = false;
    EmulationFailure failure;  // held back until its outcome is known
    Event::Emulation latest_attempt{};
    PhaseClock clock;
    u64 accounted_until = 0;
    ByPhase<u64> accounted_phases;  // of the open exit, if accounted_until is inside it
    bool waits_outside_exit = false;
    bool is_exiting = false;  // past sched_process_exit, and before its last sched_switch
    bool has_queue = false;   // the CPU for which it waits is known
    std::optional<Event> early_wake;
    State state_before_last_gap = State::unknown;
    // Logged while the thread was in the guest, as far as the trace had said.
    u8 early_count = 0;
    std::array<Event::Clue, 2> early_details{};

    bool has_anything_open() const {
      return exit.was_logged || exit.has_sign(sign::kException) || has_failure ||
             waits_outside_exit;
    }
  };
  static constexpr size_t kRecentThreads = 4096;
  // Looking here before `threads_` saves 5% of the plain report's instructions.
  struct RecentThread {
    u32 id = ~u32{0};
    Thread* thread = nullptr;  // null: known not to be a vCPU thread
  };

  Thread* find(u32 id);
  Thread& find_or_add(const Event& event);
  // Whether the thread is in an exit that no gap has touched.
  bool is_in_unbroken_exit(const Thread& thread) const {
    return thread.exit.was_logged && thread.exit.time >= gaps_.end();
  }
  // Null unless that holds.
  Thread* find_in_unbroken_exit(u32 id);
  // A gap on another CPU does not part an exit from what follows it on its own CPU.
  bool belongs_to_exit(const Event& event, const Thread& thread) const {
    const Exit& exit = thread.exit;
    return is_in_unbroken_exit(thread) ||
           (exit.was_logged && event.cpu == exit.cpu && exit.time >= gaps_.end_on(exit.cpu));
  }
  // Whether nothing is pending for the thread, which has been in its guest since before `time`.
  bool is_plainly_in_guest(const Thread& thread, u64 time) const {
    return !thread.has_anything_open() && !thread.is_exiting && thread.early_count == 0 &&
           thread.clock.is_on_cpu() && thread.entered_at >= gaps_.end() &&
           thread.entered_at <= time;
  }
  // Null unless the event belongs to that thread's open exit.
  Thread* find_owner(const Event& event, u32 id);
  Thread* find_or_open_echoed(const Event& event, const Event::Exit& echo, bool was_echoed);

  Thread& prepare_for_exit(const Event& event);
  void on_exit(const Event& event);
  void on_entry(const Event& event);
  void on_detail(const Event& event);
  void on_echoing_detail(const Event& event);
  void on_detail_outside_exit(const Event& event);
  void take(const Event& event);
  void take_in_order(std::span<const Event> events);
  void on_rarer_event(const Event& event);
  void on_refinement(const Event& event);
  void on_fpu(const Event& event);
  void on_nested_exit(const Event& event);
  void on_reflection(const Event& event);
  void adopt_early_details(Thread& thread);
  void finish_unusual_exit(Thread& thread, const Event& entry);
  void close_without_entry(Thread& thread, u64 time, bool guest_ran_again);
  void close(Thread& thread);
  static void reset(Exit& exit);

  // tracker_details.hpp
  void open(Exit& exit, const Event& event);
  void add_detail(Exit& exit, Detail kind, u64 value) const;
  void apply(Exit& exit, DetailSet& hinted, const Event::Clue& detail) const;
  static void apply_signs(Exit& exit, const Event::Clue& detail);

  // tracker_runs.cpp
  const Event* gather(Thread& thread, Exit& exit, const Event* next, const Event* end);
  const Event* take_plain_exits(Thread& thread, const Event* next, const Event* end);
  void on_run(const Run& run);
  bool can_begin_run(const Thread& thread, const Run& run) const;

  // tracker_threads.cpp
  Thread* search(u32 id);
  Thread& add(u32 id, u64 time);
  void wake_all();
  void learn_kvm_id(Exit& exit, u32 id);
  void end_vcpu(Thread& thread, u64 time);
  void begin_thread_exit(u32 id, u64 time);
  void end_thread(u32 id, u64 time);
  std::vector<u32> threads_by_exit_time() const;

  // tracker_emulation.cpp
  void on_emulation(const Event& event);
  static void count_attempt(Thread& thread, Exit& exit, const Event::Emulation& emulation);
  void on_return_to_vmm(const Event& event);
  void begin_failure(Thread& thread, const Event::Emulation& emulation);
  void deliver_failure(Thread& thread);

  // tracker_scheduler.cpp
  void on_switch(const Event& event);
  void on_wake(const Event& event);
  void on_stack(const Event& event);
  void switch_out(Thread& thread, const Event& event);
  void wake(Thread& thread, const Event& event);
  HostThreads::Waker waker_of(const Thread& sleeper, const Event& event);
  void begin_wait_outside_exit(Thread& thread, u64 time);
  void end_wait_outside_exit(Thread& thread, u64 time);

  // tracker_account.cpp
  void account(Thread& thread, u64 time);
  void settle_before_last_gap(u64 time);
  void settle_halt(const Exit& exit, PhaseClock& clock) const;
  std::optional<StillOpen> as_open(const Thread& thread, u64 time) const;

  const Architecture& architecture_;
  const Reasons& reasons_;
  ThreadDirectory& directory_;
  GapLedger& gaps_;
  MarkLog& marks_;
  ExitSink* sink_ = nullptr;  // of the current call
  Coverage coverage_;
  bool clock_is_time_;
  bool keeps_spans_ = false;
  ByDetail<u8> cause_rank_{};  // of two details, the one with the lower rank explains the exit
  std::unordered_map<u32, Thread> threads_;
  std::unordered_map<u32, Thread> dormant_;
  Thread replayed_;
  std::array<Exit, 32> plain_exits_;
  u64 interval_start_ = 0;
  std::array<RecentThread, kRecentThreads> recent_{};
  // A thread's events come in runs, so the processor can fetch its state before it has the event.
  // That saves a tenth of the time in consume().
  RecentThread latest_;
  u32 latest_serial_ = 0;
  std::vector<u32> free_indexes_;
  RunQueues queues_{directory_};
  HostThreads host_threads_{directory_};
  bool has_wakeup_events_ = false;  // sched_wakeup, and not only sched_waking
  bool is_finishing_ = false;
  std::vector<StillOpen> left_open_;  // by threads that have ended
};

// Makes room for the thread's next exit. What a kvm_exit sets anyway is left as it is.
inline void Tracker::reset(Exit& exit) {
  static_cast<Gathered&>(exit) = {};
  exit.details.clear();
}

inline void Tracker::count_attempt(Thread& thread, Exit& exit, const Event::Emulation& emulation) {
  thread.latest_attempt = emulation;
  if (exit.emulations++ == 0) exit.instruction = emulation.instruction;
}

inline Tracker::Thread* Tracker::find(u32 id) {
  if (latest_.id == id) return latest_.thread;
  RecentThread& recent = recent_[id % kRecentThreads];
  if (recent.id != id) recent = {id, search(id)};
  latest_ = recent;
  return recent.thread;
}

inline Tracker::Thread& Tracker::find_or_add(const Event& event) {
  Thread* thread = find(event.thread);
  return thread != nullptr && !thread->is_exiting ? *thread : add(event.thread, event.time);
}

inline Tracker::Thread* Tracker::find_in_unbroken_exit(u32 id) {
  Thread* thread = find(id);
  return thread != nullptr && is_in_unbroken_exit(*thread) ? thread : nullptr;
}

[[gnu::always_inline]] inline void Tracker::close(Thread& thread) {
  // KVM marks each exit of a nested guest, so one without the mark is L1's.
  if (coverage_.has(EventKind::nested_exit) && thread.exit.level == Level::unknown &&
      is_in_unbroken_exit(thread)) {
    thread.exit.level = Level::l1;
  }
  if (thread.has_failure) deliver_failure(thread);
  if (thread.exit.was_logged || thread.exit.has_sign(sign::kException)) sink_->on_exit(thread.exit);
  reset(thread.exit);
}

}  // namespace kvmscope
