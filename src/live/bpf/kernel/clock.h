// Gives each nanosecond of a vCPU's thread to one state, and to a phase of its open exit. It does
// in the kernel what analysis/track/phase_clock.hpp does for a trace.
#pragma once

#include "live/bpf/kernel/maps.h"

INLINE u64 least(u64 one, u64 other) { return one < other ? one : other; }

// For a thread that is on its CPU, up to now, and goes on in the state `next`.
INLINE void run_until(struct Thread* thread, u64 now, u8 next) {
  // The fast clock can step back a little while the kernel adjusts it.
  const u64 time = now - thread->since;
  if ((int64_t)time < 0) {
    thread->state = next;
    return;
  }
  thread->since = now;
  if (thread->state == kKvm) {
    thread->spent[kKvm] += time;
    thread->exit.so_far.kvm += time;
  } else if (thread->state == kVmm) {
    thread->spent[kVmm] += time;
    thread->exit.so_far.vmm += time;
  } else {
    thread->spent[thread->state % kStates] += time;
  }
  thread->state = next;
}

// The thread has met a tracepoint of KVM's, so it is back in KVM_RUN.
INLINE void leave_vmm(struct Thread* thread) {
  if (thread->state != kVmm) return;
  run_until(thread, bpf_ktime_get_ns(), kKvm);
  thread->exit.so_far.awaits_return = 0;
  thread->exit.so_far.waited_in_halt = 0;
}

// Ends a sleep or a wait for a CPU, and returns its length.
INLINE u64 wait_until(struct Thread* thread, u64 now, u8 next) {
  struct Gathered* exit = &thread->exit.so_far;
  const u64 time = now > thread->since ? now - thread->since : 0;
  thread->since += time;
  thread->spent[thread->state % kStates] += time;
  if (thread->state == kRunqueue) {
    exit->runqueue += time;
    exit->waited_in_halt += time;
  } else if (thread->state_on_cpu == kVmm) {
    exit->slept_in_vmm += time;
  } else if (thread->state == kHalted) {
    exit->halted += time;
    exit->waited_in_halt += time;
  }
  thread->state = next;
  return time;
}

// A halt is logged when it ends. What its sleeps and waits do not explain was spent polling.
INLINE void end_halt(struct Thread* thread, u64 length) {
  struct Gathered* exit = &thread->exit.so_far;
  run_until(thread, bpf_ktime_get_ns(), kKvm);
  const u64 polled = least(length - least(length, exit->waited_in_halt), exit->kvm);
  exit->waited_in_halt = 0;
  exit->kvm -= polled;
  exit->halted += polled;
  thread->spent[kHalted] += polled;
  thread->spent[kKvm] -= polled;
}
