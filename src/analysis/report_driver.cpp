#include "analysis/report_driver.hpp"

#include "analysis/interval_collector.hpp"

namespace kvmscope {
namespace {

// A damaged timestamp must not turn into years of empty intervals.
constexpr u64 kMostEmptyIntervals = 10000;

}  // namespace

std::vector<const Key*> Query::shown_keys() const {
  std::vector<const Key*> keys = shape.by;
  for (const auto& more : shape.more_tables) keys.insert(keys.end(), more.begin(), more.end());
  if (shows_accounts) keys.push_back(&key_named("detail"));
  return keys;
}

// A VM on a crowded host can have thousands of stalls in an interval, and each takes a kilobyte.
void Query::keep_history() {
  shape.more_tables.push_back({&key_named("vm"), &key_named("reason")});
  most_stalls = 300;
  keeps_history = true;
}

void drive_reports(Pipeline& pipeline, const Query& query, Pacer& pacer,
                   const std::function<bool(Interval interval)>& deliver) {
  if (query.interval > 0 && !pipeline.info().clock_is_time)
    fail("-I cannot apply: the {} clock is not time", pipeline.info().clock);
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

void drive_reports(Source source, PipelineOptions options, const Query& query,
                   const std::function<void(const Report& report)>& deliver) {
  query.prepare(options);
  // A report of the whole trace is delivered only at its end, so until then it can begin again.
  if (source.survey && !source.streams.empty() && query.interval == 0 && !options.window) {
    try {
      Pipeline single_pass({source.info, std::move(source.streams)}, options);
      return drive_reports(single_pass, query, deliver);
    } catch (const NeedsSurvey&) {
      // The pipeline below makes the survey.
    }
  }
  Pipeline pipeline(std::move(source), std::move(options));
  drive_reports(pipeline, query, deliver);
}

}  // namespace kvmscope
