// Follows the host's scheduler: the lives of threads, their waits, who woke them, and who had the
// CPU for which they waited. These programs run for every task of the host.
#pragma once

#include "live/bpf/kernel/cells.h"
#include "live/bpf/kernel/disks.h"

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

INLINE void set_holder(struct Holder* holder, const struct task_struct* task) {
  enum { kFirstOrdinaryPriority = 100 };
  describe_task(&holder->task, task);
  holder->is_real_time = task->prio < kFirstOrdinaryPriority;
}

INLINE u8 state_off_cpu(u32 task_state) {
  if ((task_state & ~kTaskWaking) == 0) return kRunqueue;
  if ((task_state & (kTaskUninterruptible | kTaskNoLoad)) == kTaskUninterruptible) return kBlocked;
  return kSleeping;
}

SEPARATE int begin_wait(u32 slot, u32 state, u32 cpu, u64 now) {
  struct Thread* thread = thread_in(slot);
  if (!thread) return 0;
  struct Wait* wait = &thread->wait;
  const int is_in_vmm = thread->state == kVmm;
  const u32 reason = thread->exit.so_far.return_reason;
  const int was_signalled = is_in_vmm && reason == kSignal;
  // A VMM may do the halting itself, and then gets no signal.
  if (state == kSleeping && (thread->exit.so_far.traits & kHalt) && !was_signalled) state = kHalted;
  describe_exit(wait, thread);
  wait->start = now;
  wait->state = (u8)state;
  wait->cause = kNoCause;
  wait->cpu = (u16)cpu;
  wait->flags = kIsOpen | (state == kRunqueue ? kWasPreempted : 0) | (is_in_vmm ? kIsInVmm : 0) |
                (was_signalled ? kWasSignalled : 0) | (awaits_page(thread, now) ? kAwaitsPage : 0) |
                (reason == kSignal || reason == kShutdown ? kWasStopped : 0);
  return 0;
}

// A thread that sleeps is in none of its own programs, so its exit can be changed here.
SEPARATE int end_wait(u32 slot, u64 now) {
  struct Thread* thread = thread_in(slot);
  if (!thread) return 0;
  struct Wait* wait = &thread->wait;
  struct Gathered* exit = &thread->exit.so_far;
  wait->end = most(now, wait->start);
  const u64 time = wait->end - wait->start;
  wait->flags &= ~kIsOpen;
  thread->waited[wait->state % kStates] += time;
  thread->away += time;
  if (wait->state != kRunqueue && (wait->flags & kIsInVmm)) {
    exit->slept_in_vmm += time;
  } else if (wait->state == kHalted) {
    exit->halted += time;
    exit->waited_in_halt += time;
  }
  if (wait->state != kHalted || (wait->flags & kAwaitsPage)) send_or_sample(thread, wait);
  return 0;
}

INLINE void see_switch(u32 id, u32 next, u32 cpu, u64 now) {
  struct Thread* thread = thread_with_id(id);
  if (thread) {
    const int is_waiting = thread->wait.flags & kIsOpen;
    if (is_waiting && next == kVmm) end_wait(thread->slot, now);
    if (!is_waiting && next != kVmm) begin_wait(thread->slot, next, cpu, now);
    return;
  }
  struct Helper* helper = helper_with_id(id);
  if (!helper || helper->duty == kIsIdle) return;
  if (helper->duty == kHasErrand) pass_on(id, next, cpu, now);
  if (next == kSleeping) helper->duty = kIsIdle;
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
  // A real-time kernel can preempt a soft interrupt.
  log->in_soft_interrupt = log->has_just_completed = 0;
  log->interrupted_at = 0;
  see_switch((u32)from->pid, state_off_cpu(arguments[0] ? 0 : from->__state), cpu, now);
  see_switch((u32)to->pid, kVmm, cpu, now);
  struct Holder* next = &log->ring[(log->count + 1) % kHolders];
  set_holder(next, to);
  next->since = now;
  next->softirq = 0;
  ++log->count;
  return 0;
}

// The true waker meets this one. It may come while the thread is still on its way off the CPU.
SEC("tp_btf/sched_waking")
int on_waking(const u64* arguments) {
  const struct task_struct* woken = (const struct task_struct*)arguments[0];
  const u32 cpu = bpf_get_smp_processor_id();
  struct CpuLog* log = log_of(cpu);
  if (!log || !control.is_on) return 0;
  const struct task_struct* waker = bpf_get_current_task_btf();
  const u32 id = (u32)waker->pid;
  // The idle task wakes nobody, but in an interrupt.
  const int is_interrupt = log->in_timer || log->in_handler || log->in_soft_interrupt || id == 0;
  struct Thread* thread = thread_with_id((u32)woken->pid);
  if (thread) {
    // Devices end a blocked wait, and timers a sleep.
    struct Wait* wait = &thread->wait;
    wait->cause = !is_interrupt                              ? kByWaker
                  : log->in_timer && wait->state != kBlocked ? kByTimer
                                                             : kByInterrupt;
    describe_task(&wait->other, waker);
    // Not every way to interrupt a guest has a tracepoint.
    if (!is_interrupt && (thread->exit.so_far.traits & kHalt)) see_answer(id);
    return 0;
  }
  if (is_interrupt || is_kworker(waker)) {
    if (resume_errand(log, cpu, woken)) return 0;
  } else if ((thread = thread_with_id(id))) {
    see_kick(thread, woken);
    return 0;
  } else {
    const struct Helper* from = helper_with_id(id);
    if (from) hand_over(from, woken);
  }
  struct Helper* helper = helper_with_id((u32)woken->pid);
  if (!helper || (!is_interrupt && helper->wait.helper.pid == (u32)waker->tgid)) return 0;
  helper->wait.turn = bpf_ktime_get_ns();
  if (helper->duty == kIsIdle && log->in_timer) {
    helper->duty = kWasTimed;
    helper->hand_overs = 0;
  }
  return 0;
}

SEC("tp_btf/sched_wakeup")
int on_wakeup(const u64* arguments) {
  const struct task_struct* task = (const struct task_struct*)arguments[0];
  const u32 cpu = task->thread_info.cpu;
  struct Thread* thread = thread_with_id((u32)task->pid);
  if (!thread) {
    struct Helper* helper = control.is_on ? helper_with_id((u32)task->pid) : 0;
    const struct CpuLog* log = helper ? log_of(cpu) : 0;
    if (!helper || !log) return 0;
    // It may not have left its CPU yet.
    const int runs = log->ring[log->count % kHolders].task.id == (u32)task->pid;
    if (helper->duty == kHasErrand && helper->wait.state > kRunqueue)
      pass_on((u32)task->pid, runs ? kVmm : kRunqueue, cpu, bpf_ktime_get_ns());
    helper->has_sent = 0;
    return 0;
  }
  struct Wait* wait = &thread->wait;
  if (!(wait->flags & kIsOpen)) return 0;
  if (wait->state != kRunqueue) {
    end_wait(thread->slot, bpf_ktime_get_ns());
    wait->start = wait->end;
    wait->state = kRunqueue;
  }
  wait->cpu = (u16)cpu;
  wait->flags = kIsOpen;
  return 0;
}
