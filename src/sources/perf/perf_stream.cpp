#include "sources/perf/perf_stream.hpp"

#include <algorithm>

namespace kvmscope {
namespace {

constexpr size_t kSampleBlockSize = 128 * kKiB;
constexpr size_t kRecordsAtOnce = 256;
// A round holds at most one ring of each CPU, which by default is 40,000 samples. Many more suggest
// a file without marks, for which a survey's horizons save memory.
constexpr size_t kMostForEachCpu = 250'000;

}  // namespace

PerfStream::PerfStream(const PerfFile& file, std::optional<u16> period_id,
                       std::optional<PerfSurvey> survey)
    : records_(file.records()),
      samples_(file.samples),
      swap_(file.swap),
      period_id_(period_id),
      survey_(std::move(survey)),
      tasks_(survey_ ? std::move(survey_->tasks) : PerfTasks()) {
  reads_in_bursts = true;
}

PerfStream::Queue& PerfStream::queue_of(u16 cpu) {
  if (cpu >= queue_by_cpu_.size()) queue_by_cpu_.resize(cpu + size_t{1});
  if (queue_by_cpu_[cpu] == 0) {
    queues_.emplace_back();
    queue_by_cpu_[cpu] = static_cast<u32>(queues_.size());
  }
  return queues_[queue_by_cpu_[cpu] - 1];
}

void PerfStream::keep(const PerfSample& sample, Bytes data) {
  const size_t size = sizeof(PerfIds) + data.size();
  if (blocks_.empty() || blocks_.back().used + size > kSampleBlockSize) {
    if (spare_blocks_.empty()) spare_blocks_.emplace_back(kSampleBlockSize);
    blocks_.push_back({std::move(spare_blocks_.back())});
    spare_blocks_.pop_back();
  }
  Block& block = blocks_.back();
  u8* copy = &block.bytes[block.used + sizeof(PerfIds)];
  std::memcpy(copy - sizeof(PerfIds), &sample.ids, sizeof(PerfIds));
  std::memcpy(copy, data.data(), data.size());
  block.used += size;
  block.latest = std::max(block.latest, sample.time);
  Queue& queue = queue_of(sample.cpu);
  if (sample.time < std::exchange(queue.last_time, sample.time)) queue.is_sorted = false;
  ++pending_;
  queue.records.push_back({sample.time, load<u32>(&data[4], swap_), sample.cpu,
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

// As keep(), for at most `most` samples that need no new block and are in order on one CPU. Returns
// their number.
size_t PerfStream::keep_successors(PerfSample& latest, Bytes& following, size_t most) {
  Block& block = blocks_.back();
  u8* copy = block.bytes.data() + block.used;
  const u16 cpu = latest.cpu;
  std::array<Record, kRecordsAtOnce> kept;
  Record* out = kept.data();
  const size_t room = (kSampleBlockSize - block.used) / (sizeof(PerfIds) + PerfSamples::kMostRaw);
  most = std::min({most, kept.size(), room});
  samples_.take_successors(latest, following, most, [&](u64 time, const u8* ids, Bytes raw) {
    std::memcpy(copy, ids, sizeof(PerfIds));
    copy += sizeof(PerfIds);
    // A copy of a fixed size is a few instructions.
    std::memcpy(copy, raw.data(), PerfSamples::kMostRaw);
    *out++ = {time, load<u32>(&raw[4]),          cpu, load<u16>(raw.data()),
              copy, static_cast<u32>(raw.size())};
    copy += raw.size();
  });
  Queue& queue = queue_of(cpu);
  queue.records.insert(queue.records.end(), kept.data(), out);
  queue.last_time = latest.time;
  const auto count = static_cast<size_t>(out - kept.data());
  pending_ += count;
  block.used = static_cast<size_t>(copy - block.bytes.data());
  block.latest = std::max(block.latest, latest.time);
  return count;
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
  if (pending_ > limits::kUnsortedEvents) {
    fail("over {} samples are out of order at once. Sort them with perf inject, or use perf script",
         limits::kUnsortedEvents);
  }
}

// A round began after the latest sample of the round before, and after that of its own first ring.
void PerfStream::read_round() {
  u64 began_after = latest_read_;
  std::optional<u16> first_cpu;
  const auto on_sample = [&](Bytes body, Bytes& following) {
    PerfSample sample;
    if (!samples_.read(body, sample)) throw NeedsSurvey();
    if (sample.raw.empty()) return true;
    if (is_far_before(sample.time, queue_of(sample.cpu).last_time) || sample.time < horizon_ ||
        pending_ > std::min(kMostForEachCpu * queues_.size(), limits::kUnsortedEvents))
      throw NeedsSurvey();
    keep(sample);
    keep_successors(sample, following, kMostForEachCpu);
    latest_read_ = std::max(latest_read_, sample.time);
    first_cpu = first_cpu.value_or(sample.cpu) == sample.cpu ? sample.cpu : kUnseenCpu;
    if (first_cpu == sample.cpu) began_after = latest_read_;
    return true;
  };
  const auto on_other = [&](const PerfRecord& record) {
    if (record.shows_loss() || record.is_impossible()) throw NeedsSurvey();
    if (PerfTasks::is_about_tasks(record)) {
      const u64 time = samples_.read_trailer(record.body).time;
      if (delivered_ > 0 && time <= last_delivered_) throw NeedsSurvey();
      tasks_.add(time, record);
    }
    return record.type != perf::kFinishedRound;
  };
  const bool has_ended = records_.visit(on_sample, on_other);
  if (!records_.damage().empty()) throw NeedsSurvey();
  // The kernel takes a sample's time a moment before perf can see the sample.
  horizon_ = has_ended ? kNever : began_after - std::min(began_after, 10 * kMillisecond);
}

void PerfStream::refill() {
  for (size_t i = 0; i < queues_.size(); ++i) {
    std::vector<Record>& records = queues_[i].records;
    records.erase(records.begin(), records.end() - order_.left_of(i));
  }
  for (; !blocks_.empty() && blocks_.front().latest <= horizon_; blocks_.pop_front())
    spare_blocks_.push_back(std::move(blocks_.front().bytes));
  // That moves all that is pending, so it waits until that has grown by half.
  const size_t enough = pending_ + pending_ / 2;
  do {
    survey_ ? read_slice() : read_round();
  } while (pending_ <= enough && horizon_ != kNever);
  std::vector<Interleaver<Record>::Input> inputs;
  inputs.reserve(queues_.size());
  for (Queue& queue : queues_) {
    if (!std::exchange(queue.is_sorted, true)) {
      std::ranges::stable_sort(queue.records, {}, &Record::time);
      queue.last_time = queue.records.back().time;
    }
    inputs.emplace_back(queue.records);
  }
  order_.start(std::move(inputs));
}

// A time that sets the file's first or last sample far apart may be damaged.
void PerfStream::check_edges(std::span<const Record> ready) {
  for (size_t i = 0; i < ready.size(); i = i < 2 ? i + 1 : std::max(i + 1, ready.size() - 2)) {
    last_step_ = ready[i].time - std::exchange(last_delivered_, ready[i].time);
    if (delivered_ + i == 1 && last_step_ > PerfSurvey::kEdgePause) throw NeedsSurvey();
  }
  delivered_ += ready.size();
  if (horizon_ == kNever && pending_ == 0 && last_step_ > PerfSurvey::kEdgePause)
    throw NeedsSurvey();
}

void PerfStream::deliver(std::span<const Record> ready, RecordSink& sink) {
  while (!ready.empty()) {
    PerfIds ids;
    std::memcpy(static_cast<void*>(&ids), ready.front().data - sizeof ids, sizeof ids);
    tasks_.tell_news_before(ready.front(), ids, sink);
    const size_t count = tasks_.count_without_news(ready);
    sink.add_records(ready.first(count));
    ready = ready.subspan(count);
  }
}

u64 PerfStream::read(RecordSink& sink, size_t /*budget*/) {
  if (order_.horizon() > horizon_) refill();
  std::array<Record, kRecordsAtOnce> block;
  // The queues' horizons are kNever, so none is ever refilled here.
  const auto ready = order_.take<Record>(block, saturating_add(horizon_, 1), [](size_t /*queue*/) {
    return Interleaver<Record>::Input();
  });
  pending_ -= ready.size();
  if (!survey_) check_edges(ready);
  deliver(ready, sink);
  return std::min(order_.horizon(), horizon_);
}

}  // namespace kvmscope
