// Text that people supply has often been through a mail program, a terminal or a Windows editor.
// These functions undo that in one place, so that the parsers see plain UTF-8 lines.
#pragma once

#include <string>
#include <vector>

#include "base/file.hpp"

namespace kvmscope {

// The rest of a file or pipe. Fails past limits::kSectionSize.
std::string read_whole(const File& file);

// Whether a text starts with UTF-16's byte-order mark, as the files of Windows tools do. UTF-16
// without the mark is not recognized.
bool has_utf16_mark(std::string_view start);
// Converts a text that has that mark, and only drops UTF-8's own mark from any other.
std::string as_utf8(std::string_view raw);
// Converts a regular file that has that mark into a temporary file, in constant memory. It stops
// after about `most` bytes.
File utf8_copy_of(const File& utf16, u64 most);

// Removes a terminal's codes, such as colours, and byte-order marks. Makes no-break spaces plain.
std::string without_decoration(std::string_view line);

// The lines of a text as people save and paste it: in UTF-8 or UTF-16, with any line ending, and
// with mail quoting or terminal colours, which are removed.
std::vector<std::string> pasted_lines(std::string_view raw);

}  // namespace kvmscope
