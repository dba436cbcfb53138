#include "live/bpf/ledger.hpp"

#include <numeric>

#include "analysis/blame/in_exit.hpp"
#include "decoders/common/common.hpp"
#include "live/bpf/translate.hpp"

namespace kvmscope::bpf {

// The sums do not say who took a page away, so only the host's own figures tell a page that comes
// back from swap from a new one.
Line Ledger::work_in(const Exit& exit, State state, const Books& books) const {
  Line line = line_in(exit, state);
  line.is_work = true;
  line.problem = problem_of_work(exit, state, false, books.coverage);
  const HostEvidence* host = books.info.evidence_of(books.account.vcpu.pid);
  if (line.problem == Problem::first_touch && host != nullptr && host->has_swapped() &&
      (has_waited_for_pages_ || host->has_hit_memory_limit()))
    line.problem = Problem::swap;
  return line;
}

void Ledger::add_on_cpu(const Exit& exit, u64 in_kvm, u64 in_vmm, const Books& books) {
  work_.emplace_back(work_in(exit, State::kvm, books), in_kvm);
  work_.emplace_back(work_in(exit, State::vmm, books), in_vmm);
}

void Ledger::count(const Line& line, u64 time) {
  passed_on_[static_cast<size_t>(line.state)] += time;
  if (line.problem != Problem::none) waited_[static_cast<u8>(line.problem)] += time;
  if (line.problem == Problem::swap) has_waited_for_pages_ = true;
}

void Ledger::add(const VcpuAccount::Entry& entry, const Books& books) {
  count(entry.line, entry.time.end - entry.time.start);
  books.account.add(entry);
}

void Ledger::add_scattered(const Line& line, u64 time, Span span, const Books& books) {
  count(line, time);
  books.account.add_scattered(line, time, span);
}

void Ledger::add_part(const Wait& wait, Span time, const Line& line, const Books& books) {
  if ((wait.flags & kIsSample) != 0) return add_scattered(line, time.end - time.start, time, books);
  add({time, line, wait.vcpu.exit_time, {}}, books);
}

void Ledger::add_sleep(const Wait& wait, Span time, const Books& books) {
  const Exit exit = exit_from(wait, books.coverage);
  const auto state = static_cast<State>(wait.state);
  if (state == State::halted) {
    if ((wait.flags & kAwaitsPage) == 0) return;
    return add_part(wait, time,
                    {.state = state, .problem = Problem::swap, .culprit = {WaitCause::page}},
                    books);
  }
  if (!exit.was_logged) return;
  Line line = line_in(exit, state);
  line.is_paused = (wait.flags & kWasSignalled) != 0;
  line.problem = problem_of_sleep(line, exit.traits, (wait.flags & kIsInVmm) != 0, std::nullopt);
  line.culprit.cause = static_cast<WaitCause>(wait.cause);
  if (wait.cause == kByWaker)
    line.culprit = {WaitCause::waker, false, kNoCpu, wait.other.id, 0, comm_from(wait.other.name)};
  if (line.problem == Problem::paused && wait.cause == kByTimer)
    line.problem = Problem::auto_converge;
  // After a reset by the VMM, all vCPUs but the first sleep until they are started.
  if (line.problem == Problem::exits && state == State::sleeping && (wait.flags & kWasStopped) != 0)
    line.problem = Problem::none;
  add_part(wait, time, line, books);
}

void Ledger::add_wait(const Wait& wait, const Books& books) {
  const auto state = static_cast<State>(wait.state % kStates);
  Span time = books.interval.within({wait.from, wait.until});
  if ((wait.flags & kIsSample) != 0 && wait.until <= books.interval.end)
    time = {wait.until - kLongStep, wait.until};
  if (time.is_empty()) return;
  if (state == State::runqueue) {
    for (const CpuPart& part : books.rivals.divide(wait, time, books.account))
      add_part(wait, {part.start, part.end},
               {.state = state, .problem = part.problem, .culprit = part.holder}, books);
  } else if (state > State::runqueue && state != State::unknown) {
    add_sleep(wait, time, books);
  } else if (wait.cause == kByInterrupt) {
    const Comm name = wait.softirq != 0 ? common::soft_interrupt_name(wait.softirq - 1U)
                                        : comm_from(wait.other.name);
    add_part(wait, time,
             {.state = state,
              .problem = Problem::host_interrupts,
              .culprit = {WaitCause::interrupt, false, wait.cpu, wait.other.id, 0, name}},
             books);
  } else if (const Exit exit = exit_from(wait, books.coverage); exit.was_logged) {
    // The sums have the time of this work. A halt that polls for long is idle all the same.
    const Line line = work_in(exit, state, books);
    if (line.problem != Problem::none) books.account.add_to_stalls({time, line, exit.time, {}});
  }
}

void Ledger::cut(const Thread& thread, bool lacks_messages, const Books& books) {
  const u64 time = books.interval.end;
  for (const Wait& part : as_ended(thread.wait, time, books.cpus)) add_wait(part, books);
  std::array<u64, kStates> clocks{};
  std::ranges::transform(thread.spent, thread.waited, clocks.begin(), std::plus());
  // The sum stands in for `since`, which may have been copied a moment before or after the others.
  const u64 since = std::accumulate(clocks.begin(), clocks.end(), thread.born);
  const u64 left_cpu =
      (thread.wait.flags & kIsOpen) != 0 ? std::min(thread.wait.start, time) : time;
  const u64 uncounted = left_cpu - std::min(left_cpu, since);
  clocks[thread.state % kStates] += uncounted;
  clocks[thread.wait.state % kStates] += time - std::clamp(since, left_cpu, time);
  const auto pass_on = [&](const Line& line, u64 most) {
    const auto state = static_cast<size_t>(line.state);
    const u64 taken = std::min(most, clocks[state] - std::min(clocks[state], passed_on_[state]));
    passed_on_[state] += taken;
    if (taken > 0) books.account.add(line, taken);
    return taken;
  };
  // An advance was made for an exit that spanned a cut, which is most likely the longest. So the
  // longest repay it first.
  std::ranges::sort(work_, std::greater(), &std::pair<Line, u64>::second);
  for (const auto& [line, length] : std::exchange(work_, {})) {
    u64& advance = advances_[{line.state, line.reason}];
    const u64 repaid = std::min(advance, length);
    advance -= repaid;
    pass_on(line, length - repaid);
  }
  if (std::exchange(advanced_exit_, thread.exit.time) != thread.exit.time) advances_.clear();
  const Exit exit = exit_from(thread.exit, books.coverage);
  for (const auto& [state, before] : {std::pair(State::kvm, thread.exit.so_far.kvm),
                                      std::pair(State::vmm, thread.exit.so_far.vmm)}) {
    if (!exit.was_logged) break;
    const Line line = work_in(exit, state, books);
    advances_[{state, line.reason}] +=
        pass_on(line, before + (static_cast<State>(thread.state) == state ? uncounted : 0));
  }
  // The rest was run or idle, is less than a sample, or found no room in the maps or the ring.
  for (size_t number = 0; number < kStates; ++number) {
    const auto state = static_cast<State>(number);
    Line rest{.state = state, .is_work = state == State::kvm || state == State::vmm};
    if (rest.is_work || (lacks_messages && state >= State::runqueue && state <= State::blocked))
      rest.problem = Problem::unexplained;
    pass_on(rest, kNever);
  }
  has_waited_for_pages_ = false;
}

Ledger::Glance Ledger::glance(const Thread& thread, u64 now, bool begins_anew) {
  const u64 worked = thread.spent[kKvm] + thread.spent[kVmm];
  Glance recent{std::accumulate(waited_.begin(), waited_.end(), u64{0}),
                worked - std::min(worked, worked_before_),
                static_cast<Problem>(std::ranges::max_element(waited_) - waited_.begin())};
  if (recent.waited < threshold::kLeastLoss) recent.problem = Problem::exits;
  if (begins_anew) std::tie(waited_, worked_before_) = std::tuple(decltype(waited_){}, worked);
  // A vCPU that awaits its start sleeps in the kernel, and has lost nothing.
  const Wait wait = thread.wait;
  const bool may_be_idle =
      wait.state == kHalted || (wait.state == kSleeping && (wait.flags & kIsInVmm) == 0);
  if ((wait.flags & kIsOpen) != 0 && !may_be_idle) recent.waited += now - std::min(now, wait.start);
  return recent;
}

}  // namespace kvmscope::bpf
