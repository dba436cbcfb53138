#include "sources/perf/perf_records.hpp"

#include <zstd.h>

#include "base/limits.hpp"

namespace kvmscope {
namespace {

constexpr size_t kWindowSize = 256 * kKiB;  // a record has at most 64
constexpr const char* kRecordsCutOff = "the file ends before its data does";
constexpr const char* kBadSize = "a record has an impossible size";

}  // namespace

PerfRecords::PerfRecords(SharedFile file, FileRange range, bool swap)
    : file_(std::move(file)),
      offset_(range.start),
      end_(std::max(range.start, range.end)),
      swap_(swap) {}

std::span<u8> PerfRecords::Window::make_room() {
  bytes.resize(kWindowSize);
  std::memmove(bytes.data(), front(), remaining());
  end -= std::exchange(position, 0);
  return std::span(bytes).subspan(end, kWindowSize - end);
}

std::optional<PerfRecord> PerfRecords::stop(const char* damage) {
  if (damage_.empty()) damage_ = damage;
  stored_ = unpacked_ = {};
  may_unpack_more_ = false;
  offset_ = end_;
  return std::nullopt;
}

void PerfRecords::skip_payload(u64 size) {
  payload_offset_ = offset_ - stored_.remaining();
  if (size <= stored_.remaining()) {
    stored_.take(size);
  } else if (size <= end_ - payload_offset_) {
    stored_.take(stored_.remaining());
    offset_ = payload_offset_ + size;
  } else {
    damage_ = kRecordsCutOff;
    stored_.take(stored_.remaining());
    offset_ = end_;
  }
}

void PerfRecords::read_more() {
  const std::span<u8> room = stored_.make_room();
  const size_t size =
      file_->read_at(offset_, room.first(std::min<u64>(room.size(), end_ - offset_)));
  stored_.end += size;
  offset_ += size;
}

std::optional<PerfRecord> PerfRecords::next_stored() {
  if (stored_.whole_record(swap_) == 0) read_more();
  const size_t size = stored_.whole_record(swap_);
  if (size == 0) {
    if (stored_.remaining() == 0 && offset_ == end_ && unpacked_.remaining() == 0)
      return std::nullopt;
    const bool is_bad =
        stored_.remaining() >= kHeaderSize && stored_.claimed_size(swap_) < kHeaderSize;
    return stop(is_bad ? kBadSize : kRecordsCutOff);
  }
  const PerfRecord record{load<u32>(stored_.front(), swap_),
                          stored_.take(size).subspan(kHeaderSize), swap_};
  // These two are followed by data that their size leaves out.
  if (record.type == perf::kTracingData) skip_payload(record.at<u32>(0));
  if (record.type == perf::kAuxTrace) skip_payload(record.at<u64>(0));
  return record;
}

// All compressed records form one zstd stream, and the records inside straddle them.
bool PerfRecords::unpack_more() {
  if (!zstd_) zstd_.reset(ZSTD_createDCtx(), ZSTD_freeDCtx);
  const std::span<u8> room = unpacked_.make_room();
  ZSTD_inBuffer from{packed_.data(), packed_.size(), 0};
  ZSTD_outBuffer to{room.data(), room.size(), 0};
  if (ZSTD_isError(ZSTD_decompressStream(zstd_.get(), &to, &from)) != 0) return false;
  packed_ = packed_.subspan(from.pos);
  unpacked_.end += to.pos;
  unpacked_size_ += to.pos;
  may_unpack_more_ = !packed_.empty() || to.pos == to.size;
  return unpacked_size_ <= limits::kUnpackAllowance + offset_ * limits::kUnpackRatio;
}

std::optional<PerfRecord> PerfRecords::next_of_any_kind() {
  while (true) {
    if (const size_t size = unpacked_.whole_record(swap_); size != 0) {
      const u32 type = load<u32>(unpacked_.front(), swap_);
      const Bytes body = unpacked_.take(size).subspan(kHeaderSize);
      if (type == perf::kTracingData) continue;  // its data could not be in the file
      return PerfRecord{type, body, swap_};
    }
    if (unpacked_.remaining() >= kHeaderSize && unpacked_.claimed_size(swap_) < kHeaderSize)
      return stop(kBadSize);
    if (may_unpack_more_) {
      if (!unpack_more()) return stop("the compressed records do not unpack");
      continue;
    }
    const auto record = next_stored();
    if (!record || (record->type != perf::kCompressed && record->type != perf::kCompressedPadded))
      return record;
    packed_ = record->body;
    if (record->type == perf::kCompressedPadded) {
      if (packed_.size() < sizeof(u64) ||
          load<u64>(packed_.data(), swap_) > packed_.size() - sizeof(u64))
        return stop(kBadSize);
      packed_ = packed_.subspan(sizeof(u64), load<u64>(packed_.data(), swap_));
    }
    may_unpack_more_ = true;
  }
}

}  // namespace kvmscope
