// What the writers print. It holds names and final figures, and nothing to look up, so that a
// writer needs no trace and `diff` can read a saved report into the same types. A figure that the
// trace cannot show is an empty optional, which the writers print as null.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/span.hpp"
#include "model/coverage.hpp"
#include "model/finding.hpp"
#include "model/trace_info.hpp"

namespace kvmscope {

// The version of the JSON that the writers print, and that `diff` reads.
constexpr int kJsonSchema = 1;

constexpr std::string_view kWhatAHistoryKeeps =
    "each VM's exits by reason, its losses, its episodes, its stalls and its findings";

struct TimeStats {
  u64 total = 0;
  u64 min = 0;
  u64 mean = 0;
  u64 stddev = 0;
  u64 p50 = 0;
  u64 p90 = 0;
  u64 p99 = 0;
  u64 p999 = 0;
  u64 max = 0;
  // Where the p99 of another run of the same workload would lie. Both are 0 if it is not known.
  u64 p99_low = 0;
  u64 p99_high = 0;
};

// A phase that the trace cannot show is null, and its time is in the kernel's.
using TimeSplit = ByPhase<std::optional<u64>>;

struct Bucket {
  u64 upper = 0;  // inclusive
  u64 count = 0;
};

// The figures of a row or of the total. Only the timed exits are in `time` and `split`.
struct Stats {
  u64 count = 0;
  u64 timed = 0;
  u64 idle = 0;                  // the part of the total time in which the guest had nothing to do
  std::optional<u64> estimated;  // the count that a sampled trace stands for
  std::optional<u64> reflected;
  std::optional<double> per_second;
  std::optional<TimeStats> time;
  std::optional<TimeSplit> split;
  std::vector<Bucket> histogram;

  u64 busy() const { return time ? time->total - idle : 0; }
};

struct Row {
  std::vector<Label> key;
  Stats stats;
  bool other = false;                    // it sums the rows that were cut
  bool leaves_out_halts = false;         // only in a Breakdown, which says how
  std::optional<Stats> without_halts{};  // only if it has halts
};

// The rows that share all keys but the last.
struct RowGroup {
  Row sum;
  std::vector<size_t> rows;  // those that were not cut
};

struct EmulationSummary {
  u64 attempts = 0;
  u64 failures = 0;
  std::vector<FailedInstruction> failed;
};

using Value = std::variant<std::monostate, bool, u64, i64, double, std::string>;
using NamedValues = std::vector<std::pair<std::string, Value>>;

// These three add up to all the time that was observed.
struct VcpuTime {
  u64 guest = 0;
  u64 exits = 0;
  u64 halted = 0;

  u64 all() const { return guest + exits + halted; }
  VcpuTime& operator+=(const VcpuTime& other) {
    guest += other.guest;
    exits += other.exits;
    halted += other.halted;
    return *this;
  }
};

struct ShadowPages {
  u64 created = 0;
  u64 reused = 0;
  u64 synced = 0;
  u64 unsynced = 0;
  u64 zapped = 0;
};

struct HostFaults {
  u32 thread = 0;
  u32 pid = 0;
  std::string comm;
  bool in_kernel = false;
  u64 error_code = 0;
  std::string meaning;
  u64 count = 0;
};

struct Losses {
  u64 lost_events = 0;
  u64 gaps = 0;
  u64 damaged = 0;  // these two are among the gaps
  u64 detached = 0;
};

struct TraceSummary {
  std::string name;
  std::string format;
  std::string arch;
  std::string kernel;
  std::string clock;
  std::optional<u64> duration;
  Losses losses;
  std::optional<u64> complete_from{};  // of a flight recording, from its start
  HostFacts host{};
  std::optional<Calendar> calendar{};
  std::string path{};    // as in TraceInfo
  bool is_part = false;  // --time left some of it out

  bool is_history() const { return format == "history"; }
};

// Where one vCPU thread's time went.
struct VcpuSummary {
  std::string vm;
  std::optional<u32> vcpu;
  std::optional<u32> thread;
  u64 exits = 0;
  u64 emulations = 0;
  u64 failures = 0;
  VcpuTime time;
  u64 user = 0;  // these two are parts of time.exits
  u64 runqueue = 0;
};

// An exit whose vCPU has not run since.
struct OpenExit {
  std::string vm;
  std::optional<u32> vcpu;
  std::optional<u32> kvm_id;
  std::optional<u32> thread;
  ExitSummary summary;  // its duration is its age
  bool in_vmm = false;
  bool thread_has_ended = false;
};

struct MarkSummary {
  std::string text;
  u64 time = 0;      // from the start of the trace
  u64 duration = 0;  // until the next mark, or the end
};

struct VmSummary {
  std::string vm;
  VmFacts facts;
};

// What only `top` knows.
struct LiveSummary {
  u64 time = 0;  // of the interval's end, since 1970
  std::string host;
  std::vector<std::string> running_vms;
};

// Exits over time, in a bounded number of columns.
struct Activity {
  struct Column {
    Span span;
    std::vector<u64> by_reason;
    std::array<u64, 65> by_latency{};  // by the number of bits in the nanoseconds; no halts
    u64 timed_halts = 0;
    bool has_gap = false;
  };

  std::vector<std::string> reasons;  // the most frequent first
  std::vector<Column> columns;
};

// One whole trace, or one interval of it.
struct Report {
  TraceSummary trace;
  std::optional<Span> interval;
  std::optional<LiveSummary> live;
  std::vector<std::string> by;
  std::vector<std::string> where;
  std::vector<std::string> vms;
  std::vector<VmSummary> machines;  // those of `vms` that the recorder knew
  std::vector<MarkSummary> marks;   // the first of `mark_count`
  u64 mark_count = 0;
  u64 vcpu_threads = 0;
  bool has_histograms = false;
  Coverage coverage;

  std::vector<Row> rows;
  std::vector<RowGroup> groups;  // for a drill-down
  Stats total;
  std::optional<Stats> total_without_halts;  // an older saved report lacks it

  std::vector<std::pair<std::string_view, u64>> untimed;  // the exits of each Untimed cause
  std::vector<OpenExit> open_exits;                       // oldest first
  std::vector<VmAccount> accounts;
  std::optional<VcpuTime> vcpu_time;
  std::vector<VcpuSummary> vcpus;  // these two on request
  std::optional<Activity> activity;
  std::optional<EmulationSummary> emulation;
  std::optional<ShadowPages> shadow_pages;
  std::optional<std::vector<HostFaults>> host_faults;
  std::vector<Finding> findings;
  std::vector<Warning> warnings;
};

// A VM of which the trace shows no time has an account only for its verdict.
inline std::vector<const VmAccount*> accounts_with_time(const Report& report) {
  std::vector<const VmAccount*> accounts;
  for (const VmAccount& account : report.accounts) {
    if (account.observed > 0) accounts.push_back(&account);
  }
  return accounts;
}

// `report.machines` lacks a VM that has logged nothing, such as a paused one.
inline std::vector<VmSummary> judged_machines(const Report& report) {
  std::vector<VmSummary> machines;
  for (const VmAccount& account : report.accounts) {
    if (account.facts != VmFacts()) machines.push_back({account.vm, account.facts});
  }
  return machines;
}

}  // namespace kvmscope
