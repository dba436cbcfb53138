// The time of day of what `events` lists, for --time-of-day.
#pragma once

#include "analysis/pipeline.hpp"

namespace kvmscope {

class TimesOfDay {
 public:
  // Fails if they are shown and the trace cannot tell them.
  TimesOfDay(const Pipeline& pipeline, bool are_shown) : start_(pipeline.start()) {
    if (are_shown)
      calendar_ = needed_calendar(pipeline.info(), start_, "times of day were asked for");
  }

  // Empty unless they are shown.
  std::string at(u64 time) const {
    return calendar_ ? format_time_of_day(calendar_->at(std::max(time, start_)), 9) : "";
  }

 private:
  u64 start_;
  std::optional<Calendar> calendar_;
};

}  // namespace kvmscope
