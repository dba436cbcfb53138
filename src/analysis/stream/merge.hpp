// Puts the streams' events in time order, with a tree of losers: log2(streams) comparisons for
// each event.
//
//                 [winner]
//                 (loser)
//           (loser)     (loser)
//          cpu0  cpu1  cpu2  cpu3     each offers its next event's time, else its horizon
#pragma once

#include "analysis/stream/batch_pool.hpp"
#include "base/flat_index.hpp"

namespace kvmscope {

class Merge {
 public:
  // The `workers` read and decode ahead.
  Merge(Source& source, const Decoder& decoder, unsigned workers, bool keep_raw);

  // The next few events that are earlier than `until`; none when there are no more. They stay
  // valid until the next call.
  std::span<const Event* const> next(u64 until);

  // No event that is still to come is earlier. kNever at the end.
  u64 horizon() const { return tree_[0].time; }
  u64 start() const { return start_; }
  // Of the first record. In a flight recording that can be weeks after the start.
  u64 first_time() const { return first_time_ != kNever ? first_time_ : start_; }
  // The trace lasts at least until then.
  u64 end() const { return std::max(start_, end_); }
  const std::vector<Warning>& warnings() const { return warnings_; }

 private:
  struct Cursor {
    const Event* next = nullptr;
    const Event* end = nullptr;
    u64 horizon = kNever;

    u64 time() const { return next != end ? std::min(next->time, kNever - 1) : horizon; }
  };
  struct Contender {
    u64 time;
    u64 stream;
  };

  const Batch& refill(size_t stream);
  Contender build(size_t node);
  size_t fill_block(u64 until);
  bool is_duplicate(const Event& event);

  BatchPool pool_;
  std::vector<BatchPool::Loan> held_;
  std::vector<Cursor> cursors_;  // a power of two
  std::vector<Contender> tree_;
  std::array<const Event*, 512> block_{};
  u64 start_ = kNever;
  u64 first_time_ = kNever;
  u64 end_ = 0;
  std::vector<Warning> warnings_;

  bool may_have_duplicates_;
  FlatIndex seen_{2};
  std::vector<u8> seen_in_instance_;
};

}  // namespace kvmscope
