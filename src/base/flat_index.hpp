// A hash table that gives each distinct key a small number: 0, 1, 2... in the order first seen. A
// key is `width` integers. The caller keeps its values in a plain vector under those numbers, so a
// look-up allocates nothing, whatever the width.
//
//   add({7, 1}) -> 0     keys_:  | 7 1 | 3 9 |           in the order added
//   add({3, 9}) -> 1     slots_: | - | 1 | - | 0 | ...   by hash, at most a quarter full
//   find({3, 9}) -> 1
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "base/bytes.hpp"

namespace kvmscope {

class FlatIndex {
 public:
  static constexpr u32 kAbsent = ~u32{0};

  static constexpr u64 kMixer = 0x9e3779b97f4a7c15;  // 2^64 over the golden ratio

  explicit FlatIndex(size_t width = 1)
      : width_(width), slots_(size_t{1} << (64 - shift_), kAbsent) {}

  u32 size() const { return size_; }
  std::span<const u64> key(u32 number) const { return {&keys_[number * width_], width_}; }
  u32 find(const u64* key) const { return slots_[slot_of(key, width_)]; }
  // The same with its loops unrolled, which saves 2% of a report's instructions on a real guest.
  template <size_t Width>
  u32 find(const std::array<u64, Width>& key) const {
    return slots_[slot_of(key.data(), Width)];
  }

  // The key must be absent.
  u32 add(const u64* key);

 private:
  // The slot that holds this key's number, or else the free slot where it belongs.
  [[gnu::always_inline]] size_t slot_of(const u64* key, size_t width) const {
    // No product waits for another, so the processor works on several at once.
    u64 hash = 0;
#pragma GCC unroll 32
    for (size_t i = 0; i < width; ++i) hash ^= std::rotl(key[i] * (kMixer * (2 * i + 1)), 32);
    for (size_t slot = hash * kMixer >> shift_;; slot = (slot + 1) & (slots_.size() - 1)) {
      if (slots_[slot] == kAbsent) return slot;
      const u64* held = &keys_[slots_[slot] * width];
      u64 difference = 0;
#pragma GCC unroll 32
      for (size_t i = 0; i < width; ++i) difference |= held[i] ^ key[i];
      if (difference == 0) return slot;
    }
  }

  void grow();

  size_t width_;
  unsigned shift_ = 64 - 8;
  u32 size_ = 0;
  std::vector<u32> slots_;
  std::vector<u64> keys_;
};

}  // namespace kvmscope
