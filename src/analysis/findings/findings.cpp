#include "analysis/findings/findings.hpp"

#include "analysis/findings/hung_exit.hpp"
#include "analysis/verdict/verdict.hpp"

namespace kvmscope {

void Findings::admit(const VcpuThread& who) {
  while (who.index >= vcpus_.size()) vcpus_.push_back(std::make_unique<Vcpu>());
  Vcpu& vcpu = *vcpus_[who.index];
  if (vcpu.who.serial != who.serial) {
    if (vcpu.active_serial != 0) ended_.push_back(vcpu.who);
    conclude(vcpu);
    vcpu = {};
  }
  vcpu.who = who;
  vcpu.active_serial = who.serial;
  active_.insert(who.index);
  vcpu.vm = &vms_.try_emplace(who.vm, Vm{PatternWatch(architecture_)}).first->second;
  vcpu.life = &lives_[who.vm];
  const auto* noted = life_at(context_.info.lives, who.thread, context_.trace_start);
  if (noted != nullptr && noted->second.has_halted && noted->second.pid == who.pid) see_halted(who);
}

std::vector<VcpuThread> Findings::vcpus() const {
  std::vector<VcpuThread> all = ended_;
  for (const u32 index : active_) all.push_back(vcpus_[index]->who);
  return all;
}

void Findings::see_signal(const Exit& exit, const Event& event) {
  Life& life = *watch_of(exit.vcpu).life;
  if (is_of_console(event.detail.signal)) return consoles_.see(exit.vcpu, event);
  life.crashes.see_signal(exit, event, life.guest);
}

void Findings::see_line(const ConsoleLine& line) {
  Life& life = lives_[line.vcpu.vm];
  life.crashes.see_line(line, life.guest);
}

void Findings::see_trouble(Vcpu& vcpu, const Exit& exit, u64 times) {
  if (exit.has_sign(sign::kRefused)) vcpu.vm->refusals.see(exit, times);
  if (exit.has_trait(trait::kFatal) || exit.has_sign(sign::kDoubleFault))
    vcpu.vm->refusals.see_death(exit);
  vcpu.fatal.see(exit, vcpu.history, context_, times);
  if (exit.last_return.reason == vmm_reason::kSystemEvent &&
      architecture_.is_crash_event != nullptr && architecture_.is_crash_event(exit.details))
    vcpu.life->crashes.see_crash_event(exit, vcpu.life->guest);
}

void Findings::conclude(Vcpu& vcpu) {
  if (std::exchange(vcpu.active_serial, 0) == 0) return;
  auto& [guest, crashes] = *vcpu.life;
  vcpu.fatal.report(vcpu.history, guest, context_, found_);
  // Without kvm_exit, other exits may lie unseen between those that look like a loop.
  if (!context_.coverage.has(EventKind::exit)) return;
  const u64 exits = std::max(vcpu.history.count(), vcpu.summed_exits);
  std::optional<Finding> loop =
      judge_loops(vcpu.loop, vcpu.history, exits, vcpu.who, guest, context_);
  if (auto standstill = vcpu.vitals.standstill(vcpu.who, guest, context_)) {
    if (*std::get<facts::Loop>(standstill->facts).length >= threshold::kStandstill)
      crashes.see_standstill(vcpu.who, guest);
    if (!loop || standstill->severity <= loop->severity) loop = std::move(standstill);
  }
  if (vcpu.vitals.sleeps_for_good())
    crashes.see_last_halt(vcpu.who, context_.names.threads().vm_facts(vcpu.who.vm).vcpus, guest);
  if (loop) found_.push_back(std::move(*loop));
}

void Findings::keep_vms(const std::set<u32>& running) {
  std::erase_if(lives_, [&running](const auto& entry) { return !running.contains(entry.first); });
  consoles_.keep_vms(running);
  keep_deaths([&running](u32 vm) { return running.contains(vm); });
}

void Findings::keep_deaths(const std::function<bool(u32 vm)>& is_running) {
  std::erase_if(dead_, [&is_running](u32 vm) { return !is_running(vm); });
}

void Findings::summarize(const std::vector<StillOpen>& open_exits, Report& report) {
  ended_.clear();
  for (const auto& [number, vm] : vms_) {
    consoles_.show_unfinished(number);
    dead_.insert(number);
  }
  for (const u32 index : std::exchange(active_, {})) conclude(*vcpus_[index]);
  std::erase_if(dead_, [this](u32 vm) {
    auto& [guest, crashes] = lives_.at(vm);
    crashes.report(guest, context_, found_);
    return !crashes.is_dead();
  });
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
