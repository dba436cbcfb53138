// The marks of a trace, in order. Each begins a part, which lasts until the next, whoever wrote it:
//
//   marks            boot            restore
//   ---------|---------------------|------------------
//   key     null         boot             restore
//
// An exit does not carry its mark. The key looks it up by time, so that a report without the key
// pays nothing.
#pragma once

#include <algorithm>
#include <deque>

#include "base/bytes.hpp"

namespace kvmscope {

class MarkLog {
 public:
  // Before the first mark.
  static constexpr u64 kNoMark = 0;

  void add(u64 time, u64 text) {
    if (entries_.size() == kRemembered) entries_.pop_front();
    entries_.push_back({time, text});
  }

  u64 last_before(u64 time) const {
    if (!entries_.empty() && entries_.back().time <= time) return entries_.back().text;
    const auto after = std::ranges::upper_bound(entries_, time, {}, &Entry::time);
    return after == entries_.begin() ? kNoMark : std::prev(after)->text;
  }

 private:
  // An exit that stays open for more marks than this has none.
  static constexpr size_t kRemembered = 100000;

  struct Entry {
    u64 time;
    u64 text;  // a hash from MarkTexts
  };

  std::deque<Entry> entries_;
};

}  // namespace kvmscope
