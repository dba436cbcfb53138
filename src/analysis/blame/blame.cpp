#include "analysis/blame/blame.hpp"

#include "analysis/blame/in_exit.hpp"

namespace kvmscope {

void Blame::emit(u64 start, u64 end, const Line& line, const Path& path) {
  const Span time = Span{start, end}.within(window_);
  if (time.is_empty()) return;
  if (coverage_.shows_disks()) return disk_.add(*account_, {time, line, exit_->time, path});
  account_->add(time, line, exit_->time, path);
}

// The host's tick is part of the price of running at all. A device's interrupt is the host's doing.
bool Blame::is_for_a_device(const Exit& exit) const {
  const auto is_of_a_device = names_.architecture().is_of_a_device;
  return exit.details.cause() != Detail::none && is_of_a_device != nullptr &&
         !coverage_.has(EventKind::host_interrupt) &&
         is_of_a_device(exit.details.cause(), exit.details.cause_value());
}

[[gnu::noinline]] void Blame::add_long_run(const Piece& piece, Span time, Problem problem) {
  Line line{State::guest};
  if (piece.state != State::guest) line = line_in(*exit_, piece.state);
  line.problem = problem;
  line.is_paused = problem == Problem::paused;
  line.is_work = piece.state != State::guest && !line.is_paused &&
                 problem != Problem::unexplained &&
                 !(problem == Problem::host_interrupts && is_for_a_device(*exit_));
  line.is_silence = piece.end - piece.start >= threshold::kSilence;
  emit(time.start, time.end, line);
}

// `from` and `until` lie in the piece.
[[gnu::always_inline]] inline void Blame::add_running(const Piece& piece, u64 from, u64 until) {
  const u64 length = piece.end - piece.start;
  if (piece.state == State::guest) {
    if (length < threshold::kSilence) return account_->add_guest(time_in_window(from, until));
    return add_long_run(piece, {from, until}, Problem::none);
  }
  const bool is_long = length > threshold::kLongStep &&
                       (length > threshold::kSlowRequest || !exit_->has_trait(trait::kHalt));
  Problem problem = problem_of_work(*exit_, piece.state, is_long, coverage_);
  if (problem == Problem::first_touch || problem == Problem::remapped)
    problem = memory_.of_fault(*exit_, account_->faults);
  if (exit_->host_work != Problem::none && exit_->host_work != Problem::remapped &&
      problem != Problem::none)
    problem = exit_->host_work;
  if (is_long || (problem == Problem::host_interrupts && is_for_a_device(*exit_)))
    return add_long_run(piece, {from, until}, problem);
  account_->add_work(*exit_, telling_detail(*exit_), piece.state, problem,
                     time_in_window(from, until));
}

// AMD's exit is logged after the interrupt before Linux 6.5, so that can lie in the guest's time.
[[gnu::noinline]] void Blame::add_interrupted(const Piece& piece,
                                              std::span<const Interruption> interruptions) {
  u64 from = piece.start;
  for (const auto& [start, end, cpu, by] : interruptions) {
    const Span both = Span{start, end}.within({from, piece.end});
    if (both.is_empty()) continue;
    if (both.start > from) add_running(piece, from, both.start);
    emit(both.start, from = both.end,
         {.state = piece.state,
          .problem = Problem::host_interrupts,
          .culprit = {WaitCause::interrupt, false, cpu, by.is_soft ? 0 : by.number + 1, 0,
                      by.name}});
  }
  if (from < piece.end) add_running(piece, from, piece.end);
}

void Blame::add_held_for_cpu(const Thread& thread, const Stretch& wait, Span time, Line line,
                             const Path& path) {
  const Problem own = line.problem;
  line.held_state = State::runqueue;
  line.held_thread = thread.id;
  line.held_comm = thread.comm;
  for (const CpuBlame::Part& part :
       cpu_.divide(thread, wait, time.start, time.end, account_->throttled)) {
    const bool is_lost = part.problem != Problem::none;
    line.problem = is_lost ? part.problem : own;
    line.holder = is_lost ? part.holder : Culprit{};
    emit(part.start, part.end, line, path);
  }
}

// A guest spins on a lock whose holder does not run. So for as long as a sibling has been
// preempted, the spinning is lost to whoever has that one's CPU.
[[gnu::noinline]] void Blame::add_spin(const Piece& piece) {
  const Thread* holder = nullptr;
  const Stretch* wait = nullptr;
  Span best{piece.end, piece.end};
  for (const Thread* sibling : vcpus_.threads_by_vm().at(exit_->vcpu.vm)) {
    for (const Stretch& stretch :
         std::span(sibling->history).subspan(sibling->index_at(piece.start))) {
      const Span both = stretch.span().within({piece.start, piece.end});
      if (!stretch.was_preempted || stretch.state != State::runqueue ||
          both.length() <= best.length())
        continue;
      holder = sibling;
      wait = &stretch;
      best = both;
    }
  }
  add_running(piece, piece.start, best.start);
  if (wait == nullptr) return;
  const Line line = piece.state == State::guest ? Line{State::guest} : line_in(*exit_, piece.state);
  add_held_for_cpu(*holder, *wait, best, line, {Hop{holder->id, holder->comm}});
  add_running(piece, best.end, piece.end);
}

// Auto-converge stops each vCPU for a set time, and a pause lasts until another thread ends it. For
// a snapshot, the VMM computes or writes meanwhile.
Problem Blame::problem_of_pause(const Piece& piece) const {
  if (piece.stretch->ended_by == WaitCause::timer) return Problem::auto_converge;
  const Thread* main = timelines_.find(exit_->vcpu.pid);
  const u64 length = end_ - std::min(end_, exit_->time);
  if (main == nullptr || main->is_vcpu || length < threshold::kListedStall) return Problem::paused;
  const u64 awake = main->awake_until(end_) - std::min(main->awake_until(end_), exit_->vmm_awake);
  const bool writes = requests_.latest_completion(main->id) > exit_->time + length / 2;
  return writes || threshold::is_at_least(threshold::kLostPercent, awake, length)
             ? Problem::snapshot
             : Problem::paused;
}

// A VMM that does the halting itself is told of the halt, and gets no signal. The trace must also
// be able to show that the vCPU has gone back to its halt.
bool Blame::is_stopped_in_halt(const Piece& piece) const {
  return piece.phase == Phase::user &&
         exit_->details.get(Detail::vmm_reason) == vmm_reason::kSignal &&
         (coverage_.has(EventKind::fpu) ||
          (names_.architecture().signals_end_halts && !exit_->has_trait(trait::kSilentHalt)));
}

// A guest that is told of a missing page runs something else, and often has nothing else.
void Blame::add_halt(const Piece& piece) {
  const Stretch& stretch = *piece.stretch;
  const auto add_idle = [&](u64 start, u64 end) {
    if (end <= start) return;
    if (stretch.is_asleep()) {
      const Line line{.state = State::halted, .culprit = waker_of(stretch)};
      if (stretch.ended_by != WaitCause::waker) return follow_errands({start, end}, line);
      return follow(stretch, exit_->vcpu.thread, {start, end}, line, {}, 0);
    }
    emit(start, end,
         {.state = State::halted,
          .culprit = {coverage_.has(EventKind::sched_switch) ? WaitCause::polling
                                                             : WaitCause::none}});
  };
  if (stretch.is_asleep() && stretch.end == piece.end &&
      time_in_window(piece.end - 1, piece.end) > 0)
    account_->see_wakeup(stretch.ended_by);
  if (!coverage_.has(EventKind::page_wait)) return add_idle(piece.start, piece.end);
  const Span wait = vcpus_.find(exit_->vcpu.thread)->page_wait;
  const Span lost{std::clamp(wait.start, piece.start, piece.end),
                  std::clamp(wait.end, piece.start, piece.end)};
  if (lost.end <= lost.start) return add_idle(piece.start, piece.end);
  add_idle(piece.start, lost.start);
  emit(lost.start, lost.end,
       {.state = State::halted,
        .problem = memory_.of_wait(*exit_, account_->faults),
        .culprit = {WaitCause::page}});
  add_idle(lost.end, piece.end);
}

[[gnu::noinline]] void Blame::add_wait(const Piece& piece) {
  const Stretch& stretch = *piece.stretch;
  if (piece.state == State::unknown) return emit(piece.start, piece.end, {piece.state});
  if (piece.state == State::halted && !is_stopped_in_halt(piece)) return add_halt(piece);
  if (piece.state == State::runqueue) {
    account_->see_runqueue(waited_ += time_in_window(piece.start, piece.end));
    Line line{State::runqueue};
    for (const CpuBlame::Part& part : cpu_.divide(*timelines_.find(exit_->vcpu.thread), stretch,
                                                  piece.start, piece.end, account_->throttled)) {
      line.problem = part.problem;
      line.culprit = part.holder;
      emit(part.start, part.end, line);
    }
    return;
  }
  const bool is_in_vmm = piece.phase == Phase::user;
  Line line = line_in(*exit_, stretch.state);
  line.stack = stretch.stack;
  line.is_paused = is_in_vmm && exit_->last_return.reason == vmm_reason::kSignal;
  line.problem =
      problem_of_sleep(line, exit_->traits, is_in_vmm, names_.wait_place(line.stack).problem);
  // After a reset by the VMM, all vCPUs but the first sleep until they are started.
  const u32 last_return = exit_->last_return.reason;
  if (line.problem == Problem::exits && line.state == State::sleeping &&
      (last_return == vmm_reason::kSignal || last_return == vmm_reason::kShutdown))
    return add_halt(piece);
  if (line.problem == Problem::paused) line.problem = problem_of_pause(piece);
  if (line.problem == Problem::swap) line.problem = memory_.of_wait(*exit_, account_->faults);
  if (line.problem == Problem::exits && line.detail_kind == names_.architecture().exception_detail)
    line.subject = exit_->rip;
  line.culprit = waker_of(stretch);
  // Whoever resumes a VM was not what kept it stopped.
  if (line.is_paused) return emit(piece.start, piece.end, line);
  follow(stretch, exit_->vcpu.thread, {piece.start, piece.end}, line, {}, 0);
}

bool Blame::add_if_short(const Exit& exit, u64 in_guest, u64 in_kernel,
                         VcpuAccount& account) const {
  if (in_guest >= threshold::kSilence || in_kernel > threshold::kLongStep ||
      exit.has_trait(trait::kSpin) || exit.host_work != Problem::none)
    return false;
  const Problem problem = problem_of_work(exit, State::kvm, false, coverage_);
  if (problem == Problem::first_touch || problem == Problem::remapped ||
      (problem == Problem::host_interrupts && is_for_a_device(exit)))
    return false;
  account.add_guest(in_guest);
  account.add_work(exit, telling_detail(exit), State::kvm, problem, in_kernel);
  return true;
}

void Blame::add(const TimeSpent& spent, Span window, VcpuAccount& account) {
  exit_ = &spent.exit;
  account_ = &account;
  window_ = window;
  const bool spins = spent.exit.has_trait(trait::kSpin) && spent.exit.was_logged;
  waited_ = 0;
  end_ = spent.pieces.back().end;
  for (const Piece& piece : spent.pieces) {
    if (piece.state > State::vmm) {
      add_wait(piece);
    } else if (!spent.interruptions.empty()) {
      add_interrupted(piece, spent.interruptions);
    } else if (spins && piece.end - piece.start <= threshold::kLongStep) {
      add_spin(piece);  // a longer run before the exit was mostly work
    } else {
      add_running(piece, piece.start, piece.end);
    }
  }
}

}  // namespace kvmscope
