#include "analysis/stream/run_guard.hpp"

#include <algorithm>

namespace kvmscope {

void RunGuard::see(size_t stream, const FoundRuns& found, u64 horizon, u64 now) {
  by_horizon_.erase({horizons_[stream], stream});
  by_horizon_.emplace(horizons_[stream] = horizon, stream);
  for (const u64 time : found.barriers) barriers_.push(time);
  while (!barriers_.empty() && barriers_.top() < now) barriers_.pop();
  for (const auto& [thread, first, last] : found.visits) {
    // A thread that stays on its CPU needs only one entry, however often it shares that CPU. The
    // longer entry can only forbid more runs.
    std::vector<Stay>& stays = stays_[thread];
    if (stays.size() == 1 && stays[0].stream == stream) {
      stays[0] = {std::min(stays[0].first, first), std::max(stays[0].last, last), stream};
    } else {
      stays.push_back({first, last, stream});
      ++stay_count_;
    }
  }
  if (stay_count_ > next_cleaning_) forget_before(now);
}

void RunGuard::forget_before(u64 time) {
  constexpr size_t kFewStays = 1024;
  stay_count_ = 0;
  std::erase_if(stays_, [time](const auto& entry) {
    return std::ranges::all_of(entry.second, [time](const Stay& stay) { return stay.last < time; });
  });
  for (auto& [thread, stays] : stays_) {
    std::erase_if(stays, [time](const Stay& stay) { return stay.last < time; });
    stay_count_ += stays.size();
  }
  next_cleaning_ = 2 * stay_count_ + kFewStays;
}

bool RunGuard::is_undisturbed(const Run& run, size_t stream) {
  const u64 start = run.header.time;
  while (!barriers_.empty() && barriers_.top() < start) barriers_.pop();
  if (!barriers_.empty() && barriers_.top() <= run.end_time) return false;
  std::vector<Stay>& stays = stays_[run.header.thread];
  // Searching the stays of a thread that moves this often would cost more than its runs save.
  constexpr size_t kMostStays = 256;
  if (stays.size() > kMostStays) return false;
  if (stays.size() > 1)
    std::erase_if(stays, [start](const Stay& stay) { return stay.last < start; });
  return std::ranges::none_of(stays, [&](const Stay& stay) {
    return stay.stream != stream && stay.first <= run.end_time && stay.last >= start;
  });
}

}  // namespace kvmscope
