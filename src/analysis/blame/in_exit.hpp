// What a vCPU's own time in an exit was lost to, unless it waited for a CPU.
#pragma once

#include "analysis/blame/line.hpp"
#include "model/coverage.hpp"

namespace kvmscope {

// Faults are spread over countless pages, and which ones they were says nothing about their cost.
inline u64 telling_detail(const Exit& exit) {
  return exit.details.cause() == Detail::page ? 0 : exit.details.cause_value();
}

inline Line line_in(const Exit& exit, State state) {
  return {.state = state,
          .detail_kind = exit.details.cause(),
          .reason = exit.reason.packed(),
          .detail = telling_detail(exit)};
}

// For a vCPU that has logged nothing yet.
inline Line line_of_silence(Sleep sleep) {
  Line line{.is_silent = true};
  if (sleep == Sleep::halted) line.state = State::halted;
  if (sleep == Sleep::none || sleep == Sleep::halted) return line;
  line.state = sleep == Sleep::blocked ? State::blocked : State::sleeping;
  line.is_paused = sleep == Sleep::stopped;
  line.problem = line.is_paused           ? Problem::paused
                 : sleep == Sleep::in_vmm ? Problem::vmm_wait
                                          : Problem::unexplained;
  return line;
}

// For time on a CPU. `is_long` says that it came in one long piece.
inline Problem problem_of_work(const Exit& exit, State state, bool is_long,
                               const Coverage& coverage) {
  // Without the switches, a long piece may as well have been spent off the CPU.
  const bool has_switches = coverage.has(EventKind::sched_switch);
  if (exit.has_trait(trait::kHalt) && !(is_long && has_switches)) return Problem::none;
  if (state == State::vmm) {
    const bool was_stopped = exit.last_return.reason == vmm_reason::kSignal;
    return was_stopped && is_long && !has_switches ? Problem::paused : Problem::vmm_busy;
  }
  if (exit.has_trait(trait::kAsync) && is_long && !has_switches) return Problem::unexplained;
  if (exit.has_trait(trait::kAsync) && exit.has_trait(trait::kOfHost))
    return Problem::host_interrupts;
  if (exit.level == Level::l2) return Problem::nesting;
  if (exit.details.cause() != Detail::page || !has_switches) return Problem::exits;
  if ((exit.fault & fault::kPresent) == 0) return Problem::first_touch;
  return (exit.fault & fault::kWrite) != 0 ? Problem::remapped : Problem::exits;
}

// For a thread that is blocked. `place` is what its stack tells, if it has one. Most
// uninterruptible waits are for a disk.
inline Problem problem_of_block(std::optional<Problem> place, Problem otherwise) {
  return !place ? Problem::disk_slow : *place != Problem::none ? *place : otherwise;
}

// For a vCPU that sleeps or is blocked in an exit other than a halt.
inline Problem problem_of_sleep(const Line& line, u8 traits, bool is_in_vmm,
                                std::optional<Problem> place) {
  const Problem plain = is_in_vmm ? Problem::vmm_wait : Problem::exits;
  const bool is_fault = line.detail_kind == Detail::page && !is_in_vmm;
  if (line.state == State::blocked)
    return is_fault && place.value_or(Problem::disk_slow) == Problem::disk_slow
               ? Problem::swap
               : problem_of_block(place, plain);
  if (line.is_paused) return Problem::paused;
  // A vCPU that gets an INIT sleeps in the kernel until it is started again.
  if (!is_in_vmm && (traits & trait::kAsync) != 0) return Problem::none;
  return is_fault ? Problem::swap : plain;
}

}  // namespace kvmscope
