#include "sources/trace_dat/trace_dat_salvage.hpp"

#include <algorithm>

#include "base/limits.hpp"

namespace kvmscope {
namespace {

// Each CPU starts with its number of chunks, and less than a page of padding comes before it.
std::vector<CpuRange> chunked_ranges(const File& file, FileRange data, u32 page_size,
                                     TraceDatIndex& index) {
  const bool swap = index.layout.swap;
  std::vector<CpuRange> ranges;
  for (u64 offset = data.start; offset < data.end && ranges.size() < limits::kCpus;) {
    const u64 first = find_chunk(file, {offset + sizeof(u32), data.end}, swap);
    if (first >= offset + sizeof(u32) + page_size) index.lacks_cpus = true;
    if (first == data.end) break;
    const u64 start = first - sizeof(u32);
    u32 left = ByteReader(file.read_at(start, sizeof(u32)), swap, "a count of chunks").read<u32>();
    for (offset = first; const auto end = end_of_chunk(file, offset, swap); --left) offset = *end;
    if (left != 0 && offset <= data.end) index.lacks_cpus = true;
    ranges.push_back({0, start, offset - first});
  }
  return ranges;
}

// The next CPU starts where time jumps back.
u64 end_of_pages(const File& file, u64 start, u64 end, const PageLayout& layout) {
  u64 previous = 0;
  for (u64 offset = start; offset < end; offset += layout.size) {
    const Buffer stamp = file.read_at(offset, sizeof(u64));
    if (stamp.size() < sizeof(u64)) break;
    const u64 time = load<u64>(stamp.data(), layout.swap);
    if (time < std::exchange(previous, time)) return offset;
  }
  return end;
}

std::vector<CpuRange> plain_ranges(const File& file, FileRange data, const PageLayout& layout) {
  std::vector<CpuRange> ranges;
  for (u64 offset = round_up(data.start, layout.size);
       offset < data.end && ranges.size() < limits::kCpus;) {
    const u64 next = end_of_pages(file, offset, data.end, layout);
    ranges.push_back({0, offset, next - offset});
    offset = next;
  }
  return ranges;
}

}  // namespace

void salvage_ranges(const File& file, FileRange data, BufferIndex& buffer, TraceDatIndex& index) {
  PageLayout layout = index.layout;
  layout.size = buffer.page_size;
  data.end = std::min(data.end, file.size());
  const std::vector<CpuRange> listed =
      std::exchange(buffer.cpus, buffer.compressed ? chunked_ranges(file, data, layout.size, index)
                                                   : plain_ranges(file, data, layout));
  if (listed.size() != buffer.cpus.size()) return guess_cpu_numbers(buffer, index);
  for (size_t i = 0; i < listed.size(); ++i) buffer.cpus[i].cpu = listed[i].cpu;
}

void guess_cpu_numbers(BufferIndex& buffer, TraceDatIndex& index) {
  std::vector<u32> busy;
  for (const auto& [key, counters] : index.losses) {
    if (key.first == buffer.name && counters.has_events()) busy.push_back(key.second);
  }
  const size_t count = buffer.cpus.size();
  for (u32 i = 0; i < count; ++i) buffer.cpus[i].cpu = busy.size() == count ? busy[i] : i;
  if (count == 0 || count == busy.size() || count == index.cpu_count) return;
  index.info.warnings.push_back(
      {"guessed_cpus", "the CPU table is lost, so host CPUs are numbered in the order found"});
}

}  // namespace kvmscope
