// Reads a record's fields through offsets that were looked up once, when the trace was opened.
// Kernels move and resize fields, so no decoder knows an offset.
#pragma once

#include <algorithm>
#include <array>

#include "base/bytes.hpp"

namespace kvmscope {

// An integer of any size is read in the same way: load the eight bytes that end with it, and shift
// and mask. A two-byte field at offset 12, on a little-endian host:
//
//   bytes    6  7  8  9 10 11 12 13
//          [ .  .  .  .  .  .  x  x ]     load_offset 6, shift 48, mask 0xffff
struct BoundField {
  u32 offset = 0;
  u32 size = 0;  // 0: this kernel lacks it
  u32 load_offset = 0;
  u32 shift = 0;
  u64 mask = 0;  // 0 also for a size that no integer has

  static BoundField at(u32 offset, u32 size) {
    if (size > 8 || !std::has_single_bit(size)) return {offset, size};
    const u32 first = std::max(offset + size, 8U) - 8;
    return {offset, size, first,
            8 * (kHostIsBigEndian ? first + 8 - offset - size : offset - first),
            ~u64{0} >> (64 - 8 * size)};
  }
};

using BoundFields = std::array<BoundField, 8>;

// A record's fields, in the order in which its rule lists them. The record is in the host's byte
// order, holds them all, and has at least eight bytes. A field that the kernel lacks reads as 0.
class Fields {
 public:
  Fields(const u8* data, const BoundFields& bound) : data_(data), bound_(bound.data()) {}

  u64 operator[](size_t index) const {
    const BoundField& field = bound_[index];
    return load<u64>(data_ + field.load_offset) >> field.shift & field.mask;
  }
  u32 word(size_t index) const { return static_cast<u32>((*this)[index]); }
  bool has(size_t index) const { return bound_[index].size != 0; }
  size_t size(size_t index) const { return bound_[index].size; }

  // Past the end of a shorter field, `into` stays as it is.
  template <typename Byte, size_t Size>
  void copy(size_t index, std::array<Byte, Size>& into) const {
    const BoundField& field = bound_[index];
    // A copy of fixed size saves 35 instructions for each emulation.
    if (field.size >= Size) {
      std::memcpy(into.data(), data_ + field.offset, Size);
    } else {
      std::memcpy(into.data(), data_ + field.offset, field.size);
    }
  }

 private:
  const u8* data_;
  const BoundField* bound_;
};

}  // namespace kvmscope
