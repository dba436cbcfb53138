// --time START,END. Each end is a time from the start of the trace, or a time of day.
#pragma once

#include <variant>

#include "base/time_of_day.hpp"
#include "model/report.hpp"

namespace kvmscope {

class TimeWindow {
 public:
  // A usage error if it is malformed.
  explicit TimeWindow(std::string text);

  bool has_time_of_day() const;
  // From the start of the trace, which is at `start` on its own clock.
  Span in_trace(const TraceInfo& info, u64 start) const;
  // Since 1970. `held` is what the history has. A time of day without a date is the latest one.
  Span in_history(const Calendar& held) const;

 private:
  using Bound = std::variant<u64, TypedMoment>;

  std::string text_;
  std::array<Bound, 2> bounds_{u64{0}, kNever};
};

// Nothing unless the trace's clock is tied to the calendar. The times are on that clock.
std::optional<Calendar> calendar_of(const TraceInfo& info, u64 start, Span part);
// The same, but it fails with a message that begins with `wish`.
Calendar needed_calendar(const TraceInfo& info, u64 start, std::string_view wish);

}  // namespace kvmscope
