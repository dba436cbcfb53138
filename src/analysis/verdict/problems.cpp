#include "analysis/verdict/problems.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "analysis/account/rows.hpp"
#include "analysis/verdict/thresholds.hpp"

namespace kvmscope {
namespace {

using LostRows = std::vector<LostRow>;

template <typename Key>
std::vector<std::pair<Key, u64>> largest_first(const std::map<Key, u64>& times) {
  std::vector<std::pair<Key, u64>> sorted(times.begin(), times.end());
  std::ranges::stable_sort(sorted, std::greater(), &std::pair<Key, u64>::second);
  return sorted;
}

Loss loss_of(const LostRows& rows, const std::string& culprit) {
  std::vector<const AccountRow*> summed;
  std::map<std::string, u64> names;
  std::map<size_t, u64> vcpus;
  for (const auto& [row, vcpu] : rows) {
    summed.push_back(row);
    if (!row->blamed.name.empty()) names[row->blamed.name] += row->time;
    vcpus[vcpu] += row->time;
  }
  return {summed.front()->problem, culprit, sum_of(summed), largest_first(names),
          largest_first(vcpus)};
}

// A culprit, and what tells it from others of that name.
using Name = std::pair<std::string, std::string>;

// Takes out of `rows` those of each name that has a large share of `total`.
template <typename NameOf>
void name_the_large(LostRows& rows, u64 total, NameOf name_of, std::vector<Loss>& losses) {
  std::map<Name, std::pair<u64, LostRows>> by_name;
  for (const LostRow& lost : std::exchange(rows, {})) {
    auto& [time, members] = by_name[name_of(lost.row->blamed)];
    time += lost.row->time;
    members.push_back(lost);
  }
  for (const auto& [name, sum] : by_name) {
    if (!name.first.empty() &&
        threshold::is_at_least(threshold::kCulpritPercent, sum.first, total)) {
      losses.push_back(loss_of(sum.second, name.first));
    } else {
      rows.insert(rows.end(), sum.second.begin(), sum.second.end());
    }
  }
}

}  // namespace

std::vector<Loss> divide_losses(const LostRows& rows) {
  std::map<Problem, std::pair<u64, LostRows>> by_problem;
  for (const LostRow& lost : rows) {
    if (lost.row->problem == Problem::none) continue;
    by_problem[lost.row->problem].first += lost.row->time;
    by_problem[lost.row->problem].second.push_back(lost);
  }
  // From the most exact. Many containers run a task of the same name.
  const std::array<Name (*)(const Blamed&), 3> namings{
      [](const Blamed& blamed) {
        return Name(blamed.owner.empty() ? "" : blamed.name, blamed.owner);
      },
      [](const Blamed& blamed) { return Name(blamed.name, ""); },
      [](const Blamed& blamed) {
        return Name(blamed.owner.empty() ? blamed.group : blamed.owner, "");
      }};
  std::vector<Loss> losses;
  for (auto& [problem, sum] : by_problem) {
    auto& [total, rest] = sum;
    for (const auto name_of : namings) name_the_large(rest, total, name_of, losses);
    if (!rest.empty()) losses.push_back(loss_of(rest, ""));
  }
  std::ranges::stable_sort(losses, std::greater(), [](const Loss& loss) { return loss.row.time; });
  return losses;
}

}  // namespace kvmscope
