#include "analysis/stream/batch.hpp"

#include <algorithm>

namespace kvmscope {

void Batch::clear() {
  size_ = records_ = 0;
  first_time_ = kNever;
  last_time_ = 0;
  raw_.clear();
  warnings_.clear();
}

void Batch::cover(const Batch& other) {
  first_time_ = std::min(first_time_, other.first_time_);
  last_time_ = std::max(last_time_, other.last_time_);
  for (const Warning& warning : other.warnings_) add_warning(warning);
}

void Batch::fill(RecordStream& stream, const Options& options) {
  constexpr size_t kLargeRecord = 128;  // so that one full read of plain pages is enough
  options_ = options;
  instance_ = stream.instance;
  wanted_from_ = stream.wanted_from;
  clear();
  do {
    horizon_ = stream.read(*this, options.budget);
  } while (horizon_ != kNever && !stream.is_live && records_ * kLargeRecord < options.budget);
  if (!options.keep_raw) return;
  for (Event& event : std::span(events_.data(), size_)) {
    if (event.kind == EventKind::raw) event.raw.data = raw_.data() + event.raw.offset;
  }
}

Event* Batch::room_for(size_t count) {
  if (events_.size() < size_ + count) {
    // Many streams have small batches, so those grow sparingly. Letting a large one double saves a
    // tenth of the instructions for a file with few, large chunks.
    constexpr size_t kLarge = 8192;
    if (events_.capacity() < size_ + count && size_ < kLarge)
      events_.reserve((size_ + count) * 5 / 4);
    events_.resize(size_ + count);
  }
  return events_.data() + size_;
}

void Batch::keep_raw(const Record& record, Event& event) {
  event.kind = EventKind::raw;
  event.raw = {options_.decoder->format_of(record), raw_.size(), nullptr, record.size};
  raw_.insert(raw_.end(), record.data, record.data + record.size);
}

void Batch::mark_damaged(const Record& record, Event& event) {
  event.kind = EventKind::gap;
  event.gap = {saturating_add(record.time, 1), 0, Gap::Cause::damaged};
  if (warnings_.empty())
    add_warning(
        {"damaged", fmt::format("CPU {}: an event is too short or has no format", record.cpu)});
}

// Returns the end of the events that it wrote at `out`.
template <bool KeepsRaw>
Event* Batch::decode(std::span<const Record> records, Event* out) {
  const Decoder& decoder = *options_.decoder;
  const auto start = [instance = instance_](Event& event, const Record& record) -> Event& {
    static_assert(offsetof(Record, thread) == offsetof(Event, thread) &&
                  offsetof(Record, cpu) == offsetof(Event, cpu));
    std::memcpy(&event, &record, offsetof(Event, value));
    event.instance = instance;
    return event;
  };
  for (const Record& record : records) {
    if (KeepsRaw && decoder.format_of(record) != nullptr) keep_raw(record, start(*out++, record));
    const Decoder::Result result = decoder.decode(record, start(*out, record));
    if (result == Decoder::Result::damaged) mark_damaged(record, *out);
    if (result != Decoder::Result::nothing) ++out;
  }
  return out;
}

void Batch::add_records(std::span<const Record> records) {
  if (records.empty()) return;
  records_ += records.size();
  first_time_ = std::min(first_time_, records.front().time);
  last_time_ = std::max(last_time_, records.back().time);
  while (!records.empty() && records.front().time < wanted_from_) records = records.subspan(1);
  const Event* out = options_.keep_raw ? decode<true>(records, room_for(2 * records.size()))
                                       : decode<false>(records, room_for(records.size()));
  size_ = static_cast<size_t>(out - events_.data());
}

void Batch::add_gap(u64 start, u16 cpu, const Gap& gap) {
  Event& event = *room_for(1);
  event = {.time = start,
           .thread = 0,
           .cpu = cpu,
           .kind = EventKind::gap,
           .instance = instance_,
           .gap = gap};
  ++size_;
}

// No CPU logged this event, which is how ThreadDirectory tells it from a task_newtask.
void Batch::add_task(u64 time, EventKind kind, const Event::Task& task) {
  *room_for(1) = {.time = time,
                  .thread = task.thread,
                  .cpu = kUnseenCpu,
                  .kind = kind,
                  .instance = instance_,
                  .task = task};
  ++size_;
}

void Batch::add_birth(u64 time, u32 thread) {
  add_task(time, EventKind::thread_start, {{}, thread, false, 0});
}

void Batch::add_identity(u64 time, u32 thread, u32 pid, const Comm& comm) {
  add_task(time, EventKind::thread_rename, {comm, thread, false, pid});
}

void Batch::add_warning(Warning warning) { add_if_new(warnings_, warning); }

}  // namespace kvmscope
