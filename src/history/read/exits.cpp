#include <numeric>

#include "history/histogram_blob.hpp"
#include "history/read/part.hpp"

namespace kvmscope::history {
namespace {

// The histograms are added up as they are stored, and converted once. That makes a report of a
// recent hour three times as fast.
class ExitSums {
 public:
  // Returns the row's figures, without its histogram.
  TallyPart add(const Result& row) {
    const bool is_halt = row[2] != 0;
    const double squares = row.real(8);
    TallyPart part{is_halt, row[3], row[4], row[5], row[6], row[7]};
    if (add_blob(row.blob(13), is_halt ? of_halts_ : of_others_) != part.timed ||
        part.timed > part.count || part.min > part.max || !(squares >= 0 && squares < 1e38))
      fail("it is damaged: the figures of some exits do not fit together");
    part.squares = static_cast<u128>(squares);
    int column = 9;
    for (const Phase phase : {Phase::kernel, Phase::user, Phase::halted, Phase::runqueue})
      part.phases[phase] = row[column++];
    figures_.add_part(part);
    return part;
  }

  Tally tally() const {
    Tally whole = figures_;
    whole.add_part({.min = kNever, .steps = steps_of(of_others_)});
    if (!of_halts_.empty())
      whole.add_part({.is_of_halts = true, .min = kNever, .steps = steps_of(of_halts_)});
    return whole;
  }

 private:
  Tally figures_;
  BucketCounts of_halts_;
  BucketCounts of_others_;
};

class Charts {
 public:
  explicit Charts(const Part& part) : latencies_(part.columns.size()) {
    for (const Span& span : part.columns) activity_.columns.push_back({span, {}});
    for (const KeptInterval& interval : part.intervals) {
      if (interval.counts && interval.losses.gaps > 0 && !part.columns.empty())
        activity_.columns[interval.column].has_gap = true;
    }
  }

  void add(size_t place, std::string_view reason, const TallyPart& exits, Bytes histogram) {
    if (activity_.columns.empty()) return;
    std::vector<u64>& counts = by_reason_[std::string(reason)];
    counts.resize(activity_.columns.size());
    counts[place] += exits.count;
    if (exits.is_of_halts) {
      activity_.columns[place].timed_halts += exits.timed;
    } else {
      add_blob(histogram, latencies_[place]);
    }
  }

  std::optional<Activity> take() {
    if (activity_.columns.empty()) return std::nullopt;
    for (size_t place = 0; place < latencies_.size(); ++place) {
      for (const Histogram::Step& step : steps_of(latencies_[place]))
        activity_.columns[place].by_latency.at(static_cast<size_t>(std::bit_width(step.lowest))) +=
            step.count;
    }
    for (const auto& [reason, counts] : by_reason_) activity_.reasons.push_back(reason);
    std::ranges::stable_sort(activity_.reasons, std::greater(), [this](const std::string& reason) {
      return std::accumulate(by_reason_[reason].begin(), by_reason_[reason].end(), u64{0});
    });
    for (const std::string& reason : activity_.reasons) {
      for (size_t place = 0; place < activity_.columns.size(); ++place)
        activity_.columns[place].by_reason.push_back(by_reason_[reason][place]);
    }
    return std::move(activity_);
  }

 private:
  Activity activity_;
  std::vector<BucketCounts> latencies_;  // of each column
  std::map<std::string, std::vector<u64>> by_reason_;
};

// As summarize_table(), for tallies that have only their labels. The one of `rest` has none.
void fill_rows(const std::map<std::vector<std::string>, ExitSums>& groups, Tally rest,
               const Part& part, Report& report) {
  const StatsContext context{report.coverage, report.trace.duration, part.query.histogram};
  std::map<std::string, std::string> meanings;
  part.database.query("SELECT reason, meaning FROM reasons", {},
                      [&](const Result& row) { meanings.emplace(row.text(0), row.text(1)); });
  std::vector<std::pair<Row, const ExitSums*>> rows;
  for (const auto& [values, sums] : groups) {
    std::vector<Label> key;
    for (size_t place = 0; place < values.size(); ++place)
      key.push_back({values[place], report.by[place] == "reason" ? meanings[values[place]] : ""});
    rows.emplace_back(sums.tally().row(std::move(key), context), &sums);
  }
  const RowOrder& order = part.query.order;
  std::ranges::stable_sort(rows, [&](const auto& left, const auto& right) {
    return order.sort->puts_before(left.first, right.first);
  });
  Tally total = rest;
  for (auto& [row, sums] : rows) {
    const Tally tally = sums->tally();
    total.merge(tally);
    if (order.limit != 0 && report.rows.size() == order.limit) {
      rest.merge(tally);
    } else {
      report.rows.push_back(std::move(row));
    }
  }
  if (rest.count() > 0)
    report.rows.push_back({std::vector<Label>(report.by.size()), rest.stats(context), true});
  report.total = total.stats(context);
  report.total_without_halts = total.stats_without_halts(context);
  report.has_histograms = context.with_histogram;
}

}  // namespace

void read_exits(const Part& part, const Accounts& accounts, Report& report) {
  for (const Key* key : part.query.shape.by) report.by.emplace_back(key->name);
  std::map<std::vector<std::string>, ExitSums> groups;
  std::map<std::string, u64, std::less<>> by_vm;
  ExitSums rest;
  Charts charts(part);
  std::string vm;  // of the latest row
  u64* of_vm = nullptr;
  bool shows_user = true;
  bool shows_halted = true;
  std::vector<std::string> values(report.by.size());
  part.for_each(
      "SELECT vm, reason, is_halt, count, timed, min_ns, max_ns, idle_ns, squares, kernel_ns, "
      "user_ns, halted_ns, runqueue_ns, histogram FROM exits WHERE interval = ?",
      [&](const KeptInterval& interval, const Result& row) {
        const bool has_keys = !row.text(0).empty();
        if (!part.where.empty() && (!accounts.contains(row.text(0)) ||
                                    !passes(part.where, "reason", {std::string(row.text(1))})))
          return;
        for (size_t place = 0; place < values.size(); ++place)
          values[place] = row.text(report.by[place] == "vm" ? 0 : 1);
        const TallyPart exits = (has_keys ? groups[values] : rest).add(row);
        if (vm != row.text(0) || of_vm == nullptr) of_vm = &by_vm[vm = row.text(0)];
        *of_vm += exits.count;
        charts.add(interval.column, has_keys ? row.text(1) : "[other]", exits, row.blob(13));
        shows_user = shows_user && row.maybe(10);
        shows_halted = shows_halted && row.maybe(11);
      });
  if (shows_user) report.coverage.add(EventKind::to_vmm);
  if (shows_halted) report.coverage.add(EventKind::halt_end);
  for (VcpuSummary& summary : report.vcpus) summary.exits = by_vm[summary.vm];
  report.activity = charts.take();
  fill_rows(groups, rest.tally(), part, report);
}

}  // namespace kvmscope::history
