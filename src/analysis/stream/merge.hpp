// Puts the events of all streams in time order.
#pragma once

#include "analysis/stream/batch_pool.hpp"
#include "base/flat_index.hpp"
#include "base/interleaver.hpp"

namespace kvmscope {

class Merge {
 public:
  // The `workers` read and decode ahead.
  Merge(Source& source, const Decoder& decoder, unsigned workers, bool keep_raw);

  // The next few events that are earlier than `until`; none when there are no more. They stay
  // valid until the next call.
  std::span<const Event* const> next(u64 until);

  // No event that is still to come is earlier. kNever at the end.
  u64 horizon() const { return order_.horizon(); }
  u64 start() const { return start_; }
  // Of the first record. In a flight recording that can be weeks after the start.
  u64 first_time() const { return first_time_ != kNever ? first_time_ : start_; }
  // The trace lasts at least until then.
  u64 end() const { return std::max(start_, end_); }
  const std::vector<Warning>& warnings() const { return warnings_; }

 private:
  Interleaver<Event>::Input refill(size_t stream);
  bool is_duplicate(const Event& event);

  BatchPool pool_;
  std::vector<BatchPool::Loan> held_;
  Interleaver<Event> order_;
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
