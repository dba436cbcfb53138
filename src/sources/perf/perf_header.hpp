// Where the parts of a perf.data file lie. The pipe form has no such header, and sends its events
// and features as records.
#pragma once

#include "sources/perf/perf_records.hpp"
#include "sources/perf/perf_samples.hpp"

namespace kvmscope {

// The comments give the names in perf's own source.
enum PerfFeature : u64 {
  kTracingFeature = 1,  // HEADER_TRACING_DATA
  kHostName = 3,        // HEADER_HOSTNAME
  kRelease = 4,         // HEADER_OSRELEASE
  kMachine = 6,         // HEADER_ARCH
  kCpuCounts = 7,       // HEADER_NRCPUS
  kProcessor = 8,       // HEADER_CPUDESC
  kCommandLine = 11,    // HEADER_CMDLINE
  kEventCopies = 12,    // HEADER_EVENT_DESC
  kSampleSpan = 21,     // HEADER_SAMPLE_TIME
  kDirectory = 24,      // HEADER_DIR_FORMAT
  kClockData = 29,      // HEADER_CLOCK_DATA
};

struct PerfHeader {
  FileRange records;
  std::vector<std::pair<u64, FileRange>> features{};
  bool lacks_features = false;  // their table is cut off or damaged
};

// What a pass over the records needs to know.
struct PerfFile {
  SharedFile file;
  bool swap;
  PerfSamples samples{swap};
  FileRange range{};
  bool has_a_ring_per_thread = false;
  // The times of the first and the last sample, where perf noted them.
  std::optional<std::pair<u64, u64>> noted_span{};

  PerfRecords records() const { return {file, range, swap}; }
};

// `reader` is past the header's magic and size. The file's events are added to `samples`.
PerfHeader read_perf_header(const File& file, ByteReader& reader, bool swap, PerfSamples& samples);
Buffer read_perf_section(const File& file, u64 offset, u64 size);

}  // namespace kvmscope
