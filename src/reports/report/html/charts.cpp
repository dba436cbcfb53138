// The two charts of exits over time.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.hpp"
#include "base/units.hpp"
#include "reports/report/html/plot.hpp"

namespace kvmscope {
namespace {

constexpr size_t kColours = 6;
constexpr int kShades = 6;
// Longer than any kernel's name for a reason. Each column's tip repeats the names.
constexpr size_t kWidestReason = 48;

double per_second(u64 count, Span span) {
  return static_cast<double>(count) * 1e9 /
         static_cast<double>(std::max<u64>(span.end - span.start, 1));
}

u64 sum(std::span<const u64> counts) {
  return std::accumulate(counts.begin(), counts.end(), u64{0});
}

}  // namespace

std::string rate_chart(const Activity& activity, const Report& report) {
  double peak = 0;
  for (const Activity::Column& column : activity.columns)
    peak = std::max(peak, per_second(sum(column.by_reason), column.span));
  if (peak == 0) return "<p>There are no exits.</p>";
  Plot plot({activity.columns.front().span.start, activity.columns.back().span.end}, report,
            "rates", "exits per second");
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
             plot.describe(column.span) + (tip.empty() ? "\nno exits" : tip));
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
  Plot plot({activity.columns.front().span.start, activity.columns.back().span.end}, report,
            "latencies", "time from exit to entry");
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
               fmt::format("{}\n{} of {}", plot.describe(column.span), count_of(count, "exit"),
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
