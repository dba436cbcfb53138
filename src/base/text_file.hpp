#pragma once

#include <string>
#include <vector>

#include "base/file.hpp"

namespace kvmscope {

// The rest of a file or pipe. Fails past limits::kSectionSize.
std::string read_whole(const File& file);

// Nothing unless a text that starts like this is UTF-16.
std::optional<std::endian> utf16_order(std::string_view start);
std::string from_utf16(Bytes bytes, std::endian order);
// Removes terminal colours and byte-order marks, and makes no-break spaces plain.
std::string without_decoration(std::string_view line);

// The lines of a text as people save and paste it: in UTF-8 or UTF-16, with any line ending, and
// with mail quoting or terminal colours, which are removed.
std::vector<std::string> pasted_lines(std::string_view raw);

}  // namespace kvmscope
