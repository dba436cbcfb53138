#include "analysis/aggregate/vcpu_account.hpp"

#include "base/flat_index.hpp"

namespace kvmscope {
namespace {

constexpr size_t kMostLinesOfAVcpu = 1000;

// Faults are spread over countless pages, and which ones they were says nothing about their cost.
std::pair<Detail, u64> telling_detail(const Exit& exit, bool with_detail) {
  const Detail kind = with_detail ? exit.details.cause() : Detail::none;
  return {kind, kind == Detail::page ? 0 : exit.details[kind]};
}

}  // namespace

VcpuAccount::OnCpu& VcpuAccount::find_place(const Exit& exit, bool with_detail) {
  const auto [kind, detail] = telling_detail(exit, with_detail);
  OnCpu& on_cpu =
      on_cpu_[(exit.reason.number + (detail * FlatIndex::kMixer >> 32)) % on_cpu_.size()];
  if (on_cpu.reason != exit.reason || on_cpu.detail != detail || on_cpu.detail_kind != kind)
    flush(std::exchange(on_cpu, {exit.reason, kind, detail}));
  return on_cpu;
}

void VcpuAccount::flush(const OnCpu& on_cpu) {
  if (on_cpu.kvm == 0 && on_cpu.vmm == 0) return;
  add({State::kvm, on_cpu.reason.packed(), on_cpu.detail_kind, on_cpu.detail}, {on_cpu.kvm});
  add({State::vmm, on_cpu.reason.packed(), on_cpu.detail_kind, on_cpu.detail}, {on_cpu.vmm});
}

void VcpuAccount::add(Line line, const Amount& amount) {
  if (amount.time == 0) return;
  // Past the limit, a new line keeps only what there can be few of.
  if (lines_.size() >= kMostLinesOfAVcpu && !lines_.contains(line)) {
    const WaitCause cause = line.culprit.cause;
    line = {line.state, lines_.size() < 2 * kMostLinesOfAVcpu ? line.reason : kNoReason};
    line.culprit.cause = cause == WaitCause::vm ? WaitCause::task : cause;
  }
  Amount& sum = lines_[line];
  sum.time += amount.time;
  sum.waker_blocked += amount.waker_blocked;
  sum.waker_runqueue += amount.waker_runqueue;
}

void VcpuAccount::add(const TimeSpent& spent, bool with_detail) {
  const Exit& exit = spent.exit;
  const bool is_halt = exit.has_trait(trait::kHalt);
  guest_ += spent.guest;
  unknown_ += spent.unknown;
  longest_runqueue_ = std::max(longest_runqueue_, spent.phases[Phase::runqueue]);
  // The waits are taken out of their phases, and what is left was spent on a CPU.
  ByPhase<u64> left = spent.phases;
  for (const Wait& wait : spent.waits) {
    const u64 time = std::min(wait.time, left[wait.phase]);
    left[wait.phase] -= time;
    Line line{.state = wait.state, .culprit = wait.culprit};
    // A VMM may do the halting itself.
    if (wait.state == State::sleeping && (wait.phase == Phase::halted || is_halt))
      line.state = State::halted;
    if (line.state != State::runqueue && line.state != State::halted) {
      if (exit.was_logged) line.reason = exit.reason.packed();
      std::tie(line.detail_kind, line.detail) = telling_detail(exit, true);
      line.stack = wait.stack;
      line.is_paused = wait.phase == Phase::user && exit.last_return.reason == vmm_reason::kSignal;
    }
    line.blocked_thread = wait.delay.blocked_thread;
    line.blocked_stack = wait.delay.blocked_stack;
    const u64 blocked = std::min(time, wait.delay.blocked);
    add(line, {time, blocked, std::min(time - blocked, wait.delay.runqueue)});
  }
  halted_ += left[Phase::halted];
  if (left[Phase::runqueue] > 0) add({State::runqueue}, {left[Phase::runqueue]});
  if (!exit.was_logged) return add({State::kvm}, {left[Phase::kernel]});
  OnCpu& on_cpu = on_cpu_for(exit, with_detail);
  on_cpu.kvm += left[Phase::kernel];
  on_cpu.vmm += left[Phase::user];
}

void VcpuAccount::merge(const VcpuAccount& other) {
  for (const auto& [line, amount] : other.lines()) add(line, amount);
  longest_runqueue_ = std::max(longest_runqueue_, other.longest_runqueue_);
}

std::map<VcpuAccount::Line, VcpuAccount::Amount> VcpuAccount::lines() const {
  VcpuAccount all = *this;
  for (const OnCpu& on_cpu : on_cpu_) all.flush(on_cpu);
  all.add({State::guest}, {guest_});
  all.add({State::halted}, {halted_});
  all.add({State::unknown}, {unknown_});
  return std::move(all.lines_);
}

}  // namespace kvmscope
