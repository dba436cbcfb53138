// What kvmscope's recorder knows and trace.dat has no place for: when tracing was on, which
// threads belong to which VM, and what the host's files said about the VMs. The notes are JSON, so
// that members can be added later, in a section that trace-cmd ignores. docs/recording-format.md
// has an example.
#pragma once

#include "model/trace_info.hpp"

namespace kvmscope {

struct RecordingNotes {
  std::optional<u64> start{};
  std::optional<u64> end{};
  ThreadLives lives{};
  std::optional<FlightWindow> flight{};
  std::map<u32, HostEvidence> host_evidence{};  // by pid
  std::vector<Outage> outages{};
  std::optional<u64> cut_at{};
  bool has_chosen_threads = false;
  std::vector<DeviceMap> device_maps{};
  std::optional<HostFacts> host{};
  WallClock wall_clock{};
  InputValues input = InputValues::unasked;
  bool is_from_a_pid_namespace = false;
  bool has_all_switches = false;
  CpuLimits cpu_limits{};
  HostCgroups cgroups{};
  HostSetup setup{};
};

std::string write_recording_notes(const RecordingNotes& notes);
// The notes that read_recording_notes() has put there.
RecordingNotes notes_in(const TraceInfo& info);
// Adds to `info`. Damaged notes become a warning there.
void read_recording_notes(std::string_view text, TraceInfo& info);

}  // namespace kvmscope
