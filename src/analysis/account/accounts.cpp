#include "analysis/account/accounts.hpp"

#include "analysis/account/rows.hpp"
#include "analysis/account/verdict.hpp"
#include "analysis/account/wait_places.hpp"
#include "base/text.hpp"

namespace kvmscope {
namespace {

class RowNamer {
 public:
  RowNamer(const std::vector<ThreadTime>& helpers, const AccountContext& context)
      : context_(context), places_(context.names.stacks(), context.info.kernel_symbols) {
    for (const ThreadTime& helper : helpers) comms_[helper.thread] = helper.comm;
  }

  AccountRow row_for(u32 vm, const VcpuAccount::Line& line, const VcpuAccount::Amount& amount) {
    const Names& names = context_.names;
    const Culprit& culprit = line.culprit;
    AccountRow row{.state = line.state, .cause = culprit.cause, .time = amount.time};
    if (line.reason != VcpuAccount::kNoReason) {
      const ReasonInfo reason = names.describe_reason(Reason::unpack(line.reason));
      row.reason = reason.name;
      row.is_page_fault = line.detail_kind == Detail::page;
      if (!row.is_page_fault) row.detail = names.describe_seen(line.detail_kind, line.detail, vm);
      row.is_hosts_doing = (reason.traits & (trait::kAsync | trait::kHalt)) != 0;
      // Without the scheduler's events, time in an exit may as well have been spent off the CPU.
      if (!context_.coverage.has(EventKind::sched_switch))
        row.state =
            (reason.traits & trait::kHalt) != 0 && !context_.coverage.has(EventKind::halt_end)
                ? State::halted
                : State::unknown;
    }
    // A trace of single tasks lacks the switch that gives a thread its CPU back.
    if (row.state == State::runqueue && !context_.info.has_all_wakeups)
      return {.state = State::unknown, .time = row.time};
    row.is_own_vm = culprit.cause == WaitCause::vm && culprit.id == vm;
    if (culprit.cause == WaitCause::vm && names.threads().has_vm(culprit.id)) {
      row.name = names.threads().vm_label(culprit.id);
    } else if (culprit.cause != WaitCause::vm && culprit.id != 0) {
      row.name = thread_name(culprit.id, culprit.comm);
      row.thread = culprit.id;
    }
    if (culprit.cpu != kNoCpu) row.cpu = culprit.cpu;
    row.is_paused = line.is_paused;
    row.waker_blocked = amount.waker_blocked;
    row.waker_runqueue = amount.waker_runqueue;
    if (line.blocked_thread != 0) row.blocked_thread = thread_name(line.blocked_thread, {});
    row.blocked_where = places_.at(line.blocked_stack).where;
    add_stack(line.stack, row);
    return row;
  }

  HelperThread helper_for(const ThreadTime& thread) {
    std::vector<AccountRow> rows;
    for (const auto& [key, time] : thread.by_state_and_stack) {
      rows.push_back({.state = key.first, .time = time});
      add_stack(key.second, rows.back());
    }
    return {thread.thread, thread_name(thread.thread, thread.comm), joined_rows(rows)};
  }

 private:
  void add_stack(u64 stack, AccountRow& row) {
    const WaitPlace& place = places_.at(stack);
    row.where = place.where;
    if (!place.frames.empty()) row.stacks.push_back({place.frames, row.time});
  }

  std::string thread_name(u32 thread, Comm comm) const {
    if (const auto found = comms_.find(thread); comm[0] == 0 && found != comms_.end())
      comm = found->second;
    std::string name(until_nul({comm.data(), comm.size()}));
    if (name.empty()) name = context_.names.threads().comm(thread);
    return name.empty() ? fmt::format("thread {}", thread) : name;
  }

  const AccountContext& context_;
  WaitPlaces places_;
  std::map<u32, Comm> comms_;
};

}  // namespace

std::vector<VmAccount> summarize_accounts(const VcpuTotals& vcpus,
                                          const std::vector<ThreadTime>& helpers,
                                          const AccountContext& context) {
  RowNamer namer(helpers, context);
  std::vector<VmAccount> accounts;
  std::map<u32, size_t> by_pid;
  std::optional<u32> latest_vm;
  for (const VcpuTotals::Entry* entry : vcpus.entries()) {
    const VcpuThread& vcpu = entry->vcpu;
    VcpuAccountRows own{known_number(vcpu),
                        known_kvm_id(vcpu),
                        known_thread(vcpu),
                        0,
                        entry->account.longest_runqueue(),
                        {}};
    for (const auto& [line, amount] : entry->account.lines()) {
      own.rows.push_back(namer.row_for(vcpu.vm, line, amount));
      own.observed += amount.time;
    }
    if (own.observed == 0) continue;
    if (std::exchange(latest_vm, vcpu.vm) != vcpu.vm) {
      accounts.emplace_back().vm = context.names.threads().vm_label(vcpu.vm);
      if (vcpu.pid != 0) accounts.back().pid = vcpu.pid;
      by_pid[vcpu.pid] = accounts.size() - 1;
    }
    VmAccount& account = accounts.back();
    account.observed += own.observed;
    account.rows.insert(account.rows.end(), own.rows.begin(), own.rows.end());
    own.rows = joined_rows(own.rows);
    account.vcpus.push_back(std::move(own));
  }
  for (const ThreadTime& helper : helpers) {
    if (const auto found = by_pid.find(helper.pid); found != by_pid.end())
      accounts[found->second].helpers.push_back(namer.helper_for(helper));
  }
  for (VmAccount& account : accounts) {
    account.rows = joined_rows(account.rows);
    const auto& evidence = context.info.host_evidence;
    if (const auto found = evidence.find(account.pid.value_or(0)); found != evidence.end())
      account.host = found->second;
    judge_account(account, context.coverage, context.info);
  }
  return accounts;
}

}  // namespace kvmscope
