#include "analysis/track/silent_vcpus.hpp"

namespace kvmscope {

SilentVcpus::SilentVcpus(const TraceInfo& info, const GapLedger& gaps, const Coverage& coverage,
                         ExitSink* const& sink, Identify identify)
    : gaps_(gaps),
      coverage_(coverage),
      sink_(sink),
      identify_(std::move(identify)),
      start_(info.start.value_or(0)),
      is_flight_(info.flight.has_value()) {
  if (!info.start) return;
  std::set<u32> without_vcpus;
  for (const auto& entry : info.lives) {
    const auto& [key, life] = entry;
    if (life.is_neighbour || life_at(info.lives, key.first, start_) != &entry) continue;
    const bool was_asked_about = info.has_chosen_threads && !life.vm_facts.vmm.empty();
    if ((life.vm_facts.vcpus > 0 || was_asked_about) && !is_flight_) without_vcpus.insert(life.pid);
    if ((life.vcpu || life.sleep) && life.ended_by.value_or(kNever) > start_)
      silent_[key.first] = {life.pid, life.sleep, start_, life.ended_by.value_or(kNever)};
  }
  // A thread that has never run its vCPU and has no telling name is not known for one. The main
  // thread then stands in, so that the VM gets a verdict.
  for (const auto& [thread, silent] : silent_) without_vcpus.erase(silent.pid);
  for (const u32 pid : without_vcpus) silent_[pid] = {pid, std::nullopt, start_};
}

// A flight recording's note is of its end, so it holds only for a vCPU that stays silent until
// then.
bool SilentVcpus::is_followed(const Silent& silent) const {
  return silent.sleep && silent.sleep->kind != Sleep::none && !is_flight_;
}

const VcpuThread& SilentVcpus::identify(u32 thread, Silent& silent) {
  if (!silent.who) silent.who = identify_(thread);
  return *silent.who;
}

std::optional<VcpuThread> SilentVcpus::identity_of(u32 thread) const {
  const auto found = silent_.find(thread);
  return found != silent_.end() ? found->second.who : std::nullopt;
}

std::set<u32> SilentVcpus::vms() const {
  std::set<u32> vms;
  for (const auto& [thread, silent] : silent_) {
    if (silent.who) vms.insert(silent.who->vm);
  }
  return vms;
}

// Its time is passed on before each gap, so one that reaches into the rest began with that.
void SilentVcpus::pass_on(u32 thread, Silent& silent, u64 until) {
  until = std::min(until, silent.ended_by);
  if (until <= silent.passed_until) return;
  const u64 from = std::exchange(silent.passed_until, until);
  const u64 sure = std::clamp(gaps_.end(), from, until);
  const VcpuThread& who = identify(thread, silent);
  if (from < sure) sink_->on_silence(who, {from, sure}, std::nullopt);
  if (sure < until) sink_->on_silence(who, {sure, until}, silent.sleep->kind);
}

void SilentVcpus::on_first_event(const VcpuThread& vcpu, u64 time) {
  if (silent_.empty()) return;
  running_vms_.insert(vcpu.pid);
  if (const auto main = silent_.find(vcpu.pid); main != silent_.end() && !main->second.sleep)
    silent_.erase(main);
  if (auto own = silent_.extract(vcpu.thread)) {
    Silent& silent = own.mapped();
    silent.who = vcpu;
    if (is_followed(silent) && silent.sleep->at <= time) pass_on(vcpu.thread, silent, time);
  }
  // Its VM has been resumed. A sibling that is offline may log nothing as it goes back to sleep.
  for (auto& [thread, silent] : silent_) {
    if (silent.pid != vcpu.pid || !is_followed(silent) || silent.sleep->kind != Sleep::stopped ||
        time < silent.sleep->at)
      continue;
    pass_on(thread, silent, time);
    silent.sleep->kind = Sleep::halted;
  }
}

// Only the loading of its FPU shows that a thread has gone back to a halt.
void SilentVcpus::on_call(const Event& event) {
  const auto found = silent_.find(event.thread);
  if (found == silent_.end() || !is_followed(found->second) || !coverage_.has(EventKind::fpu))
    return;
  Silent& silent = found->second;
  if (event.time < silent.sleep->at) {
    silent.passed_until = std::max(silent.passed_until, event.time);
    return;
  }
  pass_on(event.thread, silent, event.time);
  const bool has_called = event.kind == EventKind::fpu && event.value != 0;
  const bool is_stopped =
      event.kind == EventKind::fpu || event.to_vmm.reason == vmm_reason::kSignal;
  silent.sleep->kind = has_called ? Sleep::halted : is_stopped ? Sleep::stopped : Sleep::in_vmm;
}

// Without a note, a vCPU whose siblings run has not been paused.
void SilentVcpus::conclude(u32 thread, Silent& silent, u64 time) {
  if (!silent.sleep)
    silent.sleep = {running_vms_.contains(silent.pid) ? Sleep::halted : Sleep::none, time};
  pass_on(thread, silent, time);
}

void SilentVcpus::end(u32 thread, std::optional<u64> time) {
  const auto found = silent_.find(thread);
  if (found == silent_.end()) return;
  if (time && is_followed(found->second)) pass_on(thread, found->second, *time);
  silent_.erase(found);
}

void SilentVcpus::pass_on_until(u64 time) {
  for (auto& [thread, silent] : silent_) {
    if (is_followed(silent)) pass_on(thread, silent, time);
  }
}

void SilentVcpus::finish(u64 time) {
  for (auto& [thread, silent] : silent_) conclude(thread, silent, time);
}

void SilentVcpus::add_hung(u64 time, std::vector<StillOpen>& open) {
  if (time < saturating_add(std::max(start_, gaps_.end()), kLongOpen)) return;
  for (auto& [thread, silent] : silent_) {
    const Sleep kind = is_followed(silent) ? silent.sleep->kind : Sleep::none;
    if ((kind != Sleep::in_vmm && kind != Sleep::blocked) || silent.ended_by <= time) continue;
    Exit stand_in;
    stand_in.vcpu = identify(thread, silent);
    stand_in.time = start_;
    stand_in.open_for = time - start_;
    open.push_back({stand_in, kind == Sleep::in_vmm,
                    kind == Sleep::in_vmm ? State::sleeping : State::blocked, false});
  }
}

}  // namespace kvmscope
