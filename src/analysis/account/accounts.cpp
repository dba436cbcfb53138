#include "analysis/account/accounts.hpp"

#include "analysis/account/culprits.hpp"
#include "analysis/account/rows.hpp"
#include "analysis/verdict/verdict.hpp"
#include "base/text.hpp"

namespace kvmscope {
namespace {

std::optional<u32> unless_zero(u32 id) { return id != 0 ? std::optional(id) : std::nullopt; }

Span since_start(Span span, u64 start) {
  return {span.start - std::min(span.start, start), span.end - std::min(span.end, start)};
}

void add_stack(const WaitPlace& place, AccountRow& row) {
  row.where = place.where;
  if (!place.frames.empty()) row.stacks.push_back({place.frames, row.time});
}

HelperThread helper_for(const ThreadTime& thread, const AccountContext& context) {
  std::vector<AccountRow> rows;
  for (const auto& [state, stack, time] : thread.parts)
    add_stack(context.names.wait_place(stack),
              rows.emplace_back(AccountRow{.state = state, .time = time}));
  return {thread.id, thread_name(thread.id, thread.comm, context), joined_rows({&rows})};
}

CpuUse cpu_use_of(const VmAccount& account, std::span<const VcpuLosses> vcpus,
                  const Coverage& coverage) {
  CpuUse use{time_in(State::guest, account.rows),
             time_in(State::kvm, account.rows) + time_in(State::vmm, account.rows),
             time_where(account.rows,
                        [](const AccountRow& row) { return row.cause == WaitCause::polling; })};
  for (const HelperThread& helper : account.helpers)
    use.other_threads += time_in(State::vmm, helper.rows);
  u64 timer_wakeups = 0;
  for (const VcpuLosses& losses : vcpus) {
    use.wakeups += losses.wakeups;
    timer_wakeups += losses.timer_wakeups;
  }
  if (coverage.has(EventKind::host_timer)) use.timer_wakeups = timer_wakeups;
  return use;
}

// Some problems are settled only when their lines are named, so each is drawn as what most of its
// time has turned out to be.
std::vector<LostColumn> chart_of(std::span<const VcpuLosses> vcpus,
                                 std::span<const NamedLosses> named,
                                 const AccountContext& context) {
  std::vector<LostColumn> worst;
  for (size_t vcpu = 0; vcpu < vcpus.size(); ++vcpu) {
    if (!vcpus[vcpu].over_time) continue;
    std::map<Problem, std::map<Problem, u64>> turned_into;
    for (size_t line = 0; line < vcpus[vcpu].lines.size(); ++line) {
      const AccountRow& row = named[vcpu].rows[line];
      turned_into[vcpus[vcpu].lines[line].first.problem][row.problem] += row.time;
    }
    std::vector<LostColumn> own =
        vcpus[vcpu].over_time->summarize(context.span.end, [&](Problem first) {
          const auto& times = turned_into[first];
          return times.empty()
                     ? first
                     : std::ranges::max_element(times, {}, &std::pair<const Problem, u64>::second)
                           ->first;
        });
    worst.resize(own.size());
    for (size_t column = 0; column < own.size(); ++column) {
      if (own[column].lost() >= worst[column].lost()) worst[column] = std::move(own[column]);
    }
  }
  for (LostColumn& column : worst) {
    const Span span = since_start({column.start, column.end}, context.trace_start);
    std::tie(column.start, column.end) = std::tie(span.start, span.end);
  }
  return worst;
}

// Names the lines of one VM.
class RowNamer {
 public:
  RowNamer(const AccountContext& context, std::span<const VcpuLosses> vcpus,
           const VmAccount& account)
      : context_(context),
        names_(context.names),
        vm_(vcpus.front().vcpu.vm),
        culprits_(context, vcpus, account) {}

  NamedLosses name(const VcpuLosses& losses) const {
    NamedLosses named;
    for (const auto& [line, time] : losses.lines) named.rows.push_back(row_for(line, time));
    for (const Episode& episode : losses.episodes) {
      NamedLosses::Moment& moment =
          named.episodes.emplace_back(since_start(episode.span, context_.trace_start));
      moment.lost = episode.lost;
      for (const auto& [line, time] : episode.by_line)
        moment.rows.push_back(row_for(losses.lines[line].first, time));
    }
    for (const Stall& stall : losses.stalls.worst) {
      NamedLosses::Moment& moment =
          named.stalls.emplace_back(since_start(stall.span, context_.trace_start));
      moment.lost = stall.lost;
      for (const Stall::Part& part : stall.parts) {
        moment.rows.push_back(row_for(part.line, part.time));
        moment.chains.push_back(chain_of(part, moment.rows.back()));
      }
    }
    return named;
  }

 private:
  AccountRow row_for(const Line& line, u64 time) const {
    if (line.is_silence && context_.has_holes) return {.state = State::unknown, .time = time};
    AccountRow row{.state = line.state,
                   .time = time,
                   .is_paused = line.is_paused,
                   .is_silent = line.is_silent};
    if (line.reason != Line::kNoReason) add_exit(line, row);
    const Blamed own = culprits_.name(line.culprit);
    row.cause = own.cause;
    row.name = own.cause != WaitCause::throttled ? own.name : "";
    row.thread = own.thread;
    row.cpu = own.cpu;
    row.is_own_vm = own.is_own_vm;
    add_stack(names_.wait_place(line.stack), row);
    const bool is_held = line.held_state != State::unknown;
    const std::string held = is_held ? thread_name(line.held_thread, line.held_comm, context_) : "";
    if (own.cause == WaitCause::waker && line.held_state == State::runqueue)
      row.waker_runqueue = time;
    if (line.held_state == State::blocked) {
      row.waker_blocked = time;
      row.blocked_thread = held;
      row.blocked_where = names_.wait_place(line.held_stack).where;
    }
    row.problem = culprits_.problem_of(line);
    row.is_work = line.is_work;
    row.blamed = culprits_.blamed_for(line, row);
    if (row.blamed.name != held) row.blamed.held_thread = held;
    return row;
  }

  void add_exit(const Line& line, AccountRow& row) const {
    const ReasonInfo reason = names_.describe_reason(Reason::unpack(line.reason));
    row.reason = reason.name;
    if (line.detail_kind != Detail::page)
      row.detail = names_.describe_seen(line.detail_kind, line.detail, vm_);
    // Without the scheduler's events, time in an exit may as well have been spent off the CPU.
    const Coverage& coverage = context_.coverage;
    if (coverage.has(EventKind::sched_switch)) return;
    const bool is_idle = (reason.traits & trait::kHalt) != 0 && !coverage.has(EventKind::halt_end);
    row.state = is_idle ? State::halted : State::unknown;
  }

  std::vector<ChainLink> chain_of(const Stall::Part& part, const AccountRow& row) const {
    std::vector<ChainLink> chain{{"", {}, row.state, row.where}};
    for (const Hop& hop : part.path) {
      if (hop.id != 0)
        chain.push_back({thread_name(hop.id, hop.comm, context_), hop.id, State::sleeping});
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
    if (!holder.disk.empty()) chain.push_back({holder.disk, {}, State::unknown});
    return chain;
  }

  const AccountContext& context_;
  const Names& names_;
  u32 vm_;
  Culprits culprits_;
};

}  // namespace

std::vector<VmAccount> summarize_accounts(AccountBook& book, const std::vector<ThreadTime>& helpers,
                                          const AccountContext& context) {
  std::map<u32, std::vector<HelperThread>> helpers_by_pid;
  for (const ThreadTime& helper : helpers)
    helpers_by_pid[helper.pid].push_back(helper_for(helper, context));
  std::vector<VmAccount> accounts;
  const std::vector<VcpuLosses> all = book.take();
  for (auto losses = all.begin(); losses != all.end();) {
    const VcpuThread& first = losses->vcpu;
    const auto last = std::find_if(
        losses, all.end(), [&first](const VcpuLosses& other) { return other.vcpu.vm != first.vm; });
    const std::span vcpus(losses, last);
    VmAccount& account = accounts.emplace_back();
    account.vm = context.names.threads().vm_label(first.vm);
    account.facts = context.names.threads().vm_facts(first.vm);
    account.pid = unless_zero(first.pid);
    if (const HostEvidence* host = context.info.evidence_of(first.pid)) account.host = *host;
    account.helpers = std::exchange(helpers_by_pid[first.pid], {});
    if (context.disks != nullptr)
      account.disks = context.disks->disks_of(first.pid, context.info.host_setup());
    const VmSetup& setup = context.info.host_setup().of(first.pid);
    account.hidden_mounts = setup.hidden_mounts;
    account.vmm_disk_limits = setup.vmm_disk_limits;
    const RowNamer namer(context, vcpus, account);
    const bool is_64_bit = std::ranges::any_of(
        vcpus, [](const VcpuLosses& vcpu) { return vcpu.profile.has_64_bit_addresses(); });
    std::vector<NamedLosses> named;
    for (; losses != last; ++losses) {
      const std::vector<AccountRow>& rows = named.emplace_back(namer.name(*losses)).rows;
      VcpuAccountRows own{.who = context.names.identify(losses->vcpu),
                          .longest_runqueue = losses->longest_runqueue,
                          .rows = joined_rows({&rows})};
      for (const AccountRow& row : rows) own.observed += row.time;
      own.code = losses->profile.divide(time_where(rows, is_plain_guest), is_64_bit,
                                        context.names.symbols());
      account.observed += own.observed;
      account.stall_count += losses->stalls.count;
      account.stall_time += losses->stalls.time;
      account.vcpus.push_back(std::move(own));
    }
    std::vector<const std::vector<AccountRow>*> lists;
    lists.reserve(named.size());
    for (const NamedLosses& vcpu : named) lists.push_back(&vcpu.rows);
    account.rows = joined_rows(lists);
    account.code = joined_code(account.vcpus);
    account.lost_over_time = chart_of(vcpus, named, context);
    if (context.timelines != nullptr && context.coverage.has(EventKind::sched_switch))
      account.cpu_use = cpu_use_of(account, vcpus, context.coverage);
    judge(named,
          {context.coverage, since_start(context.span, context.trace_start), book.shape().stall,
           book.shape().most_stalls, context.has_gaps},
          account);
  }
  return accounts;
}

}  // namespace kvmscope
