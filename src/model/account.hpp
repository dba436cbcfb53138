// What `why` prints: where all of a VM's vCPU time went, and which part of that is to blame.
#pragma once

#include <string>
#include <vector>

#include "model/host_evidence.hpp"
#include "model/label.hpp"
#include "model/wait.hpp"

namespace kvmscope {

// Time spent at one place in the host's kernel.
struct StackTime {
  std::vector<std::string> frames;  // the outermost first
  u64 time = 0;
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
  bool is_hosts_doing = false;     // the exit was no act of the guest's, such as a host interrupt
  bool is_page_fault = false;      // on the guest's RAM
  // What the waker went through in this time.
  u64 waker_blocked = 0;
  u64 waker_runqueue = 0;
  std::string blocked_thread{};  // the waker, or a thread for which it waited
  std::string blocked_where{};
  std::vector<StackTime> stacks{};
  std::string text{};  // all of this but the state and the time, in words
};

// Something that costs a VM a tenth of its time or more. Its row sums those of one cause.
struct Loss {
  AccountRow row;
  std::string message;  // "It waited for a host CPU for 48% of its time, and ..."
  std::string next_step;
  // The same for a finding. A plain report does not tell time on a CPU by detail, and a finding
  // must read alike in every output.
  AccountRow plain_row{};
  std::string plain_message{};
};

struct VcpuAccountRows {
  std::optional<u32> vcpu;
  std::optional<u32> kvm_id;
  std::optional<u32> thread;
  u64 observed = 0;
  u64 longest_runqueue = 0;  // in one exit
  std::vector<AccountRow> rows;
};

// A thread of the VMM that runs no vCPU, or a vhost worker.
struct HelperThread {
  u32 thread = 0;
  std::string name;
  std::vector<AccountRow> rows;  // State::vmm is its time on a CPU
};

struct VmAccount {
  std::string vm;
  std::optional<u32> pid;
  u64 observed = 0;
  std::vector<AccountRow> rows;  // the largest first; they add up to `observed`
  std::vector<Loss> losses;      // the largest first; none if the VM is not slow
  std::string standing;          // "slow", "stuck", "dead", "healthy" or "unknown"
  std::string message;           // the verdict in one sentence
  std::string next_step;
  std::vector<VcpuAccountRows> vcpus;
  std::vector<HelperThread> helpers;
  std::optional<HostEvidence> host;
};

inline u64 time_in(State state, const std::vector<AccountRow>& rows) {
  u64 time = 0;
  for (const AccountRow& row : rows) time += row.state == state ? row.time : 0;
  return time;
}

}  // namespace kvmscope
