// The part of the tracker that follows the emulator, and what KVM hands to the VMM.
#include "analysis/track/tracker.hpp"

namespace kvmscope {

[[gnu::cold]] void Tracker::deliver_failure(Thread& thread) {
  thread.has_failure = false;
  sink_->on_failure(thread.exit, thread.failure);
}

void Tracker::begin_failure(Thread& thread, const Event::Emulation& emulation) {
  using enum EmulationFailure::Fault;
  thread.has_failure = true;
  EmulationFailure& failure = thread.failure = {emulation.rip, emulation.instruction};
  // If KVM refused before decoding, the bytes are those of an earlier instruction.
  const bool was_refused = thread.latest_attempt.rip != emulation.rip &&
                           thread.latest_attempt.instruction.bytes == emulation.instruction.bytes;
  if (architecture_.disassemble == nullptr) {
    failure.fault = no_syndrome;
  } else if (!was_refused &&
             (emulation.instruction.length == 0 || thread.exit.has_sign(sign::kWalkFailed))) {
    failure.fault = page_walk;
  }
  if (was_refused || failure.fault != instruction)
    failure.instruction = {{}, 0, emulation.instruction.mode, 0};
}

void Tracker::on_emulation(const Event& event) {
  Thread& thread = find_or_add(event);
  Exit& exit = thread.exit;
  const Event::Emulation& emulation = event.emulation;
  if (thread.has_failure) deliver_failure(thread);
  const bool was_foretold = exit.has_sign(sign::kNoSyndrome) && exit.rip == emulation.rip;
  if (exit.was_logged && !belongs_to_exit(event, thread) && !was_foretold) {
    // The gap may hide an entry and another exit, so this need not belong to the open one.
    close_without_entry(thread, event.time, true);
  }
  if (exit.was_logged) {
    thread.clock.leave_vmm(event.time);
  } else {
    // KVM emulates with no exit while the guest's state is one that the processor cannot run.
    exit.time = event.time;
    exit.cpu = event.cpu;
    exit.rip = emulation.rip;
  }
  if (emulation.failed) return begin_failure(thread, emulation);
  count_attempt(thread, exit, emulation);
  if (exit.was_logged) return;
  sink_->on_exit(exit);
  reset(exit);
}

void Tracker::on_return_to_vmm(const Event& event) {
  const Event::Return result = event.to_vmm;
  // An internal error with no exit is the outcome of an emulation, and is reported as that.
  const bool ends_vcpu =
      vmm_reason::is_deadly(result.reason) || result.reason == vmm_reason::kFailedCall;
  Thread* thread = ends_vcpu ? &find_or_add(event) : find(event.thread);
  if (thread == nullptr) return;
  Exit& exit = thread->exit;
  const bool is_failed_emulation =
      architecture_.is_failed_emulation != nullptr && architecture_.is_failed_emulation(result);
  // An exit that foretells this return has it even across a gap.
  const bool is_of_exit = belongs_to_exit(event, *thread) ||
                          (ends_vcpu && exit.was_logged && exit.has_trait(trait::kFatal)) ||
                          (is_failed_emulation && exit.has_sign(sign::kNoSyndrome));
  // An errno can have other causes, so it needs the fault's own event.
  const bool is_fault =
      exit.details.has(Detail::page) ||
      (!ends_vcpu && (reasons_.possible_details(exit.reason) & set_of(Detail::page)) != 0);
  if (is_of_exit && is_failed_emulation && is_fault) {
    coverage_.add(EventKind::emulation);
    begin_failure(*thread, {exit.rip, {}, true});
  }
  if (thread->has_failure && (is_failed_emulation || result.reason == vmm_reason::kInternalError)) {
    using enum EmulationFailure::Outcome;
    thread->failure.outcome = vmm_reason::is_failure(result.reason) ? vmm_error : left_to_vmm;
  }
  if (is_of_exit) {
    thread->clock.return_to_vmm(event.time);
    if (!exit.failed_in_vmm() || ends_vcpu) exit.last_return = result;
    if (!exit.details.has(Detail::vmm_reason)) exit.details.set(Detail::vmm_reason, result.reason);
  } else if (ends_vcpu) {
    // When the instruction that enters the guest itself fails, there is no kvm_exit.
    close_without_entry(*thread, event.time, false);
    account(*thread, event.time);
    thread->entered_at = kNever;
    exit.time = event.time;
    exit.traits = 0;
    exit.last_return = result;
    sink_->on_exit(exit);
    reset(exit);
  }
}

}  // namespace kvmscope
