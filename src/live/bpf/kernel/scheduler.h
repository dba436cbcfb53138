// Follows the host's scheduler: the lives of threads, their waits, who woke them, and who had the
// CPU for which they waited. These programs run for every task of the host.
#pragma once

#include "live/bpf/kernel/cells.h"

// What a chosen thread starts is chosen too. It is not loaded if the whole host is watched.
SEC("tp_btf/sched_process_fork")
int on_fork(const u64* arguments) {
  const u16* parent = slot_of((u32)((const struct task_struct*)arguments[0])->pid);
  u16* child = slot_of((u32)((const struct task_struct*)arguments[1])->pid);
  *child = *parent ? kFollowed : 0;
  return 0;
}

// The reader closes the thread's last exit, and frees its slot.
SEC("tp_btf/sched_process_exit")
int on_thread_end(const u64* arguments) {
  const u32 id = (u32)((const struct task_struct*)arguments[0])->pid;
  struct Thread* thread = thread_with_id(id);
  u16* slot = slot_of(id);
  if (*slot) *slot = 0;
  if (!thread) return 0;
  __sync_lock_test_and_set(&thread->ended_at, bpf_ktime_get_ns());
  __sync_fetch_and_add(&control.thread_changes, 1);
  return 0;
}

// If the map is full, the thread's own sums still have the time, and it only loses its culprit.
INLINE struct WaitSum* add_wait(const struct WaitKey* key, u64 time) {
  struct WaitSum* sum = find_or_add(control.side ? (void*)&waits1 : (void*)&waits0, key);
  if (sum) sum->time += time;
  return sum;
}

// Charges `time` of a thread's wait to the task at `position` in the log of the CPU.
SEPARATE int charge_holder(u32 slot, u64 position, u64 time, int is_withheld) {
  const struct Thread* thread = thread_in(slot);
  const struct CpuLog* log = thread ? log_of(thread->queue_cpu) : 0;
  if (!thread || !log) return 0;
  const struct Holder* holder = &log->ring[position % kHolders];
  const struct WaitKey key = {.serial = thread->serial,
                              .culprit = holder->id,
                              .cpu = thread->queue_cpu,
                              .state = kRunqueue,
                              .cause = holder->id != 0 ? kByTask
                                       : is_withheld   ? kWithheld
                                                       : kNoCause,
                              .detail_kind = kNoDetail};
  struct WaitSum* sum = add_wait(&key, time);
  if (!sum) return 0;
  sum->name = holder->name;
  sum->pid = holder->pid;
  return 0;
}

// Goes back through those who had the CPU. What lies before the oldest that is remembered has no
// name.
SEPARATE int end_wait_for_cpu(u32 slot, u64 now) {
  struct Thread* thread = thread_in(slot);
  if (!thread) return 0;
  const u64 start = thread->since;
  const int is_withheld =
      wait_until(thread, now, thread->state_on_cpu) > kLongStep || thread->was_preempted;
  const struct CpuLog* log = log_of(thread->queue_cpu);
  if (!log) return 0;
  const u64 latest = log->count;
  u64 end = now;
  for (u64 back = 0; back < kHolders - 1 && back <= latest && end > start; ++back) {
    const u64 since = log->ring[(latest - back) % kHolders].since;
    if (since >= end) continue;
    charge_holder(slot, latest - back, end - (since > start ? since : start), is_withheld);
    end = since;
  }
  if (end <= start) return 0;
  const struct WaitKey key = {.serial = thread->serial,
                              .cpu = thread->queue_cpu,
                              .state = kRunqueue,
                              .cause = kByTask,
                              .detail_kind = kNoDetail};
  add_wait(&key, end - start);
  return 0;
}

INLINE void set_holder(struct Holder* holder, const struct task_struct* task) {
  holder->id = (u32)task->pid;
  holder->pid = (u32)task->tgid;
  copy_name(&holder->name, task);
}

INLINE u8 state_off_cpu(const struct Thread* thread, u32 task_state) {
  if ((task_state & ~kTaskWaking) == 0) return kRunqueue;
  if ((task_state & (kTaskUninterruptible | kTaskNoLoad)) == kTaskUninterruptible) return kBlocked;
  // A VMM may do the halting itself.
  return thread->exit.so_far.traits & kHalt ? kHalted : kSleeping;
}

SEC("tp_btf/sched_switch")
int on_switch(const u64* arguments) {
  const struct task_struct* from = (const struct task_struct*)arguments[1];
  const struct task_struct* to = (const struct task_struct*)arguments[2];
  const u32 cpu = bpf_get_smp_processor_id();
  struct CpuLog* log = log_of(cpu);
  if (!log || !control.is_on) return 0;
  const u64 now = bpf_ktime_get_ns();
  // It is noted again, since it may have run another program meanwhile.
  set_holder(&log->ring[log->count % kHolders], from);
  struct Thread* thread = thread_with_id((u32)from->pid);
  if (thread && thread->state < kRunqueue) {
    const u8 state = state_off_cpu(thread, arguments[0] ? 0 : from->__state);
    thread->state_on_cpu = thread->state;
    thread->queue_cpu = (u16)cpu;
    thread->was_preempted = state == kRunqueue;
    run_until(thread, now, state);
  }
  thread = thread_with_id((u32)to->pid);
  if (thread && thread->state == kRunqueue) {
    end_wait_for_cpu(thread->slot, now);
  } else if (thread && thread->state > kRunqueue) {
    wait_until(thread, now, thread->state_on_cpu);
  }
  struct Holder* next = &log->ring[(log->count + 1) % kHolders];
  set_holder(next, to);
  next->since = now;
  ++log->count;
  return 0;
}

// The true waker meets this one. It may come while the thread is still on its way off the CPU.
SEC("tp_btf/sched_waking")
int on_waking(const u64* arguments) {
  struct Thread* thread = thread_with_id((u32)((const struct task_struct*)arguments[0])->pid);
  if (!thread) return 0;
  const struct CpuLog* log = log_of(bpf_get_smp_processor_id());
  if (!log) return 0;
  const u32 id = (u32)bpf_get_current_pid_tgid();
  const struct Thread* vcpu = thread_with_id(id);
  thread->waker = 0;
  // Devices end a blocked wait, and timers a sleep. The idle task wakes nobody, but in an
  // interrupt.
  if (log->in_timer && thread->state != kBlocked) {
    thread->wake_cause = kByTimer;
  } else if (log->in_timer || log->in_handler || log->in_soft_interrupt || id == 0) {
    thread->wake_cause = kByInterrupt;
  } else if (vcpu && vcpu->pid == thread->pid && vcpu->state != kVmm &&
             (thread->exit.so_far.traits & kHalt)) {
    thread->wake_cause = kByIpi;
  } else {
    thread->wake_cause = kByWaker;
    thread->waker = id;
    copy_name(&thread->waker_name, bpf_get_current_task_btf());
  }
  return 0;
}

SEC("tp_btf/sched_wakeup")
int on_wakeup(const u64* arguments) {
  const struct task_struct* task = (const struct task_struct*)arguments[0];
  struct Thread* thread = thread_with_id((u32)task->pid);
  if (!thread || thread->state < kRunqueue) return 0;
  thread->queue_cpu = (u16)task->thread_info.cpu;
  thread->was_preempted = 0;
  if (thread->state == kRunqueue) return 0;
  const struct OpenExit* exit = &thread->exit;
  struct WaitKey key = {.serial = thread->serial,
                        .culprit = thread->waker,
                        .cpu = 0xffff,
                        .state = thread->state,
                        .cause = thread->wake_cause,
                        .detail_kind = kNoDetail};
  if (thread->state != kHalted && exit->so_far.was_logged) {
    key.has_reason = 1;
    key.table = exit->table;
    key.reason = exit->reason;
    key.detail_kind = exit->so_far.cause;
    key.detail = key.detail_kind == kPage ? 0 : cause_value(exit);
    key.is_paused = thread->state_on_cpu == kVmm && exit->so_far.return_reason == kSignal;
  }
  struct WaitSum* sum = add_wait(&key, wait_until(thread, bpf_ktime_get_ns(), kRunqueue));
  if (sum) sum->name = thread->waker_name;
  return 0;
}

// A program cannot ask whether it runs in an interrupt, where the current task is not the waker. So
// the handlers' beginnings and ends are followed.
#define NOTE_CONTEXT(tracepoint, flag, value)                \
  SEC("raw_tp/" #tracepoint)                                 \
  int on_##tracepoint(void) {                                \
    struct CpuLog* log = log_of(bpf_get_smp_processor_id()); \
    if (log) log->flag = value;                              \
    return 0;                                                \
  }

// They are attached in this order, so no beginning is seen without its end.
NOTE_CONTEXT(hrtimer_expire_exit, in_timer, 0)
NOTE_CONTEXT(hrtimer_expire_entry, in_timer, 1)
NOTE_CONTEXT(irq_handler_exit, in_handler, 0)
NOTE_CONTEXT(irq_handler_entry, in_handler, 1)
NOTE_CONTEXT(softirq_exit, in_soft_interrupt, 0)
NOTE_CONTEXT(softirq_entry, in_soft_interrupt, 1)
