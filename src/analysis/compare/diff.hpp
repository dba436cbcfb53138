// Matches the rows of two reports, and judges their changes. It sees only finished reports, so a
// trace and a report that was saved as JSON compare alike. A side's rates are over its own
// `trace.duration`.
#pragma once

#include "analysis/summary/sort_column.hpp"
#include "model/comparison.hpp"

namespace kvmscope {

struct DiffQuery {
  std::vector<std::string> by;       // both reports have these keys, in any order
  const SortColumn* sort = nullptr;  // null: by the change in time per second
  size_t limit = 0;
  std::optional<Gate> gate;
  // The conditions that the user gave for only the one or the other side.
  std::array<std::vector<std::string>, 2> own_where{};
};

Comparison compare(Report before, Report after, const DiffQuery& query);

}  // namespace kvmscope
