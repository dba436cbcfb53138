#include "analysis/track/tracker.hpp"

#include "analysis/track/tracker_details.hpp"

namespace kvmscope {

Tracker::Tracker(const Decoder& decoder, ThreadDirectory& directory, GapLedger& gaps,
                 MarkLog& marks, bool clock_is_time)
    : architecture_(decoder.architecture()),
      reasons_(decoder.reasons()),
      directory_(directory),
      gaps_(gaps),
      marks_(marks),
      coverage_(decoder.declared()),
      clock_is_time_(clock_is_time) {
  cause_rank_.fill(0xff);
  u8 rank = 0;
  for (const DetailKey* key : architecture_.all_keys()) {
    // That an exit went to the VMM is a result, and explains nothing.
    if (key->kind != Detail::vmm_reason) cause_rank_[static_cast<size_t>(key->kind)] = rank++;
  }
}

Tracker::Thread* Tracker::find_owner(const Event& event, u32 id) {
  Thread* thread = find(id);
  return thread != nullptr && belongs_to_exit(event, *thread) ? thread : nullptr;
}

// For a thread that is new, or was not plainly running its guest.
[[gnu::cold]] Tracker::Thread& Tracker::prepare_for_exit(const Event& event) {
  Thread& thread = find_or_add(event);
  if (thread.has_anything_open()) close_without_entry(thread, event.time, true);
  return thread;
}

[[gnu::always_inline]] inline void Tracker::on_exit(const Event& event) {
  Thread* found = find(event.thread);
  if (found == nullptr || found->has_anything_open()) found = &prepare_for_exit(event);
  Thread& thread = *found;
  Exit& exit = thread.exit;
  const bool saw_entry = thread.entered_at >= gaps_.end() && thread.entered_at <= event.time;
  exit.guest_time = saw_entry ? event.time - thread.entered_at : 0;
  thread.entered_at = kNever;
  open(exit, event);
  if (names_another_vcpu(event, exit.vcpu)) learn_kvm_id(exit, event.exit.vcpu);
  if (thread.early_count != 0) adopt_early_details(thread);
  thread.hinted = exit.details.present();
  thread.clock.start(event.time);
}

[[gnu::cold]] void Tracker::close_without_entry(Thread& thread, u64 time, bool guest_ran_again) {
  Exit& exit = thread.exit;
  exit.guest_ran_again = guest_ran_again && exit.was_logged;
  if (exit.was_logged && !is_in_unbroken_exit(thread)) exit.untimed = Untimed::gap;
  if (exit.was_logged || thread.waits_outside_exit) account(thread, time);
  thread.waits_outside_exit = false;
  queues_.leave(thread.clock, time);
  close(thread);
}

// For all but a timed exit that is no halt and never left its CPU.
void Tracker::finish_unusual_exit(Thread& thread, const Event& entry) {
  Exit& exit = thread.exit;
  PhaseClock& clock = thread.clock;
  if (thread.waits_outside_exit) end_wait_outside_exit(thread, entry.time);
  if (!clock.is_on_cpu()) queues_.leave(clock, entry.time);
  if (is_in_unbroken_exit(thread)) {
    if (!clock.finish(entry.time) || !clock_is_time_) {
      exit.untimed = Untimed::no_clock;
    } else if (entry.entry.shares_thread && entry.entry.vcpu != exit.vcpu.kvm_id) {
      exit.untimed = Untimed::shared_thread;
    } else if (clock.lacks_events()) {
      exit.untimed = Untimed::missing_events;
    }
    exit.is_timed = exit.untimed == Untimed::no_entry;
  } else {
    exit.untimed = clock_is_time_ ? Untimed::gap : Untimed::no_clock;
  }
  if (exit.is_timed) {
    if (exit.has_trait(trait::kSilentHalt)) coverage_.add(EventKind::halt_end);
    if (exit.has_trait(trait::kHalt)) settle_halt(exit, clock);
    exit.duration = entry.time - exit.time;
    exit.phases = clock.phases();
    exit.idle = exit.phases[Phase::halted];
    if (exit.has_trait(trait::kHalt)) {
      // The VMM may do the halting, and without kvm_vcpu_wakeup the trace cannot say who did.
      exit.idle = coverage_.has(EventKind::halt_end)
                      ? exit.phases[Phase::halted] + exit.phases[Phase::user]
                      : exit.duration - exit.phases[Phase::runqueue];
    }
  }
  account(thread, entry.time);
}

[[gnu::always_inline]] inline void Tracker::on_entry(const Event& event) {
  Thread& thread = find_or_add(event);
  Exit& exit = thread.exit;
  if (exit.vcpu.kvm_id == kNoVcpu) learn_kvm_id(exit, event.entry.vcpu);
  exit.guest_ran_again = true;
  thread.early_count = 0;
  // This spares nearly all exits the general case. Aggregate::add() has the gain.
  if (is_in_unbroken_exit(thread) && !thread.clock.is_eventful() && clock_is_time_ &&
      !exit.has_trait(trait::kHalt) && exit.untimed == Untimed::no_entry &&
      !event.entry.shares_thread && thread.accounted_until == exit.time - exit.guest_time &&
      thread.clock.finish(event.time)) {
    exit.is_timed = exit.tells_all_time = true;
    exit.duration = event.time - exit.time;
    // A copy of the whole would stall on the stores that finish() has just made.
    const ByPhase<u64>& phases = thread.clock.phases();
    exit.phases[Phase::kernel] = phases[Phase::kernel];
    exit.phases[Phase::user] = phases[Phase::user];
    exit.phases[Phase::halted] = exit.phases[Phase::runqueue] = 0;
    thread.accounted_until = thread.entered_at = event.time;
  } else {
    finish_unusual_exit(thread, event);
    // Some fast paths log no exit, and the guest then runs on as far as the trace can tell.
    if (thread.entered_at == kNever || thread.entered_at < gaps_.end())
      thread.entered_at = event.time;
  }
  close(thread);
}

[[gnu::cold]] void Tracker::adopt_early_details(Thread& thread) {
  const auto early_details = architecture_.early_details;
  const DetailSet wanted = early_details != nullptr ? early_details(thread.exit.reason) : 0;
  thread.hinted = 0;
  for (const Event::Clue& detail : std::span(thread.early_details).first(thread.early_count)) {
    if ((wanted & set_of(detail.kind)) != 0) apply(thread.exit, thread.hinted, detail);
  }
  thread.early_count = 0;
}

// An echo is an event that repeats its exit's reason and rip. Where the trace lacks that exit, the
// echo opens it. It comes later than kvm_exit would, so the exit is counted but not timed.
// `was_echoed` says that the open exit has had such an event. Returns null if the echo's exit is in
// doubt.
Tracker::Thread* Tracker::find_or_open_echoed(const Event& event, const Event::Exit& echo,
                                              bool was_echoed) {
  Thread* thread = find(event.thread);
  const bool is_in_exit = thread != nullptr && thread->exit.was_logged;
  if (is_in_exit && !was_echoed) {
    const bool has_reason = thread->exit.reason.number == echo.reason;
    const bool has_rip = thread->exit.rip == echo.rip;
    if (belongs_to_exit(event, *thread) ? has_reason || has_rip : has_reason && has_rip)
      return thread;
  }
  // Among samples, or the lines of threads that cannot be told apart, its kvm_exit may be counted.
  if (event.time < gaps_.end() && coverage_.has(EventKind::exit)) return nullptr;
  if (is_in_exit && thread->exit.untimed == Untimed::no_entry)
    thread->exit.untimed = Untimed::missing_events;
  Event opening = event;
  opening.exit = echo;
  on_exit(opening);
  thread = find(event.thread);
  thread->exit.guest_time = 0;
  thread->exit.untimed = Untimed::gap;
  return thread;
}

void Tracker::on_nested_exit(const Event& event) {
  const Exit* open = open_exit(event.thread);
  Thread* thread =
      event.exit.table == Event::Exit::kKeepReason
          ? find_owner(event, event.thread)
          : find_or_open_echoed(event, event.exit, open != nullptr && open->level == Level::l2);
  if (thread != nullptr) thread->exit.level = Level::l2;
}

[[gnu::cold]] void Tracker::on_detail_outside_exit(const Event& event) {
  if ((event.detail.signs & sign::kException) != 0) {
    // The guest gets the exception whichever exit caused it, so a stand-in carries it to the entry.
    Thread& thread = find_or_add(event);
    close_without_entry(thread, event.time, true);
    thread.exit.time = event.time;
    thread.exit.cpu = event.cpu;
    thread.exit.traits = 0;
    return apply_signs(thread.exit, event.detail);
  }
  Thread* thread = find(event.thread);
  if (thread != nullptr && !thread->exit.was_logged &&
      thread->early_count < thread->early_details.size())
    thread->early_details[thread->early_count++] = event.detail;
}

[[gnu::noinline]] void Tracker::on_echoing_detail(const Event& event) {
  const Event::Clue& detail = event.detail;
  const Event::Exit echo{.rip = detail.rip,
                         .hint = 0,
                         .reason = detail.reason,
                         .code = detail.reason,
                         .vcpu = kNoVcpu,
                         .table = 0,
                         .hint_kind = Detail::none,
                         .traits = reasons_.traits({0, detail.reason}),
                         .fault = 0};
  const Exit* open = open_exit(event.thread);
  Thread* thread =
      find_or_open_echoed(event, echo, open != nullptr && open->details.has(detail.kind));
  if (thread != nullptr) apply(thread->exit, thread->hinted, detail);
}

[[gnu::always_inline]] inline void Tracker::on_detail(const Event& event) {
  if (event.detail.reason != 0) return on_echoing_detail(event);
  Thread* thread = find(event.thread);
  if (thread == nullptr) return on_detail_outside_exit(event);
  const Event::Clue& detail = event.detail;
  if (thread->has_failure && architecture_.outcome_of != nullptr) {
    const auto outcome = architecture_.outcome_of(detail.kind, detail.value);
    if (outcome != EmulationFailure::Outcome::unknown) thread->failure.outcome = outcome;
  }
  if (!belongs_to_exit(event, *thread)) return on_detail_outside_exit(event);
  thread->clock.leave_vmm(event.time);
  apply(thread->exit, thread->hinted, detail);
}

// While it handles an exit of L2, KVM can make up another for L1, such as for a pending interrupt.
void Tracker::on_reflection(const Event& event) {
  Thread* thread = find_owner(event, event.thread);
  if (thread == nullptr) return;
  Exit& exit = thread->exit;
  const bool is_made_up =
      event.exit.reason != exit.reason.number && (event.exit.traits & trait::kAsync) != 0;
  if (exit.level == Level::l2 && !is_made_up) exit.was_reflected = true;
}

void Tracker::on_refinement(const Event& event) {
  Thread* thread = find_owner(event, event.thread);
  if (thread == nullptr) return;
  Exit& exit = thread->exit;
  const Event::Exit& better = event.exit;
  exit.traits = better.traits;
  if (better.table == Event::Exit::kKeepReason) return;
  exit.reason = {better.table, better.reason};
  exit.code = better.code;
  if (better.hint_kind != Detail::none) add_detail(exit, better.hint_kind, better.hint);
}

inline void Tracker::on_fpu(const Event& event) {
  Thread* thread = find_in_unbroken_exit(event.thread);
  if (thread != nullptr) thread->clock.see_fpu(event.time, event.value != 0);
}

[[gnu::always_inline]] inline void Tracker::on_rarer_event(const Event& event) {
  coverage_.add(event.kind);
  switch (event.kind) {
    case EventKind::refinement:
      on_refinement(event);
      break;
    case EventKind::fpu:
      on_fpu(event);
      break;
    case EventKind::to_vmm:
      on_return_to_vmm(event);
      break;
    case EventKind::emulation:
      on_emulation(event);
      break;
    case EventKind::sched_switch:
      on_switch(event);
      break;
    case EventKind::sched_wake:
      on_wake(event);
      break;
    case EventKind::stack:
      on_stack(event);
      break;
    case EventKind::sample:
      if (Thread* thread = find(event.thread); thread != nullptr && thread->exit.was_logged &&
                                               thread->exit.time == event.time &&
                                               thread->exit.stands_for == 0)
        thread->exit.stands_for = static_cast<u32>(std::min<u64>(event.value, ~u32{0}));
      break;
    case EventKind::halt_end:
      if (Thread* thread = find_owner(event, event.thread))
        thread->clock.end_halt(event.time, event.value);
      break;
    case EventKind::nested_exit:
      on_nested_exit(event);
      break;
    case EventKind::nested_reflect:
      on_reflection(event);
      break;
    case EventKind::thread_start:  // an earlier thread with this id has ended unseen
      end_thread(event.task.thread, event.time);
      directory_.apply(event);
      break;
    case EventKind::thread_end:
      begin_thread_exit(event.task.thread, event.time);
      [[fallthrough]];
    case EventKind::thread_rename:
      directory_.apply(event);
      break;
    case EventKind::mark:
      marks_.add(event.time, event.value);
      sink_->on_other(event);
      break;
    case EventKind::gap:
      if (event.gap.end == kNever && gaps_.end() != kNever) settle_before_last_gap(event.time);
      gaps_.add(event.gap, event.cpu);
      host_threads_.distrust_until(gaps_.end());
      [[fallthrough]];
    default:
      sink_->on_other(event);
  }
}

// Testing for the common kinds before the switch saves a tenth of the tracker's time.
[[gnu::always_inline]] inline void Tracker::take(const Event& event) {
  if (event.kind == EventKind::exit) {
    coverage_.add(EventKind::exit);
    on_exit(event);
  } else if (event.kind == EventKind::entry) {
    coverage_.add(EventKind::entry);
    on_entry(event);
  } else if (event.kind == EventKind::detail) {
    coverage_.add(EventKind::detail);
    on_detail(event);
  } else {
    on_rarer_event(event);
  }
}

void Tracker::consume(std::span<const Event* const> events, ExitSink& sink) {
  sink_ = &sink;
  for (const Event* const event : events) {
    if (event->kind == EventKind::run) {
      on_run(*event->run);
    } else if (event->kind == EventKind::streak) {
      take_in_order({event->streak.first, event->streak.end});
    } else {
      take(*event);
    }
  }
}

[[gnu::noinline]] void Tracker::take_in_order(std::span<const Event> events) {
  const Event* const end = events.data() + events.size();
  const bool may_be_plain = clock_is_time_ && !keeps_spans_ && coverage_.has(EventKind::exit);
  for (const Event* next = events.data(); next != end; ++next) {
    Thread* thread = next->kind == EventKind::exit && may_be_plain ? find(next->thread) : nullptr;
    if (thread != nullptr && is_plainly_in_guest(*thread, next->time) &&
        thread->accounted_until == thread->entered_at) {
      next = take_plain_exits(*thread, next, end);
      if (next == end) return;
    }
    take(*next);
  }
}

}  // namespace kvmscope
