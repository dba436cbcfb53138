// Takes the exits and the time of the current interval, and makes a report of them when asked.
#pragma once

#include "analysis/account/disk_tally.hpp"
#include "analysis/blame/blame.hpp"
#include "analysis/findings/findings.hpp"
#include "analysis/report_driver.hpp"
#include "analysis/summary/marked_parts.hpp"
#include "analysis/summary/running_totals.hpp"
#include "analysis/summary/shortfalls.hpp"

namespace kvmscope {

class IntervalCollector final : public ExitSink {
 public:
  IntervalCollector(Pipeline& pipeline, const Query& query);

  // What closes before this is only tracked, and not counted.
  void enter_window(u64 time);
  // Ends the interval, and begins the next.
  Interval cut(Span span);

 private:
  void on_exit(const Exit& exit) override;
  void on_time(const TimeSpent& spent) override;
  void on_plain_time(const Exit& exit, u64 entered_at, u64 end, const Stretch& running) override;
  void on_silence(const VcpuThread& vcpu, Span time, std::optional<Sleep> sleep) override;
  void on_signal(const Exit& exit, const Event& event) override;
  void on_request(const DiskRequest& request) override;
  void on_failure(const Exit& exit, const EmulationFailure& failure) override;
  void on_other(const Event& event) override;
  bool admit(const Exit& exit);
  bool admit_time(const Exit& exit);
  bool close_accounts(Span span, Report& report);
  ExitsOverTime& over_time(u64 time);

  Pipeline& pipeline_;
  const Query& query_;
  bool charts_time_;
  bool in_window_ = false;
  bool is_past_window_ = false;
  bool takes_all_ = false;  // spares admit(), which is 4% of the plain report's instructions
  Span window_{pipeline_.window_start(), pipeline_.window_end()};
  u64 interval_start_ = window_.start;
  Aggregate aggregate_{query_.shape, pipeline_.names()};
  AccountBook book_{{query_.stall, query_.most_stalls,
                     charts_time_ ? std::optional(window_.start) : std::nullopt}};
  DiskTally disks_;
  Blame blame_{pipeline_.tracker(), pipeline_.threads(), pipeline_.names(), pipeline_.info()};
  CodeLookup code_{pipeline_.names()};
  MarkedParts marked_parts_{pipeline_};
  LeftOut left_out_;
  Findings findings_;
  std::optional<RunningTotals> totals_;
};

}  // namespace kvmscope
