// The constants of trace.dat and of the spool. They have a header of their own because the recorder
// and the reader must agree on them. docs/recording-format.md describes both layouts.
#pragma once

#include "base/bytes.hpp"

namespace kvmscope {

namespace trace_dat {

constexpr std::string_view kMagic = "\x17\x08\x44tracing";
constexpr size_t kSectionHeaderSize = 16;
constexpr u16 kSectionIsCompressed = 1;

// Options and sections share one numbering.
enum Id : u16 {
  kOptions = 0,  // as an option: the end of this list
  kDate = 1,
  kCpuStats = 2,
  kBuffer = 3,
  kClock = 4,
  kUname = 5,
  kTimeOffset = 7,
  kCpuCount = 8,
  kTscScale = 14,
  kStrings = 15,
  kHeaders = 16,
  kFtraceFormats = 17,
  kEventFormats = 18,
  kKallsyms = 19,
  kPrintk = 20,
  kCmdlines = 21,
  kLatencyText = 22,
  kRecordingNotes = 0x4b53,   // ours: the first section. trace-cmd would warn of an option for it
  kOptionsChecksum = 0x4b43,  // ours: a u32 size, and the CRC-32 of so much of the next section
};

}  // namespace trace_dat

// What the output file is while it is being recorded: entries that only ever get appended.
namespace spool {

constexpr std::string_view kMagic = "\x17\x08kvmscope spool\n";
constexpr u32 kVersion = 1;  // follows the magic, and gives the byte order

enum class Entry : u32 {
  metadata = 1,    // a trace.dat with no CPU data; the last one counts
  pages = 2,       // one zstd block
  notes = 3,       // recording notes; later ones add to earlier ones
  checkpoint = 4,  // u64: every event before this time is in the file
};

struct EntryHeader {
  Entry kind;
  u32 cpu;
  u32 size;
};

}  // namespace spool
}  // namespace kvmscope
