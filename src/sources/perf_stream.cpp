#include "sources/perf_stream.hpp"

#include <algorithm>

#include "base/limits.hpp"

namespace kvmscope {
namespace {

constexpr size_t kBlockSize = 128 * kKiB;

constexpr auto kEarlier = [](const Record& left, const Record& right) {
  return left.time < right.time;
};

}  // namespace

PerfStream::PerfStream(PerfRecords records, PerfSamples samples, bool swap,
                       std::vector<u64> earliest)
    : records_(std::move(records)),
      samples_(std::move(samples)),
      swap_(swap),
      horizons_(std::move(earliest)) {
  for (size_t i = horizons_.size(); i-- > 1;)
    horizons_[i - 1] = std::min(horizons_[i - 1], horizons_[i]);
}

inline void PerfStream::keep(const PerfSample& sample) {
  if (blocks_.empty() || blocks_.back().used + sample.raw.size() > kBlockSize) {
    if (spare_blocks_.empty()) spare_blocks_.emplace_back(kBlockSize);
    blocks_.push_back({std::move(spare_blocks_.back())});
    spare_blocks_.pop_back();
  }
  Block& block = blocks_.back();
  u8* data = &block.bytes[block.used];
  std::memcpy(data, sample.raw.data(), sample.raw.size());
  block.used += sample.raw.size();
  block.latest = std::max(block.latest, sample.time);
  if (pending_.empty() || sample.time < pending_.back().time)
    run_starts_.push_back(pending_.size());
  pending_.push_back({sample.time, data, static_cast<u32>(sample.raw.size()),
                      load<u32>(data + 4, swap_), load<u16>(data, swap_), sample.cpu});
}

// Merges neighbouring runs until there is one. Equal times keep the file's order.
void PerfStream::sort_pending() {
  while (run_starts_.size() > 1) {
    scratch_.resize(pending_.size());
    const size_t runs = run_starts_.size();
    const auto start = [&](size_t run) {
      return pending_.data() + (run < runs ? run_starts_[run] : pending_.size());
    };
    for (size_t run = 0; run < runs; run += 2) {
      std::merge(start(run), start(run + 1), start(run + 1), start(run + 2),
                 scratch_.data() + run_starts_[run], kEarlier);
      run_starts_[run / 2] = run_starts_[run];
    }
    run_starts_.resize((runs + 1) / 2);
    pending_.swap(scratch_);
  }
}

void PerfStream::read_ahead() {
  pending_.erase(pending_.begin(),
                 pending_.begin() + static_cast<std::ptrdiff_t>(std::exchange(delivered_, 0)));
  while (!blocks_.empty() && (pending_.empty() || blocks_.front().latest < pending_.front().time)) {
    spare_blocks_.push_back(std::move(blocks_.front().bytes));
    blocks_.pop_front();
  }
  run_starts_.assign(pending_.empty() ? 0 : 1, 0);
  // Sorting moves all that is pending, so it waits until that has doubled.
  const size_t enough = 2 * pending_.size();
  do {
    for (size_t count = 0; count < kSamplesPerSlice;) {
      const auto record = records_.next();
      if (!record) break;
      const auto sample =
          record->type == perf::kSample ? samples_.read(record->body) : std::nullopt;
      if (!sample || sample->raw.empty()) continue;
      keep(*sample);
      ++count;
    }
    ++slice_;
    if (pending_.size() > limits::kUnsortedEvents) {
      fail(
          "over {} samples are out of order at once. Sort them with perf inject, or use perf "
          "script",
          limits::kUnsortedEvents);
    }
  } while (pending_.size() < enough && horizon() != kNever);
  sort_pending();
  const Record last_final{horizon(), nullptr, 0, 0, 0, 0};
  final_count_ = static_cast<size_t>(
      std::upper_bound(pending_.begin(), pending_.end(), last_final, kEarlier) - pending_.begin());
}

u64 PerfStream::read(RecordSink& sink, size_t budget) {
  if (delivered_ == final_count_) read_ahead();
  const size_t count = std::min(final_count_ - delivered_, budget / 64 + 1);
  sink.add_records(std::span(pending_).subspan(delivered_, count));
  delivered_ += count;
  return delivered_ < final_count_ ? pending_[delivered_].time : horizon();
}

}  // namespace kvmscope
