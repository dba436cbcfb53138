// Gives each nanosecond that a vCPU's thread has on a CPU to one state, and to a phase of its open
// exit. It does in the kernel what analysis/track/vcpu_clock.hpp does for a trace.
#pragma once

#include "live/bpf/kernel/waits.h"

// Takes in the thread's absences, and returns the time.
SEPARATE u64 catch_up(u32 slot) {
  struct Thread* thread = thread_in(slot);
  if (!thread) return 0;
  u64 away = 0;
  u64 now = 0;
  // Another absence can come between the two readings.
  for (int tries = 0; tries < 3; ++tries) {
    away = READ_ONCE(thread->away);
    now = bpf_ktime_get_ns();
    if (away == READ_ONCE(thread->away)) break;
  }
  const u64 absence = away - thread->away_seen;
  const u64 queued = least(absence, thread->waited[kRunqueue] - thread->queued_seen);
  thread->away_seen = away;
  thread->queued_seen += queued;
  thread->since += absence;
  thread->exit.so_far.runqueue += queued;
  thread->exit.so_far.waited_in_halt += queued;
  return now;
}

SEPARATE int send_long_work(u32 slot, u32 state, u64 now) {
  const struct Thread* thread = thread_in(slot);
  if (!thread) return 0;
  struct Wait work;
  __builtin_memset(&work, 0, sizeof work);
  describe_exit(&work, thread);
  work.state = (u8)state;
  work.start = work.from = thread->since;
  work.end = work.until = now;
  send(&work, sizeof work);
  return 0;
}

// For the current thread, which has been in `state` and goes on in `next`. Most callers know the
// former, which saves an exit 15 instructions.
INLINE void run_until_now(struct Thread* thread, u8 state, u8 next) {
  u64 now = bpf_ktime_get_ns();
  if (__builtin_expect(READ_ONCE(thread->away) != thread->away_seen, 0))
    now = catch_up(thread->slot);
  u64 time = now - thread->since;
  if (__builtin_expect(time > kLongStep, 0)) {
    // The fast clock can step back a little while the kernel adjusts it.
    if ((int64_t)time < 0) {
      now = thread->since;
      time = 0;
    } else if (state == kKvm || state == kVmm) {
      send_long_work(thread->slot, state, now);
    }
  }
  thread->since = now;
  thread->spent[state % kStates] += time;
  if (state == kKvm) thread->exit.so_far.kvm += time;
  if (state == kVmm) thread->exit.so_far.vmm += time;
  thread->state = next;
}

INLINE void go_on_as(struct Thread* thread, u8 likely, u8 next) {
  if (__builtin_expect(thread->state == likely, 1)) {
    run_until_now(thread, likely, next);
  } else {
    run_until_now(thread, thread->state, next);
  }
}

// The thread has met a tracepoint of KVM's, so it is back in KVM_RUN.
INLINE void leave_vmm(struct Thread* thread) {
  if (thread->state != kVmm) return;
  run_until_now(thread, kVmm, kKvm);
  thread->exit.so_far.awaits_return = 0;
  thread->exit.so_far.waited_in_halt = 0;
}

// A halt is logged when it ends. What its sleeps and waits do not explain was spent polling.
INLINE void end_halt(struct Thread* thread, u64 length) {
  struct Gathered* exit = &thread->exit.so_far;
  go_on_as(thread, kKvm, kKvm);
  const u64 polled = least(length - least(length, exit->waited_in_halt), exit->kvm);
  exit->waited_in_halt = 0;
  exit->kvm -= polled;
  exit->halted += polled;
  thread->spent[kHalted] += polled;
  thread->spent[kKvm] -= polled;
}
