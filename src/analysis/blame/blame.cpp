#include "analysis/blame/blame.hpp"

#include "analysis/blame/in_exit.hpp"

namespace kvmscope {

void Blame::emit(u64 start, u64 end, const Line& line, const Path& path) {
  const Span time{std::max(start, window_.start), std::min(end, window_.end)};
  if (time.start < time.end) account_->add(time, line, exit_->time, path);
}

[[gnu::noinline]] void Blame::add_long_run(const Piece& piece, Span time, Problem problem) {
  Line line{State::guest};
  if (piece.state != State::guest) line = line_in(*exit_, piece.state);
  line.problem = problem;
  line.is_paused = problem == Problem::paused;
  line.is_work = piece.state != State::guest && !line.is_paused && problem != Problem::unexplained;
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
  // Reading a new page maps the host's page of zeroes, so writing to it then faults once more.
  if (problem == Problem::first_touch) account_->touched_page = exit_->details.cause_value();
  if (problem == Problem::remapped && exit_->details.cause_value() == account_->touched_page)
    problem = Problem::first_touch;
  if (is_long) return add_long_run(piece, {from, until}, problem);
  account_->add_work(*exit_, telling_detail(*exit_), piece.state, problem,
                     time_in_window(from, until));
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
      const Span both{std::max(stretch.start, piece.start), std::min(stretch.end, piece.end)};
      if (!stretch.was_preempted || stretch.state != State::runqueue || both.end <= both.start ||
          both.end - both.start <= best.end - best.start)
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

[[gnu::noinline]] void Blame::add_wait(const Piece& piece) {
  const Stretch& stretch = *piece.stretch;
  if (piece.state == State::unknown || (piece.state == State::halted && !stretch.is_asleep()))
    return emit(piece.start, piece.end, {piece.state});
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
  Line line{State::halted};
  if (piece.state != State::halted) {
    const bool is_in_vmm = piece.phase == Phase::user;
    line = line_in(*exit_, piece.state);
    line.stack = stretch.stack;
    line.is_paused = is_in_vmm && exit_->last_return.reason == vmm_reason::kSignal;
    line.problem =
        problem_of_sleep(line, exit_->traits, is_in_vmm, names_.wait_place(line.stack).problem);
  }
  line.culprit = waker_of(stretch);
  // Whoever resumes a VM was not what kept it stopped.
  if (line.is_paused) return emit(piece.start, piece.end, line);
  follow(stretch, exit_->vcpu.thread, {piece.start, piece.end}, line, {}, 0);
}

void Blame::add(const TimeSpent& spent, Span window, VcpuAccount& account) {
  exit_ = &spent.exit;
  account_ = &account;
  window_ = window;
  const bool spins = spent.exit.has_trait(trait::kSpin) && spent.exit.was_logged;
  waited_ = 0;
  for (const Piece& piece : spent.pieces) {
    if (piece.state > State::vmm) {
      add_wait(piece);
    } else if (spins && piece.end - piece.start <= threshold::kLongStep) {
      add_spin(piece);  // a longer run before the exit was mostly work
    } else {
      add_running(piece, piece.start, piece.end);
    }
  }
}

}  // namespace kvmscope
