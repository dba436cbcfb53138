// What `why` prints: where all of a VM's vCPU time went, how much of it was lost, and to whom.
#pragma once

#include <string>
#include <vector>

#include "model/host_evidence.hpp"
#include "model/label.hpp"
#include "model/machine.hpp"
#include "model/problem.hpp"
#include "model/wait.hpp"

namespace kvmscope {

// A trace may lack any of the three numbers.
struct VcpuName {
  std::string vm;
  std::optional<u32> vcpu{};
  std::optional<u32> kvm_id{};
  std::optional<u32> thread{};
};

// Time spent at one place in the host's kernel.
struct StackTime {
  std::vector<std::string> frames;  // the outermost first
  u64 time = 0;
};

// Who or what lost time is put down to.
struct Blamed {
  std::string name{};   // a task, a VM, a cgroup or an exit; empty if the trace proves none
  std::string group{};  // a task's cgroup, or an exit's reason
  std::string owner{};  // of a task or a cgroup; for a VM, what its platform calls it
  WaitCause cause = WaitCause::none;
  std::optional<u32> thread{};  // these two only if there was just one
  std::optional<u32> cpu{};
  bool is_real_time = false;
  bool is_own_vm = false;
  std::string held_thread{};  // that was held up, if the vCPU only waited for it
  // Of a cgroup's limit, and how often it ran out.
  u64 quota = 0;
  u64 period = 0;
  u64 throttled_periods = 0;
  std::string disk{};         // the host's, on which the time passed
  std::string setting{};      // of a limit on a disk or on memory
  std::string_view advice{};  // against a costly device
};

// The members that do not apply to a state are empty.
struct AccountRow {
  State state = State::unknown;
  WaitCause cause = WaitCause::none;
  std::string name{};  // of the task, the VM or the waker
  std::string reason{};
  Label detail{};
  std::string where{};  // in the host's kernel, such as "swap-in"; needs stacks
  u64 time = 0;

  std::optional<u32> thread{};     // of the task or the waker, if there was only one
  std::optional<u32> cpu{};        // that was waited for, likewise
  bool has_other_details = false;  // in a sum of rows, `detail` is only the main one
  bool is_own_vm = false;          // the VM that had the CPU is the one that waited
  bool is_paused = false;          // the VMM had stopped the vCPU with a signal
  bool is_silent = false;          // the vCPU had logged nothing yet
  // What the waker, or a thread for which it waited, went through in this time.
  u64 waker_blocked = 0;
  u64 waker_runqueue = 0;
  std::string blocked_thread{};
  std::string blocked_where{};
  std::vector<StackTime> stacks{};

  Problem problem = Problem::none;
  bool is_work = false;  // the vCPU's thread handled an exit, and waited for nobody
  Blamed blamed{};
};

// The time that one problem and one culprit took.
struct Loss {
  Problem problem = Problem::none;
  std::string culprit{};                             // empty: none is proven, or there were many
  AccountRow row{};                                  // the sum of its rows
  std::vector<std::pair<std::string, u64>> names{};  // of all who were blamed, the largest first
  // Indexes into VmAccount::vcpus, each with its part of the time. The largest comes first.
  std::vector<std::pair<size_t, u64>> vcpus{};
  // A history has no rows, but may have kept what was said of them.
  bool is_from_history = false;
  std::string words{};
  std::string advice{};

  // The container, the service or the platform's VM that an operator knows the culprit as.
  std::string known_as() const {
    return !culprit.empty() && culprit == row.blamed.name ? row.blamed.owner : "";
  }
  // Of the culprit, if that is a container or a service, or a task of one.
  std::string cgroup() const {
    return !known_as().empty() || (!culprit.empty() && culprit == row.blamed.owner)
               ? row.blamed.group
               : "";
  }
};

// The same in brief.
struct LostTime {
  Problem problem = Problem::none;
  std::string culprit{};
  u64 time = 0;
  u64 on_worst_vcpu = 0;
};

// For a chart: what the worst vCPU of this span lost in it.
struct LostColumn {
  u64 start = 0;  // these two from the start of the trace
  u64 end = 0;
  u64 observed = 0;
  std::map<Problem, u64> by_problem{};

  u64 lost() const {
    u64 sum = 0;
    for (const auto& [problem, time] : by_problem) sum += time;
    return sum;
  }
};

// One thread in a chain of waits. Each waited for the next.
struct ChainLink {
  std::string name;
  std::optional<u32> thread;
  State state;
  std::string where{};
};

// The gravest first.
enum class Standing : u8 { dead, stuck, paused, slow, unknown, healthy };
inline constexpr std::array<std::string_view, 6> kStandingNames{"dead", "stuck",   "paused",
                                                                "slow", "unknown", "healthy"};
constexpr std::string_view name_of(Standing standing) {
  return kStandingNames[static_cast<u8>(standing)];
}

// One that `top` took by itself, and what `why` said of the VM in it.
struct TroubleRecording {
  std::string path;  // empty if it has been removed
  std::string message;
};

// A stall, in which a vCPU could not run at all, or an episode, in which it lost much of its time.
struct BadMoment {
  size_t vcpu = 0;  // an index into VmAccount::vcpus
  u64 start = 0;    // from the start of the trace
  u64 length = 0;
  u64 lost = 0;
  Loss cause{};                    // the largest
  std::vector<ChainLink> chain{};  // only of a stall
  // A history also has episodes in which the guest was paused, stuck or dead.
  Standing standing = Standing::slow;
  std::optional<TroubleRecording> recording{};
};

// A part of the time in which a guest ran its own code, as estimated from samples.
struct GuestCode {
  enum class Mode : u8 { kernel, programs, nested, unknown };

  Mode mode = Mode::unknown;
  std::string function{};  // needs --symbols
  u64 samples = 0;
  u64 time = 0;
};
constexpr std::string_view name_of(GuestCode::Mode mode) {
  return std::array{"kernel", "programs", "nested", "unknown"}[static_cast<u8>(mode)];
}

struct VcpuAccountRows {
  VcpuName who;
  u64 observed = 0;
  u64 lost = 0;
  u64 longest_runqueue = 0;  // in one exit
  std::vector<AccountRow> rows{};
  std::vector<GuestCode> code{};  // divides the time of its plain guest rows, if it is known
};

// A thread of the VMM that runs no vCPU, or a vhost worker.
struct HelperThread {
  u32 thread = 0;
  std::string name;
  std::vector<AccountRow> rows;  // State::vmm is its time on a CPU
};

// Where a request's time passes, from the guest's kick to its interrupt.
enum class DiskLayer : u8 { vmm, limit, queue, device, total };
inline constexpr std::array<std::string_view, 5> kDiskLayerNames{"vmm", "limit", "queue", "device",
                                                                 "total"};

// A VM's requests to one of the host's disks.
struct DiskUse {
  struct Times {
    u64 requests;  // of which the trace shows this layer
    u64 mean;
    u64 p99;
  };

  std::string name;
  bool is_mount = false;  // no block event shows its requests, so its `device` is all below the VMM
  u64 requests = 0;
  u64 own_requests = 0;                // the VMM's, as for a backup, which are in no other figure
  u64 busy = 0;                        // the time in which the host had at least one
  std::vector<std::string> devices{};  // below it
  std::array<std::optional<Times>, kDiskLayerNames.size()> layers{};

  const std::optional<Times>& layer(DiskLayer which) const {
    return layers[static_cast<u8>(which)];
  }
};

// How much of the host's CPUs a VM takes, and how often it is woken to take it.
struct CpuUse {
  u64 guest = 0;
  u64 exits = 0;
  u64 polling = 0;
  u64 other_threads = 0;
  u64 wakeups = 0;
  std::optional<u64> timer_wakeups{};

  u64 time() const { return guest + exits + polling + other_threads; }
};

struct Verdict {
  // What decided it. The first three make a VM slow.
  enum class Basis : u8 { total, episode, stall, finding, silence, holes, too_short, little_lost };

  Standing standing = Standing::unknown;
  Basis basis = Basis::too_short;
  size_t vcpu = 0;               // the worst, as an index into VmAccount::vcpus
  std::optional<double> lost{};  // the largest share that a vCPU lost
  size_t subject = 0;            // the episode, the stall or the report's finding that decided it
  Loss cause{};                  // of a slow or paused VM: the largest on the worst vCPU
  // Unless the guest is dead it ran on after these, and the verdict is about the rest.
  bool has_crashed = false;
  bool was_reset = false;

  bool has_cause() const { return standing == Standing::slow || standing == Standing::paused; }
};

// What a trace cannot show, so that a healthy VM may still suffer from it.
enum class Unseen : u8 { cpu, disk, memory, network, guest };
constexpr std::string_view name_of(Unseen unseen) {
  return std::array{"cpu", "disk", "memory", "network", "guest"}[static_cast<u8>(unseen)];
}

struct VmAccount {
  std::string vm;
  VmFacts facts;
  std::optional<u32> pid;
  u64 observed = 0;
  std::vector<AccountRow> rows;  // the largest first; they add up to `observed`
  std::vector<VcpuAccountRows> vcpus;
  std::vector<HelperThread> helpers;
  std::optional<HostEvidence> host;
  std::vector<DiskUse> disks;
  std::vector<std::string> hidden_mounts;  // these two as in VmSetup
  std::vector<std::string> vmm_disk_limits;
  std::optional<CpuUse> cpu_use;
  std::vector<GuestCode> code;  // of all vCPUs, the largest first

  Verdict verdict;
  std::vector<Loss> problems;       // the largest first; none unless it is slow or paused
  std::vector<BadMoment> stalls;    // the longest first
  std::vector<BadMoment> episodes;  // in time order
  std::vector<Unseen> unseen;
  std::vector<LostTime> losses;  // all of them, whatever the verdict; the largest first
  // Also of the stalls that are not listed, and without one that began in an earlier interval.
  u64 stall_count = 0;
  u64 stall_time = 0;
  u64 episode_count = 0;                   // only in a history, which may list fewer
  std::vector<LostColumn> lost_over_time;  // on request

  // Without the pid that its label has while two VMs share the name.
  std::string domain() const {
    return vm.substr(0, vm.rfind(":" + std::to_string(pid.value_or(0))));
  }
  u64 time_of_one_vcpu() const {
    u64 longest = 0;
    for (const VcpuAccountRows& vcpu : vcpus) longest = std::max(longest, vcpu.observed);
    return longest;
  }
};

template <typename Test>
u64 time_where(const std::vector<AccountRow>& rows, Test test) {
  u64 time = 0;
  for (const AccountRow& row : rows) time += test(row) ? row.time : 0;
  return time;
}
inline u64 time_in(State state, const std::vector<AccountRow>& rows) {
  return time_where(rows, [state](const AccountRow& row) { return row.state == state; });
}
// Whether the vCPU ran the guest's code, and served no interrupt of the host's meanwhile.
inline bool is_plain_guest(const AccountRow& row) {
  return row.state == State::guest && row.cause == WaitCause::none;
}
inline u64 code_time(const std::vector<GuestCode>& code, std::optional<GuestCode::Mode> mode = {}) {
  u64 time = 0;
  for (const GuestCode& part : code) time += part.mode == mode.value_or(part.mode) ? part.time : 0;
  return time;
}
inline u64 code_samples(const std::vector<GuestCode>& code) {
  u64 samples = 0;
  for (const GuestCode& part : code) samples += part.samples;
  return samples;
}
// Time in an exit is not missing, even where the trace cannot split it.
inline u64 time_missing(const std::vector<AccountRow>& rows) {
  return time_where(rows, [](const AccountRow& row) {
    return row.state == State::unknown && row.reason.empty();
  });
}

}  // namespace kvmscope
