#include "reports/report/text_rows.hpp"

#include <algorithm>
#include <cctype>

#include "base/text.hpp"
#include "base/units.hpp"
#include "reports/common/phrases.hpp"

namespace kvmscope {
namespace {

constexpr size_t kWidestKeyColumn = 60;
constexpr size_t kLongestBar = 60;
constexpr size_t kBarIndent = 34;

struct OutlineLine {
  std::string label;
  std::string name;  // of the last key
  Stats stats;
  bool is_reason = false;
  bool is_remainder = false;  // only its count is known
};

// A Report's rows as lines, indented under their groups in a drill-down.
class Outline {
 public:
  explicit Outline(const Report& report) : report_(report) {
    const size_t columns = report.by.size() - (report.groups.empty() ? 0 : 1);
    std::vector<Label> titles;
    titles.reserve(report.by.size());
    for (const std::string& key : report.by) titles.push_back({upper_case(key)});
    for (size_t i = 0; i < columns; ++i) {
      size_t width = titles[i].value.size();
      for (const Row& row : report.rows) width = std::max(width, display_width(cell(row.key[i])));
      widths_.push_back(std::min(width, kWidestKeyColumn));
    }
    heading_ = aligned(titles) + (report.groups.empty() ? "" : " / " + titles.back().value);
    if (report.groups.empty()) {
      for (const Row& row : report.rows) add(row, row.other ? "[other]" : aligned(row.key));
    } else {
      add_groups();
    }
    lines_.push_back({"total", "", report.total});
  }

  const std::string& heading() const { return heading_; }
  const std::vector<OutlineLine>& lines() const { return lines_; }

 private:
  static std::string cell(const Label& label) {
    return label.value.empty() ? "-" : printable(label.value);
  }

  std::string aligned(const std::vector<Label>& key) const {
    std::string text;
    for (size_t i = 0; i + 1 < widths_.size(); ++i)
      text += pad_right(cell(key[i]), widths_[i]) + "  ";
    return text + cell(key[widths_.size() - 1]);
  }

  void add(const Row& row, std::string label) {
    const bool has_column = std::count(report_.by.begin(), report_.by.end(), "reflected") > 0;
    if (row.stats.reflected.value_or(0) > 0 && !has_column) {
      label += fmt::format(" ({} to L1)", format_count(*row.stats.reflected));
    }
    if (row.stats.estimated)
      label += fmt::format(" (about {})", format_count(*row.stats.estimated));
    lines_.push_back({std::move(label), printable(row.key.back().name), row.stats,
                      report_.by[row.key.size() - 1] == "reason"});
  }

  void add_remainder(const char* label, u64 count) {
    if (count == 0) return;
    lines_.push_back({.label = label, .name = "", .stats = {}, .is_remainder = true});
    lines_.back().stats.count = count;
  }

  void add_groups() {
    u64 in_groups = 0;
    for (const RowGroup& group : report_.groups) {
      add(group.sum, aligned(group.sum.key));
      u64 shown = 0;
      for (const size_t index : group.rows) {
        const Row& row = report_.rows[index];
        const bool is_bare = row.key.back().value.empty();
        if (!is_bare || row.stats.count < group.sum.stats.count)
          add(row, "  " + cell(row.key.back()));
        shown += row.stats.count;
      }
      if (shown > 0) add_remainder("  [other]", group.sum.stats.count - shown);
      in_groups += group.sum.stats.count;
    }
    add_remainder("[other]", report_.total.count - in_groups);
  }

  const Report& report_;
  std::vector<size_t> widths_;
  std::string heading_;
  std::vector<OutlineLine> lines_;
};

std::vector<std::string> exit_figures(const OutlineLine& line, const Stats& latencies,
                                      const Stats& total) {
  const Stats& stats = line.stats;
  std::vector<std::string> figures{format_count(stats.count),
                                   format_share(stats.count, total.count)};
  if (line.is_remainder) return figures;
  figures.push_back(stats.per_second ? format_rate(*stats.per_second) : "-");
  figures.push_back(busy_share(stats, total));
  if (!latencies.time) {
    figures.resize(figures.size() + 5, "-");
    return figures;
  }
  const TimeStats& time = *latencies.time;
  for (const u64 value : {time.min, time.mean, time.p50, time.p99, time.max}) {
    figures.push_back(format_duration(value));
  }
  return figures;
}

}  // namespace

void print_exit_table(const Report& report, Page& page) {
  const Outline outline(report);
  TextTable table({outline.heading(),
                   {"COUNT", "SHARE", "RATE/s", "TIME%", "MIN", "MEAN", "P50", "P99", "MAX"}});
  for (const OutlineLine& line : outline.lines()) {
    const bool is_total = &line == &outline.lines().back();
    table.add({line.label, exit_figures(line, is_total ? headline_latencies(report) : line.stats,
                                        report.total)});
  }
  const size_t room = table.label_room(page);
  // A reason's meaning is a sentence, and has its place in the second table.
  for (size_t i = 0; i < outline.lines().size(); ++i) {
    const OutlineLine& line = outline.lines()[i];
    const size_t used = display_width(line.label) + 1;
    if (line.is_reason || line.name.empty() || used >= room) continue;
    table.relabel(i, std::string(line.label + " " + shorten(line.name, room - used)));
  }
  table.print(page);
  if (const std::string note = describe_left_out_halts(report); !note.empty())
    page.paragraph("", note);
}

void print_time_split(const Report& report, Page& page) {
  const Outline outline(report);
  const bool has_split = report.total.split.has_value();
  const bool has_names = std::any_of(outline.lines().begin(), outline.lines().end(),
                                     [](const OutlineLine& line) { return !line.name.empty(); });
  if (!has_split && !has_names) return;
  std::vector<std::string> titles{"TIME"};
  for (const Phase phase : kPhases) {
    if (has_split) titles.emplace_back(kPhaseWords[phase].heading);
  }
  TextTable table({outline.heading(), titles, has_names ? "MEANING" : ""});
  for (const OutlineLine& line : outline.lines()) {
    if (line.is_remainder) continue;
    const Stats& stats = line.stats;
    std::vector<std::string> figures;
    if (stats.time) figures.push_back(format_duration(stats.time->total));
    if (stats.time && stats.split) {
      for (const std::optional<u64>& phase : stats.split->values) {
        figures.push_back(!phase        ? "-"
                          : *phase == 0 ? "0"
                                        : format_share(*phase, stats.time->total));
      }
    }
    figures.resize(titles.size(), "-");
    table.add({line.label, figures, line.name});
  }
  page.line();
  table.print(page);
}

void print_histograms(const Report& report, Page& page) {
  const size_t longest = std::clamp<size_t>(page.room_after(kBarIndent), 1, kLongestBar);
  for (const Row& row : report.rows) {
    const std::vector<Bucket>& buckets = row.stats.histogram;
    if (buckets.empty()) continue;

    page.line();
    page.heading(fmt::format("{}: {}", row.other ? "[other]" : join_values(row.key),
                             count_of(row.stats.timed, "timed exit")));
    u64 tallest = 0;
    for (const Bucket& bucket : buckets) tallest = std::max(tallest, bucket.count);
    for (const Bucket& bucket : buckets) {
      const auto length =
          static_cast<size_t>((u128{bucket.count} * longest + tallest - 1) / tallest);
      page.line(fmt::format(
          "  {:>6} .. {:>6} {:>13}  {}", format_duration(bucket.upper - bucket.upper / 2),
          format_duration(bucket.upper), format_count(bucket.count), std::string(length, '#')));
    }
  }
}

}  // namespace kvmscope
