#pragma once

#include <string>
#include <vector>

#include "base/file.hpp"

namespace kvmscope {

// The rest of a file or pipe. Fails past limits::kSectionSize.
std::string read_whole(const File& file);

// The lines of a text as people save and paste it: in UTF-8 or UTF-16, with any line ending, and
// with mail quoting or terminal colours, which are removed.
std::vector<std::string> pasted_lines(std::string_view raw);

}  // namespace kvmscope
