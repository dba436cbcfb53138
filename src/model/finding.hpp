// Something in a trace that deserves attention. It holds only facts, which reports/findings/ puts
// into words. docs/verdict.md lists the kinds.
#pragma once

#include <variant>

#include "model/account.hpp"

namespace kvmscope {

// The gravest first.
enum class FindingKind : u8 {
  guest_crash,
  fatal_exit,
  double_fault,
  hung_exit,
  stuck_loop,
  emulation_failure,
  refused_msr,
  runqueue_wait,
  slow_vm,
  costly_pattern,
  guest_reset,
  repeated_stalls,
  idle_or_spinning,
  nested_failed_entry,
};
inline constexpr auto kFindingNames = std::to_array<std::string_view>(
    {"guest_crash", "fatal_exit", "double_fault", "hung_exit", "stuck_loop", "emulation_failure",
     "refused_msr", "runqueue_wait", "slow_vm", "costly_pattern", "guest_reset", "repeated_stalls",
     "idle_or_spinning", "nested_failed_entry"});
constexpr std::string_view name_of(FindingKind kind) {
  return kFindingNames[static_cast<u8>(kind)];
}

// A note is something that a healthy guest can have too.
enum class Severity : u8 { critical, warning, note };
inline constexpr std::array<std::string_view, 3> kSeverityNames{"critical", "warning", "note"};
constexpr std::string_view name_of(Severity severity) {
  return kSeverityNames[static_cast<u8>(severity)];
}

struct ExitSummary {
  std::optional<u64> time;
  std::optional<u64> duration;
  std::string reason;
  u64 rip = 0;
  Label detail;
};

struct FailedInstruction {
  u64 rip = 0;
  std::string mode;
  std::string bytes;
  std::string assembly;  // empty: the bytes are no instruction
  bool guessed = false;
  u64 count = 0;
  std::string vm;  // empty: several
  std::string symbol;
  std::optional<u64> address;  // of the first
  std::string outcome;         // the gravest; empty: not seen
  std::string cause;           // "instruction", "page_walk" or "no_syndrome"
  std::string device{};        // at `address`
};

// The facts of each kind. Times count from the start of the trace, and are null without a clock.
// An `advice` is the architecture's own.
namespace facts {

struct Rip {
  u64 address = 0;
  std::string symbol{};
};

// A death, a double fault, or a nested guest's failed entry.
struct Incident {
  enum class Manner : u8 { triple_fault, failed_entry, internal_error, run_error };

  std::string reason;  // empty: it happened outside any exit, and there is no rip
  Rip rip;
  std::optional<u64> time;
  u64 count = 0;
  std::vector<std::string> exceptions{};
  std::vector<ExitSummary> exits{};  // oldest first
  bool has_recovered = false;        // after the last of them
  // These four only for a death.
  Manner manner{};
  u32 error = 0;
  std::optional<u64> address{};
  std::string_view advice{};
};

// The guest's own word that it has crashed.
struct Crash {
  std::string line{};  // the first on its console
  bool by_pvpanic = false;
  bool by_hyper_v = false;
  bool by_system_event = false;
  bool by_stopping = false;  // it said nothing, but switched its interrupts off for good
  std::optional<u64> stop_code{};
  std::string stop_name{};
  std::optional<u64> time{};
  u64 count = 0;  // with those before it, from which it had recovered
  bool was_reset = false;
  bool has_recovered = false;
};

struct Reset {
  std::optional<u64> time{};  // these two of the first
  bool was_asked_for = false;
  u64 count = 0;
};

struct Hang {
  // Why it may be harmless.
  enum class Excuse : u8 { none, stopped, ended, may_have_ended, may_await_start };

  ExitSummary exit;  // its duration is its age; it has no reason if it began before the trace
  bool in_vmm;
  bool thread_has_ended;
  State state;
  Excuse excuse;
};

struct Loop {
  // Why the trace cannot tell it from a guest that works or idles.
  enum class Doubt : u8 { none, never_halts, may_compute, reads_input, boots, too_short };
  struct Place {
    Rip rip;
    u64 count;
    std::string reason;
    std::string detail{};
    std::string fault{};
    bool is_page = false;
    bool is_async = false;
    u32 error = 0;  // with which KVM_RUN failed there
  };

  std::vector<Place> places;  // the most telling first
  Label interrupt{};
  std::optional<u64> start;
  std::optional<u64> length;
  bool goes_on;
  Doubt doubt;
  bool is_standstill = false;  // nothing else in the guest lives
};

struct Refusal {
  u64 number;
  std::string name;
  bool is_write;
  Rip rip;
  u64 count;
  bool was_last_act;
  std::string_view advice;
};

struct Pattern {
  std::string_view name;
  std::string_view what;
  std::string_view advice;
  u64 count;
  u64 all_exits;
  u64 time;
};

// These two point into the report's accounts, so that a finding cannot disagree with a verdict.
struct LostTime {
  size_t account;
  size_t problem;
  size_t vcpu;
};
struct Stalls {
  size_t account;
  size_t longest;
  u64 count;
  u64 time;
};

// Any kind, as a history has kept it.
struct Kept {
  std::string message;
  std::string next_step;
  u64 start;  // of the intervals in which it held
  u64 end;
};

}  // namespace facts

struct Finding {
  FindingKind kind;
  Severity severity;
  VcpuName who;  // its VM is empty if it is about several
  std::variant<facts::Incident, facts::Crash, facts::Reset, facts::Hang, facts::Loop,
               FailedInstruction, facts::Refusal, facts::Pattern, facts::LostTime, facts::Stalls,
               facts::Kept>
      facts;
  bool is_verdict = false;  // it decided its VM's standing
};

}  // namespace kvmscope
