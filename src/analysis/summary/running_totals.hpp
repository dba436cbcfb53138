// The sums since `top` began, which Prometheus needs for its counters. They hold only the VMs that
// are still there, so that they do not grow over weeks.
#pragma once

#include <set>

#include "analysis/summary/summary.hpp"

namespace kvmscope {

class RunningTotals {
 public:
  RunningTotals(const std::vector<const Key*>& by, size_t most_groups, const Names& names)
      : totals_(AggregateShape{by, most_groups}, names), most_groups_(most_groups), names_(names) {}

  // Adds the interval, and puts the totals in place of its figures in `report`.
  void add_and_show(const Aggregate& interval, const std::set<u32>& running_vms,
                    const RowOrder& order, const StatsContext& stats, Report& report);

 private:
  Aggregate totals_;
  size_t most_groups_;
  const Names& names_;
};

}  // namespace kvmscope
