// Adds the rows of an account up.
#pragma once

#include "model/account.hpp"

namespace kvmscope {

// A sum keeps a member, such as the detail, if that is the same for more than half of its time.
AccountRow sum_of(const std::vector<const AccountRow*>& rows);

// Rows that read the same become one. The largest comes first.
std::vector<AccountRow> joined_rows(const std::vector<AccountRow>& rows);

}  // namespace kvmscope
