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

// Unpacks the block at `offset`, and moves `offset` past it.
PageReader::Pages read_block(const File& file, u64& offset, bool swap) {
  const auto sizes = BlockSizes::read(file, offset, swap);
  if (!sizes) return {.damage = kCutOff, .at_end = true};
  if (sizes->packed > limits::kChunkSize || sizes->plain > limits::kChunkSize) {
    return {.damage = "a compressed chunk has an impossible size", .at_end = true};
  }
  thread_local Buffer packed_buffer;
  const auto packed = first_bytes(packed_buffer, sizes->packed);
  if (file.read_at(offset + BlockSizes::kSize, packed) < packed.size()) {
    return {.damage = kCutOff, .at_end = true};
  }
  offset += BlockSizes::kSize + packed.size();
  const auto plain = page_buffer(sizes->plain);
  if (!unpack_block(packed, plain)) return {.damage = "a compressed chunk does not unpack"};
  return {.bytes = plain};
}

class PlainPages final : public PageReader {
 public:
  PlainPages(SharedFile file, u64 offset, u64 size)
      : file_(std::move(file)), offset_(offset), remaining_(size) {}

  Pages read(size_t budget) override {
    const auto buffer = page_buffer(std::min<u64>(budget, remaining_));
    const size_t got = file_->read_at(offset_, buffer);
    if (got < buffer.size()) return {buffer.first(got), kCutOff, true};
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
  using Offsets = std::shared_ptr<const std::vector<u64>>;

  ScatteredPages(SharedFile file, Offsets offsets, size_t first, bool swap)
      : file_(std::move(file)), offsets_(std::move(offsets)), swap_(swap), next_(first) {}

  Pages read(size_t /*budget*/) override {
    if (next_ == offsets_->size()) return {.at_end = true};
    u64 offset = (*offsets_)[next_++];
    return read_block(*file_, offset, swap_);
  }
  u64 count_parts(size_t /*page_size*/) override { return offsets_->size() - next_; }
  std::unique_ptr<PageReader> from_part(u64 part, size_t /*page_size*/) const override {
    return std::make_unique<ScatteredPages>(file_, offsets_, next_ + part, swap_);
  }

 private:
  SharedFile file_;
  Offsets offsets_;
  bool swap_;
  size_t next_;
};

class ChunkedPages final : public PageReader {
 public:
  ChunkedPages(SharedFile file, u64 offset, bool swap)
      : file_(std::move(file)), offset_(offset), swap_(swap) {}

  Pages read(size_t /*budget*/) override {
    if (!remaining_) {
      std::array<u8, 4> count{};
      if (file_->read_at(offset_, count) < count.size()) return {.damage = kCutOff, .at_end = true};
      remaining_ = load<u32>(count.data(), swap_);
      offset_ += count.size();
    }
    if (*remaining_ == 0) return {.at_end = true};
    --*remaining_;
    return read_block(*file_, offset_, swap_);
  }

  // Only a chunk's header says where the next one is, so this reads them all, once.
  u64 count_parts(size_t /*page_size*/) override {
    if (chunks_) return chunks_->size();
    std::array<u8, 4> count{};
    file_->read_at(offset_, count);
    std::vector<u64> offsets;
    for (u64 at = offset_ + count.size(); offsets.size() < load<u32>(count.data(), swap_);) {
      const auto sizes = BlockSizes::read(*file_, at, swap_);
      if (!sizes || sizes->packed == 0) return 0;
      offsets.push_back(std::exchange(at, at + BlockSizes::kSize + sizes->packed));
    }
    chunks_ = std::make_shared<const std::vector<u64>>(std::move(offsets));
    return chunks_->size();
  }
  std::unique_ptr<PageReader> from_part(u64 part, size_t /*page_size*/) const override {
    return std::make_unique<ScatteredPages>(file_, chunks_, part, swap_);
  }

 private:
  SharedFile file_;
  u64 offset_;
  bool swap_;
  ScatteredPages::Offsets chunks_;
  std::optional<u32> remaining_;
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

std::unique_ptr<PageReader> chunked_pages(SharedFile file, u64 offset, bool swap) {
  return std::make_unique<ChunkedPages>(std::move(file), offset, swap);
}

std::unique_ptr<PageReader> scattered_pages(SharedFile file, std::vector<u64> offsets, bool swap) {
  return std::make_unique<ScatteredPages>(
      std::move(file), std::make_shared<const std::vector<u64>>(std::move(offsets)), 0, swap);
}

}  // namespace kvmscope
