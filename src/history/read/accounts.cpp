#include "base/text.hpp"
#include "history/read/part.hpp"

namespace kvmscope::history {
namespace {

struct VmSums {
  std::optional<u32> pid;
  VmFacts facts;                       // the latest
  std::vector<std::string> spellings;  // all that it has had
  u64 vcpus = 0;
  u64 watched = 0;
  u64 unjudged = 0;
  u64 lost = 0;
  u64 stalls = 0;
  u64 stall_time = 0;
  std::array<bool, 3> sees{true, true, true};  // in the order of Unseen
  std::array<u64, kStateNames.size()> states{};
  std::vector<LostColumn> columns;
  bool is_chosen = false;
};

std::map<std::string, VmSums, std::less<>> read_sums(const Part& part) {
  std::map<std::string, VmSums, std::less<>> all;
  const std::string names = part.database.number("PRAGMA user_version") < 2
                                ? "'', '', ''"
                                : "platform, platform_name, project";
  part.for_each(
      "SELECT vm, pid, uuid, vcpus, watched_ns, unjudged_ns, lost_ns, stalls, stall_ns, sees_cpu, "
      "sees_disk, sees_memory, guest_ns, kvm_ns, vmm_ns, runqueue_ns, sleeping_ns, blocked_ns, "
      "halted_ns, unknown_ns, " +
          names + " FROM vms WHERE interval = ?",
      [&](const KeptInterval& interval, const Result& row) {
        auto found = all.find(row.text(0));
        const bool is_new = found == all.end();
        if (is_new) found = all.emplace(row.text(0), VmSums{}).first;
        VmSums& sums = found->second;
        const auto pid = row.maybe(1) ? std::optional(static_cast<u32>(row[1])) : std::nullopt;
        if (!row.text(2).empty()) sums.facts.uuid = row.text(2);
        // A VM that has restarted is chosen by any of its pids.
        if (is_new || pid != sums.pid) {
          sums.is_chosen =
              sums.is_chosen || passes(part.where, "pid", {pid ? std::to_string(*pid) : ""});
          sums.pid = pid;
        }
        sums.vcpus = std::max(sums.vcpus, row[3]);
        int column = 4;
        for (u64* sum : {&sums.watched, &sums.unjudged, &sums.lost, &sums.stalls, &sums.stall_time})
          *sum += row[column++];
        for (bool& sees : sums.sees) sees = row[column++] != 0 && sees;
        for (u64& time : sums.states) time += row[column++];
        const PlatformName platform{std::string(row.text(column)),
                                    std::string(row.text(column + 1)),
                                    std::string(row.text(column + 2))};
        if (!platform.kind.empty() && platform != sums.facts.platform) {
          sums.facts.platform = platform;
          std::ranges::move(platform.spellings(), std::back_inserter(sums.spellings));
        }
        if (part.columns.empty()) return;
        sums.columns.resize(part.columns.size());
        sums.columns[interval.column].observed += row[4];
      });
  return all;
}

// Until its episodes are read, its one vCPU stands for all.
VmAccount account_of(const std::string& vm, VmSums& sums, const Part& part) {
  VmAccount account;
  account.vm = vm;
  account.facts = sums.facts;
  account.pid = sums.pid;
  for (size_t state = 0; state < sums.states.size(); ++state) {
    account.observed += sums.states[state];
    if (sums.states[state] > 0)
      account.rows.push_back({.state = static_cast<State>(state), .time = sums.states[state]});
  }
  std::ranges::stable_sort(account.rows, std::greater(), &AccountRow::time);
  account.vcpus.push_back({.who = {vm}, .observed = sums.watched, .lost = sums.lost});
  for (u8 unseen = 0; unseen <= static_cast<u8>(Unseen::guest); ++unseen) {
    if (unseen >= sums.sees.size() || !sums.sees.at(unseen))
      account.unseen.push_back(static_cast<Unseen>(unseen));
  }
  account.stall_count = sums.stalls;
  account.stall_time = sums.stall_time;
  Verdict& verdict = account.verdict;
  if (sums.watched >= threshold::kLeastLoss)
    verdict.basis = threshold::is_at_least(threshold::kWaitPercent, sums.unjudged, sums.watched)
                        ? Verdict::Basis::holes
                        : Verdict::Basis::little_lost;
  if (verdict.basis == Verdict::Basis::little_lost) verdict.standing = Standing::healthy;
  if (sums.watched > 0)
    verdict.lost =
        std::min(1.0, static_cast<double>(sums.lost) / static_cast<double>(sums.watched));
  account.lost_over_time = std::move(sums.columns);
  for (size_t column = 0; column < account.lost_over_time.size(); ++column) {
    account.lost_over_time[column].start = part.columns[column].start;
    account.lost_over_time[column].end = part.columns[column].end;
  }
  return account;
}

void read_losses(const Part& part, Accounts& accounts) {
  std::map<std::tuple<VmAccount*, Problem, std::string>, std::array<u64, 3>> sums;
  part.for_each("SELECT vm, problem, culprit, ns, worst_ns, slow_ns FROM losses WHERE interval = ?",
                [&](const KeptInterval& interval, const Result& row) {
                  const auto found = accounts.find(row.text(0));
                  if (found == accounts.end()) return;
                  const Problem problem = problem_with_word(row.text(1));
                  auto& [time, on_worst, when_slow] =
                      sums[{&found->second, problem, std::string(row.text(2))}];
                  time += row[3];
                  on_worst += row[4];
                  when_slow += row[5];
                  if (!part.columns.empty() && row[4] > 0)
                    found->second.lost_over_time[interval.column].by_problem[problem] += row[4];
                });
  for (const auto& [key, times] : sums) {
    const auto& [account, problem, culprit] = key;
    if (times[0] > 0) account->losses.push_back({problem, culprit, times[0], times[1]});
    if (times[2] > 0) account->problems.push_back(kept_loss(problem, culprit, times[2]));
  }
  for (auto& [vm, account] : accounts)
    std::ranges::stable_sort(account.losses, std::greater(), &LostTime::time);
}

}  // namespace

bool passes(const std::vector<Condition>& where, std::string_view key,
            const std::vector<std::string>& spellings) {
  return std::ranges::all_of(where, [&](const Condition& condition) {
    const auto is_meant = [&](const std::string& spelling) {
      const auto number = parse_number(spelling);
      return std::ranges::any_of(
                 condition.ranges,
                 [&](const NumberRange& range) { return number && range.has(*number); }) ||
             std::ranges::any_of(condition.words, [&](const std::string& word) {
               return key == "vm" ? !spelling.empty() && matches_name(word, spelling)
                                  : equal_ignoring_case(word, spelling);
             });
    };
    return condition.key->name != key ||
           std::ranges::any_of(spellings, is_meant) != condition.is_negated;
  });
}

Accounts read_accounts(const Part& part, Report& report) {
  Accounts accounts;
  VcpuTime all;
  bool sees_cpu = true;
  auto all_sums = read_sums(part);
  for (auto& [vm, sums] : all_sums) {
    drop_borrowed_names(sums.spellings, all_sums);
    // While two VMs share a name, each has its pid after it.
    sums.spellings.insert(sums.spellings.end(), {vm, vm.substr(0, vm.rfind(':')), sums.facts.uuid});
    if (!sums.is_chosen || !passes(part.where, "vm", sums.spellings)) continue;
    const VmAccount& account = accounts[vm] = account_of(vm, sums, part);
    const auto in = [&account](State state) { return time_in(state, account.rows); };
    const VcpuTime time{in(State::guest),
                        account.observed - in(State::guest)-in(State::halted)-in(State::unknown),
                        in(State::halted)};
    all += time;
    sees_cpu = sees_cpu && sums.sees[0];
    report.vms.push_back(vm);
    report.vcpu_threads += sums.vcpus;
    report.vcpus.push_back({vm, {}, {}, 0, 0, 0, time, in(State::vmm), in(State::runqueue)});
    if (sums.facts != VmFacts()) report.machines.push_back({vm, sums.facts});
  }
  if (all.all() > 0) report.vcpu_time = all;
  if (sees_cpu) {
    report.coverage.add(EventKind::sched_switch);
    report.coverage.add(EventKind::sched_wake);
  }
  read_losses(part, accounts);
  return accounts;
}

}  // namespace kvmscope::history
