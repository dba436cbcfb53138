// The flight recorder waits for a rare failure, for weeks if need be. Nothing is read or written
// while it waits: the kernel's rings overwrite themselves, and always hold the latest events.
//
//   armed --- SIGUSR1 ------------> snapshot: save PATH.1, PATH.2, ... and stay armed
//     +------ a trigger fires ----> frozen:   save PATH and end
//     +------ Ctrl-C, time is up -> stopped:  save PATH and end
//
// A trigger is the kernel's own `traceoff`, so the events that led to the failure cannot be
// overwritten before the recorder wakes up. Saving empties the rings, so each file starts where the
// one before it ended.
#pragma once

#include <functional>

#include "record/session/session.hpp"

namespace kvmscope {

// What freezes the ring.
struct FreezeTriggers {
  std::vector<u32> vmm_reasons;
  bool run_error = false;
  bool panic = false;  // as far as the guest reports it in a way that a filter can match
  bool process_end = false;
  std::optional<u64> stall;  // which the observer watches for

  // Parses the value of --freeze-on. An unknown word is a usage error.
  static FreezeTriggers parse(std::string_view list);
};

constexpr std::string_view kDefaultFreezeTriggers =
    "shutdown,fail-entry,internal-error,run-error,panic,exit";

struct FlightFile {
  enum class Cause : u8 { snapshot, frozen, stalled, stopped };
  Cause cause;
  std::string path;
  u64 size = 0;
  u64 events = 0;
  u64 complete_for = 0;  // the time for which it has every CPU
};

struct FlightObserver {
  std::function<void()> armed;
  std::function<void(const FlightFile&)> saved;
  std::function<bool()> has_stalled;
};

// Snapshots go to PATH.1, PATH.2 and so on.
void record_flight(Session& session, const std::string& path, const FreezeTriggers& triggers,
                   const FlightObserver& observer);

}  // namespace kvmscope
