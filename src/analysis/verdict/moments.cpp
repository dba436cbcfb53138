#include "analysis/verdict/moments.hpp"

#include <algorithm>

namespace kvmscope {
namespace {

// Losses this close are kept together, which bounds the memory for one second.
constexpr u64 kSlotLength = 10 * kMillisecond;
constexpr size_t kMostPartsOfAStall = 32;

template <typename Bad>
void keep_the_worst(std::vector<Bad>& moments, Bad more, size_t most = kMostMoments) {
  if (moments.size() < most) return moments.push_back(std::move(more));
  Bad& mildest = *std::ranges::min_element(moments, {}, &Bad::lost);
  if (mildest.lost < more.lost) mildest = std::move(more);
}

}  // namespace

void StallWatch::keep_latest() {
  const u64 length = latest_.span.end - latest_.span.start;
  if (!std::exchange(has_grown_, false) || length < shortest_) return;
  stalls_.count += counted_ == 0 ? 1 : 0;
  stalls_.time += length - std::exchange(counted_, length);
  keep_the_worst(stalls_.worst, latest_, most_);
}

// The short steps between the waits of one exit do not end a stall.
void StallWatch::add(Span time, const Line& line, u64 exit_time, const Path& path) {
  if (std::exchange(exit_time_, exit_time) != exit_time || latest_.parts.empty() ||
      time.start > latest_.span.end + threshold::kLongStep) {
    keep_latest();
    latest_.span = time;
    latest_.lost = counted_ = 0;
    latest_.parts.clear();
  }
  has_grown_ = true;
  latest_.span.end = std::max(latest_.span.end, time.end);
  const u64 length = time.end - time.start;
  latest_.lost += length;
  std::vector<Stall::Part>& parts = latest_.parts;
  auto part = std::ranges::find(parts, line, &Stall::Part::line);
  if (part == parts.end() && parts.size() < kMostPartsOfAStall)
    return parts.push_back({line, path, length});
  if (part == parts.end()) {
    // A newcomer takes the place of the smallest part, so that a late culprit is still found.
    part = std::ranges::min_element(parts, {}, &Stall::Part::time);
    *part = {line, path, 0};
  }
  part->time += length;
}

Stalls StallWatch::take() {
  keep_latest();
  return std::exchange(stalls_, {});
}

// Returns how much was lost in the second that ends with it.
u64 EpisodeWatch::add_to_last_second(Span time) {
  if (last_second_.empty() || time.end > last_second_.back().span.start + kSlotLength)
    last_second_.push_back({time, 0, 0});
  last_second_.back().span.end = time.end;
  last_second_.back().lost += time.end - time.start;
  lost_in_last_second_ += time.end - time.start;
  const u64 since = time.end - std::min(time.end, threshold::kEpisode);
  for (; last_second_.front().span.end <= since; last_second_.pop_front())
    lost_in_last_second_ -= last_second_.front().lost;
  for (; !pending_.empty() && pending_.front().span.end <= since; pending_.pop_front())
    lost_in_pending_ -= pending_.front().lost;
  const Slot& oldest = last_second_.front();
  return lost_in_last_second_ - std::min(oldest.lost, since - std::min(since, oldest.span.start));
}

// Every vCPU loses a little now and then, which must not date an episode up to a second early.
void EpisodeWatch::begin() {
  const u64 start = pending_.front().span.start;
  open_ = Episode{{start, start}};
  lead_ = {open_->span, 0, 0};
  u64 lost = 0;
  for (const Slot& slot : pending_) {
    if (!threshold::is_at_least(threshold::kWaitPercent, lost, slot.span.start - start))
      lead_ = {{start, slot.span.start}, lost, 0};
    if ((lost += slot.lost) > threshold::kListedStall) break;
  }
}

void EpisodeWatch::end() {
  if (open_->lost - lead_.lost >= threshold::kLeastLoss) {
    open_->span.start = lead_.span.end;
    open_->lost -= lead_.lost;
  }
  for (u32 line = 0; line < open_by_line_.size(); ++line) {
    if (open_by_line_[line] > 0) open_->by_line[line] = open_by_line_[line];
  }
  open_by_line_.clear();
  keep_the_worst(episodes_, *std::exchange(open_, std::nullopt));
}

void EpisodeWatch::add(Span time, u32 line) {
  // eBPF learns of a wait for the VMM only when that answers, and so after some later waits.
  if (!last_second_.empty() && time.end < last_second_.back().span.end)
    time = {last_second_.back().span.end - (time.end - time.start), last_second_.back().span.end};
  if (open_ && time.start >= open_->span.end + threshold::kEpisode) end();
  const bool is_bad = add_to_last_second(time) >= threshold::kLeastLoss;
  if (pending_.empty() || pending_.back().line != line ||
      time.end > pending_.back().span.start + kSlotLength)
    pending_.push_back({time, 0, line});
  pending_.back().span.end = time.end;
  pending_.back().lost += time.end - time.start;
  lost_in_pending_ += time.end - time.start;
  if (!is_bad) return;
  if (!open_) begin();
  // Nor must scattered losses prolong it.
  if (lost_in_pending_ < threshold::kListedStall &&
      !threshold::is_at_least(threshold::kWaitPercent, lost_in_pending_,
                              time.end - open_->span.end))
    return;
  for (const Slot& slot : pending_) {
    if (slot.line >= open_by_line_.size()) open_by_line_.resize(slot.line + size_t{1});
    open_by_line_[slot.line] += slot.lost;
  }
  pending_.clear();
  open_->lost += std::exchange(lost_in_pending_, 0);
  open_->span.end = time.end;
}

std::vector<Episode> EpisodeWatch::take() {
  if (open_) end();
  return std::exchange(*this, {}).episodes_;
}

}  // namespace kvmscope
