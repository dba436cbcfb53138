// Walks the records of a perf.data file in the order in which they are stored. It undoes
// `perf record -z`, so its callers never see a compressed record.
//
//   record   | u32 type | u16 misc | u16 size | body |
//
//   file -> stored_ -+----------------------------+-> visit()
//                    +-> compressed -> unpacked_ -+
#pragma once

#include <linux/perf_event.h>

#include "sources/ring/file_pages.hpp"

struct ZSTD_DCtx_s;

namespace kvmscope {

namespace perf {

// The record types that the perf tool adds to the kernel's PERF_RECORD_*. No installed header has
// them. The comments give their names in perf's own source.
enum ToolRecordType : u32 {
  kAttribute = 64,           // PERF_RECORD_HEADER_ATTR
  kTracingData = 66,         // PERF_RECORD_HEADER_TRACING_DATA
  kFinishedRound = 68,       // PERF_RECORD_FINISHED_ROUND
  kAuxTrace = 71,            // PERF_RECORD_AUXTRACE
  kThreadMap = 73,           // PERF_RECORD_THREAD_MAP
  kCpuMap = 74,              // PERF_RECORD_CPU_MAP
  kFeature = 80,             // PERF_RECORD_HEADER_FEATURE
  kCompressed = 81,          // PERF_RECORD_COMPRESSED
  kCompressedPadded = 83,    // PERF_RECORD_COMPRESSED2
  kLastPlausibleType = 127,  // which leaves room for the types to come
};

}  // namespace perf

struct PerfRecord {
  u32 type;
  Bytes body;  // valid until the next record
  bool swap;

  // These two give 0 and nothing past the body's end.
  template <typename Number>
  Number at(size_t offset) const {
    return offset + sizeof(Number) <= body.size() ? load<Number>(&body[offset], swap) : 0;
  }
  Bytes from(size_t offset) const { return body.subspan(std::min(offset, body.size())); }

  bool shows_loss() const { return type == PERF_RECORD_LOST || type == PERF_RECORD_LOST_SAMPLES; }
  bool is_impossible() const { return type == 0 || type > perf::kLastPlausibleType; }
};

class PerfRecords {
 public:
  PerfRecords(SharedFile file, FileRange range, bool swap);

  // Calls `on_sample` with each sample's body, and `on_other` with each other record, until
  // either returns false. It returns true once the records have ended. They also end at damage,
  // since a record's size is the only way to the next. `on_sample` also gets those of the following
  // records that are at hand, and may take some off their front.
  template <typename OnSample, typename OnOther>
  bool visit(OnSample on_sample, OnOther on_other) {
    while (true) {
      // Nearly always the next records are whole samples in our own byte order, and this inner loop
      // takes those directly.
      Window& window = zstd_ ? unpacked_ : stored_;
      const u8* at = window.front();
      const u8* const end = swap_ ? at : at + window.remaining();
      bool wants_more = true;
      while (wants_more && end - at >= std::ptrdiff_t{kHeaderSize} &&
             load<u32>(at) == PERF_RECORD_SAMPLE) {
        const size_t size = load<u16>(at + 6);
        if (size < kHeaderSize || size > static_cast<size_t>(end - at)) break;
        Bytes following(at + size, end);
        wants_more = on_sample(Bytes(at + kHeaderSize, size - kHeaderSize), following);
        at = following.data();
      }
      window.take(static_cast<size_t>(at - window.front()));
      if (!wants_more) return false;
      const auto record = next_of_any_kind();
      if (!record) return true;
      Bytes none;
      if (!(record->type == PERF_RECORD_SAMPLE ? on_sample(record->body, none) : on_other(*record)))
        return false;
    }
  }
  // Why the records ended early, or empty.
  const std::string& damage() const { return damage_; }
  // Where the data that follows a kTracingData record starts.
  u64 payload_offset() const { return payload_offset_; }

 private:
  static constexpr size_t kHeaderSize = 8;

  // A buffer whose bytes from `position` to `end` are still to be read.
  struct Window {
    Buffer bytes;
    size_t position = 0;
    size_t end = 0;

    size_t remaining() const { return end - position; }
    const u8* front() const { return bytes.data() + position; }
    size_t claimed_size(bool swap) const { return load<u16>(front() + 6, swap); }
    // The size of the next record if all of it is here, else 0.
    size_t whole_record(bool swap) const {
      const size_t size = remaining() >= kHeaderSize ? claimed_size(swap) : 0;
      return size >= kHeaderSize && size <= remaining() ? size : 0;
    }
    Bytes take(size_t size) {
      return {bytes.data() + std::exchange(position, position + size), size};
    }
    // Moves what remains to the front, and returns the room after it.
    std::span<u8> make_room();
  };

  std::optional<PerfRecord> next_of_any_kind();
  std::optional<PerfRecord> next_stored();
  std::optional<PerfRecord> stop(const char* damage);
  void read_more();
  bool unpack_more();
  void skip_payload(u64 size);

  SharedFile file_;
  u64 offset_;  // of the end of `stored_`
  u64 end_;
  bool swap_;
  Window stored_;
  Window unpacked_;
  Bytes packed_;  // in `stored_`
  bool may_unpack_more_ = false;
  u64 unpacked_size_ = 0;
  std::shared_ptr<ZSTD_DCtx_s> zstd_;
  u64 payload_offset_ = 0;
  std::string damage_;
};

}  // namespace kvmscope
