#include "analysis/account/accounts.hpp"

#include "analysis/account/rows.hpp"
#include "analysis/verdict/verdict.hpp"
#include "base/text.hpp"

namespace kvmscope {
namespace {

std::optional<u32> unless_zero(u32 id) { return id != 0 ? std::optional(id) : std::nullopt; }

class RowNamer {
 public:
  explicit RowNamer(const AccountContext& context) : context_(context), names_(context.names) {}

  // With all of one VM's vCPUs, before any of them is named.
  void begin_vm(std::span<const VcpuLosses> vcpus) {
    by_detail_.clear();
    shortest_ = kNever;
    for (const VcpuLosses& losses : vcpus) {
      u64 observed = 0;
      for (const auto& [line, time] : losses.lines) {
        observed += time;
        by_detail_[line.detail] += time;
      }
      shortest_ = std::min(shortest_, observed);
    }
  }

  NamedLosses name(const VcpuLosses& losses) const {
    const u32 vm = losses.vcpu.vm;
    NamedLosses named;
    add_rows(losses, named.rows);
    for (const Episode& episode : losses.episodes) {
      NamedLosses::Moment& moment = named.episodes.emplace_back(since_start(episode.span));
      moment.lost = episode.lost;
      for (const auto& [line, time] : episode.by_line)
        moment.rows.push_back(row_for(vm, losses.lines[line].first, time));
    }
    for (const Stall& stall : losses.stalls) {
      NamedLosses::Moment& moment = named.stalls.emplace_back(since_start(stall.span));
      moment.lost = stall.lost;
      for (const Stall::Part& part : stall.parts) {
        moment.rows.push_back(row_for(vm, part.line, part.time));
        moment.chains.push_back(chain_of(part, moment.rows.back()));
      }
    }
    return named;
  }

  HelperThread helper_for(const ThreadTime& thread) const {
    std::vector<AccountRow> rows;
    for (const auto& [state, stack, time] : thread.parts) {
      rows.push_back({.state = state, .time = time});
      add_stack(stack, rows.back());
    }
    return {thread.id, thread_name(thread.id, thread.comm), joined_rows({&rows})};
  }

  Span since_start(Span span) const {
    const u64 start = context_.trace_start;
    return {span.start - std::min(span.start, start), span.end - std::min(span.end, start)};
  }

 private:
  // Where only findings are shown, the exits that took too little to be a culprit go unnamed. On a
  // short trace that saves up to a sixth of a report's instructions.
  void add_rows(const VcpuLosses& losses, std::vector<AccountRow>& rows) const {
    std::map<std::tuple<u64, State, Problem>, u64> small;
    for (const auto& [line, time] : losses.lines) {
      if (context_.is_shown || !line.is_work || line.is_silence || line.detail == 0 ||
          threshold::is_at_least(threshold::kLeastCulpritPercent, by_detail_.at(line.detail),
                                 shortest_)) {
        rows.push_back(row_for(losses.vcpu.vm, line, time));
      } else {
        small[{line.reason, line.state, line.problem}] += time;
      }
    }
    for (const auto& [key, time] : small) {
      const auto [reason, state, problem] = key;
      const Line line{.state = state, .problem = problem, .is_work = true, .reason = reason};
      rows.emplace_back(row_for(losses.vcpu.vm, line, time)).blamed.name.clear();
    }
  }

  AccountRow row_for(u32 vm, const Line& line, u64 time) const {
    if (line.is_silence && context_.has_holes) return {.state = State::unknown, .time = time};
    AccountRow row{.state = line.state, .time = time, .is_paused = line.is_paused};
    if (line.reason != Line::kNoReason) add_exit(vm, line, row);
    const Blamed own = name(line.culprit, vm);
    row.cause = own.cause;
    row.name = own.cause != WaitCause::throttled ? own.name : "";
    row.thread = own.thread;
    row.cpu = own.cpu;
    row.is_own_vm = own.is_own_vm;
    add_stack(line.stack, row);
    const bool is_held = line.held_state != State::unknown;
    const std::string held = is_held ? thread_name(line.held_thread, line.held_comm) : "";
    if (own.cause == WaitCause::waker && line.held_state == State::runqueue)
      row.waker_runqueue = time;
    if (line.held_state == State::blocked) {
      row.waker_blocked = time;
      row.blocked_thread = held;
      row.blocked_where = names_.wait_place(line.held_stack).where;
    }
    row.problem = line.problem;
    row.is_work = line.is_work;
    row.blamed = blamed_for(line, row, own, vm);
    if (row.blamed.name != held) row.blamed.held_thread = held;
    return row;
  }

  Blamed blamed_for(const Line& line, const AccountRow& row, const Blamed& own, u32 vm) const {
    using enum Problem;
    if (line.holder.cause != WaitCause::none) return name(line.holder, vm);
    if (line.state == State::runqueue) return own;
    if (line.problem != vmm_busy && line.problem != vmm_wait && line.problem != exits) return {};
    if (line.state == State::halted)
      return {.name = thread_name(line.held_thread, line.held_comm), .cause = WaitCause::waker};
    if (line.problem == vmm_wait && own.cause == WaitCause::waker) return own;
    return {.name = std::string(trim(row.reason + " " + row.detail.value)), .group = row.reason};
  }

  void add_exit(u32 vm, const Line& line, AccountRow& row) const {
    const ReasonInfo reason = names_.describe_reason(Reason::unpack(line.reason));
    row.reason = reason.name;
    if (line.detail_kind != Detail::page)
      row.detail = names_.describe_seen(line.detail_kind, line.detail, vm);
    // Without the scheduler's events, time in an exit may as well have been spent off the CPU.
    const Coverage& coverage = context_.coverage;
    if (coverage.has(EventKind::sched_switch)) return;
    const bool is_idle = (reason.traits & trait::kHalt) != 0 && !coverage.has(EventKind::halt_end);
    row.state = is_idle ? State::halted : State::unknown;
  }

  Blamed name(const Culprit& who, u32 vm) const {
    Blamed named{.cause = who.cause, .is_real_time = who.is_real_time};
    if (who.cpu != kNoCpu) named.cpu = who.cpu;
    if (who.cause == WaitCause::vm) {
      named.is_own_vm = who.id == vm;
      if (names_.threads().has_vm(who.id)) named.name = names_.threads().vm_label(who.id);
    } else if (who.cause == WaitCause::throttled) {
      const CpuLimits& limits = context_.info.limits();
      if (const auto limit = limits.find(who.id); limit != limits.end())
        add_limit(limit->second, named);
    } else {
      if (who.id != 0 || who.comm[0] != 0) named.name = thread_name(who.id, who.comm);
      named.thread = unless_zero(who.id);
      if (who.cgroup != 0) named.group = context_.timelines->cgroups()[who.cgroup];
    }
    return named;
  }

  void add_limit(const CpuLimit& limit, Blamed& named) const {
    named.name = limit.cgroup;
    named.quota = limit.quota;
    named.period = limit.period;
    const u64 before = limit.at(context_.span.start).periods;
    named.throttled_periods = std::max(before, limit.from(context_.span.end).periods) - before;
  }

  std::vector<ChainLink> chain_of(const Stall::Part& part, const AccountRow& row) const {
    std::vector<ChainLink> chain{{"", {}, row.state, row.where}};
    for (const Hop& hop : part.path) {
      if (hop.id != 0) chain.push_back({thread_name(hop.id, hop.comm), hop.id, State::sleeping});
    }
    if (part.line.held_state != State::unknown) {
      chain.back().state = part.line.held_state;
      chain.back().where = row.blocked_where;
    } else if (chain.size() == 1 && row.cause == WaitCause::waker) {
      chain.push_back({row.name, row.thread, State::unknown});
    }
    const Blamed& holder = row.blamed;
    if (row.problem == Problem::cpu_contention && !holder.name.empty())
      chain.push_back({holder.name, holder.thread, State::vmm});
    return chain;
  }

  void add_stack(u64 stack, AccountRow& row) const {
    const WaitPlace& place = names_.wait_place(stack);
    row.where = place.where;
    if (!place.frames.empty()) row.stacks.push_back({place.frames, row.time});
  }

  std::string thread_name(u32 thread, const Comm& comm) const {
    // A switch names only the thread that leaves, so one that still had its CPU had no name yet.
    const Thread* later =
        comm[0] == 0 && context_.timelines != nullptr ? context_.timelines->find(thread) : nullptr;
    std::string name(until_nul({(later != nullptr ? later->comm : comm).data(), comm.size()}));
    if (name.empty() && thread != 0) name = names_.threads().comm(thread);
    return name.empty() && thread != 0 ? fmt::format("thread {}", thread) : name;
  }

  const AccountContext& context_;
  const Names& names_;
  // These two are of the current VM.
  std::unordered_map<u64, u64> by_detail_;
  u64 shortest_ = 0;  // of its vCPUs' times
};

}  // namespace

std::vector<VmAccount> summarize_accounts(AccountBook& book, const std::vector<ThreadTime>& helpers,
                                          const AccountContext& context) {
  RowNamer namer(context);
  std::vector<VmAccount> accounts;
  std::map<u32, size_t> by_pid;
  const std::vector<VcpuLosses> all = book.take();
  for (auto losses = all.begin(); losses != all.end();) {
    const VcpuThread& first = losses->vcpu;
    VmAccount& account = accounts.emplace_back();
    account.vm = context.names.threads().vm_label(first.vm);
    account.pid = unless_zero(first.pid);
    by_pid[first.pid] = accounts.size() - 1;
    const auto last = std::find_if(
        losses, all.end(), [&first](const VcpuLosses& other) { return other.vcpu.vm != first.vm; });
    namer.begin_vm({losses, last});
    std::vector<NamedLosses> named;
    for (; losses != last; ++losses) {
      const std::vector<AccountRow>& rows = named.emplace_back(namer.name(*losses)).rows;
      VcpuAccountRows own{.who = context.names.identify(losses->vcpu),
                          .longest_runqueue = losses->longest_runqueue,
                          .rows = joined_rows({&rows})};
      for (const AccountRow& row : rows) own.observed += row.time;
      account.observed += own.observed;
      account.vcpus.push_back(std::move(own));
    }
    std::vector<const std::vector<AccountRow>*> lists;
    lists.reserve(named.size());
    for (const NamedLosses& vcpu : named) lists.push_back(&vcpu.rows);
    account.rows = joined_rows(lists);
    const auto& evidence = context.info.host_evidence;
    if (const auto found = evidence.find(first.pid); found != evidence.end())
      account.host = found->second;
    judge(named, {context.coverage, namer.since_start(context.span), book.stall()}, account);
  }
  for (const ThreadTime& helper : helpers) {
    if (const auto found = by_pid.find(helper.pid); found != by_pid.end())
      accounts[found->second].helpers.push_back(namer.helper_for(helper));
  }
  return accounts;
}

}  // namespace kvmscope
