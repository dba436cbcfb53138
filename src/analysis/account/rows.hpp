// Adds the rows of an account up.
#pragma once

#include <span>

#include "model/account.hpp"

namespace kvmscope {

using AccountRows = std::span<const AccountRow* const>;

// A sum keeps a member, such as the detail, if that is the same for more than half of its time.
AccountRow sum_of(AccountRows rows);

// Rows that read the same become one. The largest comes first.
std::vector<AccountRow> joined_rows(const std::vector<const std::vector<AccountRow>*>& lists);

}  // namespace kvmscope
