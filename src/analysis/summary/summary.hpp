// Makes a Report from an Aggregate. This is where integers get their names, so it runs once for
// each report, and nothing in this folder runs for each exit.
#pragma once

#include "analysis/aggregate/aggregate.hpp"
#include "analysis/summary/rows.hpp"

namespace kvmscope {

struct SummaryOptions {
  RowOrder order;
  StatsContext stats;
  bool lists_vcpus = false;
};

// Fills in all that the aggregate knows, and adds warnings about what it had to leave out.
void summarize(const Aggregate& aggregate, const SummaryOptions& options, const Names& names,
               Report& report);

// `start` is the trace's.
OpenExit summarize_open_exit(const StillOpen& open, const Names& names, u64 start);

}  // namespace kvmscope
