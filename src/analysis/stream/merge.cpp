#include "analysis/stream/merge.hpp"

#include <algorithm>

#include "base/limits.hpp"

namespace kvmscope {
namespace {

// After fewer, the end of a streak would mostly be a mispredicted branch.
constexpr std::ptrdiff_t kWinsForStreak = 4;
// The events of a block should still be in the cache when the tracker gets them.
constexpr std::ptrdiff_t kLongestStreak = 128;

// Another thread has written the events, so they are not in this processor's cache. Asking early
// about halves the time on 128 CPUs. The address may lie past the batch, which a prefetch does not
// mind.
void prefetch_after(const Event* event) {
  constexpr size_t kAhead = 16 * sizeof(Event);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(event) + kAhead));
}

// Large batches save locking; all of them together should stay in the processor's cache.
size_t batch_budget(size_t streams) {
  return std::clamp<size_t>(4 * kMiB / std::max<size_t>(streams, 1), 16 * kKiB, 256 * kKiB);
}

}  // namespace

Merge::Merge(Source& source, const Decoder& decoder, const Options& options)
    : pool_(source.streams,
            {&decoder, batch_budget(source.streams.size()), options.keep_raw, options.finds_runs},
            std::min(options.workers, static_cast<unsigned>(source.streams.size()))),
      held_(source.streams.size()),
      cursors_(std::bit_ceil(source.streams.size())),
      tree_(cursors_.size()),
      finds_streaks_(options.finds_streaks),
      end_(source.info.end.value_or(0)),
      has_instances_(source.info.instances > 1) {
  if (options.finds_runs) guard_.emplace(source.streams.size());
  for (size_t stream = 0; stream < source.streams.size(); ++stream) {
    first_time_ = std::min(first_time_, refill(stream).first_time());
  }
  start_ = std::min(source.info.start.value_or(kNever), first_time_);
  if (start_ == kNever) start_ = 0;
  tree_[0] = build(1);
}

Merge::Contender Merge::build(size_t node) {
  if (node >= cursors_.size())
    return {cursors_[node - cursors_.size()].time(), node - cursors_.size()};
  const Contender left = build(2 * node);
  const Contender right = build(2 * node + 1);
  tree_[node] = right.time < left.time ? left : right;
  return right.time < left.time ? right : left;
}

const Batch& Merge::refill(size_t stream) {
  Held& held = held_[stream];
  if (guard_ && held.batch && !held.batch->found().runs.empty())
    finished_.push_back(std::move(held.batch));
  held.batch.reset();
  held.batch = pool_.take(stream);
  const Batch& batch = *held.batch;
  if (guard_ && !std::exchange(held.next_is_seen, false))
    guard_->see(stream, batch.found(), batch.horizon(),
                cursors_[stream].next != nullptr ? cursors_[stream].horizon : 0);
  const auto events = batch.events();
  cursors_[stream] = {events.data(), events.data() + events.size(), batch.horizon(),
                      batch.found().runs};
  end_ = std::max(end_, batch.last_time());
  for (const Warning& warning : batch.warnings()) {
    const auto same_kind = [&](const Warning& known) { return known.kind == warning.kind; };
    if (std::none_of(warnings_.begin(), warnings_.end(), same_kind)) warnings_.push_back(warning);
  }
  return batch;
}

// The stream is the winner, and its events need no tree for as long as they stay ahead of the rest.
const Event* Merge::end_of_streak(size_t stream, u64 until) const {
  u64 latest = until - 1;
  for (size_t node = (stream + cursors_.size()) / 2; node > 0; node /= 2)
    latest = std::min(latest, tree_[node].time);
  const Cursor& cursor = cursors_[stream];
  const Event* const end = cursor.next + std::min(cursor.end - cursor.next, kLongestStreak);
  const Event* next = cursor.next + 1;
  for (; next != end && next->time <= latest; ++next) prefetch_after(next);
  return next;
}

// The guard may look one batch ahead in each stream, which the pool has mostly filled by then.
bool Merge::may_pass_on(const Run& run, size_t stream, u64 until) {
  if (run.end_time >= until) return false;
  while (guard_->least_seen().first <= run.end_time) {
    const size_t behind = guard_->least_seen().second;
    if (std::exchange(held_[behind].next_is_seen, true)) return false;
    const Batch& batch = pool_.peek(behind);
    guard_->see(behind, batch.found(), batch.horizon(), run.header.time);
  }
  return guard_->is_undisturbed(run, stream);
}

template <bool HasRuns>
size_t Merge::fill_block(u64 until) {
  const size_t leaves = cursors_.size();
  Contender* const tree = tree_.data();
  Cursor* const cursors = cursors_.data();
  Contender winner = tree[0];
  size_t count = 0;
  u64 previous = 0;
  std::ptrdiff_t wins = 0;
  auto* streak = streaks_.begin();
  while (winner.time < until && count < block_.size()) {
    Cursor& cursor = cursors[winner.stream];
    if (HasRuns && !cursor.runs.empty() && cursor.runs.front().events.data() == cursor.next) {
      const Run& run = cursor.runs.front();
      cursor.runs = cursor.runs.subspan(1);
      if (!may_pass_on(run, winner.stream, until)) continue;
      block_[count++] = &run.header;
      cursor.next += run.events.size();
    } else if (cursor.next != cursor.end) {
      const Event* const event = cursor.next;
      if (!HasRuns && wins >= kWinsForStreak && finds_streaks_) {
        if (streak == streaks_.end()) break;
        cursor.next = end_of_streak(winner.stream, until);
        streak->kind = EventKind::streak;
        streak->streak = {event, cursor.next};
        block_[count++] = &*streak++;
        // After a long streak, the next is likely to be long too.
        if (cursor.next - event < kWinsForStreak) wins = 0;
      } else {
        block_[count++] = event;
        prefetch_after(event);
        cursor.next = event + 1;
        wins = (wins + 1) * (winner.stream == previous ? 1 : 0);
        previous = winner.stream;
      }
    } else if (count == 0) {
      refill(winner.stream);
    } else {
      break;  // the block still points into this stream's batch
    }
    winner.time = cursor.time();
    for (size_t node = (winner.stream + leaves) / 2; node > 0; node /= 2) {
      if (tree[node].time < winner.time) std::swap(tree[node], winner);
    }
  }
  tree[0] = winner;
  return count;
}

// Two instances can both hold a thread's events. Each kind is taken from the first that had it.
bool Merge::is_duplicate(const Event& event) {
  if (event.kind == EventKind::gap) return false;
  std::array<u64, 2> key{u64{event.thread} << 8 | static_cast<u8>(event.kind), 0};
  if (event.kind == EventKind::detail) key[1] = static_cast<u8>(event.detail.kind);
  if (event.kind == EventKind::mark) key[1] = event.value;
  if (event.kind == EventKind::raw) key[1] = event.raw.format->id;
  if (event.kind == EventKind::sched_switch) key[1] = event.sched_switch.to;
  if (event.kind == EventKind::sched_wake) key[1] = event.wake.thread;
  const u32 number = seen_.find(key.data());
  if (number != FlatIndex::kAbsent) return seen_in_instance_[number] != event.instance;
  if (seen_.size() < limits::kThreads) {
    seen_.add(key.data());
    seen_in_instance_.push_back(event.instance);
  }
  return false;
}

std::span<const Event* const> Merge::next(u64 until) {
  finished_.clear();
  while (true) {
    const auto events =
        std::span(block_).first(guard_ ? fill_block<true>(until) : fill_block<false>(until));
    if (!has_instances_ || events.empty()) return events;
    const auto end = std::remove_if(events.begin(), events.end(),
                                    [this](const Event* event) { return is_duplicate(*event); });
    if (end != events.begin()) return {events.begin(), end};
  }
}

}  // namespace kvmscope
