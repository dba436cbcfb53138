#include "analysis/time_window.hpp"

#include "base/text.hpp"

namespace kvmscope {

std::optional<Calendar> calendar_of(const TraceInfo& info, u64 start, Span part) {
  // Only a damaged file has a moment past the year 2200.
  constexpr u64 kLatest = 7'258'118'400 * kSecond;
  if (!info.wall_clock || !info.clock_is_time) return std::nullopt;
  const u64 offset = info.wall_clock->offset;
  if (start + offset > kLatest) return std::nullopt;
  return Calendar{start + offset, part.start + offset, std::max(part.start, part.end) + offset,
                  zone_to_show(start + offset, info.wall_clock->zone)};
}

Calendar needed_calendar(const TraceInfo& info, u64 start, std::string_view wish) {
  const auto calendar = calendar_of(info, start, {start, info.end.value_or(start)});
  if (!calendar) {
    fail(
        "{}, but {} does not say when it was made. kvmscope record, trace-cmd record --date and "
        "perf record -k mono note that",
        wish, info.name);
  }
  return *calendar;
}

TimeWindow::TimeWindow(std::string text) : text_(std::move(text)) {
  const auto parts = split(text_, ',');
  for (size_t i = 0; i < bounds_.size(); ++i) {
    const bool is_pair = parts.size() == bounds_.size();
    if (is_pair && trim(parts[i]).empty()) continue;
    if (const auto time = is_pair ? parse_duration(parts[i]) : std::nullopt) {
      bounds_.at(i) = *time;
    } else if (const auto moment = is_pair ? parse_moment(parts[i]) : std::nullopt) {
      bounds_.at(i) = *moment;
    } else {
      fail_usage(
          "--time needs START,END in seconds, such as 1.5,3 or ,10, or as times of day, such as "
          "14:03:05,14:04, and got '{}'",
          text_);
    }
  }
  if (!has_time_of_day() && std::get<u64>(bounds_[1]) <= std::get<u64>(bounds_[0]))
    fail_usage("--time {} does not end after it starts", text_);
}

bool TimeWindow::has_time_of_day() const {
  return std::ranges::any_of(bounds_, [](const Bound& bound) { return bound.index() == 1; });
}

Span TimeWindow::in_trace(const TraceInfo& info, u64 start) const {
  if (!has_time_of_day()) return {std::get<u64>(bounds_[0]), std::get<u64>(bounds_[1])};
  const Calendar calendar = needed_calendar(info, start, "--time has a time of day");
  const std::string began = format_moment(calendar.start, calendar.zone);
  const auto since_start = [&](const Bound& bound) {
    const auto* typed = std::get_if<TypedMoment>(&bound);
    if (typed == nullptr) return std::get<u64>(bound);
    const u64 moment = typed->nearest_to(calendar.start / 2 + calendar.until / 2, calendar.zone);
    if (!typed->day && calendar.until - calendar.start >= kDay)
      fail_usage("the trace lasts over a day from {}, so --time needs dates too", began);
    return moment - std::min(moment, calendar.start);
  };
  const Span window{since_start(bounds_[0]), since_start(bounds_[1])};
  if (window.end == 0) fail_usage("--time {} ends before the trace begins, at {}", text_, began);
  if (window.end <= window.start) fail_usage("--time {} does not end after it starts", text_);
  return window;
}

}  // namespace kvmscope
