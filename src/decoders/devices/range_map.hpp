// Finds the narrowest of several ranges that holds a number, by a binary search. The ranges are cut
// into pieces that do not overlap:
//
//   added     |----------- a -----------|          pieces    |-- a --|-- b --|-- a --|
//                     |-- b --|
#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "base/bytes.hpp"

namespace kvmscope {

// An Entry has the inclusive bounds `first` and `last`.
template <typename Entry>
class RangeMap {
 public:
  RangeMap() = default;
  // Of two that are equally wide, the later wins.
  explicit RangeMap(std::vector<Entry> entries) : entries_(std::move(entries)) {
    std::stable_sort(entries_.begin(), entries_.end(), [](const Entry& left, const Entry& right) {
      return left.last - left.first > right.last - right.first;
    });
    // Each entry paints over the wider ones. A key is where a piece begins.
    std::map<u64, u32> painted{{0, kNone}};
    for (u32 index = 0; index < entries_.size(); ++index) {
      const Entry& entry = entries_[index];
      if (entry.last != ~u64{0})
        painted.emplace(entry.last + 1, std::prev(painted.upper_bound(entry.last + 1))->second);
      painted.erase(painted.lower_bound(entry.first), painted.upper_bound(entry.last));
      painted[entry.first] = index;
    }
    for (const auto& [start, index] : painted) {
      starts_.push_back(start);
      owners_.push_back(index);
    }
  }

  const Entry* find(u64 number) const {
    if (entries_.empty()) return nullptr;
    const auto after = std::upper_bound(starts_.begin(), starts_.end(), number);
    const u32 owner = owners_[static_cast<size_t>(after - starts_.begin()) - 1];
    return owner == kNone ? nullptr : &entries_[owner];
  }

 private:
  static constexpr u32 kNone = ~u32{0};

  std::vector<Entry> entries_;
  std::vector<u64> starts_;
  std::vector<u32> owners_;
};

}  // namespace kvmscope
