// What to trace, for record and top.
#pragma once

#include "cli/command.hpp"
#include "record/session/session.hpp"

namespace kvmscope {

// Neither file may exist yet.
bool are_one_file(const std::string& path, const std::string& other);
// Its value goes to `size`.
Flag max_size_flag(u64& size);

// The flags refer to `options`.
void add_session_flags(SessionOptions& options, std::vector<Flag>& flags);
// Fills in the defaults. A usage error if the flags contradict each other.
void settle_session(SessionOptions& options, const std::vector<std::string>& command);
// A usage error, naming the flag, unless it is a size. A bare number is pages.
u64 positive_size(std::string_view flag, std::string_view value);

}  // namespace kvmscope
