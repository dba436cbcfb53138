// The part of the tracker that accounts for all of a vCPU's time, and for exits that do not close.
#include "analysis/track/tracker.hpp"

namespace kvmscope {
namespace {

// What an open exit's phases have grown by, given that `length` has passed. Time can move between
// phases, as when a halt is logged, so the differences may be too large and are then cut to fit.
ByPhase<u64> growth(const ByPhase<u64>& now, const ByPhase<u64>& before, u64 length) {
  ByPhase<u64> grown;
  for (const Phase phase : {Phase::runqueue, Phase::user, Phase::halted}) {
    grown[phase] = std::min(length, now[phase] - std::min(now[phase], before[phase]));
    length -= grown[phase];
  }
  grown[Phase::kernel] = length;
  return grown;
}

}  // namespace

void Tracker::settle_halt(const Exit& exit, PhaseClock& clock) const {
  const bool shows_sleep = coverage_.has(EventKind::sched_switch);
  clock.count_as_halt(exit.has_trait(trait::kSilentHalt) && !shows_sleep);
}

//            accounted_until      exit.time                time
//   -------------|------------------|------------------------|
//                |<-guest, or ----->|<- the exit's phases, ->|
//                   unknown            or unknown
void Tracker::account(Thread& thread, u64 time) {
  const u64 from = std::exchange(thread.accounted_until, std::max(time, thread.accounted_until));
  if (time <= from || !clock_is_time_) return;
  const Exit& exit = thread.exit;
  TimeSpent spent{exit};
  if (!exit.was_logged && !thread.waits_outside_exit) {
    const bool is_in_guest = thread.entered_at <= from && thread.entered_at >= gaps_.end() &&
                             coverage_.has(EventKind::exit);
    (is_in_guest ? spent.guest : spent.unknown) = time - from;
    return sink_->on_time(spent);
  }
  const u64 start = std::clamp(exit.time, from, time);
  spent.guest = exit.was_logged ? std::min(start - from, exit.guest_time) : 0;
  spent.unknown = start - from - spent.guest;
  const bool is_known = exit.guest_ran_again
                            ? exit.is_timed
                            : exit.time >= gaps_.end() && coverage_.has(EventKind::entry) &&
                                  exit.untimed == Untimed::no_entry && !thread.clock.lacks_events();
  if (!is_known) {
    spent.unknown += time - start;
    return sink_->on_time(spent);
  }
  std::optional<PhaseClock> part;
  if (!exit.is_timed) {
    queues_.charge(thread.clock, time);
    part = thread.clock.split_off(time);
    // A halt that has not ended has not been logged either.
    if (exit.has_trait(trait::kHalt)) part->count_as_halt(!coverage_.has(EventKind::sched_switch));
  }
  const PhaseClock& clock = part ? *part : thread.clock;
  spent.phases = growth(clock.phases(), from > exit.time ? thread.accounted_phases : ByPhase<u64>(),
                        time - start);
  spent.waits = clock.waits();
  thread.accounted_phases = clock.phases();
  sink_->on_time(spent);
}

void Tracker::account_until(u64 time, ExitSink& sink) {
  sink_ = &sink;
  for (const u32 id : threads_by_exit_time()) {
    Thread& thread = threads_.at(id);
    thread.is_exiting ? end_thread(id, time) : account(thread, time);
  }
}

// A flight snapshot, and the file of a recorder that was killed, end in a gap that never closes. Up
// to its start, the vCPUs' time and the age of a hung exit are still known.
void Tracker::settle_before_last_gap(u64 time) {
  wake_all();
  for (const u32 id : threads_by_exit_time()) {
    Thread& thread = threads_.at(id);
    if (thread.is_exiting) continue;
    account(thread, time);
    if (const auto open = as_open(thread, time)) {
      thread.exit.open_for = open->exit.open_for;
      thread.state_before_last_gap = open->state;
    }
  }
}

std::optional<StillOpen> Tracker::as_open(const Thread& thread, u64 time) const {
  const Exit& exit = thread.exit;
  if (exit.open_for != 0)
    return StillOpen{exit, thread.clock.is_in_vmm(), thread.state_before_last_gap, false};
  if (!is_in_unbroken_exit(thread) || !clock_is_time_ || !coverage_.has(EventKind::entry) ||
      exit.untimed != Untimed::no_entry || thread.clock.lacks_events() ||
      time - std::min(time, exit.time) < kLongOpen || exit.has_trait(trait::kHalt)) {
    return std::nullopt;
  }
  StillOpen open{exit, thread.clock.is_in_vmm(),
                 coverage_.has(EventKind::sched_switch) ? thread.clock.state() : State::unknown,
                 false};
  open.exit.open_for = time - exit.time;
  return open;
}

std::vector<StillOpen> Tracker::take_open_exits(u64 time) {
  std::vector<StillOpen> open = std::exchange(left_open_, {});
  for (const u32 id : threads_by_exit_time()) {
    if (const auto one = as_open(threads_.at(id), time)) open.push_back(*one);
  }
  std::stable_sort(open.begin(), open.end(), [](const StillOpen& left, const StillOpen& right) {
    return left.exit.open_for > right.exit.open_for;
  });
  return open;
}

}  // namespace kvmscope
