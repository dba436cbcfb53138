#include "sources/trace_dat/trace_dat_checks.hpp"

#include <algorithm>
#include <set>

#include "base/limits.hpp"
#include "sources/trace_dat/trace_dat_salvage.hpp"

namespace kvmscope {
namespace {

bool ranges_fill(const File& file, FileRange data, const BufferIndex& buffer) {
  // The format does not say whether a size includes the count of chunks, so either will do.
  const u64 slack = buffer.compressed ? sizeof(u32) : 0;
  const auto is_padding = [&](u64 from, u64 to) {
    if (from >= to) return from - to <= slack;
    const Buffer bytes = file.read_at(from, std::min<u64>(to - from, 2 * u64{buffer.page_size}));
    return std::ranges::all_of(bytes, [](u8 byte) { return byte == 0; });
  };
  u64 reached = data.start;
  for (const CpuRange& range : buffer.cpus) {
    if (!is_padding(reached, range.offset)) return false;
    reached = buffer.end_of(range);
  }
  // That a file was cut short is noticed when its pages are read.
  return is_padding(reached, data.end) || (reached > data.end && data.end == file.size());
}

void check_cpu_numbers(BufferIndex& buffer, TraceDatIndex& index) {
  std::set<u32> listed;
  for (const CpuRange& range : buffer.cpus) listed.insert(range.cpu);
  size_t with_statistics = 0;
  bool has_statistics = false;
  bool lists_an_idle_cpu = false;
  bool omits_a_busy_cpu = false;
  for (const auto& [key, counters] : index.losses) {
    if (key.first != buffer.name) continue;
    has_statistics = true;
    if (listed.contains(key.second)) {
      ++with_statistics;
      lists_an_idle_cpu = lists_an_idle_cpu || !counters.has_events();
    } else {
      omits_a_busy_cpu = omits_a_busy_cpu || counters.read_events > 0;
    }
  }
  // An intact file can show either of the last two alone, since the kernel's counters can have been
  // reset, or can include what an earlier reader took.
  if (listed.size() < buffer.cpus.size() ||
      *listed.rbegin() >= (index.cpu_count != 0 ? index.cpu_count : limits::kCpus) ||
      (lists_an_idle_cpu && omits_a_busy_cpu)) {
    index.note_damage("the CPU table's numbers contradict the rest of the file");
    guess_cpu_numbers(buffer, index);
  } else if (has_statistics && with_statistics < listed.size()) {
    index.note_damage("a CPU's statistics are missing, so lost events may go uncounted");
  }
}

// An instance may have a clock of its own, so a name that differs is doubted only if it is unknown.
void check_clock(BufferIndex& buffer, TraceDatIndex& index) {
  constexpr auto kClocks =
      std::to_array<std::string_view>({"", "local", "global", "counter", "uptime", "perf", "mono",
                                       "mono_raw", "boot", "tai", "x86-tsc", "ppc-tb", "tsc2nsec"});
  const std::string& stated = index.info.clock;
  if (stated.empty() || stated == buffer.clock || std::ranges::count(kClocks, buffer.clock) > 0)
    return;
  index.note_damage("the CPU table's clock contradicts the rest of the file");
  buffer.clock = stated;
}

}  // namespace

void check_ranges(const File& file, FileRange data, u64 next_part, BufferIndex& buffer,
                  TraceDatIndex& index) {
  if (index.is_in_spool || ranges_fill(file, data, buffer)) return;
  index.note_damage("the CPU table's offsets and sizes contradict the rest of the file");
  data.end = next_part;
  if (!ranges_fill(file, data, buffer)) salvage_ranges(file, data, buffer, index);
}

void check_page_size(u32 size, TraceDatIndex& index) {
  if (index.described_page_size != 0 && index.described_page_size != size)
    index.note_damage("the size of a page contradicts the rest of the file");
}

void check_buffers(TraceDatIndex& index) {
  for (BufferIndex& buffer : index.buffers) {
    check_clock(buffer, index);
    if (buffer.cpus.empty()) continue;
    check_cpu_numbers(buffer, index);
    // An instance may have a page size of its own, which nothing else states.
    if (buffer.name.empty()) check_page_size(buffer.page_size, index);
  }
}

void check_noted_times(TraceDatIndex& index) {
  TraceInfo& info = index.info;
  u64 latest = 0;
  for (const auto& [cpu, counters] : index.losses)
    latest = std::max(latest, counters.taken_at.value_or(0));
  if (latest == 0 || info.end.value_or(0) <= saturating_add(latest, kSecond)) return;
  info.start = info.end = std::nullopt;
  info.wall_clock.clear();
  // An id that had a single life needs no times.
  std::map<u32, size_t> counts;
  for (const auto& [key, life] : info.lives) ++counts[key.first];
  for (auto& [key, life] : std::exchange(info.lives, {})) {
    life.born_by = latest;
    if (counts[key.first] == 1) info.lives[{key.first, 0}] = std::move(life);
  }
  info.warnings.push_back({"clock",
                           "the recorder's clock was not the kernel's, as in a time namespace, so "
                           "the trace runs from its first event to its last, and has no date"});
}

}  // namespace kvmscope
