// The records of a perf.data file in the order in which they are stored, with `perf record -z`
// undone.
#pragma once

#include "sources/file_pages.hpp"

struct ZSTD_DCtx_s;

namespace kvmscope {

namespace perf {

enum RecordType : u32 {
  kLost = 2,
  kComm = 3,
  kThrottle = 5,
  kFork = 7,
  kSample = 9,
  kLostSamples = 13,
  kAttribute = 64,
  kTracingData = 66,
  kFinishedRound = 68,
  kAuxTrace = 71,
  kFeature = 80,
  kCompressed = 81,
  kCompressedPadded = 83,
};

}  // namespace perf

struct PerfRecord {
  u32 type;
  Bytes body;  // valid until the next record
};

class PerfRecords {
 public:
  PerfRecords(SharedFile file, u64 start, u64 end, bool swap);

  // Nothing at the end, and at damage: a record's size is the only way to the next.
  std::optional<PerfRecord> next() {
    // Nearly always a whole, plain sample is at hand.
    Window& window = zstd_ ? unpacked_ : stored_;
    if (const size_t size = window.whole_record(swap_);
        size != 0 && load<u32>(window.front(), swap_) == perf::kSample) {
      return PerfRecord{perf::kSample, window.take(size).subspan(kHeaderSize)};
    }
    return next_of_any_kind();
  }

  // Why the records ended early, or empty.
  const std::string& damage() const { return damage_; }
  // Where the data that follows a kTracingData record starts.
  u64 payload_offset() const { return payload_offset_; }

 private:
  static constexpr size_t kHeaderSize = 8;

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
