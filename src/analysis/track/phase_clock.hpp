// Splits one exit's time into phases, and notes its waits, from the events of its thread:
//
//   time  event                 call           the time before it was
//      0  kvm_exit              start
//      2  kvm_userspace_exit    return_to_vmm  kernel
//      5  sched_switch, out     switch_out     user
//     20  sched_wakeup          wake           user, and a wait: sleeping
//     24  sched_switch, in      switch_in      runqueue, and a wait
//     26  kvm_fpu, load         see_fpu        user
//     27  kvm_entry             finish         kernel
//
// gives kernel 3, user 20 and runqueue 4. Where phases overlap, the first of these wins: waiting
// for a host CPU, halted, in the VMM, in the kernel.
//
// Which phase a wait lay in shows only at the thread's next KVM event, because a halt is logged
// when it ends. Until then the wait is unplaced.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "model/exit.hpp"

namespace kvmscope {

class PhaseClock {
 public:
  // For a timeline: also notes where each phase lay. A wait for a CPU can lie inside the others.
  void keep_spans() { keeps_spans_ = true; }
  // None if there were too many.
  std::span<const PhaseSpan> spans() const;

  void start(u64 time) {
    if (is_eventful_) forget();
    phases_ = {};
    start_ = now_ = unassigned_from_ = time;
    in_vmm_ = was_in_vmm_ = false;
  }

  // The thread has logged a KVM event, so it is back in KVM_RUN.
  void leave_vmm(u64 time) {
    now_ = std::max(now_, time);
    if (is_eventful_) place_waits(in_vmm_ ? Phase::user : Phase::kernel);
    if (in_vmm_) end_vmm();
  }
  // Some ioctls other than KVM_RUN also load and unload the guest's FPU. After those the VMM goes
  // on, with no kvm_userspace_exit.
  void see_fpu(u64 time, bool is_loaded) {
    if (is_loaded) return leave_vmm(time);
    if (was_in_vmm_) enter_vmm(time, true);
  }
  // KVM unloads the FPU just before it logs this. The time between the two is still the kernel's.
  void return_to_vmm(u64 time) {
    if (awaits_return_event_) in_vmm_ = false;
    enter_vmm(time, false);
  }
  // A halt is logged only when it ends, with its length.
  void end_halt(u64 time, u64 length);

  // `state` is runqueue, sleeping or blocked. `shows_runqueue` says that the trace has both ends of
  // every wait, so that one which lacks an end shows missing events.
  void switch_out(u64 time, State state, bool shows_runqueue);
  void set_stack(u64 stack) { stack_ = stack; }
  // Ends a sleep. From here on the thread waits for a CPU.
  void wake(u64 time, const Culprit& waker, const WakerDelay& delay);
  // Says who had the CPU since the wait for it began, or since the last call.
  void charge(u64 time, const Culprit& holder);
  void switch_in(u64 time);

  // False if time ran backwards, so that the phases would not fit.
  bool finish(u64 time) {
    if (time < now_) return false;
    leave_vmm(time);
    phases_[Phase::kernel] =
        time - start_ - phases_[Phase::user] - phases_[Phase::halted] - phases_[Phase::runqueue];
    return true;
  }
  // After finish(), for an exit that is a halt: its sleep in the kernel was idle time too. If
  // `is_all_halted`, the trace cannot show the sleep, and all the kernel's time is taken for it.
  void count_as_halt(bool is_all_halted);
  // A finished copy, for an exit that is still open. This clock then forgets the waits so far.
  PhaseClock split_off(u64 time);

  const ByPhase<u64>& phases() const { return phases_; }
  std::span<const Wait> waits() const { return waits_; }
  // Whether it has noted more than its phases, such as a wait.
  bool is_eventful() const { return is_eventful_; }
  bool lacks_events() const { return lacks_events_; }
  bool is_in_vmm() const { return in_vmm_; }
  bool is_on_cpu() const { return state_ == State::kvm; }
  bool is_asleep() const { return state_ == State::sleeping || state_ == State::blocked; }
  State state() const { return is_on_cpu() && in_vmm_ ? State::vmm : state_; }
  u64 state_since() const { return state_since_; }

 private:
  struct QueueWait {
    u64 end;
    u64 length;
  };

  void enter_vmm(u64 time, bool by_fpu) {
    leave_vmm(time);
    in_vmm_ = was_in_vmm_ = true;
    awaits_return_event_ = by_fpu;
    vmm_since_ = now_;
    runqueue_before_vmm_ = phases_[Phase::runqueue];
  }
  void end_vmm() {
    in_vmm_ = false;
    phases_[Phase::user] += (now_ - vmm_since_) - (phases_[Phase::runqueue] - runqueue_before_vmm_);
    if (keeps_spans_) note(vmm_since_, Phase::user);
    unassigned_from_ = now_;
  }
  void note(u64 start, Phase phase);
  void end_wait(const Culprit& culprit, const WakerDelay& delay);
  void place_waits(Phase phase);
  void forget();

  ByPhase<u64> phases_;
  u64 start_ = 0;
  u64 now_ = 0;
  u64 unassigned_from_ = 0;  // earlier time already has its phase
  u64 vmm_since_ = 0;
  u64 runqueue_before_vmm_ = 0;
  bool in_vmm_ = false;
  bool was_in_vmm_ = false;
  bool awaits_return_event_ = false;  // only the FPU says that the thread is in the VMM
  bool keeps_spans_ = false;
  bool is_eventful_ = false;

  // The rest changes only in an eventful exit.
  bool shows_runqueue_ = false;
  bool lacks_events_ = false;
  State state_ = State::kvm;  // which here stands for "on a CPU"
  u64 state_since_ = 0;
  u64 noted_until_ = 0;  // the current wait is in the lists up to here
  u64 stack_ = 0;
  u64 slept_ = 0;  // since the last KVM event
  u64 slept_in_kernel_ = 0;
  std::vector<Wait> unplaced_;
  std::vector<Wait> waits_;
  std::vector<QueueWait> queue_waits_;  // the latest, which a halt may turn out to contain
  std::vector<PhaseSpan> spans_;
};

}  // namespace kvmscope
