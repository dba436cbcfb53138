// A Session is the tracing set-up that recording, flight recording and live mode share: the
// targets, an optional command, the signals and a tracefs instance. It is one object so that the
// host is left as it was found, however the program ends.
#pragma once

#include <atomic>
#include <memory>

#include "base/units.hpp"
#include "host/tracing/capture.hpp"
#include "host/tracing/instance.hpp"
#include "record/command/child.hpp"
#include "record/notes/clock_watch.hpp"
#include "record/notes/device_maps.hpp"
#include "record/notes/stack_symbols.hpp"
#include "record/output/trace_dat_writer.hpp"
#include "record/session/ending.hpp"
#include "record/session/module_watch.hpp"
#include "record/session/signals.hpp"
#include "record/session/stack_trigger.hpp"
#include "record/session/urgency.hpp"
#include "record/session/watchdog.hpp"
#include "record/targets/targets.hpp"
#include "sources/trace_dat/recording_notes.hpp"

namespace kvmscope {

enum class Stacks : u8 { none, if_possible, required };

struct SessionOptions {
  TargetChoice targets;
  std::vector<std::string> command;
  LinePatterns mark_on;
  bool records_to_stdout = false;
  std::string capture;
  bool needs_vmm_reasons = false;  // these two whatever `capture` says
  bool follows_host = false;
  Stacks stacks = Stacks::none;
  DeviceSources devices;
  BufferSizes buffers;
  u64 length = kNever;
};

// The members are declared in the order in which they must be set up. Each undoes its own work in
// its destructor, also when a later one fails.
class Session {
 public:
  // Tracing is off until start().
  explicit Session(const SessionOptions& options);

  // Also lets the command run.
  void start();
  u64 started_at() const { return started_at_; }
  u64 deadline() const { return saturating_add(started_at_, length_); }
  // Stops tracing, unless that has been done, and returns the time at which it was. Any thread may
  // call it.
  u64 stop();
  // After stop(): whether a trigger had stopped the tracing before.
  bool was_frozen() const { return was_frozen_; }
  // Attaches again to a module or a VM that has come back, and returns what the user should hear.
  // It may be called often, since it paces itself.
  std::vector<Warning> attend();
  const std::vector<Outage>& outages() const { return modules_->outages(); }
  // Whether the time is up, or the command or all targets have ended.
  bool is_over();
  // Keeps the kernel's filters up with the VMs' threads, and returns the threads that are new. It
  // may be called often, since it paces itself.
  ThreadLives discover();
  // For a session that ends as the user asked, once its results are safe. It ends the command too.
  void conclude();
  // What is known so far, with no end.
  RecordingNotes notes() const;
  // When the last target was seen to have ended, if no restart came.
  std::optional<u64> abandoned_at() const { return ending_.abandoned_at(); }

  // The host and its event formats.
  const TraceDatMetadata& metadata() const { return metadata_; }
  const ClockWatch& clock() const { return clock_; }
  InputValues input() const {
    return capture_.has_typed_input ? InputValues::asked_for : InputValues::left_out;
  }
  bool has_all_switches() const { return targets_.is_whole_host() || instance_.has_companion(); }
  // Another one, with the same sizes.
  Instance make_instance(std::string_view role) const {
    return {tracefs_, buffers_, held_cpus_, fmt::format("-{}", role)};
  }
  Instance& instance() { return instance_; }
  DeviceMaps& device_maps() { return device_maps_; }
  Targets& targets() { return targets_; }
  // Null unless stacks are taken.
  StackSymbols* stack_symbols() { return stack_symbols_.get(); }
  const Signals& signals() const { return signals_; }

 private:
  void set_up_stacks(bool are_required);

  u64 length_;
  BufferSizes buffers_;
  std::set<u16> held_cpus_;
  std::string tracefs_;
  Targets targets_;
  Capture capture_;
  // Forked before the signals, the priority and the limits change, which it should not inherit.
  std::unique_ptr<Child> child_;
  Ending ending_;
  Signals signals_;
  Urgency urgency_;
  ClockWatch clock_;
  Instance instance_;
  TraceDatMetadata metadata_;
  HostFacts host_;
  std::unique_ptr<StackTrigger> stack_trigger_;
  std::unique_ptr<StackSymbols> stack_symbols_;
  DeviceMaps device_maps_;
  u64 started_at_ = 0;
  std::mutex mutex_;  // between stop() and the module's watch
  std::optional<ModuleWatch> modules_;
  std::atomic<u64> stopped_at_ = kNever;
  bool was_frozen_ = false;
  std::optional<Watchdog> watchdog_;
};

}  // namespace kvmscope
