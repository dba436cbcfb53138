// Sends the waits of vCPUs and their helpers, each with those who had the CPU meanwhile.
#pragma once

#include "live/bpf/kernel/maps.h"

INLINE u64 least(u64 one, u64 other) { return one < other ? one : other; }
INLINE u64 most(u64 one, u64 other) { return one > other ? one : other; }

// No detail is ever of the kind kNoDetail, so an exit without a cause has 0.
INLINE u64 cause_value(const struct OpenExit* exit) {
  return exit->details[exit->so_far.cause % kDetailKinds];
}

// KVM drops its requests for pages silently when the guest resets.
INLINE int awaits_page(const struct Thread* thread, u64 now) {
  return thread->awaited_pages != 0 && now - thread->page_asked_at < 5000000000;
}

INLINE u64 halted_since(const struct Thread* vcpu) {
  return (vcpu->wait.flags & kIsOpen) && vcpu->wait.state == kHalted ? vcpu->wait.start : 0;
}

// Another CPU may just be ending the halt, so this can be off by its length. The reader bounds it.
INLINE struct Stamp stamp(const struct Thread* vcpu, u64 now) {
  const u64 since = halted_since(vcpu);
  return (struct Stamp){now, vcpu->waited[kHalted] + (since != 0 ? now - least(now, since) : 0)};
}

// `halted` is a Stamp's.
INLINE struct Meanwhile meanwhile(const struct Thread* vcpu, u64 halted, u64 now) {
  const u64 by_now = stamp(vcpu, now).halted;
  return (struct Meanwhile){by_now - least(by_now, halted), halted_since(vcpu), vcpu->exit.time};
}

INLINE void describe_exit(struct Wait* wait, const struct Thread* thread) {
  const struct OpenExit* exit = &thread->exit;
  wait->heading = (struct Heading){kWaitMessage, thread->serial};
  wait->vcpu.exit_time = exit->time;
  wait->detail = cause_value(exit);
  wait->reason = exit->reason;
  wait->table = exit->table;
  wait->detail_kind = exit->so_far.cause;
  wait->traits = exit->so_far.traits;
  wait->was_logged = exit->so_far.was_logged;
  wait->nesting = exit->so_far.nesting;
  wait->fault = exit->so_far.fault;
}

// Sends the part of [from, until) that the holder at this position had, and returns where the rest
// begins.
SEPARATE u64 send_tenure(struct Wait* wait, u64 position, u64 from, u64 until) {
  const struct CpuLog* log = wait ? log_of(wait->cpu) : 0;
  if (!wait || !log) return until;
  const struct Holder* holder = &log->ring[position % kHolders];
  // What lies before the oldest that is remembered has no holder.
  if (from < holder->since || log->count == 0) {
    wait->from = from;
    wait->until = from = log->count == 0 ? until : least(until, holder->since);
    send(wait, sizeof *wait);
  }
  if (position < log->count) until = least(until, log->ring[(position + 1) % kHolders].since);
  if (from >= until) return from;
  const u16 flags = wait->flags;
  wait->from = from;
  wait->until = until;
  wait->flags |= kHasHolder | (holder->is_real_time ? kIsRealTime : 0);
  wait->other = holder->task;
  wait->softirq = holder->softirq;
  send(wait, sizeof *wait);
  wait->flags = flags;
  return until;
}

SEPARATE int send_wait(struct Wait* wait, u64 from, u64 until) {
  if (!wait) return 0;
  const struct CpuLog* log = wait->state == kRunqueue ? log_of(wait->cpu) : 0;
  if (!log) {
    wait->from = from;
    wait->until = until;
    send(wait, sizeof *wait);
    return 0;
  }
  const u64 latest = log->count;
  const u64 oldest = latest - least(latest, kHolders - 2);
  for (u64 step = 0; step < kHolders - 1 && oldest + step <= latest && from < until; ++step)
    from = send_tenure(wait, oldest + step, from, until);
  return 0;
}

// For a vCPU's own wait, which has ended. messages.h says which are sent.
INLINE void send_or_sample(struct Thread* thread, struct Wait* wait) {
  const u64 length = wait->end - wait->start;
  if (length > kLongStep) {
    send_wait(wait, wait->start, wait->end);
    return;
  }
  u64* unsampled = &thread->unsampled[wait->state % kStates];
  if ((*unsampled += length) < kLongStep) return;
  *unsampled -= kLongStep;
  wait->flags |= kIsSample;
  send_wait(wait, wait->end - *unsampled - 1, wait->end - *unsampled);
  wait->flags &= ~kIsSample;
}
