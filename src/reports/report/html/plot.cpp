#include "reports/report/html/plot.hpp"

#include <cmath>

#include "base/error.hpp"
#include "reports/common/origin.hpp"

namespace kvmscope {
namespace {

constexpr double kLeft = 72;
constexpr double kTop = 40;
constexpr double kWidth = 1000;

}  // namespace

double tick_step(double range, double count) {
  const double power = std::pow(10, std::floor(std::log10(range / count)));
  const double ratio = range / count / power;
  return power * (ratio > 5 ? 10 : ratio > 2 ? 5 : ratio > 1 ? 2 : 1);
}

Plot::Plot(Span time, const Report& report, std::string_view id, std::string_view title,
           double height)
    : report_(report),
      time_{time.start, std::max(time.end, time.start + 1)},
      height_(height),
      svg_(fmt::format(
          R"(<div class="wide"><svg id="{0}" class="chart" viewBox="0 0 {2} {3}" role="img" aria-label="{1} over time"><text x="0" y="12">{1}</text>)",
          id, title, kLeft + kWidth + 40, kTop + height + 46)) {}

double Plot::x(u64 time) const {
  return kLeft + kWidth *
                     static_cast<double>(std::clamp(time, time_.start, time_.end) - time_.start) /
                     static_cast<double>(time_.end - time_.start);
}

double Plot::y(double height) const { return kTop + height_ * (1 - height); }

std::string Plot::describe(Span span) const {
  if (report_.trace.is_history())
    return fmt::format("{} from {} on", format_duration(span.end - span.start),
                       describe_moment(report_.trace, span.start));
  const int digits = std::clamp(
      10 - static_cast<int>(std::log10(static_cast<double>(span.end - span.start) + 1)), 0, 9);
  return fmt::format("{:.{}f} s to {:.{}f} s", static_cast<double>(span.start) / 1e9, digits,
                     static_cast<double>(span.end) / 1e9, digits);
}

void Plot::grid_line(double height, std::string_view label) {
  svg_ += fmt::format(
      R"(<path class="grid" d="M{} {:.1f}h{}"/><text x="{}" y="{:.1f}" text-anchor="end">{}</text>)",
      kLeft - 4, y(height), kWidth + 4, kLeft - 8, y(height) + 4, label);
}

void Plot::box(Span span, double bottom, double top, std::string_view colour, std::string_view tip,
               double least_width) {
  svg_ += fmt::format(R"(<rect class="{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}")",
                      colour, x(span.start), y(top),
                      std::max(least_width, x(span.end) - x(span.start)), y(bottom) - y(top));
  svg_ += tip.empty() ? "/>" : fmt::format("><title>{}</title></rect>", tip);
}

void Plot::draw_tick(u64 time, std::string_view label) {
  svg_ += fmt::format(
      R"(<path class="grid" d="M{0:.1f} {1}v5"/><text x="{0:.1f}" y="{2}" text-anchor="middle">{3}</text>)",
      x(time), y(0), y(0) + 20, label);
}

void Plot::draw_seconds() {
  const auto step =
      static_cast<u64>(std::max(tick_step(static_cast<double>(time_.end - time_.start), 10), 1.0));
  const int digits =
      std::clamp(9 - static_cast<int>(std::log10(static_cast<double>(step)) + 1e-9), 0, 9);
  for (u64 tick = time_.start / step + (time_.start % step != 0 ? 1 : 0); tick <= time_.end / step;
       ++tick)
    draw_tick(tick * step, fmt::format("{:.{}f}", static_cast<double>(tick * step) / 1e9, digits));
}

void Plot::draw_times_of_day() {
  constexpr u64 kMostTicks = 10;
  constexpr auto kSeconds =
      std::to_array<u64>({1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200});
  const u64 least = (time_.end - time_.start) / kMostTicks / kSecond;
  const auto* fitting = std::ranges::upper_bound(kSeconds, least);
  const u64 step =
      fitting != kSeconds.end() ? *fitting * kSecond : (least * kSecond / kDay + 1) * kDay;
  const Calendar& calendar = *report_.trace.calendar;
  const Moment first = calendar.at(calendar.start + time_.start);
  const u64 past_a_tick =
      (first.time + static_cast<u64>(first.zone) * kSecond) % std::min(step, kDay);
  for (u64 time = time_.start + (std::min(step, kDay) - past_a_tick); time <= time_.end;
       time += step) {
    // It is such as 2026-12-26 14:03:05.120.
    const std::string moment = describe_moment(report_.trace, time);
    const bool is_midnight = moment.substr(11, 8) == "00:00:00";
    draw_tick(time, is_midnight || step >= kDay ? moment.substr(0, 10)
                                                : moment.substr(11, step < 60 * kSecond ? 8 : 5));
  }
}

// Each is a line, with as much of its text as fits before the next.
void Plot::draw_marks() {
  constexpr size_t kMostMarks = 200;
  constexpr size_t kWidestTip = 120;
  constexpr double kLetterWidth = 7;
  for (const MarkSummary& mark :
       std::span(report_.marks).first(std::min(report_.marks.size(), kMostMarks))) {
    // The charts begin with the first exit, which may be in this mark's part.
    if (mark.time + mark.duration < time_.start || mark.time > time_.end) continue;
    const double left = x(mark.time);
    const auto room = static_cast<size_t>((x(mark.time + mark.duration) - left) / kLetterWidth);
    svg_ += fmt::format(
        R"(<g class="mark"><title>{}: {}</title><path d="M{:.1f} {}V{}"/><text x="{:.1f}" y="{}">{}</text></g>)",
        describe_moment(report_.trace, mark.time), escape(mark.text, kWidestTip), left, kTop - 18,
        y(0), left + 4, kTop - 9, room < 4 ? "" : escape(mark.text, room - 1));
  }
}

std::string Plot::finish(std::string legend) {
  draw_marks();
  bool has_gap = false;
  const Activity none;
  for (const Activity::Column& column : (report_.activity ? *report_.activity : none).columns) {
    if (column.has_gap)
      box(column.span, 1 + 2 / height_, 1 + 9 / height_, "gap", "Events were lost here");
    has_gap = has_gap || column.has_gap;
  }
  if (has_gap) legend += swatch("gap", "events lost (above the chart)");
  const TraceSummary& trace = report_.trace;
  trace.is_history() ? draw_times_of_day() : draw_seconds();
  const std::string axis = trace.is_history()
                               ? describe_period(trace)
                               : "seconds from the start of the trace" +
                                     (trace.calendar ? ", at " + describe_moment(trace, 0) : "");
  return fmt::format(
      R"({}<text x="{}" y="{}" text-anchor="middle">{}</text></svg></div><p class="legend">{}</p>)",
      svg_, kLeft + kWidth / 2, y(0) + 40, axis, legend);
}

}  // namespace kvmscope
