// The part of the pairing that follows the emulator, and what KVM hands to the VMM.
#include "analysis/track/pairing.hpp"

namespace kvmscope {

[[gnu::cold]] void Pairing::deliver_failure(Vcpu& vcpu) {
  vcpu.has_failure = false;
  sink_->on_failure(vcpu.exit, vcpu.failure);
}

void Pairing::begin_failure(Vcpu& vcpu, const Event::Emulation& emulation) {
  using enum EmulationFailure::Fault;
  vcpu.has_failure = true;
  EmulationFailure& failure = vcpu.failure = {emulation.rip, emulation.instruction};
  // If KVM refused before decoding, the bytes are those of an earlier instruction.
  const bool was_refused = vcpu.latest_attempt.rip != emulation.rip &&
                           vcpu.latest_attempt.instruction.bytes == emulation.instruction.bytes;
  if (architecture_.disassemble == nullptr) {
    failure.fault = no_syndrome;
  } else if (!was_refused &&
             (emulation.instruction.length == 0 || vcpu.exit.has_sign(sign::kWalkFailed))) {
    failure.fault = page_walk;
  }
  if (was_refused || failure.fault != instruction)
    failure.instruction = {{}, 0, emulation.instruction.mode, 0};
}

void Pairing::on_emulation(const Event& event) {
  Vcpu& vcpu = vcpus_.see_or_add(event);
  Exit& exit = vcpu.exit;
  const Event::Emulation& emulation = event.emulation;
  if (vcpu.has_failure) deliver_failure(vcpu);
  const bool was_foretold = exit.has_sign(sign::kNoSyndrome) && exit.rip == emulation.rip;
  if (exit.was_logged && !belongs_to_exit(event, vcpu) && !was_foretold) {
    // The gap may hide an entry and another exit, so this need not belong to the open one.
    close_without_entry(vcpu, event.time, true);
  }
  if (exit.was_logged) {
    vcpu.clock.leave_vmm();
  } else {
    // KVM emulates with no exit while the guest's state is one that the processor cannot run.
    exit.time = event.time;
    exit.cpu = event.cpu;
    exit.rip = emulation.rip;
  }
  if (emulation.failed) return begin_failure(vcpu, emulation);
  vcpu.latest_attempt = emulation;
  if (exit.emulations++ == 0) exit.instruction = emulation.instruction;
  if (exit.was_logged) return;
  sink_->on_exit(exit);
  reset(exit);
}

void Pairing::on_return_to_vmm(const Event& event) {
  const Event::Return result = event.to_vmm;
  // An internal error with no exit is the outcome of an emulation, and is reported as that.
  const bool ends_vcpu =
      vmm_reason::is_deadly(result.reason) || result.reason == vmm_reason::kFailedCall;
  Vcpu* vcpu = ends_vcpu ? &vcpus_.see_or_add(event) : vcpus_.see(event);
  if (vcpu == nullptr) return;
  Exit& exit = vcpu->exit;
  const bool is_failed_emulation =
      architecture_.is_failed_emulation != nullptr && architecture_.is_failed_emulation(result);
  // An exit that foretells this return has it even across a gap.
  const bool is_of_exit = belongs_to_exit(event, *vcpu) ||
                          (ends_vcpu && exit.was_logged && exit.has_trait(trait::kFatal)) ||
                          (is_failed_emulation && exit.has_sign(sign::kNoSyndrome));
  // An errno can have other causes, so it needs the fault's own event.
  const bool is_fault =
      exit.details.has(Detail::page) ||
      (!ends_vcpu && (reasons_.possible_details(exit.reason) & set_of(Detail::page)) != 0);
  if (is_of_exit && is_failed_emulation && is_fault) {
    coverage_.add(EventKind::emulation);
    begin_failure(*vcpu, {exit.rip, {}, true});
  }
  if (vcpu->has_failure && (is_failed_emulation || result.reason == vmm_reason::kInternalError)) {
    using enum EmulationFailure::Outcome;
    vcpu->failure.outcome = vmm_reason::is_failure(result.reason) ? vmm_error : left_to_vmm;
  }
  if (exit.was_logged) vcpu->clock.return_to_vmm();
  if (is_of_exit) {
    if (!exit.failed_in_vmm() || ends_vcpu) exit.last_return = result;
    if (!exit.details.has(Detail::vmm_reason)) exit.details.set(Detail::vmm_reason, result.reason);
  } else if (ends_vcpu) {
    // When the instruction that enters the guest itself fails, there is no kvm_exit.
    close_without_entry(*vcpu, event.time, false);
    vcpu->entered_at = kNever;
    exit.time = event.time;
    exit.traits = 0;
    exit.last_return = result;
    sink_->on_exit(exit);
    reset(exit);
  }
}

}  // namespace kvmscope
