// The tracker's short cuts for a thread that makes one plain exit after another.
#include "analysis/track/tracker_details.hpp"

namespace kvmscope {

// Fills `exit` from the events at `next`, as take() would, and returns its entry. Returns null
// unless they are a whole exit that `tells_all_time`, and that only the thread itself took part in.
[[gnu::always_inline]] inline const Event* Tracker::gather(Thread& thread, Exit& exit,
                                                           const Event* next, const Event* end) {
  const u32 id = next->thread;
  u64 now = next->time;
  reset(exit);
  open(exit, *next);
  DetailSet hinted = exit.details.present();
  // Such an exit has no waits, so this is all that is left of a PhaseClock.
  u64 in_vmm = 0;
  u64 vmm_since = kNever;
  const auto leave_vmm = [&] {
    if (vmm_since != kNever) in_vmm += now - std::exchange(vmm_since, kNever);
  };
  while (true) {
    if (++next == end || next->thread != id || next->time < now) return nullptr;
    now = next->time;
    if (next->kind == EventKind::entry) break;
    if (next->kind == EventKind::detail && coverage_.has(EventKind::detail)) {
      const Event::Clue& detail = next->detail;
      if (detail.reason != 0 && (detail.rip != exit.rip || exit.details.has(detail.kind)))
        return nullptr;  // it may be the echo of another exit
      leave_vmm();
      apply(exit, hinted, detail);
    } else if (next->kind == EventKind::fpu && coverage_.has(EventKind::fpu)) {
      if (next->value != 0) {
        leave_vmm();
      } else if (exit.details.has(Detail::vmm_reason)) {
        return nullptr;  // the VMM may have made another call than KVM_RUN
      }
    } else if (next->kind == EventKind::emulation && coverage_.has(EventKind::emulation) &&
               !next->emulation.failed) {
      leave_vmm();
      count_attempt(thread, exit, next->emulation);
    } else if (next->kind == EventKind::to_vmm && coverage_.has(EventKind::to_vmm) &&
               architecture_.is_routine(next->to_vmm)) {
      vmm_since = std::min(vmm_since, now);
      exit.last_return = next->to_vmm;
      if (!exit.details.has(Detail::vmm_reason))
        exit.details.set(Detail::vmm_reason, next->to_vmm.reason);
    } else {
      return nullptr;
    }
  }
  if (next->entry.shares_thread || exit.has_trait(trait::kHalt) ||
      exit.untimed != Untimed::no_entry ||
      (exit.vcpu.kvm_id == kNoVcpu && next->entry.vcpu != kNoVcpu))
    return nullptr;
  exit.is_timed = exit.tells_all_time = exit.guest_ran_again = true;
  exit.duration = now - exit.time;
  leave_vmm();
  exit.phases[Phase::user] = in_vmm;
  exit.phases[Phase::kernel] = exit.duration - in_vmm;
  return next;
}

// Passes on as many of the thread's exits as gather() takes, and returns the first event that is
// left. The tracker and the sink then look at the thread's state once for several exits, which
// saves 13% of the plain report's instructions.
[[gnu::noinline]] const Event* Tracker::take_plain_exits(Thread& thread, const Event* next,
                                                         const Event* end) {
  const VcpuThread& vcpu = thread.exit.vcpu;
  const Level level = coverage_.has(EventKind::nested_exit) ? Level::l1 : Level::unknown;
  const u32 id = next->thread;
  u64 entered_at = thread.entered_at;
  Exit* exit = plain_exits_.data();
  while (exit != plain_exits_.data() + plain_exits_.size() && next != end &&
         next->kind == EventKind::exit && next->thread == id && next->time >= entered_at &&
         !names_another_vcpu(*next, vcpu)) {
    exit->vcpu = vcpu;
    exit->guest_time = next->time - entered_at;
    const Event* entry = gather(thread, *exit, next, end);
    if (entry == nullptr) break;
    exit++->level = level;
    entered_at = entry->time;
    next = entry + 1;
  }
  if (exit == plain_exits_.data()) return next;
  thread.accounted_until = thread.entered_at = entered_at;
  thread.exit.time = exit[-1].time;
  thread.exit.traits = 0;
  sink_->on_plain_exits({plain_exits_.data(), exit});
  return next;
}

// A run must also teach the tracker nothing new.
bool Tracker::can_begin_run(const Thread& thread, const Run& run) const {
  return is_plainly_in_guest(thread, run.header.time) &&
         (run.vcpu == kNoVcpu || run.vcpu == thread.exit.vcpu.kvm_id) &&
         coverage_.has_all_of(run.kinds);
}

[[gnu::noinline]] void Tracker::on_run(const Run& run) {
  Thread* thread = find(run.header.thread);
  if (thread == nullptr || !can_begin_run(*thread, run)) return take_in_order(run.events);
  const RunStart start{thread->entered_at, thread->accounted_until};
  if (!sink_->takes_run(run, thread->exit.vcpu, start))
    replay(run, thread->exit.vcpu, start, *sink_);
  thread->entered_at = run.end_time;
  thread->accounted_until = std::max(thread->accounted_until, run.end_time);
  thread->exit.time = run.last_exit_time;
  thread->exit.traits = 0;
  if (run.last_emulation != nullptr) thread->latest_attempt = run.last_emulation->emulation;
}

void Tracker::replay(const Run& run, const VcpuThread& vcpu, RunStart start, ExitSink& sink) {
  sink_ = &sink;
  replayed_.exit.vcpu = vcpu;
  replayed_.entered_at = start.entered_at;
  replayed_.accounted_until = start.accounted_until;
  const RecentThread before = std::exchange(latest_, {run.header.thread, &replayed_});
  take_in_order(run.events);
  latest_ = before;
}

}  // namespace kvmscope
