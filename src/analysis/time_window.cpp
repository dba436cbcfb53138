#include "analysis/time_window.hpp"

#include "base/text.hpp"

namespace kvmscope {
namespace {

// When the host's clock showed a moment, on the trace's clock. Each setting of the clock is asked.
// A moment that it never showed stands for the nearest one that it did, except before the trace's
// start and after its end. Returns nothing if it showed the moment twice.
std::optional<u64> timestamp_of(const TypedMoment& typed, const Calendar& calendar) {
  const WallClock& clock = calendar.clock;
  u64 nearest = 0;
  u64 least_distance = kNever;
  for (size_t i = 0; i < clock.size(); ++i) {
    const bool is_last = i + 1 == clock.size();
    if (!is_last && clock[i + 1].from <= calendar.start) continue;
    const u64 from = i == 0 ? calendar.start : std::max(clock[i].from, calendar.start);
    const u64 until = std::max(from, is_last ? calendar.until : clock[i + 1].from - 1);
    const u64 wanted = typed.nearest_to(clock[i].at(from / 2 + until / 2));
    const u64 first = from + clock[i].offset;
    const u64 shown = std::clamp(wanted, first, saturating_add(first, until - from));
    const u64 distance = std::max(shown, wanted) - std::min(shown, wanted);
    if (distance == 0 && least_distance == 0) return std::nullopt;
    if (distance >= least_distance) continue;
    least_distance = distance;
    nearest = (is_last ? std::max(shown, wanted) : shown) - clock[i].offset;
  }
  return nearest;
}

}  // namespace

std::optional<Calendar> calendar_of(const TraceInfo& info, u64 start, Span part) {
  // Only a damaged file has a moment past the year 2200.
  constexpr u64 kLatest = 7'258'118'400 * kSecond;
  const Calendar calendar{info.live_wall_clock ? info.live_wall_clock() : info.wall_clock, start,
                          part.start, std::max(part.start, part.end)};
  if (calendar.clock.empty() || !info.clock_is_time || calendar.at(start).time > kLatest)
    return std::nullopt;
  return calendar;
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
          "14:03:05,14:04 or '2026-12-24 23:00,04:00', and got '{}'",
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
  const std::string began = format_moment(calendar.at(start));
  const auto since_start = [&](const Bound& bound) {
    const auto* typed = std::get_if<TypedMoment>(&bound);
    if (typed == nullptr) return std::get<u64>(bound);
    if (!typed->day && calendar.until - calendar.start >= kDay)
      fail_usage("the trace lasts over a day from {}, so --time needs dates too", began);
    const auto timestamp = timestamp_of(*typed, calendar);
    if (!timestamp) {
      fail_usage(
          "the host's clock was set back during the trace, and showed a time of --time {} twice. "
          "Give seconds from the start",
          text_);
    }
    return *timestamp - std::min(*timestamp, start);
  };
  const Span window{since_start(bounds_[0]), since_start(bounds_[1])};
  if (window.end == 0) fail_usage("--time {} ends before the trace begins, at {}", text_, began);
  if (window.end <= window.start) fail_usage("--time {} does not end after it starts", text_);
  return window;
}

Span TimeWindow::in_history(const Calendar& held) const {
  // The zone that counts is the one of that day, which summer time can change.
  const auto resolve = [&held](const Bound& bound, u64 near) {
    const auto* typed = std::get_if<TypedMoment>(&bound);
    if (typed == nullptr) return saturating_add(held.start, std::get<u64>(bound));
    return typed->nearest_to({near, held.at(typed->nearest_to(held.at(near))).zone});
  };
  const u64 latest_day = held.until - std::min(held.until, kDay / 2 - kSecond);
  const u64 start = resolve(bounds_[0], latest_day);
  const u64 end = resolve(bounds_[1], bounds_[0].index() == 1 ? start + kDay / 2 : latest_day);
  if (end <= start) fail_usage("--time {} does not end after it starts", text_);
  return {start, end};
}

}  // namespace kvmscope
