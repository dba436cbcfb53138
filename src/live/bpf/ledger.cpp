#include "live/bpf/ledger.hpp"

#include <numeric>

#include "live/bpf/translate.hpp"

namespace kvmscope::bpf {
namespace {

// Faults are spread over countless pages, and which ones they were says nothing about their cost.
VcpuAccount::Line line_in(const Exit& exit, State state, bool with_detail) {
  const Detail kind = with_detail ? exit.details.cause() : Detail::none;
  return {state, exit.reason.packed(), kind, kind == Detail::page ? 0 : exit.details[kind]};
}

Culprit holder_of_cpu(u16 cpu, u32 id, u32 pid, const Name& name, ThreadDirectory& threads) {
  const std::optional<u32> vm = threads.is_vm(pid) ? threads.vm_of_task(pid) : std::nullopt;
  return {vm ? WaitCause::vm : WaitCause::task, cpu, vm.value_or(id), comm_from(name)};
}

}  // namespace

void Ledger::add_on_cpu(const Exit& exit, u64 in_kvm, u64 in_vmm, const Context& context) {
  ended_.emplace_back(line_in(exit, State::kvm, context.with_details), in_kvm);
  ended_.emplace_back(line_in(exit, State::vmm, context.with_details), in_vmm);
}

void Ledger::add_wait(const WaitKey& key, const WaitSum& sum, const Context& context) {
  Line line{.state = static_cast<State>(key.state),
            .reason = key.has_reason != 0 ? Reason{key.table, key.reason}.packed()
                                          : VcpuAccount::kNoReason,
            .detail_kind = static_cast<Detail>(key.detail_kind),
            .detail = key.detail,
            .culprit = {static_cast<WaitCause>(key.cause), key.cpu},
            .is_paused = key.is_paused != 0};
  if (key.cause == kByWaker)
    line.culprit = {WaitCause::waker, kNoCpu, key.culprit, comm_from(sum.name)};
  if (key.cause == kByTask && key.culprit != 0)
    line.culprit = holder_of_cpu(key.cpu, key.culprit, sum.pid, sum.name, context.threads);
  ended_.emplace_back(line, sum.time);
}

std::vector<Ledger::Part> Ledger::open_parts(const Thread& thread, State state, u64 time,
                                             const Context& context) {
  const u64 since = std::min(time, static_cast<State>(thread.state) == state ? thread.since : time);
  const Exit exit = exit_from(thread.exit, {});
  if (state == State::guest || state == State::halted) return {{{state}, time - since}};
  if (state != State::runqueue) {
    if (!exit.was_logged) return {};
    const bool is_on_cpu = state == State::kvm || state == State::vmm;
    Line line = line_in(exit, state, context.with_details || !is_on_cpu);
    line.is_paused =
        !is_on_cpu && thread.state_on_cpu == kVmm && exit.last_return.reason == vmm_reason::kSignal;
    const u64 before = state == State::kvm ? thread.exit.so_far.kvm : thread.exit.so_far.vmm;
    return {{line, time - since + (is_on_cpu ? before : 0)}};
  }
  if (thread.queue_cpu >= context.cpus.size()) return {};
  // As end_wait_for_cpu() in the program, the latest first.
  const CpuLog log = context.cpus[thread.queue_cpu];
  const bool is_throttled = thread.was_preempted != 0 || time - since > kLongestWakeUp;
  std::vector<Part> parts;
  u64 end = time;
  for (u64 back = 0; back < kHolders - 1 && back < log.count && end > since; ++back) {
    const Holder& holder = log.ring[(log.count - back) % kHolders];
    if (holder.since >= end) continue;
    Line line{.state = state,
              .culprit = {is_throttled ? WaitCause::throttled : WaitCause::none, thread.queue_cpu}};
    if (holder.id != 0)
      line.culprit =
          holder_of_cpu(thread.queue_cpu, holder.id, holder.pid, holder.name, context.threads);
    parts.emplace_back(line, end - std::max(holder.since, since));
    end = holder.since;
  }
  parts.emplace_back(Line{.state = state, .culprit = {WaitCause::task, thread.queue_cpu}},
                     end - std::min(end, since));
  return parts;
}

void Ledger::cut(const Thread& thread, u64 time, const Context& context, VcpuAccount& account) {
  // The sum stands in for `since`, which may have been copied a moment before or after the others.
  std::array<u64, kStates> due = std::to_array(thread.spent);
  const u64 since = std::accumulate(due.begin(), due.end(), thread.born);
  due[thread.state % kStates] += time - std::min(time, since);
  for (size_t state = 0; state < kStates; ++state) {
    due[state] -= std::min(due[state], passed_on_[state]);
    passed_on_[state] += due[state];
  }
  const auto pass_on = [&](const Line& line, u64 most) {
    u64& left = due[static_cast<size_t>(line.state)];
    const u64 taken = std::min(most, left);
    account.add_time(line, taken);
    left -= taken;
    return taken;
  };
  // An advance was made for a part that spanned a cut, which is most likely the longest. So the
  // longest repay it first.
  std::ranges::sort(ended_, std::greater(), &Part::second);
  for (const auto& [line, length] : std::exchange(ended_, {})) {
    u64& advance = advances_[{line.state, line.reason}];
    const u64 repaid = std::min(advance, length);
    advance -= repaid;
    pass_on(line, length - repaid);
  }
  if (std::exchange(advanced_exit_, thread.exit.time) != thread.exit.time) advances_.clear();
  for (size_t number = 0; number < kStates; ++number) {
    const auto state = static_cast<State>(number);
    if (due[number] == 0) continue;
    for (const auto& [line, length] : open_parts(thread, state, time, context))
      advances_[{state, line.reason}] += pass_on(line, length);
    account.add_time({state == State::kvm && !context.shows_waits ? State::unknown : state},
                     due[number]);
  }
}

}  // namespace kvmscope::bpf
