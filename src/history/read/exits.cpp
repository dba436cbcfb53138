#include <numeric>

#include "history/histogram_blob.hpp"
#include "history/read/part.hpp"

namespace kvmscope::history {
namespace {

// Nothing if its figures do not fit together.
std::optional<TallyPart> part_from(const Result& row) {
  BucketCounts counts;
  if (!add_blob(row.blob(13), counts) || row[4] > row[3] || row[5] > row[6] ||
      !(row.real(8) >= 0 && row.real(8) < 1e38) ||
      std::accumulate(counts.begin(), counts.end(), u64{0}) != row[4])
    return std::nullopt;
  TallyPart part{
      row[2] != 0, row[3],          row[4], row[5], row[6], row[7], static_cast<u128>(row.real(8)),
      {},          steps_of(counts)};
  int column = 9;
  for (const Phase phase : {Phase::kernel, Phase::user, Phase::halted, Phase::runqueue})
    part.phases[phase] = row[column++];
  return part;
}

class Charts {
 public:
  explicit Charts(const Part& part) {
    for (const Span& span : part.columns) activity_.columns.push_back({span, {}});
    for (const KeptInterval& interval : part.intervals) {
      if (interval.counts && interval.losses.gaps > 0 && !part.columns.empty())
        activity_.columns[interval.column].has_gap = true;
    }
  }

  void add(size_t place, std::string_view reason, const TallyPart& exits) {
    if (activity_.columns.empty()) return;
    std::vector<u64>& counts = by_reason_[std::string(reason)];
    counts.resize(activity_.columns.size());
    counts[place] += exits.count;
    Activity::Column& column = activity_.columns[place];
    if (exits.is_of_halts) column.timed_halts += exits.timed;
    for (const Histogram::Step& step : exits.steps)
      column.by_latency.at(std::bit_width(step.lowest)) += exits.is_of_halts ? 0 : step.count;
  }

  std::optional<Activity> take() {
    if (activity_.columns.empty()) return std::nullopt;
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
  std::map<std::string, std::vector<u64>> by_reason_;
};

// As summarize_table(), for tallies that have only their labels. The one of `rest` has none.
void fill_rows(const std::map<std::vector<std::string>, Tally>& tallies, Tally rest,
               const Part& part, Report& report) {
  const StatsContext context{report.coverage, report.trace.duration, part.query.histogram};
  std::map<std::string, std::string> meanings;
  part.database.query("SELECT reason, meaning FROM reasons", {},
                      [&](const Result& row) { meanings.emplace(row.text(0), row.text(1)); });
  std::vector<std::pair<Row, const Tally*>> rows;
  for (const auto& [values, tally] : tallies) {
    std::vector<Label> key;
    for (size_t place = 0; place < values.size(); ++place)
      key.push_back({values[place], report.by[place] == "reason" ? meanings[values[place]] : ""});
    rows.emplace_back(tally.row(std::move(key), context), &tally);
  }
  const RowOrder& order = part.query.order;
  std::ranges::stable_sort(rows, [&](const auto& left, const auto& right) {
    return order.sort->puts_before(left.first, right.first);
  });
  Tally total = rest;
  for (auto& [row, tally] : rows) {
    total.merge(*tally);
    if (order.limit != 0 && report.rows.size() == order.limit) {
      rest.merge(*tally);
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
  std::map<std::vector<std::string>, Tally> tallies;
  std::map<std::string, u64, std::less<>> by_vm;
  Tally rest;
  Charts charts(part);
  bool shows_user = true;
  bool shows_halted = true;
  std::vector<std::string> values(report.by.size());
  part.for_each(
      "SELECT vm, reason, is_halt, count, timed, min_ns, max_ns, idle_ns, squares, kernel_ns, "
      "user_ns, "
      "halted_ns, runqueue_ns, histogram FROM exits WHERE interval = ?",
      [&](const KeptInterval& interval, const Result& row) {
        const bool has_keys = !row.text(0).empty();
        if (!part.where.empty() && (!accounts.contains(row.text(0)) ||
                                    !passes(part.where, "reason", {std::string(row.text(1))})))
          return;
        const auto exits = part_from(row);
        if (!exits) fail("it is damaged: the figures of some exits do not fit together");
        for (size_t place = 0; place < values.size(); ++place)
          values[place] = row.text(report.by[place] == "vm" ? 0 : 1);
        (has_keys ? tallies[values] : rest).add_part(*exits);
        by_vm[std::string(row.text(0))] += exits->count;
        charts.add(interval.column, has_keys ? row.text(1) : "[other]", *exits);
        shows_user = shows_user && row.maybe(10);
        shows_halted = shows_halted && row.maybe(11);
      });
  if (shows_user) report.coverage.add(EventKind::to_vmm);
  if (shows_halted) report.coverage.add(EventKind::halt_end);
  for (VcpuSummary& vm : report.vcpus) vm.exits = by_vm[vm.vm];
  report.activity = charts.take();
  fill_rows(tallies, rest, part, report);
}

}  // namespace kvmscope::history
