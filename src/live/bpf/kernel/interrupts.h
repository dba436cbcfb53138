// Follows the host's interrupts. A program cannot ask whether it runs in one, where the current
// task is not the waker. And one that lands on a vCPU's thread takes that vCPU's time.
#pragma once

#include "live/bpf/kernel/waits.h"

INLINE struct CpuLog* own_log(void) { return log_of(bpf_get_smp_processor_id()); }

// The number is the first eight letters of that name.
INLINE int is_ksoftirqd(const struct Holder* holder) {
  return holder->task.name.words[0] == 0x71726974666f736b;
}

INLINE void begin_interrupt(struct CpuLog* log) {
  if (!log->in_handler && !log->in_soft_interrupt)
    log->interrupted_at = own_thread() ? bpf_ktime_get_ns() : 0;
}

// `number` is as in Culprit, and `softirq` as in Wait.
INLINE void end_interrupt(struct CpuLog* log, u32 number, const char* name, u8 softirq) {
  struct Thread* thread = log->interrupted_at != 0 ? own_thread() : 0;
  if (!thread) return;
  struct Wait wait;
  __builtin_memset(&wait, 0, sizeof wait);
  wait.heading = (struct Heading){kWaitMessage, thread->serial};
  wait.vcpu.exit_time = thread->exit.time;
  wait.start = log->interrupted_at;
  wait.end = most(wait.start, bpf_ktime_get_ns());
  wait.state = thread->state;
  wait.cause = kByInterrupt;
  wait.cpu = (u16)bpf_get_smp_processor_id();
  wait.other.id = number;
  wait.softirq = softirq;
  if (name) bpf_probe_read_kernel_str(&wait.other.name, sizeof wait.other.name, name);
  log->interrupted_at = 0;
  thread->waited[wait.state % kStates] += wait.end - wait.start;
  thread->away += wait.end - wait.start;
  send_or_sample(thread, &wait);
}

// They are attached in this order, so no beginning is seen without its end.
SEC("raw_tp/hrtimer_expire_exit")
int on_timer_end(void) {
  struct CpuLog* log = own_log();
  if (log) log->in_timer = log->has_just_completed = 0;
  return 0;
}

SEC("raw_tp/hrtimer_expire_entry")
int on_timer(void) {
  struct CpuLog* log = own_log();
  if (log) log->in_timer = 1;
  return 0;
}

SEC("tp_btf/irq_handler_exit")
int on_handler_end(const u64* arguments) {
  struct CpuLog* log = own_log();
  if (!log) return 0;
  if (!log->in_soft_interrupt)
    end_interrupt(log, (u32)arguments[0] + 1, ((const struct irqaction*)arguments[1])->name, 0);
  log->in_handler = log->has_just_completed = 0;
  return 0;
}

SEC("raw_tp/irq_handler_entry")
int on_handler(void) {
  struct CpuLog* log = own_log();
  if (!log) return 0;
  begin_interrupt(log);
  log->in_handler = 1;
  return 0;
}

SEC("raw_tp/softirq_exit")
int on_soft_interrupt_end(const u64* arguments) {
  struct CpuLog* log = own_log();
  if (!log) return 0;
  end_interrupt(log, 0, 0, (u8)(arguments[0] + 1));
  log->in_soft_interrupt = log->has_just_completed = 0;
  struct Holder* holder = &log->ring[log->count % kHolders];
  if (!is_ksoftirqd(holder)) return 0;
  // It runs the pending ones in a fixed order, so the last of a turn need not be the busy one.
  const u64 length = bpf_ktime_get_ns() - log->softirq_since;
  if (length < log->longest_softirq) return 0;
  log->longest_softirq = length;
  holder->softirq = (u8)(arguments[0] + 1);
  return 0;
}

SEC("raw_tp/softirq_entry")
int on_soft_interrupt(const u64* arguments) {
  struct CpuLog* log = own_log();
  if (!log) return 0;
  begin_interrupt(log);
  log->in_soft_interrupt = 1;
  struct Holder* holder = &log->ring[log->count % kHolders];
  if (!is_ksoftirqd(holder)) return 0;
  log->softirq_since = bpf_ktime_get_ns();
  if (holder->softirq != 0) return 0;
  log->longest_softirq = 0;
  holder->softirq = (u8)(arguments[0] + 1);
  return 0;
}
