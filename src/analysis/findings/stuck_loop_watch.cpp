// Follows a vCPU's streaks. stuck_loop.cpp judges them.
#include "analysis/findings/stuck_loop.hpp"

namespace kvmscope {
namespace {

u64 length_of(const Streak& streak) {
  return streak.last_time - std::min(streak.last_time, streak.places.front().first.time);
}

}  // namespace

void LoopWatch::restart() {
  if (now_.hits >= kLeastHostTicks && (!ended_ || length_of(now_) > length_of(*ended_)))
    ended_ = now_;
  now_.places.clear();
  now_.hits = now_.strays = now_.guest_time = 0;
}

LoopPlace* LoopWatch::add(const BriefExit& exit, const FindingContext& context) {
  const bool is_async = (context.names.reasons().traits(exit.reason) & trait::kAsync) != 0;
  // Where the rip is hidden, only a detail tells one place from another.
  const bool has_place = exit.rip != 0 || (!is_async && exit.cause != Detail::none);
  for (LoopPlace& place : now_.places) {
    const BriefExit& first = place.first;
    if (first.rip != exit.rip || !has_place) continue;
    if (!is_async && (first.detail != exit.detail || first.data != exit.data || place.is_async))
      continue;
    ++now_.hits;
    now_.guest_time += exit.guest_time;
    now_.last_time = exit.time;
    if (first.reason != exit.reason) return nullptr;
    ++place.count;
    place.last_hit = now_.hits;
    return &place;
  }
  const bool is_full = now_.places.size() == Streak::kMostPlaces;
  if (is_async &&
      (is_full || !has_place || (!now_.places.empty() && !now_.places.back().is_async))) {
    // The host's interrupts land anywhere in a loop. But once they outnumber two thirds of the
    // hits, the place was only a busy guest's timer tick.
    now_.guest_time += exit.guest_time;
    if (++now_.strays * 3 <= now_.hits * 2) return nullptr;
    restart();
  }
  // A guest that has left a place for good has made progress.
  const auto was_left = [this](const LoopPlace& place) {
    return place.count >= History::kLength && place.last_hit * 2 < now_.hits;
  };
  if (is_full || !has_place || std::ranges::any_of(now_.places, was_left)) restart();
  if (!has_place) return nullptr;
  if (now_.hits > 0) now_.guest_time += exit.guest_time;
  now_.last_time = exit.time;
  return &now_.places.emplace_back(LoopPlace{exit, 1, ++now_.hits, is_async});
}

Streak LoopWatch::caught_up(const History& history, const FindingContext& context) const {
  if (run_ >= History::kLength) return now_;
  LoopWatch watch;
  for (u64 steps = run_; steps-- > 0;) watch.add(history.back(steps), context);
  return watch.now_;
}

void LoopWatch::follow(const Exit& exit, const History& history, const FindingContext& context) {
  if (run_ == History::kLength) {
    for (u64 steps = History::kLength - 1; steps > 0; --steps) add(history.back(steps), context);
  }
  LoopPlace* place = add(history.back(0), context);
  if (place == nullptr) return;
  place->fault = exit.fault;
  place->error = exit.last_return.error;
  place->goes_to_vmm = exit.details.has(Detail::vmm_reason);
  place->is_refused = exit.has_sign(sign::kRefused | sign::kException);
  if (const auto vector = exit.details.get(context.names.architecture().interrupt_detail))
    place->interrupt = vector;
}

}  // namespace kvmscope
