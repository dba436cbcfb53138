// Pairs each exit with its thread's next entry, and gathers what happens between them. It does in
// the kernel what analysis/track/tracker.hpp does for a trace. These are the tracepoints that every
// architecture has.
#pragma once

#include "live/bpf/kernel/cells.h"

INLINE u64 make_access(u64 address, u32 is_write) { return address << 1 | (is_write ? 1 : 0); }
INLINE u32 bits(u64 value, u32 first, u32 count) { return value >> first & ((1U << count) - 1); }

INLINE struct ReasonRule rule_for(u32 table, u32 reason) {
  u64 index = (u64)table * kCommonReasons + reason;
  asm volatile("" : "+r"(index));  // so that the value which is checked is the one that is used
  if (reason < kCommonReasons && index < kReasonTables * kCommonReasons)
    return control.rules[index];
  const u64 key = (u64)table << 32 | reason;
  const struct ReasonRule* rule = bpf_map_lookup_elem(&rare_reasons, &key);
  return rule ? *rule : (struct ReasonRule){.possible = 0xffff};
}

INLINE void set_reason(struct OpenExit* exit, u32 table, u32 reason) {
  const struct ReasonRule rule = rule_for(table, reason);
  exit->table = (u8)table;
  exit->reason = reason;
  exit->possible = rule.possible;
  exit->so_far.traits = (u8)rule.traits;
}

INLINE void set_detail(struct OpenExit* exit, u32 kind, u64 value) {
  exit->details[kind % kDetailKinds] = value;
  exit->so_far.present |= 1 << kind;
}

INLINE void add_detail(struct OpenExit* exit, u32 kind, u64 value) {
  set_detail(exit, kind, value);
  if (control.rank[kind % kDetailKinds] < control.rank[exit->so_far.cause % kDetailKinds])
    exit->so_far.cause = (u8)kind;
}

// An exit keeps the first detail of each kind, but an event knows better than a hint.
INLINE void apply_clue(struct OpenExit* exit, struct Clue clue) {
  struct Gathered* so_far = &exit->so_far;
  const u32 kind = 1U << clue.kind;
  if (!(exit->possible & kind)) return;
  so_far->data += clue.data;
  so_far->signs |= clue.signs;
  if (clue.signs & kHalts) so_far->traits |= kHalt | kSilentHalt;
  if (!(kind & (so_far->hinted | ~so_far->present))) return;
  so_far->hinted &= ~kind;
  add_detail(exit, clue.kind, clue.value);
}

INLINE int see_clue_of(struct Thread* thread, struct Clue clue) {
  if (!thread) return 0;
  struct Gathered* so_far = &thread->exit.so_far;
  if (so_far->was_logged) {
    leave_vmm(thread);
    apply_clue(&thread->exit, clue);
  } else if (so_far->early_count < 2) {
    thread->early[so_far->early_count++ % 2] = clue;
  }
  return 0;
}

INLINE int see_detail(u32 kind, u64 value, u64 data, u32 signs) {
  return see_clue_of(own_thread(), (struct Clue){value, data, kind, signs});
}

INLINE int may_signal(u64 access) {
  return (access & 1) && control.may_signal[(access >> 1) % kSignalAddresses];
}

// A guest can print as fast as it exits, so it gets only half of the ring.
SEPARATE int send_write(u32 slot, u32 kind, u64 access, u64 value) {
  const struct Thread* thread = thread_in(slot);
  if (!thread || !thread->exit.so_far.was_logged) return 0;
  if (bpf_ringbuf_query(&messages, 0) > settings.ring_size / 2) {
    __sync_fetch_and_add(&control.lost_messages, 1);
    return 0;
  }
  struct Write write;
  __builtin_memset(&write, 0, sizeof write);
  write.heading = (struct Heading){kSignalMessage, thread->serial};
  write.time = thread->exit.time;
  write.rip = thread->exit.rip;
  write.access = access;
  write.value = value;
  write.kind = kind;
  send(&write, sizeof write);
  return 0;
}

SEPARATE u64 fetch_data(u32 slot, u32 kind, u64 access, u64 address, u64 size) {
  u64 data = 0;
  asm volatile("" : "+r"(size));  // so that the value which is checked is the one that is used
  if (size <= sizeof data) bpf_probe_read_kernel(&data, size, (const void*)address);
  if (kind != kMmio && may_signal(access)) send_write(slot, kind, access, data);
  return data;
}

// For an access whose value is in memory. That takes a call to fetch, so it mostly is not.
INLINE int see_access(struct Thread* thread, u32 kind, u64 access, const u64* address, u64 size) {
  u64 data = 0;
  if (__builtin_expect(thread->may_loop || (kind != kMmio && may_signal(access)), 0))
    data = fetch_data(thread->slot, kind, access, *address, size);
  return see_clue_of(thread, (struct Clue){access, data, kind, 0});
}

// The reader looks at the latest exits now and then. Only a loop needs all that an exit has.
INLINE void remember(struct Thread* thread) {
  const struct OpenExit* exit = &thread->exit;
  const struct Gathered* so_far = &exit->so_far;
  const u64 detail = cause_value(exit);
  struct Brief* brief = &thread->history.ring[thread->history.count % kHistoryLength];
  brief->time = exit->time;
  brief->rip = exit->rip;
  brief->duration = exit->duration;
  brief->detail = detail;
  brief->reason = exit->reason;
  brief->table = exit->table;
  brief->cause = so_far->cause;
  brief->signs = so_far->signs;
  brief->traits = so_far->traits;
  brief->exception = so_far->exception;
  if ((so_far->traits & kHalt) || (so_far->signs & kProgress)) {
    ++thread->rests;
  } else if (thread->may_loop) {
    brief->guest_time = exit->guest_time;
    brief->data = so_far->data;
    brief->present = so_far->present;
    brief->interrupt = (u16)exit->details[settings.irq % kDetailKinds];
    brief->fault = so_far->fault;
    brief->return_error = (u8)so_far->return_error;
    if (!(so_far->traits & kAsync))
      thread->places |=
          1ULL << (((exit->rip ^ detail << 20) * kMixer + so_far->data) * kMixer >> 58);
  }
  asm volatile("" ::: "memory");
  ++thread->history.count;
}

// Also for what happened outside any exit. The caller has set the duration.
INLINE void close_exit(struct Thread* thread) {
  struct OpenExit* exit = &thread->exit;
  struct Gathered* so_far = &exit->so_far;
  if (thread->settled != exit->time) {
    if (so_far->was_logged) {
      remember(thread);
      count_exit(thread);
    }
    if (so_far->has_failure) note_incident(thread->slot, kFailedEmulation);
    if ((so_far->traits & kFatal) || (so_far->signs & (kDoubleFault | kRefused)) ||
        (so_far->return_reason != 0 && is_failure(so_far->return_reason)))
      note_incident(thread->slot, kTrouble);
  }
  *so_far = (struct Gathered){.cause = kNoDetail};
}

SEPARATE int close_without_entry(u32 slot, int guest_ran_again) {
  struct Thread* thread = thread_in(slot);
  if (!thread) return 0;
  thread->exit.duration = 0;
  thread->exit.guest_ran_again = guest_ran_again && thread->exit.so_far.was_logged;
  close_exit(thread);
  return 0;
}

// The caller then adds the hints of the exit's own record.
INLINE void open_exit(struct Thread* thread, u32 table, u32 reason, u64 rip) {
  struct OpenExit* exit = &thread->exit;
  struct Gathered* so_far = &exit->so_far;
  if (so_far->was_logged || so_far->has_failure) close_without_entry(thread->slot, 1);
  // If the kernel has skipped the entry's program, the guest ran for an unknown part of this time.
  if (thread->state != kGuest) thread->state = kUnknown;
  go_on_as(thread, kGuest, kKvm);
  // A wait between the processor's exit and KVM's tracepoint belongs to no exit.
  so_far->kvm = so_far->runqueue = so_far->waited_in_halt = 0;
  exit->time = thread->since;
  exit->guest_time = thread->entered_at != 0 ? exit->time - thread->entered_at : 0;
  thread->entered_at = 0;
  exit->rip = rip;
  if (settings.keeps_cpu) exit->cpu = (u16)bpf_get_smp_processor_id();
  set_reason(exit, table, reason);
  asm volatile("" ::: "memory");  // or the reader might take it for the exit before
  so_far->was_logged = 1;
}

SEC("raw_tp/kvm_entry")
int on_entry(void) {
  struct Thread* thread = own_or_new_thread(0);
  if (!thread) return 0;
  struct OpenExit* exit = &thread->exit;
  go_on_as(thread, kKvm, kGuest);
  // Some fast paths log no exit, and the guest then runs on as far as can be told.
  if (thread->entered_at == 0) thread->entered_at = thread->since;
  exit->duration = exit->so_far.was_logged ? thread->since - exit->time : 0;
  exit->guest_ran_again = 1;
  close_exit(thread);
  return 0;
}

// Its arguments are the type, the length, the address and a pointer to the value.
SEC("raw_tp/kvm_mmio")
int on_mmio(const u64* arguments) {
  enum { kWrite = 2 };
  struct Thread* thread = own_thread();
  if (!thread) return 0;
  return see_access(thread, kMmio, make_access(arguments[2], (u32)arguments[0] == kWrite),
                    &arguments[3], least((u32)arguments[1], 8));
}

SEC("raw_tp/kvm_vcpu_wakeup")
int on_halt_end(const u64* arguments) {
  struct Thread* thread = own_thread();
  if (thread && thread->exit.so_far.was_logged) end_halt(thread, arguments[0]);
  return 0;
}

// KVM has a worker fetch a page, and lets the guest do something else. Both events have the page's
// address, as the first argument and as the second.
INLINE u64 bit_for_page(u64 address) { return 1ULL << place_of(address >> 12, 64); }

SEC("raw_tp/kvm_try_async_get_page")
int on_page_wait(const u64* arguments) {
  struct Thread* thread = own_thread();
  if (!thread) return 0;
  const u64 now = bpf_ktime_get_ns();
  if (!awaits_page(thread, now)) thread->awaited_pages = 0;
  thread->awaited_pages |= bit_for_page(arguments[0]);
  thread->page_asked_at = now;
  return 0;
}

SEC("raw_tp/kvm_async_pf_ready")
int on_page_ready(const u64* arguments) {
  struct Thread* thread = own_thread();
  if (thread) thread->awaited_pages &= ~bit_for_page(arguments[1]);
  return 0;
}

INLINE void begin_failure(struct Thread* thread, u64 rip, u8 outcome) {
  struct OpenExit* exit = &thread->exit;
  if (exit->so_far.has_failure) note_incident(thread->slot, kFailedEmulation);
  if (!exit->so_far.was_logged) exit->time = bpf_ktime_get_ns();
  exit->failure.rip = rip;
  exit->failure.outcome = outcome;
  exit->failure.has_bytes = 0;
  exit->so_far.has_failure = 1;
}

// As decode_userspace_exit() and Tracker::on_return_to_vmm().
SEC("raw_tp/kvm_userspace_exit")
int on_return_to_vmm(const u64* arguments) {
  enum { kInterrupted = 4, kTryAgain = 11, kBadAddress = 14, kNotImplemented = 38 };
  enum { kNoValidSyndrome = 28 };
  u32 reason = (u32)arguments[0];
  u32 error = 0U - (u32)arguments[1];
  if ((int)arguments[1] >= 0 || (error == kBadAddress && reason == kMemoryFault)) {
    error = 0;
  } else if (error == kInterrupted || error == kTryAgain) {
    reason = kSignal;
    error = 0;
  } else {
    reason = kFailedCall;
  }
  const int is_last = ends_vcpu(reason);
  struct Thread* thread = is_last ? own_or_new_thread(0) : own_thread();
  if (!thread) return 0;
  struct OpenExit* exit = &thread->exit;
  struct Gathered* so_far = &exit->so_far;
  if (so_far->has_failure && reason == kInternalError) exit->failure.outcome = kVmmError;
  if (!so_far->was_logged && !is_last) return 0;
  // KVM unloads the FPU just before this. The time between the two is still the kernel's.
  if (so_far->awaits_return) thread->state = kKvm;
  go_on_as(thread, kKvm, kVmm);
  so_far->awaits_return = 0;
  so_far->was_in_vmm = 1;
  if (is_last || !is_failure(so_far->return_reason)) {
    so_far->return_reason = reason;
    so_far->return_error = error;
  }
  if (!so_far->was_logged) {
    // When the instruction that enters the guest itself fails, there is no kvm_exit.
    exit->time = thread->since;
    thread->entered_at = 0;
    return close_without_entry(thread->slot, 0);
  }
  if (!has_detail(exit, kVmmReason)) set_detail(exit, kVmmReason, reason);
  if (settings.is_arm64 && (reason == kNoValidSyndrome || error == kNotImplemented) &&
      has_detail(exit, kPage)) {
    so_far->has_failure = 0;  // kvm_mmio_nisv may have told of the same failure
    begin_failure(thread, exit->rip, is_last ? kVmmError : kLeftToVmm);
  }
  return 0;
}
