#include "analysis/findings/findings.hpp"

#include "analysis/findings/hung_exit.hpp"
#include "analysis/verdict/verdict.hpp"

namespace kvmscope {

void Findings::admit(const VcpuThread& who) {
  while (who.index >= vcpus_.size()) vcpus_.push_back(std::make_unique<Vcpu>());
  Vcpu& vcpu = *vcpus_[who.index];
  if (vcpu.who.serial != who.serial) {
    learn_habits(vcpu);
    conclude(vcpu);
    vcpu = {};
  }
  vcpu.who = who;
  vcpu.active_serial = who.serial;
  active_.insert(who.index);
  vcpu.vm =
      &vms_.try_emplace(who.vm, Vm{PatternWatch(context_.names.architecture())}).first->second;
}

void Findings::see_trouble(Vcpu& vcpu, const Exit& exit, u64 times) {
  if (exit.has_sign(sign::kRefused)) vcpu.vm->refusals.see(exit, times);
  if (exit.has_trait(trait::kFatal) || exit.has_sign(sign::kDoubleFault))
    vcpu.vm->refusals.see_death(exit);
  vcpu.fatal.see(exit, vcpu.history, context_, times);
}

void Findings::learn_habits(const Vcpu& vcpu) {
  if (vcpu.active_serial == 0) return;
  GuestHabits& habits = habits_[vcpu.who.vm];
  habits.halts = habits.halts || (vcpu.traits & trait::kHalt) != 0;
  habits.has_high_addresses = habits.has_high_addresses || vcpu.rips >> 63 != 0;
}

void Findings::conclude(Vcpu& vcpu) {
  if (std::exchange(vcpu.active_serial, 0) == 0) return;
  vcpu.fatal.report(context_, found_);
  // Without kvm_exit, other exits may lie unseen between those that look like a loop.
  if (!context_.coverage.has(EventKind::exit)) return;
  const u64 exits = std::max(vcpu.history.count(), vcpu.summed_exits);
  report_loop(vcpu.loop, exits, vcpu.who, habits_[vcpu.who.vm], context_, found_);
}

void Findings::keep_vms(const std::set<u32>& running) {
  std::erase_if(habits_, [&running](const auto& entry) { return !running.contains(entry.first); });
}

void Findings::summarize(const std::vector<StillOpen>& open_exits, Report& report) {
  for (const u32 index : active_) learn_habits(*vcpus_[index]);
  for (const u32 index : std::exchange(active_, {})) conclude(*vcpus_[index]);
  for (const auto& [number, vm] : std::exchange(vms_, {})) {
    vm.patterns.report(number, context_, found_);
    vm.refusals.report(context_, found_);
  }
  report_hung_exits(open_exits, context_, found_);
  const EmulationSummary emulation = report.emulation.value_or(EmulationSummary{});
  for (const FailedInstruction& failed : emulation.failed)
    found_.push_back({FindingKind::emulation_failure, Severity::warning, {failed.vm}, failed});
  report.findings = std::exchange(found_, {});
  reconcile_findings(report);
}

}  // namespace kvmscope
