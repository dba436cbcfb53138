// Decides whether a run may leave the order of time. It may unless, while it lasts,
//
//   another CPU has a barrier, such as a gap, which may hide anything
//   its own thread logs on another CPU, so that its exits and entries there do not pair as they
//   seem
//
// To know that, each stream must have been seen up to the run's end.
#pragma once

#include <queue>
#include <set>
#include <unordered_map>

#include "analysis/stream/run_finder.hpp"

namespace kvmscope {

class RunGuard {
 public:
  explicit RunGuard(size_t streams) : horizons_(streams) {}

  // For each of a stream's batches in turn. `now` is how far the merge has come.
  void see(size_t stream, const FoundRuns& found, u64 horizon, u64 now);
  // The stream that has been seen least far, and until when.
  std::pair<u64, size_t> least_seen() const { return *by_horizon_.begin(); }
  // Ask for runs in the order of their starts.
  bool is_undisturbed(const Run& run, size_t stream);

 private:
  struct Stay {
    u64 first;
    u64 last;
    size_t stream;
  };

  void forget_before(u64 time);

  std::vector<u64> horizons_;
  std::set<std::pair<u64, size_t>> by_horizon_;
  std::priority_queue<u64, std::vector<u64>, std::greater<>> barriers_;
  std::unordered_map<u32, std::vector<Stay>> stays_;  // by thread
  size_t stay_count_ = 0;
  size_t next_cleaning_ = 0;
};

}  // namespace kvmscope
