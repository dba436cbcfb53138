// Follows a vCPU's kick through the threads of its VMM, up to their answer. A guest that waits for
// one of them only looks idle, so this sends how long it was halted while they were held up.
#pragma once

#include "live/bpf/kernel/waits.h"

// A VMM's own work can get into a guest's turn by chance, and must not inherit that for ever.
enum { kMostHandOvers = 12 };

INLINE struct Helper* place_for(u32 id) {
  const u32 place = id % kHelpers;
  return bpf_map_lookup_elem(&helpers, &place);
}

INLINE struct Helper* helper_with_id(u32 id) {
  struct Helper* helper = place_for(id);
  return helper && helper->wait.helper.id == id && id != 0 ? helper : 0;
}

// Null if that vCPU has ended.
INLINE struct Thread* vcpu_in(u32 slot, u32 serial) {
  struct Thread* vcpu = thread_in(slot);
  return vcpu && vcpu->serial == serial && serial != 0 ? vcpu : 0;
}
INLINE struct Thread* vcpu_of(const struct Helper* helper) {
  return vcpu_in(helper->slot, helper->wait.heading.serial);
}

// Ends what a helper on an errand did until now, and begins the next state. kVmm is running.
SEPARATE int pass_on(u32 id, u32 next, u32 cpu, u64 now) {
  struct Helper* helper = place_for(id);
  struct Thread* vcpu = helper ? vcpu_of(helper) : 0;
  if (!helper || !vcpu) return 0;
  struct Wait* wait = &helper->wait;
  // A request tells more than the block in which its sender waits for it.
  if ((wait->flags & kIsOpen) && now > wait->start + kLongStep &&
      !(wait->state == kBlocked && helper->has_sent)) {
    wait->end = now;
    wait->flags &= ~kIsOpen;
    wait->vcpu = meanwhile(vcpu, wait->vcpu.halted, now);
    if (wait->vcpu.halted != 0) {
      send_wait(wait, wait->start, now);
      if (wait->state != kRunqueue) vcpu->asked.awaits_answer = 1;
    }
  }
  wait->flags = next == kSleeping ? 0 : kIsOpen;
  if (next == kRunqueue && wait->state == kVmm) wait->flags |= kWasPreempted;
  wait->state = (u8)next;
  wait->cpu = (u16)cpu;
  wait->start = now;
  wait->vcpu.halted = stamp(vcpu, now).halted;
  vcpu->asked.helper = id;
  return 0;
}

struct Turn {
  u64 start;
  u32 slot, serial;
  u32 duty, hand_overs;
};

INLINE void begin_turn(const struct task_struct* task, struct Turn turn) {
  struct Helper* helper = place_for((u32)task->pid);
  if (!helper || turn.hand_overs > kMostHandOvers) return;
  // One that was blocked goes on with its errand.
  if (helper->wait.helper.id != (u32)task->pid || helper->duty != kHasErrand ||
      helper->wait.state != kBlocked) {
    describe_task(&helper->wait.helper, task);
    helper->wait.heading = (struct Heading){kWaitMessage, turn.serial};
    helper->wait.flags = 0;
    helper->wait.state = kSleeping;
    helper->slot = turn.slot;
    helper->duty = (u8)turn.duty;
    helper->hand_overs = (u8)turn.hand_overs;
  }
  helper->wait.turn = turn.start;
}

INLINE void see_kick(struct Thread* vcpu, const struct task_struct* woken) {
  if (!vcpu->exit.so_far.was_logged || (vcpu->exit.so_far.traits & (kHalt | kAsync))) return;
  // Before Linux 6.4, a vhost thread is not of the VMM's process.
  if ((u32)woken->tgid != vcpu->pid && !is_vhost(woken)) return;
  const u64 now = bpf_ktime_get_ns();
  if (vcpu->asked.unserved.time == 0 && !is_vhost(woken)) vcpu->asked.unserved = stamp(vcpu, now);
  begin_turn(woken, (struct Turn){now, vcpu->slot, vcpu->serial, kHasErrand, 0});
}

INLINE void hand_over(const struct Helper* from, const struct task_struct* woken) {
  if (from->duty == kIsIdle || (u32)woken->tgid != from->wait.helper.pid) return;
  begin_turn(woken, (struct Turn){from->wait.turn, from->slot, from->wait.heading.serial,
                                  from->duty, from->hand_overs + 1U});
}

// The current thread has interrupted the guest.
SEPARATE int see_answer(u32 id) {
  struct Helper* helper = helper_with_id(id);
  struct Thread* vcpu = helper ? vcpu_of(helper) : 0;
  if (!helper || !vcpu) return 0;
  const u64 now = bpf_ktime_get_ns();
  const u64 turn = helper->duty != kIsIdle ? helper->wait.turn : now;
  if (helper->duty == kHasErrand) pass_on(id, kSleeping, 0, now);
  // It may find the guest's next request before it sleeps, with no kick.
  helper->duty = kHasAnswered;
  helper->hand_overs = 0;
  helper->wait.turn = turn;
  // A vhost thread answers for its own device, which is mostly a network card.
  if (is_vhost(bpf_get_current_task_btf()) && !vcpu->asked.awaits_answer) return 0;
  struct Asked* asked = &vcpu->asked;
  if (asked->awaits_answer) {
    struct Answer answer;
    __builtin_memset(&answer, 0, sizeof answer);
    answer.heading = (struct Heading){kAnswerMessage, vcpu->serial};
    answer.time = now;
    answer.turn = turn;
    answer.has_several_devices = asked->has_several_devices;
    send(&answer, sizeof answer);
  }
  *asked = (struct Asked){.answered = stamp(vcpu, now)};
  return 0;
}

INLINE int see_interrupt(void) {
  const struct CpuLog* log = log_of(bpf_get_smp_processor_id());
  if (!control.is_on || !log || log->in_timer || log->in_handler || log->in_soft_interrupt)
    return 0;
  return see_answer((u32)bpf_get_current_pid_tgid());
}

SEC("raw_tp/kvm_msi_set_irq")
int on_message_interrupt(void) { return see_interrupt(); }

SEC("raw_tp/kvm_set_irq")
int on_line_interrupt(void) { return see_interrupt(); }
