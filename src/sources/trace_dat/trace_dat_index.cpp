#include "sources/trace_dat/trace_dat_index.hpp"

#include "base/limits.hpp"
#include "base/text.hpp"
#include "sources/trace_dat/trace_dat_layout.hpp"

namespace kvmscope {
namespace {

// Wraps around for a negative number, as the addition to a timestamp then does.
u64 parse_offset(std::string_view text) {
  const bool negative = text.starts_with('-');
  const u64 size = parse_number(text.substr(negative ? 1 : 0)).value_or(0);
  return negative ? 0 - size : size;
}

}  // namespace

u32 checked_cpu_count(u64 count) {
  if (count > limits::kCpus) fail("it claims {} CPUs, and the limit is {}", count, limits::kCpus);
  return static_cast<u32>(count);
}

std::unique_ptr<PageReader> pages_of(const SharedFile& file, const BufferIndex& buffer,
                                     const CpuRange& range, bool swap) {
  if (buffer.compressed) return chunked_pages(file, range.offset, swap);
  return plain_pages(file, range.offset, range.size);
}

void TraceDatIndex::add_buffer(BufferIndex buffer) {
  if (buffers.size() == limits::kInstances) fail("it has over {} instances", limits::kInstances);
  for (const CpuRange& range : buffer.cpus) checked_cpu_count(u64{range.cpu} + 1);
  buffers.push_back(std::move(buffer));
}

// An instance's statistics follow an option that holds only "Buffer: NAME".
void TraceDatIndex::add_cpu_stats(std::string_view text) {
  constexpr std::string_view kBufferLabel = "Buffer:";
  text = trim(text);
  if (text.starts_with(kBufferLabel)) {
    stats_buffer_ = trim(text.substr(0, text.find('\n')).substr(kBufferLabel.size()));
  }
  if (const auto cpu = labelled_number(text, "CPU"); cpu && *cpu < limits::kCpus) {
    losses[{stats_buffer_, static_cast<u32>(*cpu)}] = LossCounters::parse(text);
  }
}

void TraceDatIndex::apply_option(u16 id, Bytes data) {
  ByteReader reader(data, layout.swap, "an option");
  const std::string_view text = until_nul(as_text(data));
  switch (id) {
    case trace_dat::kCpuStats:
      add_cpu_stats(text);
      break;
    case trace_dat::kClock:
      info.clock = selected_choice(text);
      break;
    case trace_dat::kUname:
      if (const auto words = split_words(text); words.size() >= 4) {
        info.host_facts.name = words[1];
        info.kernel = words[2];
        info.machine = words.back();
      }
      break;
    case trace_dat::kCpuCount:
      cpu_count = checked_cpu_count(reader.read<u32>());
      break;
    case trace_dat::kDate:
      scale.offset += parse_offset(text) * kMicrosecond;
      info.wall_clock = {ClockSetting{}};  // the timestamps now count from 1970
      break;
    case trace_dat::kTimeOffset:
      scale.offset += parse_offset(text);
      break;
    case trace_dat::kTscScale:
      scale.multiplier = reader.read<u32>();
      scale.shift = reader.read<u32>() % 64;
      break;
    default:
      break;
  }
}

}  // namespace kvmscope
