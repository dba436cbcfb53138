#include "analysis/stream/bundle.hpp"

namespace kvmscope {

void Bundle::fill(Batch& merged) {
  constexpr size_t kEventsInABatch = 4096;
  const auto refill = [&](size_t stream) {
    Batch& batch = batches_[stream];
    batch.fill(*streams_[stream], options_);
    merged.cover(batch);
    return Interleaver<Event>::Input(batch.events(), batch.horizon());
  };
  merged.clear();
  if (!std::exchange(has_begun_, true)) {
    std::vector<Interleaver<Event>::Input> inputs(streams_.size());
    for (size_t stream = 0; stream < inputs.size(); ++stream) inputs[stream] = refill(stream);
    order_.start(std::move(inputs));
  }
  while (order_.horizon() != kNever && merged.events().size() < kEventsInABatch) {
    merged.append(kEventsInABatch - merged.events().size(),
                  [&](std::span<Event> room) { return order_.take(room, kNever, refill); });
  }
  merged.set_horizon(order_.horizon());
  if (merged.horizon() == kNever) batches_.clear();
}

}  // namespace kvmscope
