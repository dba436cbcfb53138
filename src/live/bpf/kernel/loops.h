// Follows a vCPU's streaks, as analysis/findings/stuck_loop_watch.cpp does for a trace. The reader
// has them judged by the same code. Here a streak is not caught up with its first 32 exits.
#pragma once

#include "live/bpf/kernel/cells.h"

enum { kLeastRun = 32, kShortestKept = 200 };

INLINE u64 length_of(const struct Streak* streak) {
  return streak->last_time - streak->places[0].time;
}

SEPARATE int restart_streak(u32 slot) {
  struct Thread* thread = thread_in(slot);
  if (!thread) return 0;
  struct Streak* now = &thread->streak;
  struct Streak* ended = &thread->ended_streak;
  if (now->hits >= kShortestKept && (ended->hits == 0 || length_of(now) > length_of(ended)))
    bpf_probe_read_kernel(ended, sizeof *now, now);
  now->hits = now->strays = now->guest_time = now->place_count = 0;
  return 0;
}

INLINE void describe_place(struct Place* place, const struct OpenExit* exit) {
  place->goes_to_vmm = has_detail(exit, kVmmReason);
  place->is_refused = (exit->so_far.signs & (kRefused | kException)) != 0;
  if (settings.irq == kNoDetail || !has_detail(exit, settings.irq)) return;
  place->has_interrupt = 1;
  place->interrupt = exit->details[settings.irq % kDetailKinds];
}

// Returns false if the exit is at none of the streak's places.
SEPARATE int hit_place(u32 slot) {
  struct Thread* thread = thread_in(slot);
  if (!thread) return 0;
  const struct OpenExit* exit = &thread->exit;
  struct Streak* streak = &thread->streak;
  for (u32 i = 0; i < kLoopPlaces && i < streak->place_count; ++i) {
    struct Place* place = &streak->places[i];
    if (place->rip != exit->rip) continue;
    if (!(exit->so_far.traits & kAsync) &&
        (place->detail != cause_value(exit) || place->data != exit->so_far.data || place->is_async))
      continue;
    ++streak->hits;
    streak->guest_time += exit->guest_time;
    streak->last_time = exit->time;
    if (place->reason != exit->reason) return 1;
    ++place->count;
    place->last_hit = streak->hits;
    describe_place(place, exit);
    return 1;
  }
  return 0;
}

// A guest that has left a place for good has made progress.
INLINE int has_left_a_place(const struct Streak* streak) {
  for (u32 i = 0; i < kLoopPlaces && i < streak->place_count; ++i) {
    const struct Place* place = &streak->places[i];
    if (place->count >= kLeastRun && place->last_hit * 2 < streak->hits) return 1;
  }
  return 0;
}

SEPARATE int follow_streak(u32 slot) {
  struct Thread* thread = thread_in(slot);
  if (!thread) return 0;
  const struct OpenExit* exit = &thread->exit;
  struct Streak* streak = &thread->streak;
  const int is_async = (exit->so_far.traits & kAsync) != 0;
  // Where the rip is hidden, only a detail tells one place from another.
  const int has_place = exit->rip != 0 || (!is_async && exit->so_far.cause != kNoDetail);
  if (has_place && hit_place(slot)) return 0;
  const u64 count = streak->place_count;
  const int must_restart = count == kLoopPlaces || !has_place;
  if (is_async &&
      (must_restart || (count > 0 && !streak->places[(count - 1) % kLoopPlaces].is_async))) {
    // The host's interrupts land anywhere in a loop. But once they outnumber two thirds of the
    // hits, the place was only a busy guest's timer tick.
    streak->guest_time += exit->guest_time;
    if (++streak->strays * 3 <= streak->hits * 2) return 0;
    restart_streak(slot);
  } else if (must_restart || has_left_a_place(streak)) {
    restart_streak(slot);
  }
  if (!has_place) return 0;
  if (streak->hits > 0) streak->guest_time += exit->guest_time;
  streak->last_time = exit->time;
  struct Place* place = &streak->places[streak->place_count++ % kLoopPlaces];
  *place = (struct Place){.time = exit->time,
                          .rip = exit->rip,
                          .detail = cause_value(exit),
                          .data = exit->so_far.data,
                          .count = 1,
                          .last_hit = ++streak->hits,
                          .reason = exit->reason,
                          .table = exit->table,
                          .cause = exit->so_far.cause,
                          .is_async = (u8)is_async};
  describe_place(place, exit);
  return 0;
}

// An idle guest halts at one place for ever, and exits without their detail only look alike.
INLINE void watch_for_loop(struct Thread* thread) {
  const struct Gathered* exit = &thread->exit.so_far;
  if ((exit->traits & kHalt) || (exit->signs & kProgress) ||
      ((exit->traits & kNeedsDetail) &&
       (exit->cause == kNoDetail || exit->cause == settings.exception))) {
    if (thread->run >= kLeastRun) restart_streak(thread->slot);
    thread->run = 0;
  } else if (++thread->run >= kLeastRun) {
    follow_streak(thread->slot);
  }
}

// What an access read or wrote takes a call to fetch, and only a streak needs it.
INLINE int needs_data(const struct Thread* thread) { return thread->run >= kLeastRun - 1; }
