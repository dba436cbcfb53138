#include "sources/ring/ring_page.hpp"

#include <algorithm>

namespace kvmscope {
namespace {

constexpr u64 kFollowsLoss = u64{1} << 31;
constexpr u64 kLossIsCounted = u64{1} << 30;
constexpr u64 kLengthMask = kLossIsCounted - 1;  // 6.1 sign-extends the flags into the upper half

constexpr u32 kLastSizeType = 28;
constexpr u32 kPadding = 29;
constexpr u32 kTimeExtend = 30;
constexpr unsigned kDeltaBits = 27;
constexpr size_t kCommonFieldsSize = 8;

// An absolute stamp has only 59 bits; the rest carry over from the running time.
u64 absolute_time(u64 stamp, u64 previous) {
  constexpr u64 kStampRange = u64{1} << 59;
  const u64 high = previous & ~(kStampRange - 1);
  const u64 time = stamp | high;
  return high != 0 && time < previous ? time + kStampRange : time;
}

// Stores the records between `at` and `end` at `next_record`, and advances that. Returns false if
// they do not end exactly at `end`, which means damage. `step_back` grows to the longest step by
// which an absolute stamp sets the time back.
//
// Compiling it for each byte order saves 1.8% of the plain report's instructions.
template <bool Swap>
bool parse_records(const u8* at, const u8* end, u64 time, u16 cpu, Record*& next_record,
                   u64& step_back) {
  constexpr bool kIsBigEndian = Swap != kHostIsBigEndian;
  Record* out = next_record;
  while (end - at >= 4) {
    const u32 header = load<u32>(at, Swap);
    const u32 type = kIsBigEndian ? header >> kDeltaBits : header & 31;
    const u32 delta = kIsBigEndian ? header & ((1U << kDeltaBits) - 1) : header >> 5;
    const u8* data = at + 4;
    size_t size = size_t{type} * 4;
    if (type < kCommonFieldsSize / 4 || type > kLastSizeType) {
      // Four bytes cannot hold the fields that every event starts with.
      if (type == 1) break;
      if (type == kPadding && delta == 0) {
        at = end;
        break;
      }
      if (end - data < 4) break;
      const u64 word = load<u32>(data, Swap);
      if (type > kPadding) {
        const u64 stamp = (word << kDeltaBits) + delta;
        const u64 before = time;
        time = type == kTimeExtend ? time + stamp : absolute_time(stamp, time);
        if (time < before) step_back = std::max(step_back, before - time);
        at += 8;
        continue;
      }
      if (word < 4 || word > static_cast<size_t>(end - data)) break;
      if (type == kPadding) {
        // A discarded event keeps its delta, and the next event's delta builds on it.
        time += delta;
        at = data + word;
        continue;
      }
      data += 4;
      size = round_up(word - 4, 4);
      if (size < kCommonFieldsSize) break;
    }
    if (size > static_cast<size_t>(end - data)) break;
    time += delta;
    *out++ = {time, load<u32>(data + 4, Swap), cpu, load<u16>(data, Swap),
              data, static_cast<u32>(size)};
    at = data + size;
  }
  next_record = out;
  return at == end;
}

u64 commit_word(Bytes page, const PageLayout& layout) {
  return load_sized(&page[sizeof(u64)], layout.long_size, layout.swap);
}

}  // namespace

size_t page_fill(Bytes page, const PageLayout& layout) {
  return page.size() < layout.header_size() ? 0 : commit_word(page, layout) & kLengthMask;
}

PageContent parse_page(Bytes page, const PageLayout& layout, u16 cpu) {
  const size_t length = page_fill(page, layout);
  if (page.size() < layout.header_size() || length > layout.size - layout.header_size()) {
    return {.damaged = true};
  }
  const u64 commit = commit_word(page, layout);
  const Bytes body = page.subspan(layout.header_size());
  PageContent content{.follows_loss = (commit & kFollowsLoss) != 0};
  if (content.follows_loss && (commit & kLossIsCounted) != 0 &&
      length + layout.long_size <= body.size()) {
    content.lost_events = load_sized(&body[length], layout.long_size, layout.swap);
  }
  const u64 time = load<u64>(page.data(), layout.swap);
  const u8* end = body.data() + std::min(length, body.size());
  thread_local std::vector<Record> scratch;
  scratch.resize(std::max(scratch.size(), page.size() / (4 + kCommonFieldsSize) + 1));
  Record* next = scratch.data();
  const auto parse = layout.swap ? parse_records<true> : parse_records<false>;
  const bool whole = parse(body.data(), end, time, cpu, next, content.step_back);
  content.records = {scratch.data(), next};
  content.damaged = !whole || length > body.size();
  return content;
}

}  // namespace kvmscope
