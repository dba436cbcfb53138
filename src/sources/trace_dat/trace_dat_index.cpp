#include "sources/trace_dat/trace_dat_index.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "sources/ring/tracing_data.hpp"
#include "sources/trace_dat/trace_dat_layout.hpp"

namespace kvmscope {
namespace {

// Wraps around for a negative number, as the addition to a timestamp then does.
std::optional<u64> parse_offset(std::string_view text) {
  const bool negative = text.starts_with('-');
  const auto size = parse_number(text.substr(negative ? 1 : 0));
  return size && negative ? 0 - *size : size;
}

// An option whose id or size is damaged seldom has the form that its id calls for.
bool has_its_form(u16 id, Bytes data) {
  const std::string_view text = until_nul(as_text(data));
  const bool is_text = as_text(data).find_first_not_of('\0', text.size()) == std::string_view::npos;
  switch (id) {
    case trace_dat::kCpuStats:
    case trace_dat::kClock:
    case trace_dat::kUname:
      return is_text;
    case trace_dat::kDate:
    case trace_dat::kTimeOffset:
      return is_text && parse_offset(text).has_value();
    case trace_dat::kCpuCount:
      return data.size() == sizeof(u32);
    case trace_dat::kTscScale:
      return data.size() == 2 * sizeof(u32) + sizeof(u64);
    default:
      return true;
  }
}

}  // namespace

u32 checked_cpu_count(u64 count) {
  if (count > limits::kCpus) fail("it claims {} CPUs, and the limit is {}", count, limits::kCpus);
  return static_cast<u32>(count);
}

std::unique_ptr<PageReader> pages_of(const SharedFile& file, const BufferIndex& buffer,
                                     const CpuRange& range, bool swap) {
  if (buffer.compressed) return chunked_pages(file, {range.offset, buffer.end_of(range)}, swap);
  return plain_pages(file, range.offset, range.size);
}

void TraceDatIndex::read_page_description(ByteReader& reader) {
  const PageLayout described = read_header_formats(reader);
  layout.long_size = described.long_size;
  described_page_size = described.size;
}

void TraceDatIndex::add_buffer(BufferIndex buffer) {
  if (buffers.size() == limits::kInstances) fail("it has over {} instances", limits::kInstances);
  std::erase_if(buffer.cpus, [](const CpuRange& range) { return range.size == 0; });
  buffers.push_back(std::move(buffer));
}

void TraceDatIndex::note_damage(const std::string& what) {
  if (std::ranges::count(info.warnings, what, &Warning::message) == 0)
    info.warnings.push_back({"damaged", what});
}

std::map<u32, u64> TraceDatIndex::promised_events(std::string_view buffer) const {
  std::map<u32, u64> events;
  // A flight recording's counters include its earlier snapshots.
  if (!info.end || info.flight || info.cut_at || !info.outages.empty()) return events;
  for (const auto& [key, counters] : losses) {
    if (key.first == buffer && counters.read_events > 0) events[key.second] = counters.read_events;
  }
  return events;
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
  if (!has_its_form(id, data)) return note_damage("one of the file's options is unreadable");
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
      scale.offset += parse_offset(text).value_or(0) * kMicrosecond;
      info.wall_clock = {ClockSetting{}};  // the timestamps now count from 1970
      break;
    case trace_dat::kTimeOffset:
      scale.offset += parse_offset(text).value_or(0);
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
