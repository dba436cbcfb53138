// zstd for whole blocks in memory, which is how trace.dat compresses its sections and pages. Each
// thread has its own context, so any thread may call these.
#pragma once

#include "base/bytes.hpp"

namespace kvmscope {

// Appends trace.dat's form of a compressed block: u32 packed size, u32 plain size, one frame.
void append_zstd_block(Bytes plain, Buffer& out);
// Also takes zlib, which is what trace-cmd uses where it was built without zstd. Returns false
// unless the block fills `plain` exactly.
bool unpack_block(Bytes packed, std::span<u8> plain);
// Whether these bytes begin as zstd's or zlib's data does.
bool looks_packed(Bytes bytes);
// The unpacked size, if this is a zstd frame that states it.
std::optional<u64> stated_plain_size(Bytes packed);
u32 crc32_of(Bytes bytes);
const char* zstd_version();

}  // namespace kvmscope
