#include "analysis/track/vcpu_clock.hpp"

#include <cassert>

namespace kvmscope {
namespace {

// The emulator can go to the VMM and back without end in one exit.
constexpr size_t kMostSpans = 256;

}  // namespace

// A vCPU shows that it is one only once it runs, and may have waited long for that.
void VcpuClock::start(Context& context, Thread& thread, Exit& exit, u64 time) {
  context_ = &context;
  thread_ = &thread;
  exit_ = &exit;
  const std::vector<Stretch>& history = thread.history;
  const bool has_waited = history.size() > 1 && history.end()[-2].state == State::runqueue;
  passed_until_ = has_waited ? std::max(history.end()[-2].ready_since, history[0].start) : time;
}

State VcpuClock::state() const {
  const State state = thread_->now().state;
  return state == State::vmm && !is_in_vmm() ? State::kvm : state;
}

// If the guest has simply run since its entry, that time is passed on with the exit's.
void VcpuClock::begin_exit(u64 time) {
  if (place_ != Place::guest || is_in_doubt_ || thread_->now().start > passed_until_ ||
      context_->gaps.end() > passed_until_)
    pass_on_until(time);
  if (time < thread_->seen) thread_->rewind(time);
  place_ = Place::exit;
  is_in_doubt_ = was_in_vmm_ = false;
  settled_until_ = time;
  spans_.clear();
}

void VcpuClock::add_span(Span span) {
  if (spans_.size() == kMostSpans) settle_until(span.start);
  spans_.push_back(span);
}

void VcpuClock::enter_vmm(bool by_fpu) {
  leave_vmm();
  add_span({thread_->seen, kNever, Phase::user});
  was_in_vmm_ = true;
  awaits_return_event_ = by_fpu;
}

void VcpuClock::see_fpu(bool is_loaded) {
  if (is_loaded) return leave_vmm();
  if (was_in_vmm_) enter_vmm(true);
}

// KVM unloads the FPU just before it logs the return. The time between is still the kernel's.
void VcpuClock::return_to_vmm() {
  if (awaits_return_event_ && is_in_vmm()) spans_.pop_back();
  enter_vmm(false);
}

void VcpuClock::end_halt(u64 length) {
  leave_vmm();
  const u64 end = thread_->seen;
  const u64 earliest = spans_.empty() ? settled_until_ : spans_.back().end;
  add_span({end - std::min(length, end - earliest), end, Phase::halted});
}

// Where phases overlap, the first of these wins: waiting for a host CPU, halted, in the VMM.
[[gnu::always_inline]] inline Piece VcpuClock::piece_of(const Stretch& stretch, Phase phase,
                                                        bool is_closed) const {
  const Coverage& coverage = context_->coverage;
  const bool is_halt = place_ == Place::exit && exit_->has_trait(trait::kHalt);
  // A halt that KVM does not log, or has not yet, is the thread's sleep. If the trace cannot show
  // that, all of the kernel's time is taken for it.
  if (is_halt && phase == Phase::kernel &&
      (coverage.has(EventKind::sched_switch) ? stretch.state == State::sleeping
                                             : !is_closed || exit_->has_trait(trait::kSilentHalt)))
    phase = Phase::halted;
  State state = stretch.state;
  if (state == State::vmm) {
    if (phase != Phase::user) state = phase == Phase::halted ? State::halted : State::kvm;
    if (place_ == Place::guest) state = State::guest;
  } else if (state == State::runqueue) {
    if (coverage.shows(Phase::runqueue)) phase = Phase::runqueue;
  } else if (state == State::sleeping && (is_halt || phase == Phase::halted)) {
    state = State::halted;  // the VMM may do the halting itself
  }
  return {0, 0, state, phase, &stretch};
}

void VcpuClock::cut(u64 from, u64 until, bool is_closed) {
  const Stretch* stretch = &thread_->history[thread_->index_at(from)];
  auto span = spans_.begin();
  while (from < until) {
    while (stretch->end <= from) ++stretch;
    while (span != spans_.end() && span->end <= from) ++span;
    const bool is_in_span = span != spans_.end() && span->start <= from;
    const u64 span_changes = span == spans_.end() ? kNever : is_in_span ? span->end : span->start;
    Piece piece = piece_of(*stretch, is_in_span ? span->phase : Phase::kernel, is_closed);
    // Where KVM has logged a halt, its own length for it counts, and no sleep before that.
    if (!is_in_span && span != spans_.end() && span->phase == Phase::halted &&
        piece.phase == Phase::halted)
      piece.phase = Phase::kernel;
    piece.start = from;
    piece.end = from = std::min({until, stretch->end, span_changes});
    context_->pieces.push_back(piece);
  }
}

// Once events may be missing, so may an entry or an exit. A later wait for a CPU is still one.
bool VcpuClock::is_unknown(const Piece& piece) {
  const Coverage& coverage = context_->coverage;
  Stretch rest = *piece.stretch;
  if (rest.state == State::vmm) rest.start = piece.start;
  // Without its switches, a thread may leave for any CPU in an exit.
  if (place_ == Place::exit && !coverage.has(EventKind::sched_switch)) rest.cpu = kNoCpu;
  const bool is_settled = rest.end != kNever && rest.state != State::vmm;
  if (rest.state == State::unknown || (place_ == Place::guest && rest.is_asleep()) ||
      (!is_settled && context_->timelines.is_in_doubt(*thread_, rest))) {
    is_in_doubt_ = true;
    return true;
  }
  if (rest.state == State::runqueue) return !coverage.has_all_wakeups;
  return is_in_doubt_ || place_ == Place::nowhere ||
         !coverage.has(place_ == Place::guest ? EventKind::exit : EventKind::entry);
}

void VcpuClock::pass_on(u64 until) {
  const Coverage& coverage = context_->coverage;
  std::span<Piece> pieces = context_->pieces;
  const u64 from = std::exchange(passed_until_, std::max(until, passed_until_));
  while (!pieces.empty() && pieces.front().end <= from) pieces = pieces.subspan(1);
  std::vector<Interruption>& interruptions = thread_->interruptions;
  if (!coverage.has_clock) interruptions.clear();
  if (pieces.empty() || !coverage.has_clock) return;
  assert(pieces.front().start <= from && pieces.back().end == until);
  pieces.front().start = from;
  for (Piece& piece : is_sure() ? pieces.first(0) : pieces) {
    if (piece.stretch != nullptr && is_unknown(piece)) piece.state = State::unknown;
  }
  context_->sink->on_time({*exit_, pieces, interruptions});
  std::erase_if(interruptions, [until](const Interruption& one) { return one.end <= until; });
}

void VcpuClock::add_phases() {
  for (const Piece& piece : context_->pieces) {
    if (piece.stretch != nullptr) exit_->phases[piece.phase] += piece.end - piece.start;
  }
}

void VcpuClock::end_exit(u64 time) {
  // In most exits the thread just ran in the kernel, and there is nothing to cut. This short cut,
  // through to Blame::add_if_short(), saves 8% of a report's instructions on a real guest.
  if (spans_.empty() && thread_->now().start <= exit_->time && passed_until_ < exit_->time &&
      time > exit_->time && exit_->is_timed && !is_in_doubt_ && !exit_->has_trait(trait::kHalt) &&
      thread_->interruptions.empty()) {
    exit_->phases[Phase::kernel] = time - exit_->time;
    return context_->sink->on_plain_time(*exit_, std::exchange(passed_until_, time), time,
                                         thread_->now());
  }
  end_exit_in_pieces(time);
}

[[gnu::noinline]] void VcpuClock::end_exit_in_pieces(u64 time) {
  leave_vmm();
  context_->pieces.clear();
  if (passed_until_ < exit_->time)
    context_->pieces.push_back({passed_until_, exit_->time, State::guest, Phase::kernel, nullptr});
  cut(settled_until_, time, true);
  add_phases();
  pass_on(std::max(time, exit_->time));
}

void VcpuClock::enter_guest(u64 time) {
  if (passed_until_ < time) pass_on_until(time);
  place_ = Place::guest;
  is_in_doubt_ = false;
  spans_.clear();
}

void VcpuClock::stop(u64 time) {
  pass_on_until(time);
  place_ = Place::nowhere;
  spans_.clear();
}

[[gnu::noinline]] void VcpuClock::pass_on_until(u64 time) {
  context_->pieces.clear();
  u64 from = passed_until_;
  if (place_ == Place::exit && from < exit_->time) {
    const u64 left_guest = std::min(time, exit_->time);
    context_->pieces.push_back({from, left_guest, State::guest, Phase::kernel, nullptr});
    from = left_guest;
  }
  if (place_ == Place::exit && exit_->untimed != Untimed::no_entry) is_in_doubt_ = true;
  cut(from, time, false);
  pass_on(time);
}

void VcpuClock::settle_until(u64 time) {
  pass_on_until(time);
  if (place_ != Place::exit || time <= settled_until_) return;
  context_->pieces.clear();
  cut(std::exchange(settled_until_, time), time, true);
  add_phases();
  std::erase_if(spans_, [time](const Span& span) { return span.end <= time; });
}

}  // namespace kvmscope
