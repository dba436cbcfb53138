// The three ways in which a file can hold one CPU's ring-buffer pages. Each is a PageReader, so
// that one PageStream serves them all.
//
//   plain       | page | page | page |                   trace.dat without compression
//   chunked     | count | block | block |                trace.dat v7 with zstd or zlib
//   scattered   | block | ...others... | block |         the recorder's spool
//
// A block is | u32 packed size | u32 plain size | packed data |. One that unpacks to whole pages is
// a chunk. A chunk can be told by its first bytes, so reading finds the next one after damage.
#pragma once

#include "base/file.hpp"
#include "sources/ring/page_stream.hpp"

namespace kvmscope {

using SharedFile = std::shared_ptr<const File>;

struct FileRange {
  u64 start;
  u64 end;
};

std::unique_ptr<PageReader> plain_pages(SharedFile file, u64 offset, u64 size);
// The range includes the count.
std::unique_ptr<PageReader> chunked_pages(SharedFile file, FileRange range, bool swap);
std::unique_ptr<PageReader> scattered_pages(SharedFile file, std::vector<FileRange> chunks,
                                            bool swap);

// The pages are valid until this thread's next call, or its next read from any PageReader.
std::optional<Bytes> unpack_chunk(const File& file, FileRange chunk, bool swap);
// Where the chunk that begins at `offset` ends. Nothing if none begins there.
std::optional<u64> end_of_chunk(const File& file, u64 offset, bool swap);
// Where the first chunk in the range begins, or else the range's end.
u64 find_chunk(const File& file, FileRange range, bool swap);

// The header of a block.
struct BlockSizes {
  static constexpr size_t kSize = 8;
  u32 packed = 0;
  u32 plain = 0;

  // Nothing past the end of the file.
  static std::optional<BlockSizes> read(const File& file, u64 offset, bool swap);
};

}  // namespace kvmscope
