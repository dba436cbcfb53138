// The texts that were written to trace_marker. A text is too long for an Event, so that carries
// only a hash, which does not depend on the order in which threads decode.
#pragma once

#include <mutex>
#include <unordered_map>

#include "base/limits.hpp"
#include "base/text.hpp"

namespace kvmscope {

class MarkTexts {
 public:
  // Returns 0 for a mark with no text.
  u64 add(std::string_view written) {
    const std::string_view text = trim(until_nul(written).substr(0, limits::kMarkLength));
    if (text.empty()) return 0;
    const u64 hash = std::max<u64>(std::hash<std::string_view>()(text), kOthers + 1);
    const std::lock_guard lock(mutex_);
    if (texts_.size() < limits::kMarkTexts) texts_.try_emplace(hash, text);
    return texts_.contains(hash) ? hash : kOthers;
  }

  std::string text(u64 hash) const {
    const std::lock_guard lock(mutex_);
    const auto found = texts_.find(hash);
    return found == texts_.end() ? "[other]" : found->second;
  }

 private:
  // Stands for all the texts past the limit.
  static constexpr u64 kOthers = 1;

  mutable std::mutex mutex_;
  std::unordered_map<u64, std::string> texts_;
};

}  // namespace kvmscope
