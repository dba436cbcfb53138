// The two charts over time.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.hpp"
#include "base/units.hpp"
#include "reports/common/origin.hpp"
#include "reports/report/html/markup.hpp"

namespace kvmscope {
namespace {

constexpr double kLeft = 72;
constexpr double kTop = 40;
constexpr double kWidth = 1000;
constexpr double kHeight = 220;
constexpr size_t kColours = 6;
constexpr int kShades = 6;
// Longer than any kernel's name for a reason. Each column's tip repeats the names.
constexpr size_t kWidestReason = 48;

// 1, 2 or 5 times a power of ten, so that about `count` of them cover `range`.
double tick_step(double range, double count) {
  const double power = std::pow(10, std::floor(std::log10(range / count)));
  const double ratio = range / count / power;
  return power * (ratio > 5 ? 10 : ratio > 2 ? 5 : ratio > 1 ? 2 : 1);
}

std::string describe(Span span) {
  const int digits = std::clamp(
      10 - static_cast<int>(std::log10(static_cast<double>(span.end - span.start) + 1)), 0, 9);
  return fmt::format("{:.{}f} s to {:.{}f} s", static_cast<double>(span.start) / 1e9, digits,
                     static_cast<double>(span.end) / 1e9, digits);
}

double per_second(u64 count, Span span) {
  return static_cast<double>(count) * 1e9 /
         static_cast<double>(std::max<u64>(span.end - span.start, 1));
}

// A plot over the trace's time. Heights are shares of it, from the bottom.
class Plot {
 public:
  Plot(const Activity& activity, const Report& report, std::string_view id, std::string_view title)
      : activity_(activity),
        report_(report),
        start_(activity.columns.front().span.start),
        end_(activity.columns.back().span.end),
        svg_(fmt::format(
            R"(<div class="wide"><svg id="{0}" class="chart" viewBox="0 0 {2} {3}" role="img" aria-label="{1} over time"><text x="0" y="12">{1}</text>)",
            id, title, kLeft + kWidth + 28, kTop + kHeight + 46)) {}

  void grid_line(double height, std::string_view label) {
    svg_ += fmt::format(
        R"(<path class="grid" d="M{} {:.1f}h{}"/><text x="{}" y="{:.1f}" text-anchor="end">{}</text>)",
        kLeft - 4, y(height), kWidth + 4, kLeft - 8, y(height) + 4, label);
  }

  void box(Span span, double bottom, double top, std::string_view colour,
           std::string_view tip = "") {
    svg_ +=
        fmt::format(R"(<rect class="{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}")",
                    colour, x(span.start), y(top), x(span.end) - x(span.start), y(bottom) - y(top));
    svg_ += tip.empty() ? "/>" : fmt::format("><title>{}</title></rect>", tip);
  }

  std::string finish(std::string legend) {
    draw_marks();
    bool has_gap = false;
    for (const Activity::Column& column : activity_.columns) {
      if (column.has_gap) box(column.span, 1.01, 1.04, "gap", "Events were lost here");
      has_gap = has_gap || column.has_gap;
    }
    if (has_gap) legend += swatch("gap", "events lost (above the chart)");
    const auto step =
        static_cast<u64>(std::max(tick_step(static_cast<double>(end_ - start_), 10), 1.0));
    const int digits =
        std::clamp(9 - static_cast<int>(std::log10(static_cast<double>(step)) + 1e-9), 0, 9);
    for (u64 tick = start_ / step + (start_ % step != 0 ? 1 : 0); tick <= end_ / step; ++tick) {
      svg_ += fmt::format(
          R"(<path class="grid" d="M{0:.1f} {1}v5"/><text x="{0:.1f}" y="{2}" text-anchor="middle">{3:.{4}f}</text>)",
          x(tick * step), y(0), y(0) + 20, static_cast<double>(tick * step) / 1e9, digits);
    }
    return fmt::format(
        R"({}<text x="{}" y="{}" text-anchor="middle">seconds from the start of the trace{}</text></svg></div><p class="legend">{}</p>)",
        svg_, kLeft + kWidth / 2, y(0) + 40,
        report_.trace.calendar ? ", at " + describe_moment(report_.trace, 0) : "", legend);
  }

 private:
  // Each is a line, with as much of its text as fits before the next.
  void draw_marks() {
    constexpr size_t kMostMarks = 200;
    constexpr size_t kWidestTip = 120;
    constexpr double kLetterWidth = 7;
    for (const MarkSummary& mark :
         std::span(report_.marks).first(std::min(report_.marks.size(), kMostMarks))) {
      // The charts begin with the first exit, which may be in this mark's part.
      if (mark.time + mark.duration < start_ || mark.time > end_) continue;
      const double left = x(std::max(mark.time, start_));
      const auto room =
          static_cast<size_t>((x(std::min(mark.time + mark.duration, end_)) - left) / kLetterWidth);
      svg_ += fmt::format(
          R"(<g class="mark"><title>{}: {}</title><path d="M{:.1f} {}V{}"/><text x="{:.1f}" y="{}">{}</text></g>)",
          describe_moment(report_.trace, mark.time), escape(mark.text, kWidestTip), left, kTop - 18,
          y(0), left + 4, kTop - 9, room < 4 ? "" : escape(mark.text, room - 1));
    }
  }

  double x(u64 time) const {
    return kLeft + kWidth * static_cast<double>(time - start_) / static_cast<double>(end_ - start_);
  }
  static double y(double height) { return kTop + kHeight * (1 - height); }

  const Activity& activity_;
  const Report& report_;
  u64 start_;
  u64 end_;
  std::string svg_;
};

u64 sum(std::span<const u64> counts) {
  return std::accumulate(counts.begin(), counts.end(), u64{0});
}

}  // namespace

std::string rate_chart(const Activity& activity, const Report& report) {
  double peak = 0;
  for (const Activity::Column& column : activity.columns)
    peak = std::max(peak, per_second(sum(column.by_reason), column.span));
  if (peak == 0) return "<p>There are no exits.</p>";
  Plot plot(activity, report, "rates", "exits per second");
  const double step = tick_step(peak, 5);
  const auto steps = static_cast<int>(std::ceil(peak / step));
  for (int i = 0; i <= steps; ++i)
    plot.grid_line(static_cast<double>(i) / steps, i == 0 ? "0" : format_rate(i * step));

  std::vector<std::string> names;
  std::string legend;
  for (size_t i = 0; i < std::min(activity.reasons.size(), kColours + 1); ++i) {
    names.push_back(i == kColours && activity.reasons.size() > kColours + 1
                        ? "all others"
                        : escape(activity.reasons[i], kWidestReason));
    legend += swatch(fmt::format("c{}", i), names.back());
  }
  for (const Activity::Column& column : activity.columns) {
    std::string tip;
    double height = 0;
    for (size_t i = 0; i < names.size(); ++i) {
      const u64 count =
          i == kColours ? sum(std::span(column.by_reason).subspan(i)) : column.by_reason[i];
      if (count == 0) continue;
      const double rate = per_second(count, column.span);
      plot.box(column.span, height, height + rate / (steps * step), fmt::format("bar c{}", i));
      height += rate / (steps * step);
      tip.insert(
          0, fmt::format("\n{}: {}/s ({})", names[i], format_rate(rate), count_of(count, "exit")));
    }
    plot.box(column.span, 0, 1, "probe",
             describe(column.span) + (tip.empty() ? "\nno exits" : tip));
  }
  return plot.finish(legend + "<span>(stacked from the bottom, in this order)</span>");
}

std::string heat_map(const Activity& activity, const Report& report) {
  size_t lowest = 64;
  size_t highest = 0;
  u64 peak = 0;
  u64 halts = 0;
  for (const Activity::Column& column : activity.columns) {
    halts += column.timed_halts;
    for (size_t bits = 0; bits < column.by_latency.size(); ++bits) {
      if (column.by_latency[bits] == 0) continue;
      lowest = std::min(lowest, bits);
      highest = std::max(highest, bits);
      peak = std::max(peak, column.by_latency[bits]);
    }
  }
  const std::string note =
      halts == 0
          ? ""
          : fmt::format(R"(<p class="next">This leaves out {}, in which the guest was idle.</p>)",
                        count_of(halts, "halt"));
  if (peak == 0)
    return note + (halts == 0 ? "<p>No exit is timed.</p>" : "<p>No other exit is timed.</p>");
  // Only a damaged trace spans more, and its fastest exits then share the lowest row.
  constexpr size_t kMostRows = 36;
  const size_t first = std::max(lowest, highest + 1 - std::min(highest + 1, kMostRows));
  const auto height = [&](size_t bits) {
    return static_cast<double>(bits - first) / static_cast<double>(highest + 1 - first);
  };
  Plot plot(activity, report, "latencies", "time from exit to entry");
  for (size_t bits = first; bits <= std::min<size_t>(highest + 1, 64);
       bits += (highest - first) / 10 + 1) {
    plot.grid_line(height(bits), format_duration(bits == 0 ? 0 : u64{1} << (bits - 1)));
  }
  // The shades are a logarithmic scale, so that one slow exit shows beside a million fast ones.
  std::vector<u64> floors{1};
  for (int shade = 1; shade < kShades; ++shade) {
    const u64 floor = std::max(floors.back() + 1,
                               static_cast<u64>(std::pow(static_cast<double>(peak),
                                                         static_cast<double>(shade) / kShades)));
    if (floor <= peak) floors.push_back(floor);
  }
  const auto colour = [&](size_t shade) {
    return fmt::format(
        "h{}", floors.size() == 1 ? kShades - 1 : shade * (kShades - 1) / (floors.size() - 1));
  };
  for (const Activity::Column& column : activity.columns) {
    for (size_t bits = first; bits <= highest; ++bits) {
      const u64 count = bits == first ? sum(std::span(column.by_latency).first(first + 1))
                                      : column.by_latency[bits];
      if (count == 0) continue;
      const auto shade = static_cast<size_t>(std::upper_bound(floors.begin(), floors.end(), count) -
                                             floors.begin()) -
                         1;
      plot.box(column.span, height(bits), height(bits + 1), colour(shade),
               fmt::format("{}\n{} of {}", describe(column.span), count_of(count, "exit"),
                           describe_octave(bits)));
    }
  }
  std::string legend = "<span>Exits in a cell:</span>";
  for (size_t shade = 0; shade < floors.size(); ++shade) {
    const u64 last = shade + 1 < floors.size() ? floors[shade + 1] - 1 : peak;
    legend += swatch(colour(shade), format_count(floors[shade]) +
                                        (last > floors[shade] ? " to " + format_count(last) : ""));
  }
  return note + plot.finish(legend);
}

}  // namespace kvmscope
