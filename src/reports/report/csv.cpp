// One line for each row, or with --histogram for each bucket. An empty cell is null.
#include "base/text.hpp"
#include "base/time_of_day.hpp"
#include "base/units.hpp"
#include "reports/report/writers.hpp"

namespace kvmscope {
namespace {

// A spreadsheet runs a cell that starts like a formula, quoted or not.
std::string text_cell(std::string_view raw) {
  std::string text = printable(raw);
  if (const std::string_view visible = trim(text);
      !visible.empty() && contains("=+-@", visible.substr(0, 1))) {
    text.insert(0, "'");
  }
  if (text.find_first_of(",;\"") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + "\"";
}

class CsvLine {
 public:
  void text(const std::string& title, std::string_view value) { add(title, text_cell(value)); }
  template <typename T>
  void number(const std::string& title, const std::optional<T>& value) {
    add(title, value ? fmt::format("{}", *value) : "");
  }
  void number(const std::string& title, u64 value) { number(title, std::optional(value)); }

  std::string titles() const { return join(titles_, ",") + "\n"; }
  std::string cells() const { return join(cells_, ",") + "\n"; }

 private:
  void add(const std::string& title, std::string cell) {
    titles_.push_back(title);
    cells_.push_back(std::move(cell));
  }

  std::vector<std::string> titles_;
  std::vector<std::string> cells_;
};

void add_stats(const Stats& stats, CsvLine& line) {
  constexpr auto kTimes =
      std::to_array<std::pair<const char*, u64 TimeStats::*>>({{"total_ns", &TimeStats::total},
                                                               {"min_ns", &TimeStats::min},
                                                               {"mean_ns", &TimeStats::mean},
                                                               {"stddev_ns", &TimeStats::stddev},
                                                               {"p50_ns", &TimeStats::p50},
                                                               {"p90_ns", &TimeStats::p90},
                                                               {"p99_ns", &TimeStats::p99},
                                                               {"p999_ns", &TimeStats::p999},
                                                               {"max_ns", &TimeStats::max}});
  line.number("count", stats.count);
  line.number("timed", stats.timed);
  line.number("per_second", stats.per_second);
  for (const auto& [title, member] : kTimes) {
    line.number(title, stats.time ? std::optional((*stats.time).*member) : std::nullopt);
  }
  const TimeSplit split = stats.split.value_or(TimeSplit{});
  for (const Phase phase : kPhases)
    line.number(fmt::format("{}_ns", kPhaseWords[phase].name), split[phase]);
  line.number("reflected", stats.reflected);
}

CsvLine line_for(const Report& report, const Row& row, const Bucket* bucket) {
  CsvLine line;
  if (report.live) {
    line.text("time", format_date(report.live->time));
    line.text("host", report.live->host);
  }
  if (report.interval) {
    line.number("start_ns", report.interval->start);
    line.number("end_ns", report.interval->end);
  }
  for (size_t i = 0; i < report.by.size(); ++i) {
    line.text(report.by[i], row.other && i == 0 ? "[other]" : row.key[i].value);
  }
  for (size_t i = 0; i < report.by.size(); ++i) line.text(report.by[i] + "_name", row.key[i].name);
  add_stats(row.stats, line);
  line.number("lost_events", report.trace.losses.lost_events);
  line.number("gaps", report.trace.losses.gaps);
  if (report.total.estimated) line.number("estimated_count", row.stats.estimated);
  if (report.has_histograms) {
    line.number("le_ns", bucket != nullptr ? std::optional(bucket->upper) : std::nullopt);
    line.number("bucket_count", bucket != nullptr ? std::optional(bucket->count) : std::nullopt);
  }
  return line;
}

}  // namespace

void write_csv(const Report& report, bool is_first, Output& output) {
  if (is_first) {
    output.write(line_for(report, {std::vector<Label>(report.by.size()), {}}, nullptr).titles());
  }
  for (const Row& row : report.rows) {
    if (row.stats.histogram.empty()) output.write(line_for(report, row, nullptr).cells());
    for (const Bucket& bucket : row.stats.histogram) {
      output.write(line_for(report, row, &bucket).cells());
    }
  }
}

}  // namespace kvmscope
