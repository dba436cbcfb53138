#include "sources/trace_dat/trace_dat.hpp"

#include <algorithm>
#include <set>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "sources/known_gaps.hpp"
#include "sources/ring/kernel_pages.hpp"
#include "sources/ring/tracing_data.hpp"
#include "sources/trace_dat/trace_dat_checks.hpp"
#include "sources/trace_dat/trace_dat_symbols.hpp"

namespace kvmscope {
namespace {

void settle_clock(TraceDatIndex& index) {
  TraceInfo& info = index.info;
  std::set<std::string> clocks;
  for (const BufferIndex& buffer : index.buffers) {
    if (!buffer.clock.empty()) clocks.insert(buffer.clock);
  }
  if (!clocks.empty()) info.clock = join({clocks.begin(), clocks.end()}, ",");
  const bool is_count = info.clock == "x86-tsc" || info.clock == "ppc-tb" ||
                        info.clock == "counter" || info.clock == "uptime";
  if (clocks.size() > 1) {
    info.clock_is_time = false;
    info.warnings.push_back(
        {"clock", fmt::format("the instances use different clocks ({}), so their events cannot be "
                              "put in order and only counts are shown. Record with one clock",
                              info.clock)});
  } else if (is_count && index.scale.multiplier == 0) {
    info.clock_is_time = false;
    info.warnings.push_back(
        {"clock", fmt::format("the {} clock does not count nanoseconds, so only counts are shown. "
                              "Record with: trace-cmd record -C mono",
                              info.clock)});
  }
  if (index.scale.multiplier == 0 && index.scale.offset != 0) index.scale.multiplier = 1;
}

// The times at which a buffer's CPUs begin, each with its CPU, in order.
using Beginnings = std::vector<std::pair<u64, u32>>;

Beginnings beginnings_of(const SharedFile& file, const BufferIndex& buffer,
                         const PageLayout& layout) {
  Beginnings beginnings;
  for (const CpuRange& range : buffer.cpus) {
    const Bytes page = pages_of(file, buffer, range, layout.swap)->read(layout.header_size()).bytes;
    if (page_fill(page, layout) > 0)
      beginnings.emplace_back(load<u64>(page.data(), layout.swap), range.cpu);
  }
  std::sort(beginnings.begin(), beginnings.end());
  return beginnings;
}

std::optional<std::pair<u64, u64>> others_begin(std::span<const std::pair<u64, u32>> all, u32 cpu) {
  if (!all.empty() && all.front().second == cpu) all = all.subspan(1);
  if (!all.empty() && all.back().second == cpu) all = all.first(all.size() - 1);
  if (all.empty()) return std::nullopt;
  return std::pair(all.front().first, all.back().first);
}

void add_streams(const SharedFile& file, TraceDatIndex& index, u8 instance, Source& source) {
  const BufferIndex& buffer = index.buffers[instance];
  PageLayout layout = index.layout;
  layout.size = buffer.page_size;
  const bool is_our_own = index.info.start.has_value();
  const Beginnings beginnings = is_our_own ? Beginnings{} : beginnings_of(file, buffer, layout);
  std::map<u32, u64> promised = index.promised_events(buffer.name);
  for (const CpuRange& range : buffer.cpus) {
    if (source.streams.size() == limits::kStreams) {
      fail("it has over {} CPU buffers", limits::kStreams);
    }
    auto pages = pages_of(file, buffer, range, layout.swap);
    const PageStreamOptions options{.layout = layout,
                                    .cpu = static_cast<u16>(range.cpu),
                                    .scale = index.scale,
                                    .losses = index.losses[{buffer.name, range.cpu}],
                                    .promised_events = promised[range.cpu],
                                    .is_flight = index.info.flight.has_value(),
                                    .has_checksums = is_our_own,
                                    .others_begin = others_begin(beginnings, range.cpu)};
    source.streams.push_back(std::make_unique<PageStream>(std::move(pages), options));
    source.streams.back()->instance = instance;
  }
}

// Gaps for the CPUs whose data was not found. Null if there are none.
std::unique_ptr<KnownGaps> missing_cpus(const TraceDatIndex& index) {
  std::map<u32, u64> missing;
  for (const std::string_view name : {buffer_of_ring(0), buffer_of_ring(kHostRing)}) {
    std::map<u32, u64> promised = index.promised_events(name);
    for (const BufferIndex& buffer : index.buffers) {
      for (const CpuRange& range : buffer.cpus) {
        if (buffer.name == name) promised.erase(range.cpu);
      }
    }
    missing.merge(promised);
  }
  if (missing.empty() && index.lacks_cpus) missing[kUnseenCpu] = 0;
  if (missing.empty()) return nullptr;
  auto gaps = std::make_unique<KnownGaps>();
  for (const auto& [cpu, events] : missing)
    gaps->add(0, static_cast<u16>(cpu), {kNever, 0, Gap::Cause::damaged});
  gaps->explain("the CPUs whose data is cut off or cannot be found");
  return gaps;
}

}  // namespace

TraceDatIndex read_trace_dat_index(const File& file, u64 base) {
  const Buffer head = file.read_at(base, 64);
  ByteReader reader(head, false, "its header");
  const TracingPreamble preamble = read_preamble(reader);
  TraceDatIndex index;
  index.layout = preamble.layout;
  index.is_in_spool = base != 0;
  if (preamble.version == "6") {
    read_v6_index(file, base + reader.position(), index);
  } else if (preamble.version == "7") {
    read_v7_index(file, base, reader.position(), index);
  } else {
    fail("it is trace.dat version {}, and only 6 and 7 are known", preamble.version);
  }
  check_buffers(index);
  index.info.format = "trace.dat";
  index.info.swap = index.layout.swap;
  index.info.long_size = index.layout.long_size;
  add_unasked_formats(index.info);
  return index;
}

Source open_trace_dat(const SharedFile& file) {
  TraceDatIndex index = read_trace_dat_index(*file, 0);
  std::erase_if(index.buffers, [](const BufferIndex& buffer) { return buffer.cpus.empty(); });
  settle_clock(index);
  check_noted_times(index);
  if (auto& flight = index.info.flight; flight && !flight->was_overwritten) {
    flight->was_overwritten =
        std::any_of(index.losses.begin(), index.losses.end(),
                    [](const auto& cpu) { return cpu.second.overwritten > 0; });
  }
  Source source;
  for (size_t instance = 0; instance < index.buffers.size(); ++instance) {
    add_streams(file, index, static_cast<u8>(instance), source);
  }
  if (auto gaps = missing_cpus(index)) source.streams.push_back(std::move(gaps));
  read_symbols_for_stacks(file, index);
  source.info = std::move(index.info);
  source.info.instances = index.buffers.size();
  return source;
}

}  // namespace kvmscope
