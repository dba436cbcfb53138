// Puts the streams' events in time order, with a tree of losers: log2(streams) comparisons for
// each event.
//
//                 [winner]
//                 (loser)
//           (loser)     (loser)
//          cpu0  cpu1  cpu2  cpu3     each offers its next event's time, else its horizon
//
// With many CPUs, that order is costly: neighbouring events are then of different threads, and
// little stays in the cache. So where it can, the merge passes on a Run as one event. With few
// CPUs, one often has many events in a row, and those are passed on as one streak.
#pragma once

#include "analysis/stream/batch_pool.hpp"
#include "analysis/stream/run_guard.hpp"
#include "base/flat_index.hpp"

namespace kvmscope {

class Merge {
 public:
  struct Options {
    unsigned workers = 0;  // that read and decode ahead
    bool keep_raw = false;
    bool finds_runs = false;
    bool finds_streaks = false;
  };

  Merge(Source& source, const Decoder& decoder, const Options& options);

  // The next few events that are earlier than `until`; none when there are no more. They stay
  // valid until the next call.
  std::span<const Event* const> next(u64 until);

  // For a caller that needs every event in its place after all.
  void pass_on_single_events() {
    guard_.reset();
    finds_streaks_ = false;
  }
  // The batches that next() has finished with. Whoever takes them keeps the earlier runs valid.
  std::vector<BatchPool::Loan>& finished_batches() { return finished_; }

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
    std::span<const Run> runs{};  // that begin at `next` or later

    u64 time() const { return next != end ? std::min(next->time, kNever - 1) : horizon; }
  };
  struct Contender {
    u64 time;
    u64 stream;
  };

  struct Held {
    BatchPool::Loan batch;
    bool next_is_seen = false;  // by the guard
  };

  const Batch& refill(size_t stream);
  bool may_pass_on(const Run& run, size_t stream, u64 until);
  Contender build(size_t node);
  const Event* end_of_streak(size_t stream, u64 until) const;
  template <bool HasRuns>
  size_t fill_block(u64 until);
  bool is_duplicate(const Event& event);

  BatchPool pool_;
  std::vector<Held> held_;
  std::vector<BatchPool::Loan> finished_;
  std::optional<RunGuard> guard_;
  std::vector<Cursor> cursors_;  // a power of two
  std::vector<Contender> tree_;
  std::array<const Event*, 512> block_{};
  std::array<Event, 32> streaks_{};  // in the block
  bool finds_streaks_;
  u64 start_ = kNever;
  u64 first_time_ = kNever;
  u64 end_ = 0;
  std::vector<Warning> warnings_;

  bool has_instances_;
  FlatIndex seen_{2};
  std::vector<u8> seen_in_instance_;
};

}  // namespace kvmscope
