#include "analysis/interval_collector.hpp"

#include "analysis/account/accounts.hpp"
#include "analysis/blame/in_exit.hpp"
#include "analysis/summary/labelled_table.hpp"
#include "analysis/summary/live_summary.hpp"
#include "analysis/summary/summary.hpp"

namespace kvmscope {

IntervalCollector::IntervalCollector(Pipeline& pipeline, const Query& query)
    : pipeline_(pipeline),
      query_(query),
      charts_time_(query.over_time && pipeline.coverage().has_clock),
      findings_({pipeline.names(), pipeline.info(), pipeline.start(), pipeline.coverage()}) {
  for (const Key* key : query.shown_keys()) pipeline.prepare_for(*key);
  pipeline.gaps().begin_holes(saturating_add(pipeline.merge().first_time(), threshold::kSilence));
  if (query.running_totals)
    totals_.emplace(query.shape.by, *query.running_totals, pipeline.names());
}

void IntervalCollector::enter_window(u64 time) {
  pipeline_.tracker().timelines().take_times(time);
  pipeline_.tracker().take_open_exits(time);
  marked_parts_.begin(time);
  in_window_ = true;
  takes_all_ = pipeline_.where().empty() && !charts_time_;
}

// Returns whether a silence may be a hole.
bool IntervalCollector::close_accounts(Span span, Report& report) {
  Tracker& tracker = pipeline_.tracker();
  const std::vector<ThreadTime> helpers = tracker.timelines().take_times(span.end);
  if (span.end == window_.end) {
    takes_all_ = in_window_ = false;
    is_past_window_ = true;
    pipeline_.look_ahead(query_.reads_everything, *this);
  }
  tracker.pass_on_time(span.end, *this);
  const u64 last = pipeline_.merge().end();
  const GapLedger::Holes holes =
      pipeline_.gaps().take_holes(last - std::min(last, threshold::kSilence));
  if (holes.exist() && tracker.coverage().has_clock)
    report.warnings.push_back(holes_warning(holes));
  blame_.disk().release(book_);
  // A vCPU can be dead in a trace that shows none of its time.
  for (const VcpuThread& vcpu : findings_.vcpus()) book_.of(vcpu).is_listed = true;
  const DiskTally disks = std::exchange(disks_, {});
  report.accounts = summarize_accounts(
      book_, helpers,
      {pipeline_.names(), pipeline_.info(), tracker.coverage(), span, pipeline_.start(),
       tracker.timelines().cgroups(), &tracker.timelines(), &disks, holes.suggest_more,
       report.trace.losses.gaps > 0 || pipeline_.gaps().lost_until() > span.start});
  return holes.suggest_more;
}

Interval IntervalCollector::cut(Span span) {
  const Names& names = pipeline_.names();
  Interval interval;
  Report& report = interval.report;
  report.trace = pipeline_.take_summary(span, report.warnings);
  aggregate_.losses = interval.losses = report.trace.losses;
  report.where = pipeline_.where();
  marked_parts_.end(span.end, report);
  if (query_.interval > 0) {
    report.interval = {pipeline_.since_start(span.start),
                       pipeline_.since_start(std::max(span.start, span.end))};
  }
  std::vector<StillOpen> open_exits = pipeline_.tracker().take_open_exits(span.end);
  std::erase_if(open_exits, [this](const StillOpen& open) {
    return !pipeline_.filter().passes_thread(open.exit);
  });
  if (close_accounts(span, report)) aggregate_.vcpus.drop_silences();
  const StatsContext stats{pipeline_.coverage(), report.trace.duration, query_.histogram};
  summarize(aggregate_, {query_.order, stats, query_.by_vcpu}, names, report);
  marked_parts_.adjust_rows(report);
  marked_parts_.begin(span.end);
  if (charts_time_ && span.end > span.start)
    report.activity = over_time(window_.start).summarize(pipeline_.start(), span.end, names);
  const bool is_live = pipeline_.info().is_live;
  for (const StillOpen& open : open_exits) {
    if (open.exit.was_logged && pipeline_.filter().passes_exit(open.exit) &&
        !(open.thread_has_ended && is_live))
      report.open_exits.push_back(summarize_open_exit(open, names, pipeline_.start()));
  }
  findings_.summarize(open_exits, report);
  explain_shortfalls(aggregate_, std::exchange(left_out_, {}), pipeline_, report);
  if (is_live) report.live = summarize_live(pipeline_, span.end);
  if (totals_)
    totals_->add_and_show(aggregate_, pipeline_.running_vms(), query_.order, stats, report);
  interval.breakdown = breakdown_of(aggregate_.more_tables, names, stats);
  if (query_.keeps_history) interval.exits = cells_of(aggregate_.more_tables.back(), names);
  aggregate_ = Aggregate(query_.shape, names);
  interval_start_ = span.end;
  if (is_live) {
    pipeline_.forget_ended(span.end, *this);
    findings_.keep_vms(pipeline_.running_vms());
  } else if (query_.interval > 0) {
    VcpuTable& vcpus = pipeline_.tracker().vcpus();
    vcpus.let_silent_ones_rest(span);
    findings_.keep_deaths([&vcpus](u32 vm) { return vcpus.threads_by_vm().contains(vm); });
  }
  return interval;
}

// Inlining all of this and of on_time() saves 4% of a report's instructions on a real guest.
[[gnu::flatten]] void IntervalCollector::on_exit(const Exit& __restrict exit) {
  if (!takes_all_ && !admit(exit)) return;
  findings_.see(exit);
  aggregate_.add(exit);
  if (query_.shows_accounts && exit.was_logged) book_.of(exit.vcpu).profile.see(exit, code_);
}

// False if the exit is outside the window, or --where leaves it out.
[[gnu::noinline]] bool IntervalCollector::admit(const Exit& exit) {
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

[[gnu::noinline]] bool IntervalCollector::admit_time(const Exit& exit) {
  return marked_parts_.is_selected() && pipeline_.filter().passes_thread(exit);
}

// A wait is judged whole, and then cut to the window. So two windows add up to the whole.
[[gnu::flatten, gnu::noinline]] void IntervalCollector::on_time(const TimeSpent& spent) {
  if (takes_all_ || admit_time(spent.exit)) blame_.add(spent, window_, book_.of(spent.exit.vcpu));
}

[[gnu::flatten]] void IntervalCollector::on_plain_time(const Exit& exit, u64 entered_at, u64 end,
                                                       const Stretch& running) {
  if (takes_all_ && entered_at >= window_.start && end <= window_.end &&
      blame_.add_if_short(exit, exit.time - entered_at, end - exit.time, book_.of(exit.vcpu)))
    return;
  on_time({exit, plain_pieces(exit, entered_at, end, running)});
}

void IntervalCollector::on_silence(const VcpuThread& vcpu, Span time, std::optional<Sleep> sleep) {
  Exit stand_in;
  stand_in.vcpu = vcpu;
  time = time.within({interval_start_, window_.end});
  if (time.is_empty() || !admit_time(stand_in)) return;
  book_.of(vcpu).add({time, sleep ? line_of_silence(*sleep) : Line{}, 0, {}});
  if (sleep == Sleep::halted) findings_.see_halted(vcpu);
}

void IntervalCollector::on_signal(const Exit& exit, const Event& event) {
  if (in_window_ && pipeline_.filter().passes_thread(exit)) findings_.see_signal(exit, event);
}

void IntervalCollector::on_request(const DiskRequest& request) {
  if (std::min(request.kicked_at, request.queued_at) >= window_.end) return;
  blame_.disk().add(request);
  if (request.completed_at >= window_.start && request.completed_at <= window_.end &&
      marked_parts_.is_selected())
    disks_.add(request);
}

void IntervalCollector::on_failure(const Exit& exit, const EmulationFailure& failure) {
  if (in_window_ && pipeline_.filter().passes(exit)) aggregate_.add_failure(exit, failure);
}

void IntervalCollector::on_other(const Event& event) {
  if (is_past_window_) return;
  if (event.kind == EventKind::gap && charts_time_ && pipeline_.shows_gap(event)) {
    const u64 end = event.gap.end == kNever ? event.time : event.gap.end;
    over_time(event.time).add_gap(event.time, std::max(event.time, std::min(end, window_.end)));
  }
  if (event.kind == EventKind::mark) {
    // The vCPUs' time is cut where the selection begins or ends.
    if (pipeline_.filter().passes_mark(event.value) != marked_parts_.is_selected())
      pipeline_.tracker().pass_on_time(event.time, *this);
    marked_parts_.add_mark(event.time, event.value);
  }
  const bool is_memory =
      event.kind == EventKind::shadow_page || event.kind == EventKind::host_fault;
  if (is_memory && in_window_ && pipeline_.selects(event.thread, event.cpu))
    aggregate_.memory.add(event, pipeline_.names().threads());
}

// The charts begin with the first exit or gap, so that a VM that starts late fills them.
ExitsOverTime& IntervalCollector::over_time(u64 time) {
  if (!aggregate_.over_time) aggregate_.begin_charts(std::max(time, window_.start));
  return *aggregate_.over_time;
}

}  // namespace kvmscope
