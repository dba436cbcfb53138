// Ties a trace's clock to the date and the time of day.
#pragma once

#include <algorithm>
#include <vector>

#include "base/time_of_day.hpp"

namespace kvmscope {

// How the host's clock stood for a while.
struct ClockSetting {
  u64 from = 0;               // on the trace's clock
  u64 offset = 0;             // added to a timestamp, it gives the nanoseconds since 1970
  std::optional<i64> zone{};  // the host's, in seconds east of UTC

  Moment at(u64 timestamp) const {
    return {timestamp + offset, zone_to_show(timestamp + offset, zone)};
  }
};

// In time order. The first also holds for all earlier times. It is empty if the trace does not say.
using WallClock = std::vector<ClockSetting>;

struct Calendar {
  WallClock clock;  // never empty
  // These are on the trace's clock. The last two bound the part that is reported.
  u64 start = 0;
  u64 from = 0;
  u64 until = 0;

  // What the host's clock showed then.
  Moment at(u64 timestamp) const {
    return std::prev(std::ranges::upper_bound(clock.begin() + 1, clock.end(), timestamp, {},
                                              &ClockSetting::from))
        ->at(timestamp);
  }
};

}  // namespace kvmscope
