// Boyer and Moore's vote, which finds the value that has a majority in one pass and with no table.
// The caller keeps the leading value. If none has a majority, any may end up leading.
#pragma once

#include <algorithm>

#include "base/bytes.hpp"

namespace kvmscope {

// Counts one vote, and returns whether its value is now the leading one in place of the last.
inline bool takes_the_lead(u64& lead, bool is_for_the_leader, u64 weight = 1) {
  if (is_for_the_leader && lead > 0) {
    lead += weight;
    return false;
  }
  const bool overtakes = weight > lead;
  lead = std::max(lead, weight) - std::min(lead, weight);
  return overtakes;
}

}  // namespace kvmscope
