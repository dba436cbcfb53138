// Some of one stream's events, decoded on whichever thread had time. Handing over thousands of
// events at once keeps the threads' locking out of the work for each event.
#pragma once

#include "base/units.hpp"
#include "decoders/decoder.hpp"
#include "sources/source.hpp"

namespace kvmscope {

class Batch final : private RecordSink {
 public:
  struct Options {
    const Decoder* decoder;
    size_t budget;  // bytes of records
    bool keep_raw;
  };

  void fill(RecordStream& stream, const Options& options);
  // These four fill it from other batches, which must not keep raw records.
  void clear();
  // Takes over the other's warnings, and the times of its records.
  void cover(const Batch& other);
  // `take(room)` returns the part of the room that it has filled.
  template <typename Take>
  void append(size_t most, Take take) {
    size_ += take(std::span(room_for(most), most)).size();
  }
  void set_horizon(u64 horizon) { horizon_ = horizon; }

  std::span<const Event> events() const { return {events_.data(), size_}; }
  // No later event of this stream is earlier than this.
  u64 horizon() const { return horizon_; }
  // Of all records, decoded or not.
  u64 first_time() const { return first_time_; }
  u64 last_time() const { return last_time_; }
  const std::vector<Warning>& warnings() const { return warnings_; }

 private:
  void add_records(std::span<const Record> records) override;
  void add_gap(u64 start, u16 cpu, const Gap& gap) override;
  void add_warning(Warning warning) override;
  void add_birth(u64 time, u32 thread) override;
  void add_identity(u64 time, u32 thread, u32 pid, const Comm& comm) override;
  void add_task(u64 time, EventKind kind, const Event::Task& task);
  template <bool KeepsRaw>
  Event* decode(std::span<const Record> records, Event* out);
  Event* room_for(size_t count);
  void mark_damaged(const Record& record, Event& event);
  void keep_raw(const Record& record, Event& event);

  Options options_{};
  u8 instance_ = 0;
  u64 wanted_from_ = 0;
  std::vector<Event> events_;  // never shrinks, so that refilling clears nothing
  size_t size_ = 0;
  size_t records_ = 0;
  Buffer raw_;
  u64 horizon_ = 0;
  u64 first_time_ = kNever;
  u64 last_time_ = 0;
  std::vector<Warning> warnings_;
};

}  // namespace kvmscope
