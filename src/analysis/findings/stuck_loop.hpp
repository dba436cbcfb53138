// A vCPU that keeps exiting at the same one or two places and gets nowhere.
#pragma once

#include "analysis/findings/finding_context.hpp"

namespace kvmscope {

class LoopWatch {
 public:
  void see(const Exit& exit) {
    ++exits_;
    // An idle guest halts at one place for ever. Confidential guests hide their rip.
    if ((exit.traits & trait::kHalt) != 0 || exit.rip == 0) return end_streak(0);
    const bool is_async = (exit.traits & trait::kAsync) != 0;
    const Detail cause = exit.cause();
    if (cause == Detail::none && (exit.traits & trait::kHasAddress) != 0) return end_streak(0);
    now_.guest_time += exit.guest_time;
    const u64 detail = cause == Detail::none ? 0 : exit[cause];
    for (size_t i = 0; i < now_.places_used; ++i) {
      Place& place = now_.places[i];
      // A new address or value is progress, even at the same instruction.
      if (place.rip == exit.rip &&
          (is_async || (place.detail == detail && place.data == exit.data))) {
        ++(place.reason.number == exit.reason.number ? place.count : now_.interrupted);
        now_.last_time = exit.time;
        return;
      }
    }
    if (now_.places_used == 2) {
      // The host's interrupts land anywhere in a loop. As many as there are hits are a timer tick.
      if (is_async && ++now_.strays * 3 <= now_.hits() * 2) return;
      end_streak(1);
    }
    now_.places[now_.places_used++] = {exit.rip, detail,      exit.data, exit.time,
                                       1,        exit.reason, cause};
    now_.last_time = exit.time;
  }

  // `last` is the thread's latest exit.
  void report(const Exit& last, const FindingContext& context, std::vector<Finding>& findings);

 private:
  static constexpr u64 kLeastExits = 1000;

  struct Place {
    u64 rip;
    u64 detail;
    u64 data;
    u64 first_time;
    u64 count;
    Reason reason;
    Detail cause;
  };
  struct Streak {
    std::array<Place, 2> places{};
    size_t places_used = 0;
    u64 interrupted = 0;  // at one of the places, but for another reason
    u64 strays = 0;
    u64 guest_time = 0;
    u64 last_time = 0;

    u64 hits() const {
      return places[0].count + (places_used > 1 ? places[1].count : 0) + interrupted;
    }
    // A place that was hit once is only what came before or after the loop.
    bool counts(size_t place) const { return place < places_used && places[place].count > 1; }
    u64 first_time() const { return places[counts(1) && !counts(0) ? 1 : 0].first_time; }
    u64 length() const { return last_time - std::min(last_time, first_time()); }
  };

  // The next streak may start with the newer place, if that was only just reached.
  void end_streak(size_t keep) {
    if (now_.places_used > 0 && now_.hits() >= kLeastExits) [[unlikely]] {
      if (!ended_ || now_.length() > ended_->length()) ended_ = now_;
    }
    now_.places_used = keep == 1 && now_.places[1].count == 1 ? 1 : 0;
    now_.places[0] = now_.places[1];
    now_.interrupted = now_.strays = now_.guest_time = 0;
  }

  static Finding describe(const Streak& streak, bool goes_on, const Exit& last,
                          const FindingContext& context);

  u64 exits_ = 0;
  Streak now_;
  std::optional<Streak> ended_;  // the longest
};

}  // namespace kvmscope
