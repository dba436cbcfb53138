// What a timeline is drawn from. Each piece goes to the writer as soon as it is known, so that a
// timeline of any length takes no memory. Times count from the start of the trace.
#pragma once

#include "model/report.hpp"

namespace kvmscope {

struct TrackId {
  u32 process;
  u32 thread;

  bool operator<(const TrackId& other) const {
    return std::pair(process, thread) < std::pair(other.process, other.thread);
  }
};

// Where a phase lay within an exit.
struct PhaseSpan {
  u64 start;
  u64 end;
  Phase phase;
  // For a wait for a CPU: the task that had it, and that task, a VM or a cause by name.
  u32 holder = 0;
  std::string holder_name{};
};

// One exit on its vCPU's track.
struct Slice {
  TrackId track;
  ExitSummary exit;
  std::string symbol;
  std::vector<PhaseSpan> parts;  // in order, and apart; the rest is the kernel's
};

// A moment: a mark, a death, an emulation failure or a gap.
struct Marker {
  std::string_view kind;
  std::string name;
  u64 time;
  std::optional<TrackId> track;  // nothing: all of them
  NamedValues details;
};

class TimelineWriter {
 public:
  virtual ~TimelineWriter() = default;
  // Before anything is on it.
  virtual void name_track(TrackId track, const std::string& vm, const std::string& vcpu) = 0;
  virtual void add(const Slice& slice) = 0;
  virtual void add(const Marker& marker) = 0;
};

}  // namespace kvmscope
