#include "analysis/report_driver.hpp"

#include "analysis/account/accounts.hpp"
#include "analysis/findings/findings.hpp"
#include "analysis/lanes.hpp"
#include "analysis/summary/labelled_table.hpp"
#include "analysis/summary/live_summary.hpp"
#include "analysis/summary/marked_parts.hpp"
#include "analysis/summary/running_totals.hpp"
#include "analysis/summary/shortfalls.hpp"
#include "analysis/summary/summary.hpp"

namespace kvmscope {
namespace {

// A damaged timestamp must not turn into years of empty intervals.
constexpr u64 kMostEmptyIntervals = 10000;

// Takes the exits of the current interval, and makes a report of them when asked.
class IntervalCollector final : public ExitSink {
 public:
  IntervalCollector(Pipeline& pipeline, const Query& query)
      : pipeline_(pipeline),
        query_(query),
        charts_time_(query.over_time && pipeline.info().clock_is_time),
        aggregate_(query.shape, pipeline.names()),
        findings_({pipeline.names(), pipeline.info(), pipeline.start(),
                   pipeline.info().clock_is_time, pipeline.coverage()}) {
    if (query.running_totals)
      totals_.emplace(query.shape.by, *query.running_totals, pipeline.names());
  }

  // What closes before this is only tracked, and not counted.
  void enter_window(u64 time) {
    pipeline_.tracker().account_until(time, *this);
    pipeline_.tracker().take_host_threads(time);
    pipeline_.tracker().take_open_exits(time);
    marked_parts_.begin(time);
    in_window_ = true;
    takes_all_ = pipeline_.where().empty() && !charts_time_;
    // A lane cannot ask for the marks, which the tracker is still adding to.
    if (!takes_all_ || pipeline_.lane_count() == 0 || !query_.shape.more_tables.empty() ||
        std::ranges::count(query_.shape.by, &key_named("mark")) > 0)
      return;
    try {
      lanes_.emplace(pipeline_, query_.shape, findings_);
      uses_lanes_ = true;
    } catch (const std::system_error&) {
      // At the limit of threads, this one does the work.
    }
  }

  // Ends the interval, and begins the next.
  Interval cut(Span span) {
    const Names& names = pipeline_.names();
    Tracker& tracker = pipeline_.tracker();
    tracker.account_until(span.end, *this);
    if (uses_lanes_) lanes_->join(aggregate_);
    uses_lanes_ = lanes_.has_value();
    Interval interval;
    Report& report = interval.report;
    report.trace = pipeline_.take_summary(span, report.warnings);
    aggregate_.losses = report.trace.losses;
    report.where = pipeline_.where();
    marked_parts_.end(span.end, report);
    if (query_.interval > 0) {
      report.interval = {pipeline_.since_start(span.start),
                         pipeline_.since_start(std::max(span.start, span.end))};
    }
    const StatsContext stats{pipeline_.coverage(), report.trace.duration, query_.histogram};
    summarize(aggregate_, {query_.order, stats, query_.by_vcpu}, names, report);
    marked_parts_.adjust_rows(report);
    marked_parts_.begin(span.end);
    if (charts_time_ && span.end > span.start) {
      report.activity =
          over_time(pipeline_.window_start()).summarize(pipeline_.start(), span.end, names);
    }
    report.accounts = summarize_accounts(aggregate_.vcpus, tracker.take_host_threads(span.end),
                                         {names, pipeline_.info(), pipeline_.coverage()});
    std::vector<StillOpen> open_exits = tracker.take_open_exits(span.end);
    std::erase_if(open_exits, [this](const StillOpen& open) {
      return !pipeline_.filter().passes_thread(open.exit);
    });
    list_open_exits(open_exits, report);
    findings_.summarize(open_exits, report);
    explain_shortfalls(aggregate_, std::exchange(left_out_, {}), pipeline_, report);
    if (pipeline_.info().is_live) report.live = summarize_live(pipeline_, span.end);
    if (totals_)
      totals_->add_and_show(aggregate_, pipeline_.running_vms(), query_.order, stats, report);
    interval.breakdown = breakdown_of(aggregate_.more_tables, names, stats);
    aggregate_ = Aggregate(query_.shape, names);
    if (query_.interval > 0 && !pipeline_.info().is_live) tracker.let_silent_threads_rest(span);
    if (pipeline_.info().is_live) {
      pipeline_.forget_ended(span.end, *this);
      findings_.keep_vms(pipeline_.running_vms());
    }
    return interval;
  }

 private:
  void on_exit(const Exit& __restrict exit) override {
    if (uses_lanes_ && lanes_have_room()) return lanes_->add_exit(exit);
    if (!takes_all_ && !admit(exit)) return;
    findings_.see(exit);
    aggregate_.add(exit);
  }

  void on_plain_exits(std::span<const Exit> exits) override {
    if (uses_lanes_ || !takes_all_) return ExitSink::on_plain_exits(exits);
    findings_.see_plain(exits);
    aggregate_.add_plain(exits);
  }

  bool takes_run(const Run& run, const VcpuThread& vcpu, RunStart start) override {
    if (!uses_lanes_ || !lanes_have_room()) return false;
    lanes_->add_run(run, vcpu, start);
    return true;
  }

  void keep(std::vector<BatchPool::Loan>& batches) override {
    if (uses_lanes_) lanes_->keep(batches);
  }

  // If not, this thread counts the rest of the interval itself.
  [[gnu::noinline]] bool lanes_have_room() {
    uses_lanes_ = lanes_->has_room();
    if (!uses_lanes_) lanes_->join(aggregate_);
    return uses_lanes_;
  }

  // False if the exit is outside the window, or --where leaves it out.
  [[gnu::noinline]] bool admit(const Exit& exit) {
    if (!in_window_) return false;
    Filter& filter = pipeline_.filter();
    const bool passes_thread = filter.passes_thread(exit);
    if (passes_thread && filter.passes_exit(exit)) {
      if (charts_time_ && exit.was_logged) over_time(exit.time);
      return true;
    }
    left_out_.exits += exit.was_logged ? 1 : 0;
    left_out_.has_pids = left_out_.has_pids || exit.vcpu.pid != 0;
    if (!passes_thread) return false;
    // A loop or a death shows only in all of a vCPU's exits, so conditions on exits do not apply.
    findings_.see(exit);
    if (!filter.selects_marks() ||
        filter.passes_mark(pipeline_.names().marks().last_before(exit.time)))
      aggregate_.add_time_only(exit);
    return false;
  }

  void on_time(const TimeSpent& spent) override {
    if (uses_lanes_) return lanes_->add_time(spent);
    if (takes_all_ ||
        (in_window_ && marked_parts_.is_selected() && pipeline_.filter().passes_thread(spent.exit)))
      aggregate_.vcpus.add(spent);
  }

  void list_open_exits(const std::vector<StillOpen>& open_exits, Report& report) {
    for (const StillOpen& open : open_exits) {
      if (!pipeline_.filter().passes_exit(open.exit) ||
          (open.thread_has_ended && pipeline_.info().is_live))
        continue;
      report.open_exits.push_back(summarize_open_exit(open, pipeline_.names(), pipeline_.start()));
    }
  }

  void on_failure(const Exit& exit, const EmulationFailure& failure) override {
    if (in_window_ && pipeline_.filter().passes(exit)) aggregate_.add_failure(exit, failure);
  }

  void on_other(const Event& event) override {
    if (event.kind == EventKind::gap && charts_time_ && pipeline_.shows_gap(event)) {
      const u64 end = event.gap.end == kNever ? event.time : event.gap.end;
      over_time(event.time)
          .add_gap(event.time, std::max(event.time, std::min(end, pipeline_.window_end())));
    }
    if (event.kind == EventKind::mark) {
      // The vCPUs' time is cut where the selection begins or ends.
      if (pipeline_.filter().passes_mark(event.value) != marked_parts_.is_selected())
        pipeline_.tracker().account_until(event.time, *this);
      marked_parts_.add_mark(event.time, event.value);
    }
    const bool is_memory =
        event.kind == EventKind::shadow_page || event.kind == EventKind::host_fault;
    if (is_memory && in_window_ && pipeline_.selects(event.thread, event.cpu))
      aggregate_.memory.add(event, pipeline_.names().threads());
  }

  // The charts begin with the first exit or gap, so that a VM that starts late fills them.
  ExitsOverTime& over_time(u64 time) {
    if (!aggregate_.over_time) aggregate_.begin_charts(std::max(time, pipeline_.window_start()));
    return *aggregate_.over_time;
  }

  Pipeline& pipeline_;
  const Query& query_;
  bool charts_time_;
  bool in_window_ = false;
  bool takes_all_ = false;  // spares admit(), which is 4% of the plain report's instructions
  bool uses_lanes_ = false;
  Aggregate aggregate_;
  MarkedParts marked_parts_{pipeline_};
  LeftOut left_out_;
  Findings findings_;
  std::optional<RunningTotals> totals_;
  std::optional<Lanes> lanes_;
};

}  // namespace

std::vector<const Key*> Query::shown_keys() const {
  std::vector<const Key*> keys = shape.by;
  for (const auto& more : shape.more_tables) keys.insert(keys.end(), more.begin(), more.end());
  if (shape.account_by_detail) keys.push_back(&key_named("detail"));
  return keys;
}

void drive_reports(Pipeline& pipeline, const Query& query, Pacer& pacer,
                   const std::function<bool(Interval interval)>& deliver) {
  if (query.interval > 0 && !pipeline.info().clock_is_time)
    fail("-I cannot apply: the {} clock is not time", pipeline.info().clock);
  for (const Key* key : query.shown_keys()) pipeline.prepare_for(*key);
  IntervalCollector collector(pipeline, query);
  const Merge& merge = pipeline.merge();
  const u64 step = query.interval > 0 ? query.interval : kNever;
  u64 start = pipeline.window_start();
  pipeline.run_until(start, collector);
  collector.enter_window(start);
  while (true) {
    u64 end = std::min(saturating_add(start, step), pipeline.window_end());
    const Pacer::Reach reach = pacer.wait_for(end);
    // After a live reader has stalled, one long interval catches up.
    if (reach.time > end) end += (reach.time - end) / step * step;
    pipeline.run_until(reach.is_end ? kNever : std::min(end, reach.time), collector);
    if (!reach.is_end && reach.time < end) continue;
    const bool is_drained = merge.horizon() == kNever && merge.end() <= end;
    if (reach.is_end || is_drained || end == pipeline.window_end()) {
      pipeline.finish(collector);
      deliver(collector.cut({start, reach.is_end ? reach.time : std::min(end, merge.end())}));
      return;
    }
    if (!deliver(collector.cut({start, end}))) return;
    start = end;
    const u64 next_event = std::min({merge.horizon(), merge.end(), pipeline.window_end()});
    const u64 empty = (next_event - std::min(next_event, start)) / step;
    if (empty > kMostEmptyIntervals) start += empty * step;
  }
}

void drive_reports(Pipeline& pipeline, const Query& query,
                   const std::function<void(const Report& report)>& deliver) {
  Pacer file;
  drive_reports(pipeline, query, file, [&deliver](const Interval& interval) {
    deliver(interval.report);
    return true;
  });
}

}  // namespace kvmscope
