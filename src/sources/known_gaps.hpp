// A stream of nothing but gaps, which are known before the records are read.
//
// The analysis must hear of a gap when it starts. But perf.data, text and CTF mark a loss only
// where it ends, and by then an exit on another CPU could have been timed across it. So their first
// pass collects the gaps here, and the merge puts each one in at its start:
//
//   the file:    CPU 1 at 100,     CPU 0 at 120,   "CPU 1 lost 7",   CPU 1 at 150
//   KnownGaps:   CPU 1 from 100 to 150, 7 events
//   merged:      CPU 1 at 100,     the gap,        CPU 0 at 120,     CPU 1 at 150
#pragma once

#include <algorithm>

#include "base/units.hpp"
#include "sources/source.hpp"

namespace kvmscope {

class KnownGaps final : public RecordStream {
 public:
  KnownGaps() { has_records = false; }

  void add(u64 start, u16 cpu, const Gap& gap) {
    if (gaps_.size() < kMostGaps) return gaps_.push_back({start, cpu, gap});
    // To bound the memory, all further gaps widen the last one. The number of lost events stays
    // right, and the only cost is that fewer exits are timed.
    Entry& last = gaps_.back();
    last = {std::min(last.start, start),
            cpu,
            {std::max(last.gap.end, gap.end), saturating_add(last.gap.lost_events, gap.lost_events),
             Gap::Cause::lost}};
  }
  // Sets the warning that says what was damaged. Only the first explanation is kept.
  void explain(std::string message) {
    if (explanation_.empty()) explanation_ = std::move(message);
  }
  const std::string& explanation() const { return explanation_; }
  // Covers the whole trace with a gap, so that exits are counted but none is timed. This is for a
  // trace that does not show each thread's every exit and entry.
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
