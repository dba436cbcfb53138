#include "analysis/compare/verdicts.hpp"

#include <cmath>

#include "base/text.hpp"

namespace kvmscope {
namespace {

using Sides = std::array<const VmAccount*, 2>;

// A VM has another pid in each run, and two runs of one VM each are compared whatever its names.
std::map<std::string, Sides> match_accounts(const Report& before, const Report& after) {
  std::map<std::string, std::array<size_t, 2>> namesakes;
  for (const Report* report : {&before, &after}) {
    for (const VmAccount& account : report->accounts)
      ++namesakes[without_pid(account.vm)][report == &after ? 1 : 0];
  }
  std::map<std::string, Sides> matched;
  for (const Report* report : {&before, &after}) {
    for (const VmAccount& account : report->accounts) {
      const bool is_alone = namesakes[without_pid(account.vm)] == std::array<size_t, 2>{1, 1};
      matched[is_alone ? without_pid(account.vm) : account.vm][report == &after ? 1 : 0] = &account;
    }
  }
  if (before.accounts.size() != 1 || after.accounts.size() != 1 || matched.size() == 1)
    return matched;
  return {{before.accounts[0].vm + " / " + after.accounts[0].vm,
           {before.accounts.data(), after.accounts.data()}}};
}

std::optional<ComparedVm::Side> side_of(const VmAccount* account) {
  if (account == nullptr) return std::nullopt;
  const Verdict& verdict = account->verdict;
  return ComparedVm::Side{verdict.standing,
                          verdict.has_cause() ? verdict.cause.problem : Problem::none,
                          verdict.has_cause() ? verdict.cause.culprit : "", verdict.lost};
}

std::optional<double> share_of(Problem problem, const VmAccount* account) {
  if (account == nullptr || !account->verdict.lost || account->time_of_one_vcpu() == 0)
    return std::nullopt;
  u64 time = 0;
  for (const LostTime& loss : account->losses)
    time += word_for(loss.problem) == word_for(problem) ? loss.on_worst_vcpu : 0;
  return static_cast<double>(time) / static_cast<double>(account->time_of_one_vcpu());
}

double size_of(const Change& change) {
  return std::abs(change.after.value_or(0) - change.before.value_or(0));
}

}  // namespace

std::string without_pid(const std::string& vm) {
  const size_t colon = vm.rfind(':');
  return colon != std::string::npos && parse_number(vm.substr(colon + 1)) ? vm.substr(0, colon)
                                                                          : vm;
}

std::vector<ComparedVm> compare_verdicts(const Report& before, const Report& after) {
  std::vector<ComparedVm> vms;
  for (const auto& [name, sides] : match_accounts(before, after)) {
    ComparedVm& vm = vms.emplace_back(ComparedVm{name, side_of(sides[0]), side_of(sides[1])});
    for (const Problem problem : problems_with_own_words()) {
      const Change change{share_of(problem, sides[0]), share_of(problem, sides[1])};
      if (change.before > 0.0 || change.after > 0.0) vm.losses.push_back({problem, change});
    }
    std::ranges::stable_sort(vm.losses, std::greater(),
                             [](const ComparedVm::Share& share) { return size_of(share.change); });
  }
  std::ranges::stable_sort(vms, {}, [](const ComparedVm& vm) {
    return std::pair(vm.after ? vm.after->standing : Standing::healthy,
                     vm.losses.empty() ? 0 : -size_of(vm.losses[0].change));
  });
  return vms;
}

bool has_worsened(const ComparedVm& vm) {
  return vm.before && vm.after && vm.before->standing != Standing::unknown &&
         vm.after->standing <= Standing::slow && vm.after->standing < vm.before->standing;
}

}  // namespace kvmscope
