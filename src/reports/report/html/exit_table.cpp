// The sortable table. Each row and its details are one <tbody>, and each figure has its exact
// value.
#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"
#include "reports/common/phrases.hpp"
#include "reports/report/html/markup.hpp"

namespace kvmscope {
namespace {

constexpr size_t kMostBytes = 450 * kKiB;  // for the rows, and again for their details
constexpr size_t kMostDetails = 30;
constexpr double kHistogramWidth = 150;

size_t octave_of(const Bucket& bucket) { return static_cast<size_t>(std::bit_width(bucket.upper)); }

std::string cell(std::optional<u64> value, const std::string& text) {
  return value ? fmt::format(R"(<td data-value="{}">{}</td>)", *value, text) : "<td>-</td>";
}

class Rows {
 public:
  explicit Rows(const Report& report) : total_(report.total) {}

  std::string heading(const std::string& keys) const {
    std::vector<std::string> titles{keys,   "count", "rate/s", "time", "time%",
                                    "mean", "p50",   "p99",    "max"};
    for (const Phase phase : kPhases) {
      if (total_.split) titles.emplace_back(kPhaseWords[phase].name);
    }
    std::string html = "<thead><tr>";
    for (const std::string& title : titles)
      html += fmt::format("<th><button>{}</button></th>", title);
    const auto& buckets = total_.histogram;
    const std::string range =
        buckets.empty() ? ""
                        : fmt::format("{} to {}, log", format_duration(buckets.front().upper / 2),
                                      format_duration(buckets.back().upper));
    return html + fmt::format("<th>latencies <small>{}</small></th></tr></thead>", range);
  }

  // `label` is markup.
  std::string row(std::string_view kind, const std::string& label, const Stats& stats) const {
    return row(kind, label, stats, stats);
  }

  std::string row(std::string_view kind, const std::string& label, const Stats& stats,
                  const Stats& latencies) const {
    std::string html = fmt::format(R"(<tr class="{}"><th scope="row">{}</th>)", kind, label);
    html += cell(stats.count, format_count(stats.count));
    html += stats.per_second ? cell(stats.count, format_rate(*stats.per_second)) : cell({}, "");
    const auto duration = [](const std::optional<TimeStats>& time, u64 TimeStats::*member) {
      return time ? cell((*time).*member, format_duration((*time).*member)) : cell({}, "");
    };
    html += duration(stats.time, &TimeStats::total) +
            (stats.time ? cell(stats.busy(), escape(busy_share(stats, total_))) : cell({}, ""));
    for (const auto member : {&TimeStats::mean, &TimeStats::p50, &TimeStats::p99, &TimeStats::max})
      html += duration(latencies.time, member);
    for (const std::optional<u64>& time : stats.split.value_or(TimeSplit()).values) {
      if (total_.split)
        html += stats.split && time ? cell(time, *time == 0 ? "0" : format_duration(*time))
                                    : cell({}, "");
    }
    return html + "<td>" + histogram(latencies) + "</td></tr>";
  }

  std::string remainder(std::string_view kind, u64 count) const {
    Stats stats;
    stats.count = count;
    return count == 0 ? "" : row(fmt::format("{} rest", kind), "[other]", stats);
  }

 private:
  // All share the total's axis.
  std::string histogram(const Stats& stats) const {
    if (stats.histogram.empty()) return "";
    const double width = kHistogramWidth / static_cast<double>(total_.histogram.size());
    u64 tallest = 0;
    for (const Bucket& bucket : stats.histogram) tallest = std::max(tallest, bucket.count);
    std::string svg = fmt::format(
        R"(<svg width="{0}" height="22"><path class="grid" d="M0 21.5h{0}"/>)", kHistogramWidth);
    for (const Bucket& bucket : stats.histogram) {
      if (bucket.count == 0) continue;
      const double height =
          2 + 19 * static_cast<double>(bucket.count) / static_cast<double>(tallest);
      svg += fmt::format(
          R"(<rect class="bar c0" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"><title>{} of {}</title></rect>)",
          width * static_cast<double>(octave_of(bucket) - octave_of(total_.histogram.front())),
          21 - height, width, height, count_of(bucket.count, "exit"),
          describe_octave(octave_of(bucket)));
    }
    return svg + "</svg>";
  }

  const Stats& total_;
};

std::string label_of(const std::vector<Label>& key, bool opens) {
  const std::string value = join_values(key).empty() ? "(no detail)" : escape(join_values(key));
  return fmt::format("{} <small>{}</small>",
                     opens ? R"(<button aria-expanded="false">)" + value + "</button>"
                           : "<span>" + value + "</span>",
                     escape(key.back().name));
}

std::string details_of(const RowGroup& group, const Report& report, const Rows& rows,
                       size_t& room) {
  const auto is_bare = [&](size_t index) { return report.rows[index].key.back().value.empty(); };
  if (std::all_of(group.rows.begin(), group.rows.end(), is_bare)) return "";
  std::string html;
  u64 shown = 0;
  for (const size_t index :
       std::span(group.rows).first(std::min(group.rows.size(), kMostDetails))) {
    if (html.size() >= room) break;
    const Row& row = report.rows[index];
    html += rows.row("detail", label_of({row.key.back()}, false), row.stats);
    shown += row.stats.count;
  }
  if (shown == 0) return "";
  html += rows.remainder("detail", group.sum.stats.count - shown);
  room -= std::min(room, html.size());
  return html;
}

}  // namespace

std::string exit_table(const Report& report) {
  const Rows rows(report);
  std::string html =
      R"(<div class="wide"><table id="exits">)" + rows.heading(join(report.by, " / "));
  size_t size = 0;
  size_t room_for_details = kMostBytes;
  u64 shown = 0;
  const auto add = [&](const Row& row, const std::string& details) {
    const std::string line = rows.row("group", label_of(row.key, !details.empty()), row.stats);
    html += "<tbody>" + line + details + "</tbody>";
    size += line.size();
    shown += row.stats.count;
  };
  for (const RowGroup& group : report.groups) {
    if (size < kMostBytes) add(group.sum, details_of(group, report, rows, room_for_details));
  }
  for (const Row& row : report.rows) {
    if (report.groups.empty() && !row.other && size < kMostBytes) add(row, "");
  }
  const std::string note = describe_left_out_halts(report);
  return html + "<tfoot>" + rows.remainder("group", report.total.count - shown) +
         rows.row("total", "total", report.total, headline_latencies(report)) +
         "</tfoot></table></div>" +
         (note.empty() ? "" : R"(<p class="next">)" + escape(note) + "</p>");
}

}  // namespace kvmscope
