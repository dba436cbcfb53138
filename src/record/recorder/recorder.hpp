// Runs one ordinary recording from start to end. The Drain's threads move the pages to the file.
// The calling thread meanwhile looks for new VMs and threads, since /proc can name them only while
// they live, and it writes checkpoints and reports progress.
#pragma once

#include <functional>

#include "record/output/recording_file.hpp"
#include "record/session/session.hpp"

namespace kvmscope {

struct RecordProgress {
  u64 elapsed = 0;
  u64 file_size = 0;
  std::optional<u64> events = 0;  // unknown after an outage, which resets the kernel's counters
  u64 lost_events = 0;
};

struct Recorded : RecordProgress {
  SpoolWriter::Limit limit = SpoolWriter::Limit::none;  // that stopped it early
};

// Calls `show` once tracing is on, and then about twice a second.
Recorded record(Session& session, RecordingFile& file,
                const std::function<void(const RecordProgress&)>& show);

}  // namespace kvmscope
