// What every finding needs to name its evidence.
#pragma once

#include "analysis/names.hpp"

namespace kvmscope {

struct FindingContext {
  const Names& names;
  const TraceInfo& info;
  u64 trace_start;
  const Coverage& coverage;  // so far

  // Nothing without a clock.
  std::optional<u64> since_start(u64 time) const {
    return coverage.has_clock ? std::optional(time - std::min(time, trace_start)) : std::nullopt;
  }
};

}  // namespace kvmscope
