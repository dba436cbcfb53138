// The rows of an account, in words.
#pragma once

#include "model/account.hpp"

namespace kvmscope {

// All of the row but its state and its time.
std::string row_in_words(const AccountRow& row);
// "io 0x3f8:W COM1 data", or nothing.
std::string exit_in_words(const AccountRow& row);
// "backup (pid 912)".
std::string task_in_words(const std::string& name, std::optional<u32> thread);
// "48%", without the decimal that a table has.
std::string rough_share(u64 part, u64 whole);

}  // namespace kvmscope
