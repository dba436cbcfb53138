// Notices when the kvm module is unloaded, and attaches again when it is back. A module takes its
// tracepoints with it, and the kernel then also empties the rings that they wrote to. They come
// back switched off, without their triggers, and maybe with other ids:
//
//   events/kvm/kvm_exit/enable      1    1    missing   missing   0    1
//                                        |<--------- outage ----------->|
//
// The new ids are changed back as the pages are read, so one set of formats fits the whole trace.
#pragma once

#include "base/clocks.hpp"
#include "base/pace.hpp"
#include "host/tracing/instance.hpp"
#include "model/trace_info.hpp"

namespace kvmscope {

bool has_same_fields(const EventFormat& left, const EventFormat& right);

Warning module_was_unloaded();
Warning module_was_reloaded(u64 gap);

class ModuleWatch {
 public:
  // Create this once the events are enabled.
  ModuleWatch(Instance& instance, const std::vector<std::string>& events);

  // Returns what the user should hear. It may be called often, since it paces itself.
  std::vector<Warning> check();
  // The last may still be open.
  const std::vector<Outage>& outages() const { return outages_; }
  // Why tracing cannot go on, or empty.
  const std::string& failure() const { return failure_; }

 private:
  bool is_attached() const;
  // False if the module is not back yet.
  bool attach_again();
  std::optional<EventFormat> read_format(const std::string& system, const std::string& name) const;

  Instance& instance_;
  std::vector<EventFormat> formats_;  // of the modules' events, as they were at the start
  std::vector<Outage> outages_;
  std::string failure_;
  u64 attached_at_ = monotonic_now();  // when that was last seen to hold
  Pace pace_{40 * kMillisecond};
};

}  // namespace kvmscope
