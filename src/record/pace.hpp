// Spaces out a look at /proc that is repeated during a recording. The look takes longer on a larger
// host, so the pause grows with it, and the looks together take about 2% of a CPU.
#pragma once

#include <algorithm>

#include "base/units.hpp"

namespace kvmscope {

class Pace {
 public:
  explicit Pace(u64 least_pause) : least_pause_(least_pause) {}

  template <typename Look>
  void run_if_due(Look look) {
    constexpr u64 kPauseToLookRatio = 50;
    // A look can also be slow because it waited for a lock, and must not then blind us for long.
    constexpr u64 kLongestPause = 2 * kSecond;
    const u64 began = monotonic_now();
    if (began < next_) return;
    look();
    const u64 now = monotonic_now();
    next_ =
        now + std::max(least_pause_, std::min((now - began) * kPauseToLookRatio, kLongestPause));
  }

 private:
  u64 least_pause_;
  u64 next_ = 0;
};

}  // namespace kvmscope
