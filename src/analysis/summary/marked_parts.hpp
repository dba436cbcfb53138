// The parts into which marks cut an interval, and what a report makes of them. A rate is taken over
// the time that its exits could fall in: a row of one mark over that mark's parts, and a report
// with
// --where mark= over the parts that match.
#pragma once

#include "analysis/pipeline.hpp"

namespace kvmscope {

class MarkedParts {
 public:
  explicit MarkedParts(Pipeline& pipeline) : pipeline_(pipeline) {}

  // Forgets all before `time`, at which an interval begins.
  void begin(u64 time);
  void add_mark(u64 time, u64 text);
  // Whether the part that goes on now passes --where.
  bool is_selected() const { return is_selected_; }
  // Ends the last part. Lists the marks in the report, and corrects its duration.
  void end(u64 time, Report& report);
  // For a report that has its rows. Where `mark` is the first key, it also puts them in order of
  // time.
  void adjust_rows(Report& report) const;

 private:
  struct Part {
    size_t order = 0;
    u64 duration = 0;
  };

  void end_part(u64 time);

  Pipeline& pipeline_;
  u64 current_ = MarkLog::kNoMark;
  bool is_selected_ = pipeline_.filter().passes_mark(current_);
  u64 current_since_ = 0;
  u64 selected_time_ = 0;
  std::map<u64, Part> parts_;  // by text
  std::vector<MarkSummary> listed_;
  u64 mark_count_ = 0;
};

}  // namespace kvmscope
