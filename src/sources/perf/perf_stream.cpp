#include "sources/perf/perf_stream.hpp"

#include <algorithm>

#include "base/limits.hpp"

namespace kvmscope {
namespace {

constexpr size_t kSampleBlockSize = 128 * kKiB;

constexpr auto kEarlier = [](const Record& left, const Record& right) {
  return left.time < right.time;
};

}  // namespace

PerfStream::PerfStream(PerfRecords records, PerfSamples samples, bool swap,
                       std::vector<Slice> slices, size_t stream_count, Edits edits)
    : records_(std::move(records)),
      samples_(std::move(samples)),
      swap_(swap),
      slices_(std::move(slices)),
      stream_count_(stream_count),
      edits_(std::move(edits)) {
  for (size_t i = slices_.size(); i-- > 1;)
    slices_[i - 1].earliest = std::min(slices_[i - 1].earliest, slices_[i].earliest);
}

void PerfStream::add_block() {
  if (spare_blocks_.empty()) spare_blocks_.emplace_back(kSampleBlockSize + PerfSamples::kMostRaw);
  blocks_.push_back({std::move(spare_blocks_.back())});
  spare_blocks_.pop_back();
}

void PerfStream::read_slice() {
  if (next_slice_ >= slices_.size()) return;
  if (stream_count_ > 1) records_.jump(slices_[next_slice_].start, slices_[next_slice_].end);
  if (!edits_.is_empty()) return read_slice_with_edits();
  const size_t full = pending_.size() + kSamplesPerSlice;
  const auto keep = [&](Bytes body, Bytes& following) {
    PerfSample sample;
    if (!samples_.read(body, sample) || sample.raw.empty()) return true;
    keep_copy(sample, sample.raw);
    keep_successors(sample, following, full - pending_.size());
    return pending_.size() != full;
  };
  records_.visit(keep, [](const PerfRecord& /*other*/) {});
}

// As keep_copy(), for at most `most` samples that need no new block and begin no new run.
void PerfStream::keep_successors(PerfSample& latest, Bytes& following, size_t most) {
  Block& block = blocks_.back();
  u8* copy = block.bytes.data() + block.used;
  const u8* const end = block.bytes.data() + kSampleBlockSize;
  const u16 cpu = latest.cpu;
  std::array<Record, 256> kept;
  Record* out = kept.data();
  const Record* const full = out + std::min(most, kept.size());
  samples_.take_successors(latest, following, [&](u64 time, Bytes raw) {
    if (out == full || copy >= end) return false;
    // A copy of a fixed size is a few instructions, and the block has room for the excess.
    std::memcpy(copy, raw.data(), PerfSamples::kMostRaw);
    *out++ = {time, load<u32>(&raw[4]),          cpu, load<u16>(raw.data()),
              copy, static_cast<u32>(raw.size())};
    copy += raw.size();
    return true;
  });
  pending_.insert(pending_.end(), kept.data(), out);
  block.used = static_cast<size_t>(copy - block.bytes.data());
  block.latest = std::max(block.latest, latest.time);
}

void PerfStream::keep_copy(const PerfSample& sample, Bytes data) {
  if (blocks_.empty() || blocks_.back().used + data.size() > kSampleBlockSize) add_block();
  Block& block = blocks_.back();
  u8* copy = &block.bytes[block.used];
  std::memcpy(copy, data.data(), data.size());
  block.used += data.size();
  block.latest = std::max(block.latest, sample.time);
  if (pending_.empty() || sample.time < pending_.back().time)
    run_starts_.push_back(pending_.size());
  pending_.push_back({sample.time, load<u32>(&data[4], swap_), sample.cpu,
                      load<u16>(data.data(), swap_), copy, static_cast<u32>(data.size())});
}

// This is apart from read_slice(), so that ordinary files pay nothing for it.
void PerfStream::read_slice_with_edits() {
  size_t count = 0;
  const auto keep = [&](Bytes body, Bytes& /*following*/) {
    const auto sample = samples_.read_any_layout(body);
    if (!sample || sample->raw.empty()) return true;
    if (!edits_.wild.contains({sample->time, sample->cpu})) {
      keep_copy(*sample, sample->raw);
      if (edits_.period_id && sample->period != 0) {
        // The made-up record has the sample's common fields, and the file's byte order.
        ByteWriter record;
        record.put<u16>(swap_ ? __builtin_bswap16(*edits_.period_id) : *edits_.period_id);
        record.append(sample->raw.subspan(2, 6));
        record.put<u64>(swap_ ? __builtin_bswap64(sample->period) : sample->period);
        keep_copy(*sample, record.bytes());
      }
    }
    return ++count < kSamplesPerSlice;
  };
  records_.visit(keep, [](const PerfRecord& /*other*/) {});
}

// Merges neighbouring runs until there is one. Equal times keep the file's order. With
// std::stable_sort, which does not know the runs, a report runs 33% more instructions.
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

void PerfStream::refill() {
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
    read_slice();
    ++next_slice_;
    if (pending_.size() > limits::kUnsortedEvents / stream_count_) {
      fail(
          "over {} samples are out of order at once. Sort them with perf inject, or use perf "
          "script",
          limits::kUnsortedEvents);
    }
  } while (pending_.size() < enough && horizon() != kNever);
  sort_pending();
  const Record last_ready{horizon(), 0, 0, 0, nullptr, 0};
  ready_count_ = static_cast<size_t>(
      std::upper_bound(pending_.begin(), pending_.end(), last_ready, kEarlier) - pending_.begin());
}

u64 PerfStream::read(RecordSink& sink, size_t budget) {
  if (delivered_ == ready_count_) refill();
  const size_t count = std::min(ready_count_ - delivered_, budget / 64 + 1);
  sink.add_records(std::span(pending_).subspan(delivered_, count));
  delivered_ += count;
  return delivered_ < ready_count_ ? pending_[delivered_].time : horizon();
}

}  // namespace kvmscope
