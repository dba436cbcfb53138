// Lays out the start of a trace.dat v7. Unlike trace-cmd, it puts everything but the pages first,
// so that a file that was cut short can still be read.
//
//   | header | notes | formats, thread names | options, CPU table | CPU 0's data | CPU 1's data |
//   \_________________ lay_out_trace_dat() ______________________/ \_______ the caller ________/
#pragma once

#include <map>

#include "base/bytes.hpp"

namespace kvmscope {

struct TraceDatMetadata {
  u32 page_size = 0;
  u32 cpu_count = 0;
  std::string header_page;
  std::string header_event;
  std::map<std::string, std::vector<std::string>> formats;  // by system
  std::string uname;
  std::string kallsyms;
  std::string cmdlines;
  std::vector<std::string> cpu_stats;
  std::string notes;
};

// One ring's data: its `lead`, a u32 count, then that many zstd blocks.
struct CpuExtent {
  u32 ring = 0;
  u64 blocks_size = 0;
  Buffer lead{};  // begins the section of a second instance
};

// The start of the file. The caller then writes the extents, which are in the order of their rings.
std::string lay_out_trace_dat(const TraceDatMetadata& metadata, std::span<CpuExtent> extents);

}  // namespace kvmscope
