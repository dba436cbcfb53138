// perf.data, text and CTF mark a loss only where it ends, and by then pairs on other CPUs would
// have been timed across it. So their first pass collects the gaps, and these form a stream.
#pragma once

#include <algorithm>

#include "base/units.hpp"
#include "sources/source.hpp"

namespace kvmscope {

class KnownGaps final : public RecordStream {
 public:
  void add(u64 start, u16 cpu, const Gap& gap) {
    if (gaps_.size() < kMostGaps) return gaps_.push_back({start, cpu, gap});
    // Joining keeps the number of lost events, and can only time fewer pairs.
    Entry& last = gaps_.back();
    last = {std::min(last.start, start),
            cpu,
            {std::max(last.gap.end, gap.end), saturating_add(last.gap.lost_events, gap.lost_events),
             Gap::Cause::lost}};
  }
  // Says what the damaged gaps were. The first is kept.
  void explain(std::string message) {
    if (explanation_.empty()) explanation_ = std::move(message);
  }
  const std::string& explanation() const { return explanation_; }
  // For a trace that does not show each thread's every exit and entry.
  void forbid_timing() { add(0, kNoCpu, {kNever, 0, Gap::Cause::possible}); }

  u64 read(RecordSink& sink, size_t /*budget*/) override {
    std::stable_sort(gaps_.begin(), gaps_.end(), [](const Entry& left, const Entry& right) {
      return left.start < right.start;
    });
    for (const Entry& entry : gaps_) sink.add_gap(entry.start, entry.cpu, entry.gap);
    if (!explanation_.empty()) sink.add_warning({"damaged", explanation_});
    return kNever;
  }

 private:
  static constexpr size_t kMostGaps = 200000;

  struct Entry {
    u64 start;
    u16 cpu;
    Gap gap;
  };

  std::vector<Entry> gaps_;
  std::string explanation_;
};

}  // namespace kvmscope
