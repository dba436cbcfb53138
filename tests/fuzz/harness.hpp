// What the fuzz targets share: any input must end in a report or in an Error.
#pragma once

#include "base/file.hpp"

namespace kvmscope {

File file_with(Bytes content);

// Parses a trace, and runs `report` or `events` on it. Other formats than `wanted` are skipped, so
// that each target stays with its parser.
void read_as_trace(Bytes content, bool (*wanted)(std::string_view start));

}  // namespace kvmscope

extern "C" int LLVMFuzzerTestOneInput(const kvmscope::u8* data, size_t size);
