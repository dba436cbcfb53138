#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/record.hpp"

namespace kvmscope {

struct Warning {
  std::string kind;
  std::string message;
};

// These are the warnings that --strict fails on.
inline bool means_missing_data(const Warning& warning) {
  return warning.kind == "lost_events" || warning.kind == "damaged" || warning.kind == "unfinished";
}

struct ThreadIdentity {
  u32 pid = 0;  // 0: unknown
  std::string comm;
  bool operator==(const ThreadIdentity&) const = default;
};

// Records carry a thread id and nothing else about who made them.
struct Identities {
  std::map<u32, ThreadIdentity> threads;
  std::map<u32, u32> vcpus;             // by thread
  std::map<u32, std::string> vm_names;  // by pid
  bool operator==(const Identities&) const = default;
};

// What a source knows about its trace before the first record.
struct TraceInfo {
  std::string name;    // for messages
  std::string format;  // "trace.dat"
  std::string kernel;
  std::string machine;  // as uname -m, where the file says
  std::string arch;     // where the user or the text has settled it
  std::string clock;
  bool clock_is_time = true;  // false for cycles and counters
  u64 resolution = 1;         // of the timestamps
  bool swap = false;          // byte order differs from ours
  u8 long_size = 8;
  size_t instances = 1;

  std::vector<EventFormat> formats;
  // False where a file holds every format of its kernel, recorded or not.
  bool formats_were_recorded = true;

  // When tracing was on, where the recorder noted it.
  std::optional<u64> start;
  std::optional<u64> end;
  Identities identities;
  std::vector<Warning> warnings;
};

}  // namespace kvmscope
