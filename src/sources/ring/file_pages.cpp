#include "sources/ring/file_pages.hpp"

#include <algorithm>
#include <array>

#include "base/limits.hpp"
#include "base/zstd.hpp"

namespace kvmscope {
namespace {

constexpr const char* kCutOff = "the file ends before its data does";

// Buffers belong to the reading thread, not the stream, so that memory does not grow with CPUs.
std::span<u8> first_bytes(Buffer& buffer, size_t size) {
  if (buffer.size() < size) buffer.resize(size);
  return {buffer.data(), size};
}

std::span<u8> page_buffer(size_t size) {
  thread_local Buffer buffer;
  return first_bytes(buffer, size);
}

// The sizes, and enough of the packed data to tell its kind.
constexpr size_t kChunkHeadSize = BlockSizes::kSize + 2;

bool begins_a_chunk(Bytes bytes, bool swap) {
  constexpr u32 kSmallestPage = 256;
  if (bytes.size() < kChunkHeadSize || !looks_packed(bytes.subspan(BlockSizes::kSize)))
    return false;
  const u32 plain = load<u32>(&bytes[sizeof(u32)], swap);
  return load<u32>(bytes.data(), swap) <= limits::kChunkSize && plain <= limits::kChunkSize &&
         plain > 0 && plain % kSmallestPage == 0;
}

PageReader::Pages unreadable(const File& file, FileRange chunk) {
  if (chunk.end > file.size()) return {.damage = kCutOff, .at_end = true};
  return {.damage = "a compressed chunk does not unpack"};
}

class PlainPages final : public PageReader {
 public:
  PlainPages(SharedFile file, u64 offset, u64 size)
      : file_(std::move(file)), offset_(offset), remaining_(size) {}

  Pages read(size_t budget) override {
    const auto buffer = page_buffer(std::min<u64>(budget, remaining_));
    const size_t got = file_->read_at(offset_, buffer);
    if (got < buffer.size()) return {.bytes = buffer.first(got), .damage = kCutOff, .at_end = true};
    offset_ += got;
    remaining_ -= got;
    return {.bytes = buffer, .at_end = remaining_ == 0};
  }
  u64 count_parts(size_t page_size) override { return remaining_ / page_size; }
  std::unique_ptr<PageReader> from_part(u64 part, size_t page_size) const override {
    return plain_pages(file_, offset_ + part * page_size, remaining_ - part * page_size);
  }

 private:
  SharedFile file_;
  u64 offset_;
  u64 remaining_;
};

class ScatteredPages final : public PageReader {
 public:
  using Chunks = std::shared_ptr<const std::vector<FileRange>>;

  ScatteredPages(SharedFile file, Chunks chunks, size_t first, bool swap)
      : file_(std::move(file)), chunks_(std::move(chunks)), swap_(swap), next_(first) {}

  Pages read(size_t /*budget*/) override {
    if (next_ == chunks_->size()) return {.at_end = true};
    const FileRange chunk = (*chunks_)[next_++];
    const auto pages = unpack_chunk(*file_, chunk, swap_);
    return pages ? Pages{.bytes = *pages} : unreadable(*file_, chunk);
  }
  u64 count_parts(size_t /*page_size*/) override { return chunks_->size() - next_; }
  std::unique_ptr<PageReader> from_part(u64 part, size_t /*page_size*/) const override {
    return std::make_unique<ScatteredPages>(file_, chunks_, next_ + part, swap_);
  }

 private:
  SharedFile file_;
  Chunks chunks_;
  bool swap_;
  size_t next_;
};

// The count and the range both say where the chunks end. If they disagree, nothing is missing as
// long as the chunks themselves bear out one of them.
class ChunkedPages final : public PageReader {
 public:
  ChunkedPages(SharedFile file, FileRange range, bool swap)
      : file_(std::move(file)), rest_{range.start + sizeof(u32), range.end}, swap_(swap) {
    std::array<u8, sizeof(u32)> count{};
    file_->read_at(range.start, count);
    count_ = load<u32>(count.data(), swap_);
  }

  Pages read(size_t /*budget*/) override {
    const bool is_range_done = !has_room_for_a_chunk(rest_);
    const bool is_count_done = taken_ == count_;
    if (is_range_done ||
        (is_count_done && count_ > 0 && !end_of_chunk(*file_, rest_.start, swap_))) {
      const bool agree = is_range_done && is_count_done;
      return {
          .mended = agree || searches_ > 0 ? nullptr : "its count of chunks contradicts its size",
          .at_end = true};
    }
    ++taken_;
    const u64 start = rest_.start;
    const u32 packed = BlockSizes::read(*file_, start, swap_).value_or(BlockSizes{}).packed;
    rest_.start = std::min(start + BlockSizes::kSize + packed, rest_.end);
    if (const auto pages = unpack_chunk(*file_, {start, rest_.start}, swap_))
      return {.bytes = *pages};

    // A search can read the whole range, so their number has a bound.
    constexpr u32 kMostSearches = 1000;
    if (++searches_ > kMostSearches) return {.damage = "its chunks do not unpack", .at_end = true};
    rest_.start = find_chunk(*file_, {start + 1, rest_.end}, swap_);
    if (const auto pages = unpack_chunk(*file_, {start, rest_.start}, swap_))
      return {.bytes = *pages, .mended = "a chunk's size is wrong"};
    return unreadable(*file_, {start, rest_.start});
  }

  // Only a chunk's header says where the next one is, so this reads them all, once.
  u64 count_parts(size_t /*page_size*/) override {
    if (chunks_) return chunks_->size();
    std::vector<FileRange> chunks;
    for (FileRange rest = rest_; has_room_for_a_chunk(rest);) {
      const auto end = end_of_chunk(*file_, rest.start, swap_);
      if (!end || *end > rest.end) return 0;
      chunks.push_back({std::exchange(rest.start, *end), *end});
    }
    if (chunks.size() != count_) return 0;
    chunks_ = std::make_shared<const std::vector<FileRange>>(std::move(chunks));
    return chunks_->size();
  }
  std::unique_ptr<PageReader> from_part(u64 part, size_t /*page_size*/) const override {
    return std::make_unique<ScatteredPages>(file_, chunks_, part, swap_);
  }

 private:
  static bool has_room_for_a_chunk(FileRange range) {
    return saturating_add(range.start, kChunkHeadSize) <= range.end;
  }

  SharedFile file_;
  FileRange rest_;
  bool swap_;
  u32 count_;
  u32 taken_ = 0;
  u32 searches_ = 0;
  ScatteredPages::Chunks chunks_;
};

}  // namespace

std::optional<BlockSizes> BlockSizes::read(const File& file, u64 offset, bool swap) {
  std::array<u8, kSize> sizes{};
  if (file.read_at(offset, sizes) < sizes.size()) return std::nullopt;
  return BlockSizes{load<u32>(sizes.data(), swap), load<u32>(&sizes[4], swap)};
}

std::unique_ptr<PageReader> plain_pages(SharedFile file, u64 offset, u64 size) {
  return std::make_unique<PlainPages>(std::move(file), offset, size);
}

std::unique_ptr<PageReader> chunked_pages(SharedFile file, FileRange range, bool swap) {
  return std::make_unique<ChunkedPages>(std::move(file), range, swap);
}

std::unique_ptr<PageReader> scattered_pages(SharedFile file, std::vector<FileRange> chunks,
                                            bool swap) {
  return std::make_unique<ScatteredPages>(
      std::move(file), std::make_shared<const std::vector<FileRange>>(std::move(chunks)), 0, swap);
}

std::optional<Bytes> unpack_chunk(const File& file, FileRange chunk, bool swap) {
  const u64 size = chunk.end - chunk.start;
  if (size < kChunkHeadSize || size > limits::kChunkSize) return std::nullopt;
  thread_local Buffer stored_buffer;
  const auto stored = first_bytes(stored_buffer, size);
  if (file.read_at(chunk.start, stored) < size) return std::nullopt;
  const Bytes packed = stored.subspan(BlockSizes::kSize);
  const u64 plain_size = stated_plain_size(packed).value_or(load<u32>(&stored[sizeof(u32)], swap));
  if (plain_size == 0 || plain_size > limits::kChunkSize) return std::nullopt;
  const auto plain = page_buffer(plain_size);
  return unpack_block(packed, plain) ? std::optional<Bytes>(plain) : std::nullopt;
}

std::optional<u64> end_of_chunk(const File& file, u64 offset, bool swap) {
  std::array<u8, kChunkHeadSize> head{};
  if (!begins_a_chunk(Bytes(head).first(file.read_at(offset, head)), swap)) return std::nullopt;
  return offset + BlockSizes::kSize + load<u32>(head.data(), swap);
}

u64 find_chunk(const File& file, FileRange range, bool swap) {
  constexpr size_t kStep = 16 * kKiB;
  for (u64 start = range.start; start < std::min(range.end, file.size()); start += kStep) {
    const Buffer bytes =
        file.read_at(start, std::min<u64>(kStep + kChunkHeadSize, range.end - start));
    for (size_t at = 0; at < bytes.size(); ++at) {
      if (begins_a_chunk(Bytes(bytes).subspan(at), swap)) return start + at;
    }
  }
  return range.end;
}

}  // namespace kvmscope
