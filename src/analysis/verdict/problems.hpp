// Divides lost time by problem and culprit. It comes after the judgement of the total, so however
// a loss is spread, the verdict stays the same.
#pragma once

#include "model/account.hpp"

namespace kvmscope {

struct LostRow {
  const AccountRow* row;
  size_t vcpu;
};

// The largest first. Rows that are no loss are left out.
std::vector<Loss> divide_losses(const std::vector<LostRow>& rows);

}  // namespace kvmscope
