// What is known about a trace apart from its events: the host, the clock, the event formats and who
// the threads are. A source fills it in when it is opened, so that the later stages can be set up
// before the first record arrives.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/calendar.hpp"
#include "model/device_map.hpp"
#include "model/host_evidence.hpp"
#include "model/machine.hpp"
#include "model/record.hpp"
#include "model/wait.hpp"

namespace kvmscope {

// `kind` is a fixed word that programs can match in the JSON output. `message` is for people.
struct Warning {
  std::string kind;
  std::string message;
};

// Only the first of each kind is kept.
inline void add_if_new(std::vector<Warning>& warnings, const Warning& warning) {
  if (std::ranges::find(warnings, warning.kind, &Warning::kind) == warnings.end())
    warnings.push_back(warning);
}

// These are the warnings that --strict fails on.
inline bool means_missing_data(const Warning& warning) {
  return warning.kind == "lost_events" || warning.kind == "damaged" || warning.kind == "unfinished";
}

inline Warning pid_namespace_warning() {
  return {
      "pid_namespace",
      "the trace was made inside a PID namespace, which hides the host's processes. So VMs have "
      "no names, and where one was already running, each of its vCPUs counts as a VM. Trace on "
      "the host, or with the host's PID namespace: --pid=host for a container, and hostPID: true "
      "for a pod"};
}

struct ThreadIdentity {
  u32 pid = 0;  // 0: unknown
  std::string comm;
  u64 born_by = 0;  // a thread with this id that was born later is another one; 0: unknown
  u32 parent = 0;   // another thread of its process, where the pid is unknown
  bool operator==(const ThreadIdentity&) const = default;
};

// Who had a thread id for a time. The kernel uses ids again, so one id can have several lives.
struct ThreadLife {
  u64 born_by = 0;
  u32 pid = 0;
  std::string comm{};
  std::optional<u32> vcpu{};
  std::string vm_name{};  // these two only in the life of a VM's main thread
  VmFacts vm_facts{};
  std::optional<u64> ended_by{};  // only for a vCPU's thread
  bool is_neighbour = false;      // of a VM that was not traced
  // These two are for a vCPU's thread too, as the trace began or a flight recording was saved.
  std::optional<NotedSleep> sleep{};
  bool has_halted = false;  // KVM had counted an exit of its VM for a halt
};

// By the thread id and the earliest time at which the life can have begun. /proc gives a birth only
// to the clock tick, so it lies between that time and `born_by`, where task_newtask then shows it.
using ThreadLives = std::map<std::pair<u32, u64>, ThreadLife>;

// The life that had the id at that time, or null.
inline const ThreadLives::value_type* life_at(const ThreadLives& lives, u32 thread, u64 time) {
  auto found = lives.upper_bound({thread, time});
  return found != lives.begin() && (--found)->first.first == thread ? &*found : nullptr;
}

// A record carries only a thread id. These maps lead from that to a process, a vCPU and a VM:
//
//   threads[295] = {pid 293, "CPU 0/KVM"}    vcpus[295] = 0    vm_names[293] = "web"
struct Identities {
  std::map<u32, ThreadIdentity> threads;
  std::map<u32, u32> vcpus;             // by thread
  std::map<u32, std::string> vm_names;  // by pid
  std::map<u32, VmFacts> vm_facts;      // by pid
  bool operator==(const Identities&) const = default;
};

// When the traced host is this one, the analysis can ask about threads as they turn up.
class LiveHost {
 public:
  virtual ~LiveHost() = default;
  // Adds what can be learnt about a vCPU thread and its process.
  virtual void identify(u32 thread, Identities& known) const = 0;
  virtual bool has_thread(u32 thread) const = 0;
  virtual std::vector<u32> vms_at_start() const = 0;
  virtual const CpuLimits& cpu_limits() const = 0;
  virtual const HostSetup& setup() const = 0;
  // Of the current interval, by pid.
  virtual const std::map<u32, HostEvidence>& evidence() const = 0;
};

// In a flight recording each CPU's ring overwrites itself at its own pace, so the CPUs reach back
// to different times. Latencies are measured only where all of them are present:
//
//   CPU 0 (busy)              |===============|==
//   CPU 1 (quiet)   ==========|===============|=====
//                            from           until
struct FlightWindow {
  u64 from = 0;              // all CPUs are complete from here on
  std::optional<u64> until;  // in a snapshot, only some go on after this
  // If not, the file has every event since the file before it. Older recordings do not say.
  std::optional<bool> was_overwritten{};
};

// A time in which KVM could not be traced, because its module had been unloaded.
struct Outage {
  u64 start;
  u64 end;  // kNever if it never came back
};

// What became of the reads that may return what is typed at a guest; see decoders/typed_input.hpp.
enum class InputValues : u8 {
  unasked,  // they are in the trace, because its recorder takes all reads
  left_out,
  asked_for,
};

// What a source knows about its trace before the first record.
struct TraceInfo {
  std::string name;    // for messages
  std::string path;    // for commands; empty if the trace cannot be read again
  std::string format;  // "trace.dat"
  std::string kernel;
  std::string machine;  // as uname -m, where the file says
  std::string arch;     // where the user or the text has settled it
  HostFacts host_facts;
  WallClock wall_clock;
  std::function<WallClock()> live_wall_clock;  // in place of that, since it may yet be set
  std::string clock;
  u64 resolution = 1;  // of the timestamps
  size_t instances = 1;
  std::vector<EventFormat> formats;

  bool clock_is_time = true;  // false for cycles and counters
  bool swap = false;          // byte order differs from ours
  u8 long_size = 8;
  // False where a file holds every format of its kernel, recorded or not.
  bool formats_were_recorded = true;
  bool has_chosen_threads = false;  // what other threads did was not recorded
  bool has_all_switches = false;    // the whole host's, even with chosen threads
  // False for a recording of chosen tasks that lacks the wake-ups which other tasks sent them.
  bool has_all_wakeups = true;
  bool is_live = false;
  InputValues input = InputValues::unasked;

  // When tracing was on, where the recorder noted it.
  std::optional<u64> start;
  std::optional<u64> end;
  std::optional<FlightWindow> flight;
  std::vector<Outage> outages;
  std::optional<u64> cut_at;  // the file reached its limit, and lacks some events from here on
  Identities identities;      // with no times; for an id that has `lives`, those count instead
  ThreadLives lives;
  const LiveHost* host = nullptr;  // null also where its ids are not the trace's
  std::string kernel_symbols;      // the host's kallsyms, or the part that its stacks need
  std::map<u32, HostEvidence> host_evidence;  // by pid
  CpuLimits cpu_limits;
  HostCgroups cgroups;
  HostSetup setup;
  std::vector<DeviceMap> device_maps;
  DeviceMapFeed* device_feed = nullptr;  // only for a live trace with --devices
  std::vector<Warning> warnings;

  const CpuLimits& limits() const { return host != nullptr ? host->cpu_limits() : cpu_limits; }
  const HostSetup& host_setup() const { return host != nullptr ? host->setup() : setup; }
  const HostEvidence* evidence_of(u32 pid) const {
    const auto& all = host != nullptr ? host->evidence() : host_evidence;
    const auto found = all.find(pid);
    return found != all.end() ? &found->second : nullptr;
  }
};

inline bool is_from_a_pid_namespace(const TraceInfo& info) {
  return std::ranges::count(info.warnings, pid_namespace_warning().kind, &Warning::kind) > 0;
}

}  // namespace kvmscope
