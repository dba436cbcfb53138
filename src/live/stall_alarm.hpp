// For --freeze-on stall. No trigger of the kernel's can tell a stall, and reading the flight
// recorder's rings would empty them. So this traces the same VMs in an instance of its own, with
// the few events that it needs, and asks the rule that `why` uses.
#pragma once

#include "analysis/interval_collector.hpp"
#include "live/tracefs_source.hpp"

namespace kvmscope {

class StallAlarm {
 public:
  // Make it before the session starts.
  StallAlarm(Session& session, u64 stall);

  // Whether a vCPU has stalled for that long since the last call. Call it several times a second.
  bool has_rung();

 private:
  void follow_targets();

  Session& session_;
  Query query_;
  Instance instance_;
  std::optional<ModuleWatch> modules_;
  TracefsSource source_{session_, instance_};
  u64 read_until_ = 0;
  std::optional<Pipeline> pipeline_;
  std::optional<IntervalCollector> collector_;
};

}  // namespace kvmscope
