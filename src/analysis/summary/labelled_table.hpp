// Lets top's screen regroup an interval that has ended. By the time a key is pressed, the pipeline
// may have forgotten the interval's VMs, so the tables are copied together with their labels.
#pragma once

#include "analysis/aggregate/table.hpp"
#include "model/breakdown.hpp"

namespace kvmscope {

struct LabelledCell {
  std::vector<Label> key;
  Tally tally;
};
// The exits past the table's limit come last, in a cell whose labels are empty.
std::vector<LabelledCell> cells_of(const Table& table, const Names& names);

// A query is answered from the first table that has all its keys, so the smallest should come
// first.
Breakdown breakdown_of(std::span<const Table> tables, const Names& names,
                       const StatsContext& context);

}  // namespace kvmscope
