// Cuts the host's list of kernel symbols, which takes megabytes, down to what a recording needs.
#pragma once

#include <string>
#include <vector>

#include "base/bytes.hpp"

namespace kvmscope {

// The lines of `kallsyms` that name the functions which hold these sorted addresses. One more line
// marks the end of the last function, without which trace-cmd would not name it. The result is
// empty if the kernel hides its addresses.
std::string kallsyms_for(const std::vector<u64>& addresses, std::string_view kallsyms);

}  // namespace kvmscope
