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
using Breakdown = std::function<std::vector<Row>(const BreakdownQuery&)>;

}  // namespace kvmscope
