// The flight recorder: the kernel's ring overwrites itself, and is read only when something
// happens.
#pragma once

#include <functional>

#include "record/session.hpp"

namespace kvmscope {

// What makes the kernel freeze the ring.
struct FreezeTriggers {
  std::vector<u32> vmm_reasons;
  bool process_end = false;

  // A usage error for an unknown word.
  static FreezeTriggers parse(std::string_view list);
};

constexpr std::string_view kDefaultFreezeTriggers = "shutdown,fail-entry,internal-error,exit";

struct FlightFile {
  enum class Cause : u8 { snapshot, frozen, stopped };
  Cause cause;
  std::string path;
  u64 size = 0;
  u64 events = 0;
  u64 complete_for = 0;  // the time for which it has every CPU
};

struct FlightObserver {
  std::function<void()> armed;
  std::function<void(const FlightFile&)> saved;
};

// Snapshots go to PATH.1, PATH.2 and so on.
void record_flight(Session& session, const std::string& path, const FreezeTriggers& triggers,
                   const FlightObserver& observer);

}  // namespace kvmscope
