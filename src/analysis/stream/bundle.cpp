#include "analysis/stream/bundle.hpp"

namespace kvmscope {

void Bundle::fill(Batch& merged) {
  constexpr size_t kEventsInABatch = 4096;
  const auto refill = [&](size_t stream) {
    Batch& batch = batches_[stream];
    batch.fill(*streams_[stream], options_);
    merged.cover(batch);
    return Interleaver<Event>::Input{batch.events(), batch.horizon()};
  };
  merged.clear();
  if (!std::exchange(has_begun_, true)) {
    std::vector<Interleaver<Event>::Input> inputs(streams_.size());
    for (size_t stream = 0; stream < inputs.size(); ++stream) inputs[stream] = refill(stream);
    order_.start(std::move(inputs));
  }
  std::array<const Event*, 256> block{};
  do {
    const auto events = order_.take(block, kNever, refill);
    merged.append(events, order_.horizon());
  } while (merged.horizon() != kNever && merged.events().size() < kEventsInABatch);
  if (merged.horizon() == kNever) batches_.clear();
}

}  // namespace kvmscope
