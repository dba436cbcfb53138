// The one loop that turns a trace into reports, for `report`, `diff` and `top` alike.
//
//   pipeline -> exits -> --where -+-> Aggregate --+-> at the end of each interval: a Report
//        |                        +-> findings  --+
//        +----> time ---> blame ----> verdicts ---+
//
// Without -I the whole trace is one interval. A file and a live trace differ only in their Pacer,
// which says how far the trace can be read yet.
#pragma once

#include <functional>

#include "analysis/account/vcpu_account.hpp"
#include "analysis/aggregate/aggregate.hpp"
#include "analysis/pipeline.hpp"
#include "analysis/summary/labelled_table.hpp"
#include "analysis/summary/rows.hpp"
#include "model/breakdown.hpp"

namespace kvmscope {

struct Query {
  std::vector<const Key*> shown_keys() const;
  // Tells the pipeline what it may skip for this query.
  void prepare(PipelineOptions& options) const {
    if (!reads_everything) options.shown_keys = shown_keys();
  }

  // Adds a last table, of VMs and reasons, and keeps more stalls.
  void keep_history();
  AccountShape account_shape() const { return {stall, most_stalls}; }

  AggregateShape shape;
  RowOrder order;
  u64 interval = 0;  // 0: one report for the whole trace
  u64 stall = threshold::kStall;
  size_t most_stalls = kMostMoments;
  bool shows_accounts = false;
  bool keeps_history = false;
  // Also outside --time, since what any thread did there can bear on a verdict.
  bool reads_everything = false;
  bool histogram = false;
  bool by_vcpu = false;
  bool over_time = false;  // only without an interval
  // For counters that never go down: each report has the figures of all intervals so far, for at
  // most this many groups and VMs. A VM's figures go when the VM has gone.
  std::optional<size_t> running_totals{};
};

// This one is for files, which can be read as far as anyone wants.
class Pacer {
 public:
  struct Reach {
    u64 time;
    bool is_end = false;  // the trace has been stopped, at `time`
  };

  virtual ~Pacer() = default;
  // May return before `time` can be read, and is then asked again.
  virtual Reach wait_for(u64 time) { return {time}; }
};

struct Interval {
  Report report;
  Breakdown breakdown;  // answers from the shape's `more_tables`
  // For a history: the last of those, and what was lost in this interval alone.
  std::vector<LabelledCell> exits;
  Losses losses;
  bool is_last = false;  // of `top`
};

// Calls `deliver` for each interval, until the trace ends or it returns false.
void drive_reports(Pipeline& pipeline, const Query& query, Pacer& pacer,
                   const std::function<bool(Interval interval)>& deliver);
// The same for a file.
void drive_reports(Pipeline& pipeline, const Query& query,
                   const std::function<void(const Report& report)>& deliver);
// It also makes the pipeline, and spares the source its survey where it can.
void drive_reports(Source source, PipelineOptions options, const Query& query,
                   const std::function<void(const Report& report)>& deliver);

}  // namespace kvmscope
