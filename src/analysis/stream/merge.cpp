#include "analysis/stream/merge.hpp"

#include <algorithm>

#include "analysis/stream/bundle.hpp"
#include "base/limits.hpp"

namespace kvmscope {
namespace {

// Two workers read, decode and merge faster than one thread analyses. The number must not depend on
// theirs, since it decides the order of events with equal times.
constexpr size_t kBundles = 2;
constexpr size_t kMostUnbundled = 8;
// These keep the analysis busy while the stream reads, which saves a fifth of the time on
// perf.data.
constexpr size_t kBatchesForABurst = 32;

std::vector<BatchPool::Filler> fillers_of(const Source& source, const Decoder& decoder,
                                          bool keep_raw) {
  const std::span streams(source.streams);
  // Large batches save locking; all of them together should stay in the processor's cache.
  const size_t budget =
      std::clamp<size_t>(4 * kMiB / std::max<size_t>(streams.size(), 1), 16 * kKiB, 256 * kKiB);
  Batch::Options options{&decoder, budget, keep_raw};
  std::vector<BatchPool::Filler> fillers;
  // A bundle reads on until its batch is full, which a live stream may never allow.
  if (streams.size() <= kMostUnbundled || keep_raw || source.info.is_live) {
    const size_t ahead = streams.size() <= 4 ? 7 : streams.size() <= 16 ? 3 : 1;
    for (const auto& stream : streams) {
      fillers.push_back({[&own = *stream, options](Batch& batch) { batch.fill(own, options); },
                         stream->reads_in_bursts ? kBatchesForABurst : ahead});
    }
    return fillers;
  }
  options.budget /= 4;  // within a bundle, nothing is locked
  const size_t share = (streams.size() + kBundles - 1) / kBundles;
  for (size_t first = 0; first < streams.size(); first += share) {
    const auto own = streams.subspan(first, std::min(share, streams.size() - first));
    const auto bundle = std::make_shared<Bundle>(own, options);
    fillers.push_back({[bundle](Batch& batch) { bundle->fill(batch); }, 7});
  }
  return fillers;
}

}  // namespace

Merge::Merge(Source& source, const Decoder& decoder, unsigned workers, bool keep_raw)
    : pool_(fillers_of(source, decoder, keep_raw), workers),
      held_(pool_.size()),
      end_(source.info.end.value_or(0)),
      // Our own recorder puts each kind of event into one instance.
      may_have_duplicates_(source.info.instances > 1 && !source.info.has_all_switches) {
  std::vector<Interleaver<Event>::Input> inputs(held_.size());
  for (size_t stream = 0; stream < held_.size(); ++stream) {
    inputs[stream] = refill(stream);
    first_time_ = std::min(first_time_, held_[stream]->first_time());
  }
  order_.start(std::move(inputs));
  start_ = std::min(source.info.start.value_or(kNever), first_time_);
  if (start_ == kNever) start_ = 0;
}

Interleaver<Event>::Input Merge::refill(size_t stream) {
  held_[stream].reset();
  held_[stream] = pool_.take(stream);
  const Batch& batch = *held_[stream];
  end_ = std::max(end_, batch.last_time());
  for (const Warning& warning : batch.warnings()) add_if_new(warnings_, warning);
  return Interleaver<Event>::Input(batch.events(), batch.horizon());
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
    const auto events =
        order_.take<const Event*>(block_, until, [this](size_t stream) { return refill(stream); });
    if (!may_have_duplicates_ || events.empty()) return events;
    const auto end = std::remove_if(events.begin(), events.end(),
                                    [this](const Event* event) { return is_duplicate(*event); });
    if (end != events.begin()) return {events.begin(), end};
  }
}

}  // namespace kvmscope
