#include "sources/perf/perf_stream.hpp"

#include <algorithm>

namespace kvmscope {
namespace {

constexpr size_t kSampleBlockSize = 128 * kKiB;
// A single pass holds two rounds, which is about 100 MiB at this size. A survey's horizons are
// closer, and need no marks.
constexpr size_t kMostInTwoRounds = 1 << 20;

constexpr auto kEarlier = [](const Record& left, const Record& right) {
  return left.time < right.time;
};

}  // namespace

PerfStream::PerfStream(const PerfFile& file, std::optional<u16> period_id,
                       std::optional<PerfSurvey> survey)
    : records_(file.records()),
      samples_(file.samples),
      swap_(file.swap),
      period_id_(period_id),
      survey_(std::move(survey)),
      tasks_(survey_ ? std::move(survey_->tasks) : PerfTasks()) {}

void PerfStream::keep(const PerfSample& sample, Bytes data) {
  const size_t size = sizeof(PerfIds) + data.size();
  if (blocks_.empty() || blocks_.back().used + size > kSampleBlockSize) {
    if (spare_blocks_.empty())
      spare_blocks_.emplace_back(kSampleBlockSize + sizeof(PerfIds) + PerfSamples::kMostRaw);
    blocks_.push_back({std::move(spare_blocks_.back())});
    spare_blocks_.pop_back();
  }
  Block& block = blocks_.back();
  u8* copy = &block.bytes[block.used + sizeof(PerfIds)];
  std::memcpy(copy - sizeof(PerfIds), &sample.ids, sizeof(PerfIds));
  std::memcpy(copy, data.data(), data.size());
  block.used += size;
  block.latest = std::max(block.latest, sample.time);
  if (pending_.empty() || sample.time < pending_.back().time)
    run_starts_.push_back(pending_.size());
  pending_.push_back({sample.time, load<u32>(&data[4], swap_), sample.cpu,
                      load<u16>(data.data(), swap_), copy, static_cast<u32>(data.size())});
}

void PerfStream::keep(const PerfSample& sample) {
  keep(sample, sample.raw);
  if (!period_id_ || sample.period == 0) return;
  // The made-up record has the sample's common fields, and the file's byte order.
  ByteWriter record;
  record.put<u16>(swap_ ? __builtin_bswap16(*period_id_) : *period_id_);
  record.append(sample.raw.subspan(2, 6));
  record.put<u64>(swap_ ? __builtin_bswap64(sample.period) : sample.period);
  keep(sample, record.bytes());
}

// As keep(), for at most `most` samples that need no new block and begin no new run. Returns their
// number.
size_t PerfStream::keep_successors(PerfSample& latest, Bytes& following, size_t most) {
  Block& block = blocks_.back();
  u8* copy = block.bytes.data() + block.used;
  const u8* const end = block.bytes.data() + kSampleBlockSize;
  const u16 cpu = latest.cpu;
  std::array<Record, 256> kept;
  Record* out = kept.data();
  const Record* const full = out + std::min(most, kept.size());
  samples_.take_successors(latest, following, [&](u64 time, const u8* ids, Bytes raw) {
    if (out == full || copy >= end) return false;
    std::memcpy(copy, ids, sizeof(PerfIds));
    copy += sizeof(PerfIds);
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
  return static_cast<size_t>(out - kept.data());
}

void PerfStream::read_slice() {
  size_t left = PerfSurvey::kSamplesPerSlice;
  const auto on_sample = [&](Bytes body, Bytes& following) {
    PerfSample sample;
    if (!samples_.read(body, sample) || sample.raw.empty()) return true;
    --left;
    if (!survey_->wild.contains({sample.time, sample.cpu})) keep(sample);
    if (survey_->wild.empty()) left -= keep_successors(sample, following, left);
    return left > 0;
  };
  records_.visit(on_sample, [](const PerfRecord& /*other*/) { return true; });
  horizon_ = ++slices_read_ < survey_->horizons.size() ? survey_->horizons[slices_read_] : kNever;
  if (pending_.size() > limits::kUnsortedEvents) {
    fail("over {} samples are out of order at once. Sort them with perf inject, or use perf script",
         limits::kUnsortedEvents);
  }
}

void PerfStream::read_round() {
  const u64 latest_before = latest_;
  const auto on_sample = [&](Bytes body, Bytes& following) {
    PerfSample sample;
    if (!samples_.read(body, sample)) throw NeedsSurvey();
    if (sample.raw.empty()) return true;
    if (sample.cpu >= last_on_cpu_.size()) last_on_cpu_.resize(sample.cpu + size_t{1});
    if (sample.time < horizon_ || is_far_before(sample.time, last_on_cpu_[sample.cpu]) ||
        pending_.size() > kMostInTwoRounds)
      throw NeedsSurvey();
    keep(sample);
    keep_successors(sample, following, kMostInTwoRounds);
    latest_ = std::max(latest_, last_on_cpu_[sample.cpu] = sample.time);
    return true;
  };
  const auto on_other = [&](const PerfRecord& record) {
    if (record.shows_loss() || record.is_impossible()) throw NeedsSurvey();
    if (PerfTasks::is_about_tasks(record)) {
      const u64 time = samples_.read_trailer(record.body).time;
      if (earlier_count_ > 0 && time <= last_ready_) throw NeedsSurvey();
      tasks_.add(time, record);
    }
    return record.type != perf::kFinishedRound;
  };
  const bool has_ended = records_.visit(on_sample, on_other);
  if (!records_.damage().empty()) throw NeedsSurvey();
  // The kernel takes a sample's time a moment before perf can see the sample.
  horizon_ = has_ended ? kNever : latest_before - std::min(latest_before, kMillisecond);
}

// A time that sets the file's first or last sample far apart may be damaged.
void PerfStream::check_edges() {
  const auto ready = std::span(pending_).first(ready_count_);
  for (size_t i = 0; i < ready.size(); i = i < 2 ? i + 1 : std::max(i + 1, ready.size() - 2)) {
    last_step_ = ready[i].time - std::exchange(last_ready_, ready[i].time);
    if (earlier_count_ + i == 1 && last_step_ > PerfSurvey::kEdgePause) throw NeedsSurvey();
  }
  earlier_count_ += ready.size();
  if (horizon_ == kNever && last_step_ > PerfSurvey::kEdgePause) throw NeedsSurvey();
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
  // Sorting moves all that is pending, so it waits until that has grown by half.
  const size_t enough = pending_.size() + pending_.size() / 2;
  do {
    survey_ ? read_slice() : read_round();
  } while (pending_.size() <= enough && horizon_ != kNever);
  sort_pending();
  const Record last_ready{horizon_, 0, 0, 0, nullptr, 0};
  ready_count_ = static_cast<size_t>(std::ranges::upper_bound(pending_, last_ready, kEarlier) -
                                     pending_.begin());
  if (!survey_) check_edges();
}

u64 PerfStream::read(RecordSink& sink, size_t budget) {
  if (delivered_ == ready_count_) refill();
  const size_t count = std::min(ready_count_ - delivered_, budget / 64 + 1);
  auto records = std::span(pending_).subspan(std::exchange(delivered_, delivered_ + count), count);
  while (!records.empty()) {
    const Record& first = records.front();
    tasks_.tell_news_before(first, {load<u32>(first.data - 8), load<u32>(first.data - 4)}, sink);
    const auto end = std::find_if(records.begin() + 1, records.end(), [this](const Record& one) {
      return tasks_.has_news_before(one);
    });
    sink.add_records({records.begin(), end});
    records = {end, records.end()};
  }
  return delivered_ < ready_count_ ? pending_[delivered_].time : horizon_;
}

}  // namespace kvmscope
