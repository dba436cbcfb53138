// Makes any input a plain file that can be read twice and out of order.
#pragma once

#include "base/file.hpp"
#include "model/trace_info.hpp"

namespace kvmscope {

// A pipe, or a file in gzip, xz or zstd, becomes a temporary file. If the compressed data is
// damaged, that holds what came before the damage, and there is a warning.
File unpacked(File file, std::vector<Warning>& warnings);

}  // namespace kvmscope
