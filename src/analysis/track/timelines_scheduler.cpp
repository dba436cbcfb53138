// What a switch, a wake-up and a migration do to a thread's timeline.
#include "analysis/track/timelines.hpp"

#include "base/majority.hpp"

namespace kvmscope {
namespace {

// From one thread's act to the interrupt that finishes its wake-up on another CPU.
constexpr u64 kLongestRemoteWake = 2 * kMillisecond;

Tenure tenure_of(const Thread* thread, u64 since, bool is_real_time) {
  if (thread == nullptr) return {since};
  return {since, thread->id, thread->cgroup, is_real_time, false, thread->comm};
}

// A majority vote by time. The lead is bounded, so that a new load soon takes over.
void vote(Thread& thread, const Comm& softirq, u64 time) {
  constexpr u64 kLargestLead = 10 * kMillisecond;
  if (takes_the_lead(thread.softirq_lead, softirq == thread.softirq, time))
    thread.softirq = softirq;
  thread.softirq_lead = std::min(thread.softirq_lead, kLargestLead);
}

}  // namespace

// For a thread that was off its CPU, and whose wake-up or switch back is missing. A trace that is
// known to lack those ends the wait here.
void Timelines::contradict(Thread& thread, u64 time) {
  if (thread.now().state == State::unknown || !coverage_.shows(Phase::runqueue)) return;
  thread.now().state = State::unknown;
  thread.contradicted_at = time;
}

[[gnu::noinline]] void Timelines::resume(Thread& thread, const Event& event) {
  if (thread.now().state != State::vmm) contradict(thread, event.time);
  change(thread, event.time, State::vmm, event.cpu);
}

// A thread can be preempted after the processor has left the guest and before KVM logs the exit.
void Timelines::switch_out(Thread& thread, const Event& event) {
  const State state = event.sched_switch.from_state;
  if (thread.now().state != State::vmm) contradict(thread, event.time);
  change(thread, event.time, state, event.cpu);
  thread.seen = std::max(thread.seen, event.time);
  thread.now().was_preempted = thread.now().is_queued = state == State::runqueue;
  if (!thread.early_wake) return;
  Event early = *std::exchange(thread.early_wake, std::nullopt);
  early.time = event.time;
  if (thread.now().is_asleep() && !has_wakeup_) wake(thread, early, false);
}

void Timelines::switch_in(Thread& thread, const Event& event) {
  if (thread.now().state == State::vmm) {
    // It had left its CPU unseen, at some time since its last event.
    if (thread.is_vcpu && gaps_.end() <= thread.seen) gaps_.add_hole(thread.seen, event.time);
    change(thread, thread.seen, State::unknown, kNoCpu);
    thread.contradicted_at = event.time;
  } else if (thread.now().is_asleep()) {
    contradict(thread, event.time);
  }
  thread.now().end_cpu = event.cpu;
  change(thread, event.time, State::vmm, event.cpu);
  thread.seen = std::max(thread.seen, event.time);
  if (!has_waking_ && thread.pid != 0 && !thread.is_vcpu) latest_to_run_[thread.pid] = thread.id;
}

// Inlining all of this and of on_wake() saves 5% of a report's instructions on a real guest.
[[gnu::flatten]] void Timelines::on_switch(const Event& event) {
  const Event::Switch& fields = event.sched_switch;
  latest_ = event.time;
  Thread* from = fields.from != 0 ? &follow(fields.from, fields.from_comm) : nullptr;
  const Tenure last = tenure_of(from, 0, fields.from_is_real_time);
  if (from != nullptr) switch_out(*from, event);
  Thread* to = fields.to != 0 ? &follow(fields.to, {}) : nullptr;
  cpus_.hand_over(event.cpu, last, fields.from_state == State::runqueue,
                  tenure_of(to, event.time, fields.to_is_real_time));
  if (to != nullptr) switch_in(*to, event);
}

void Timelines::wake(Thread& thread, const Event& event, bool is_ipi) {
  using Context = Event::Wake::Context;
  const Event::Wake& fields = event.wake;
  Stretch& sleep = thread.now();
  // A posted interrupt wakes a vCPU from a hard interrupt, just as a timer does.
  const bool is_timer =
      event.cpu < in_timer_.size() && in_timer_[event.cpu] && sleep.state == State::sleeping;
  const bool may_be_remote =
      fields.context == Context::hard_interrupt && sleep.state == State::sleeping && !is_timer;
  sleep.ended_by = is_timer ? WaitCause::timer : WaitCause::interrupt;
  if (fields.context == Context::thread) {
    sleep.ended_by = is_ipi ? WaitCause::ipi : WaitCause::waker;
    sleep.waker = event.thread;
  } else if (const auto latest = latest_to_run_.find(thread.pid);
             may_be_remote && !has_waking_ && thread.is_vcpu && latest != latest_to_run_.end()) {
    // Without sched_waking, this may be the end of a wake-up that a thread began on another CPU.
    const Thread* sender = find(latest->second);
    if (sender != nullptr && sender->seen >= sleep.start &&
        sender->seen + kLongestRemoteWake >= event.time) {
      sleep.ended_by = WaitCause::waker;
      sleep.waker = sender->id;
    }
  }
  // sched_waking names the CPU on which the thread last ran.
  if (fields.is_first_half) sleep.end_cpu = fields.target_cpu;
  change(thread, event.time, State::runqueue, fields.target_cpu);
  thread.now().is_queued = !fields.is_first_half;
}

[[gnu::flatten]] void Timelines::on_wake(const Event& event, bool is_ipi) {
  const Event::Wake& fields = event.wake;
  latest_ = event.time;
  (fields.is_first_half ? has_waking_ : has_wakeup_) = true;
  if (event.thread < kFirstUnknownThread && cpus_.has_another(event.cpu, event.thread)) {
    const Thread* logger = event.thread != 0 ? &follow(event.thread, {}) : nullptr;
    // No thread has this id, so the tenure before stays without a name.
    cpus_.hand_over(event.cpu, {0, kFirstUnknownThread}, false,
                    tenure_of(logger, event.time, false));
  }
  if (fields.thread == 0) return;
  Thread& thread = follow(fields.thread, fields.comm);
  Stretch& now = thread.now();
  const bool repeats = !fields.is_first_half && now.state == State::runqueue && !now.is_queued;
  // A filter hides most switches of other tasks, but one that is woken has surely slept.
  const bool is_hidden = coverage_.is_filtered() && thread.pid == 0 && !thread.is_vcpu;
  if (!repeats && (is_hidden || now.state == State::unknown)) now.state = State::sleeping;
  thread.early_wake.reset();
  if (now.is_asleep()) return wake(thread, event, is_ipi);
  if (now.state == State::vmm && fields.is_first_half) thread.early_wake = event;
  if (!repeats) return;
  now.cpu = fields.target_cpu;
  now.is_queued = true;
}

void Timelines::on_migration(const Event& event) {
  Thread* thread = threads_.find(event.wake.thread);
  if (thread == nullptr || thread->now().state != State::runqueue) return;
  if (thread->now().is_queued) {
    thread->now().end_cpu = thread->now().cpu;
    Stretch moved = thread->now();
    change(*thread, event.time, State::runqueue, kNoCpu);
    moved.start = thread->now().start;
    moved.end_cpu = kNoCpu;
    thread->now() = moved;
  }
  thread->now().cpu = event.wake.target_cpu;
}

// A hard interrupt can lie inside a soft one, which then goes on.
void Timelines::on_interrupt(const Event& event) {
  constexpr size_t kMostInterruptions = 1024;
  Thread* thread = threads_.find(event.thread);
  if (thread == nullptr || event.cpu >= limits::kCpus) return;
  if (!thread->is_vcpu && !(event.interrupt.is_soft && thread->is_named("ksoftirqd/"))) return;
  if (event.cpu >= open_interrupts_.size()) open_interrupts_.resize(event.cpu + size_t{1});
  auto& [hard, soft] = open_interrupts_[event.cpu];
  Interruption& own = event.interrupt.is_soft ? soft : hard;
  if (event.interrupt.begins) {
    own = {event.time, 0, event.cpu, event.interrupt};
    return;
  }
  const auto add = [thread](Interruption interruption, u64 end) {
    interruption.end = end;
    if (interruption.start < thread->now().start || interruption.start >= end) return;
    if (thread->is_vcpu) return thread->interruptions.push_back(interruption);
    vote(*thread, interruption.by.name, end - interruption.start);
  };
  if (own.start != kNever && &own == &hard && soft.start != kNever) {
    add(soft, hard.start);
    soft.start = event.time;
  }
  add(std::exchange(own, {}), event.time);
  if (thread->interruptions.size() >= kMostInterruptions) forgetting_(*thread, event.time);
}

void Timelines::on_gap(u16 cpu) {
  set_in_timer(cpu, false);
  open_interrupts_.clear();
  if (!coverage_.has(EventKind::housekeeping)) return;
  for (auto& [id, thread] : threads_) thread.housekeeping = Housekeeping::none;
}

void Timelines::on_stack(const Event& event) {
  Thread* thread = threads_.find(event.thread);
  if (thread != nullptr && thread->now().is_asleep()) thread->now().stack = event.value;
}

}  // namespace kvmscope
