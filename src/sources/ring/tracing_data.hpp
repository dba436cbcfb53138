// trace.dat v6, trace.dat v7 and perf.data describe their events with the same blocks, and differ
// only in how they frame them. So each block has a function here, and each container calls them in
// its own order. In v6 that is:
//
//   | preamble | header formats | ftrace formats | event formats | ... | cmdlines |
#pragma once

#include "model/trace_info.hpp"
#include "sources/ring/ring_page.hpp"

namespace kvmscope {

struct TracingPreamble {
  std::string version;
  PageLayout layout;
};

// Also sets the reader's byte order.
TracingPreamble read_preamble(ByteReader& reader);
u32 checked_page_size(u64 size);

// The size is 0 if the description does not give it.
PageLayout read_header_formats(ByteReader& reader);
void read_ftrace_formats(ByteReader& reader, TraceInfo& info);
void read_event_formats(ByteReader& reader, TraceInfo& info);
void read_cmdlines(ByteReader& reader, TraceInfo& info);

// Adds the formats of trace_marker's lines and of trace_printk(), where a file lacks them. They
// turn up in a buffer unasked, and their ids are fixed in the kernel's source.
void add_unasked_formats(TraceInfo& info);

}  // namespace kvmscope
