#include "live/bpf/ledger.hpp"

#include <numeric>

#include "analysis/blame/in_exit.hpp"
#include "live/bpf/translate.hpp"

namespace kvmscope::bpf {
namespace {

Line work_in(const Exit& exit, State state, const Ledger::Context& context) {
  Line line = line_in(exit, state);
  line.is_work = true;
  line.problem = problem_of_work(exit, state, false, context.coverage);
  return line;
}

// The sums do not say whether a sleep was in the VMM, as all but those for a page fault nearly
// always are.
Line with_problem(Line line, const Ledger::Context& context) {
  if (line.state == State::runqueue && line.culprit.cause != WaitCause::none) {
    line.problem =
        line.culprit.cause == WaitCause::withheld ? Problem::cpu_withheld : Problem::cpu_contention;
  } else if (line.reason != Line::kNoReason) {
    const u8 traits = context.reasons.traits(Reason::unpack(line.reason));
    const bool is_in_vmm =
        line.is_paused || (line.detail_kind != Detail::page && (traits & trait::kAsync) == 0);
    line.problem = problem_of_sleep(line, traits, is_in_vmm, std::nullopt);
  }
  return line;
}

Culprit holder_of_cpu(u16 cpu, u32 id, u32 pid, const Name& name, ThreadDirectory& threads) {
  if (const auto vm = threads.is_vm(pid) ? threads.vm_of_task(pid) : std::nullopt)
    return {WaitCause::vm, false, cpu, *vm};
  return {WaitCause::task, false, cpu, id, 0, comm_from(name)};
}

}  // namespace

void Ledger::add_on_cpu(const Exit& exit, u64 in_kvm, u64 in_vmm, const Context& context) {
  ended_.emplace_back(work_in(exit, State::kvm, context), in_kvm);
  ended_.emplace_back(work_in(exit, State::vmm, context), in_vmm);
}

void Ledger::add_wait(const WaitKey& key, const WaitSum& sum, const Context& context) {
  Line line{
      .state = static_cast<State>(key.state),
      .is_paused = key.is_paused != 0,
      .detail_kind = static_cast<Detail>(key.detail_kind),
      .reason = key.has_reason != 0 ? Reason{key.table, key.reason}.packed() : Line::kNoReason,
      .detail = key.detail,
      .culprit = {static_cast<WaitCause>(key.cause), false, key.cpu}};
  if (key.cause == kByWaker)
    line.culprit = {WaitCause::waker, false, kNoCpu, key.culprit, 0, comm_from(sum.name)};
  if (key.cause == kByTask && key.culprit != 0)
    line.culprit = holder_of_cpu(key.cpu, key.culprit, sum.pid, sum.name, context.threads);
  ended_.emplace_back(with_problem(line, context), sum.time);
}

std::vector<Ledger::Part> Ledger::open_parts(const Thread& thread, State state, u64 time,
                                             const Context& context) {
  const u64 since = std::min(time, static_cast<State>(thread.state) == state ? thread.since : time);
  const Exit exit = exit_from(thread.exit, {});
  if (state == State::guest || state == State::halted) return {{{state}, time - since}};
  if (state != State::runqueue) {
    if (!exit.was_logged) return {};
    if (state == State::kvm || state == State::vmm) {
      const u64 before = state == State::kvm ? thread.exit.so_far.kvm : thread.exit.so_far.vmm;
      return {{work_in(exit, state, context), time - since + before}};
    }
    Line line = line_in(exit, state);
    line.is_paused = thread.state_on_cpu == kVmm && exit.last_return.reason == vmm_reason::kSignal;
    return {{with_problem(line, context), time - since}};
  }
  if (thread.queue_cpu >= context.cpus.size()) return {};
  // As end_wait_for_cpu() in the program, the latest first.
  const CpuLog log = context.cpus[thread.queue_cpu];
  const bool is_withheld = thread.was_preempted != 0 || time - since > kLongStep;
  std::vector<Part> parts;
  u64 end = time;
  for (u64 back = 0; back < kHolders - 1 && back < log.count && end > since; ++back) {
    const Holder& holder = log.ring[(log.count - back) % kHolders];
    if (holder.since >= end) continue;
    Line line{
        .state = state,
        .culprit = {is_withheld ? WaitCause::withheld : WaitCause::none, false, thread.queue_cpu}};
    if (holder.id != 0)
      line.culprit =
          holder_of_cpu(thread.queue_cpu, holder.id, holder.pid, holder.name, context.threads);
    parts.emplace_back(with_problem(line, context), end - std::max(holder.since, since));
    end = holder.since;
  }
  parts.emplace_back(
      with_problem({.state = state, .culprit = {WaitCause::task, false, thread.queue_cpu}},
                   context),
      end - std::min(end, since));
  return parts;
}

void Ledger::cut(const Thread& thread, Span interval, const Context& context,
                 VcpuAccount& account) {
  const u64 time = interval.end;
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
    left -= taken;
    // The sums have no single waits, so the interval stands for them.
    const auto [limit, throttled] =
        line.state == State::runqueue && line.problem != Problem::none
            ? account.throttled.claim(context.info.limits(),
                                      {thread.id, thread.pid, interval.start, time, true, true},
                                      taken)
            : ThrottledTime::Claim{};
    const Culprit by_limit{WaitCause::throttled, false, line.culprit.cpu, limit};
    if (throttled > 0)
      account.add({.state = line.state, .problem = Problem::cpu_quota, .culprit = by_limit},
                  throttled);
    if (taken > throttled) account.add(line, taken - throttled);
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
    // The rest was in exits or waits for which the maps had no room.
    Line rest{.state = state, .is_work = state == State::kvm || state == State::vmm};
    if (state != State::guest && state != State::halted) rest.problem = Problem::unexplained;
    if (state == State::kvm && !context.coverage.has(EventKind::sched_switch)) rest = {};
    if (due[number] > 0) account.add(rest, due[number]);
  }
}

}  // namespace kvmscope::bpf
