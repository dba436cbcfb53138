// Spaces out a look at /proc that is repeated during a recording. The look takes longer on a larger
// host, so the pause grows with it, and the looks together take about 2% of a CPU. Only
// the processor time counts, or a loaded host, which makes each look wait, would be looked at
// least.
#pragma once

#include <algorithm>

#include "base/clocks.hpp"
#include "base/units.hpp"

namespace kvmscope {

class Pace {
 public:
  explicit Pace(u64 least_pause) : least_pause_(least_pause) {}

  template <typename Look>
  void run_if_due(Look look) {
    constexpr u64 kPauseToLookRatio = 50;
    constexpr u64 kLongestPause = 2 * kSecond;
    if (monotonic_now() < next_) return;
    const u64 before = processor_time_of_thread();
    look();
    const u64 pause = (processor_time_of_thread() - before) * kPauseToLookRatio;
    next_ = monotonic_now() + std::max(least_pause_, std::min(pause, kLongestPause));
  }

 private:
  u64 least_pause_;
  u64 next_ = 0;
};

}  // namespace kvmscope
