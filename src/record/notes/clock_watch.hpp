// Follows the host's clock while a trace is made. The trace's own clock never jumps, but the time
// of day does: when the date is set, when the host wakes from suspension, and when summer time
// begins or ends. Each jump is noted when it happens, so that the events before it keep their times
// of day.
#pragma once

#include <mutex>

#include "base/stoppable_thread.hpp"
#include "model/calendar.hpp"

namespace kvmscope {

class ClockWatch {
 public:
  ClockWatch();

  // With the steps so far. Any thread may ask.
  WallClock clock() const;

 private:
  void look();

  File timer_;
  mutable std::mutex mutex_;
  WallClock clock_;
  StoppableThread lookout_ = whenever_readable(timer_, [this] { look(); });
};

}  // namespace kvmscope
