#include "analysis/stream/merge.hpp"

#include <algorithm>

#include "base/limits.hpp"

namespace kvmscope {
namespace {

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

Merge::Merge(Source& source, const Decoder& decoder, unsigned workers, bool keep_raw)
    : pool_(source.streams, {&decoder, batch_budget(source.streams.size()), keep_raw},
            std::min(workers, static_cast<unsigned>(source.streams.size()))),
      held_(source.streams.size()),
      cursors_(std::bit_ceil(source.streams.size())),
      tree_(cursors_.size()),
      end_(source.info.end.value_or(0)),
      // Our own recorder puts each kind of event into one instance.
      may_have_duplicates_(source.info.instances > 1 && !source.info.has_all_switches) {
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
  held_[stream].reset();
  held_[stream] = pool_.take(stream);
  const Batch& batch = *held_[stream];
  const auto events = batch.events();
  cursors_[stream] = {events.data(), events.data() + events.size(), batch.horizon()};
  end_ = std::max(end_, batch.last_time());
  for (const Warning& warning : batch.warnings()) {
    const auto same_kind = [&](const Warning& known) { return known.kind == warning.kind; };
    if (std::none_of(warnings_.begin(), warnings_.end(), same_kind)) warnings_.push_back(warning);
  }
  return batch;
}

size_t Merge::fill_block(u64 until) {
  const size_t leaves = cursors_.size();
  Contender* const tree = tree_.data();
  Cursor* const cursors = cursors_.data();
  Contender winner = tree[0];
  size_t count = 0;
  while (winner.time < until && count < block_.size()) {
    Cursor& cursor = cursors[winner.stream];
    if (cursor.next != cursor.end) {
      prefetch_after(cursor.next);
      block_[count++] = cursor.next++;
    } else if (count == 0) {
      refill(winner.stream);
    } else {
      break;  // the block still points into this stream's batch
    }
    winner.time = cursor.time();
    const u64 stream = winner.stream;
    const size_t parent = (stream + leaves) / 2;
    for (size_t node = parent; node > 0; node /= 2) {
      if (tree[node].time < winner.time) std::swap(tree[node], winner);
    }
    if (winner.stream != stream || cursor.end - cursor.next < 2) continue;
    // A CPU's events come in bursts, within which the tree need not be asked. That saves 2% of a
    // report's instructions for one busy vCPU, and costs 1% where CPUs keep taking turns.
    u64 rival = until - 1;
    for (size_t node = parent; node > 0; node /= 2) rival = std::min(rival, tree[node].time);
    const Event* next = cursor.next;
    const Event* const last =
        next + std::min(static_cast<size_t>(cursor.end - next) - 1, block_.size() - count);
    for (; next != last && std::max(next[0].time, next[1].time) <= rival; ++next) {
      prefetch_after(next);
      block_[count++] = next;
    }
    cursor.next = next;
    winner.time = cursor.time();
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
  while (true) {
    const auto events = std::span(block_).first(fill_block(until));
    if (!may_have_duplicates_ || events.empty()) return events;
    const auto end = std::remove_if(events.begin(), events.end(),
                                    [this](const Event* event) { return is_duplicate(*event); });
    if (end != events.begin()) return {events.begin(), end};
  }
}

}  // namespace kvmscope
