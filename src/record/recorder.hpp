// One recording from start to end: tracefs pages -> spool -> trace.dat.
#pragma once

#include <functional>

#include "base/units.hpp"
#include "record/targets.hpp"

namespace kvmscope {

struct RecordOptions {
  TargetChoice targets;
  std::vector<std::string> command;
  std::string output = "kvmscope.dat";
  std::string capture;
  u64 length = kNever;
  u64 buffer_size = 0;  // for each CPU; 0 chooses one
};

struct RecordProgress {
  u64 elapsed = 0;
  u64 file_size = 0;
  u64 events = 0;
  u64 lost_events = 0;
};

// Calls `show` once tracing is on, and then about twice a second.
RecordProgress record(const RecordOptions& options,
                      const std::function<void(const RecordProgress&)>& show);

}  // namespace kvmscope
