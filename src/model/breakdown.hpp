// Rows for any keys of an interval that has ended, for a view that drills down.
#pragma once

#include <functional>

#include "model/report.hpp"

namespace kvmscope {

struct BreakdownQuery {
  std::vector<std::pair<std::string, std::string>> where;  // keys and their values
  std::vector<std::string> by;
  std::string sort;
};

// The keys must be among those that the analysis was asked to keep together.
//
// A row that sums several reasons, such as a VM's, has the latencies of its exits other than halts,
// or 0 if there are none. Its counts, its total time and its phases are still of all exits.
using Breakdown = std::function<std::vector<Row>(const BreakdownQuery&)>;

}  // namespace kvmscope
