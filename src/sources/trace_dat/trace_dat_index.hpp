// What a trace.dat's metadata says, before any page is read. Versions 6 and 7 store it quite
// differently, and both fill in this one structure, so the code that makes the streams is shared.
//
//   TraceDatIndex -> a BufferIndex for each instance -> a CpuRange for each CPU -> its pages
#pragma once

#include <functional>

#include "sources/ring/file_pages.hpp"

namespace kvmscope {

struct CpuRange {
  u32 cpu = 0;
  u64 offset = 0;
  u64 size = 0;  // of compressed data, without the count that it begins with
};

// The top-level buffer, whose name is empty, or an instance.
struct BufferIndex {
  std::string name;
  std::string clock;
  u32 page_size = 0;
  bool compressed = false;
  std::vector<CpuRange> cpus;  // only those that have data

  u64 end_of(const CpuRange& range) const {
    return saturating_add(saturating_add(range.offset, range.size), compressed ? sizeof(u32) : 0);
  }
};

struct TraceDatIndex {
  TraceInfo info;
  PageLayout layout;
  u64 described_page_size = 0;  // by header_page; 0 if it does not say
  ClockScale scale;
  u32 cpu_count = 0;
  bool is_in_spool = false;  // then no data belongs to it, and entries follow it
  std::vector<BufferIndex> buffers;
  std::map<std::pair<std::string, u32>, LossCounters> losses;  // by buffer and CPU
  bool lacks_cpus = false;                                     // some CPUs' data could not be found
  // The symbols are large and seldom needed, so they stay in the file, which must still be open.
  // It returns nothing if they are damaged.
  std::function<std::optional<std::string>()> read_kallsyms;

  // Takes the options that mean the same in both versions.
  void apply_option(u16 id, Bytes data);
  void read_page_description(ByteReader& reader);
  void add_buffer(BufferIndex buffer);
  void note_damage(const std::string& what);
  // For each CPU of a buffer, the events that the file must hold. Only our own recorder saves all
  // that it reads.
  std::map<u32, u64> promised_events(std::string_view buffer) const;

 private:
  void add_cpu_stats(std::string_view text);

  std::string stats_buffer_;
};

u32 checked_cpu_count(u64 count);
std::unique_ptr<PageReader> pages_of(const SharedFile& file, const BufferIndex& buffer,
                                     const CpuRange& range, bool swap);

// `position` is just after the preamble. In a spool, v7 offsets count from `base`.
void read_v6_index(const File& file, u64 position, TraceDatIndex& index);
void read_v7_index(const File& file, u64 base, u64 position, TraceDatIndex& index);

}  // namespace kvmscope
