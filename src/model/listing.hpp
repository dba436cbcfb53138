// What `events` prints: single events, whole exits, and the lines of a console.
#pragma once

#include "model/report.hpp"

namespace kvmscope {

// Where a port or MMIO access led. What the trace cannot show is empty.
struct DeviceSummary {
  std::string device;
  std::string device_register;
  Label pci_function;
};

struct ListedEvent {
  u64 time = 0;       // from the start of the trace
  u64 timestamp = 0;  // on the trace's clock
  bool clock_is_time = true;
  std::optional<u16> cpu;
  std::optional<u32> thread;  // a gap has none
  std::string comm;
  std::string name;
  NamedValues fields;
  std::string text;
  std::string mark;         // its text, if it is one
  std::string time_of_day;  // on request
  DeviceSummary reached;
};

// One line that a guest wrote to its console.
struct ListedLine {
  std::optional<u64> time;  // of its first byte, from the start of the trace
  std::string time_of_day;  // on request
  std::string vm;
  u64 port;
  std::string text;
};

struct ListedExit {
  ExitSummary summary;
  DeviceSummary reached;
  std::optional<u64> age;    // of an exit that never closed
  std::string_view untimed;  // why it has no duration
  u32 code = 0;
  std::string vm;
  std::optional<u32> vcpu;
  std::optional<u32> kvm_id;
  std::optional<u32> thread;
  std::string symbol;
  std::string mark;
  std::string time_of_day;  // on request
  std::string level;
  std::optional<bool> reflected;
  std::optional<TimeSplit> split;
  std::vector<ListedEvent> events;
  u64 omitted_events = 0;
};

}  // namespace kvmscope
