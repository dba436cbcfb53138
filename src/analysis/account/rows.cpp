#include "analysis/account/rows.hpp"

#include <algorithm>
#include <map>

namespace kvmscope {
namespace {

using RowGroupOf = std::vector<const AccountRow*>;

// The row that has the value which holds for the most of `weight`, if that is more than `share`.
template <typename Value, typename Weight>
const AccountRow* leading_row(const RowGroupOf& rows, Value value, Weight weight, double share) {
  std::map<decltype(value(*rows.front())), std::pair<u64, const AccountRow*>> sums;
  u64 all = 0;
  for (const AccountRow* row : rows) {
    auto& [sum, example] = sums[value(*row)];
    sum += weight(*row);
    example = row;
    all += weight(*row);
  }
  const auto& [most, row] = std::ranges::max_element(sums, {}, [](const auto& entry) {
                              return entry.second.first;
                            })->second;
  return static_cast<double>(most) > share * static_cast<double>(all) ? row : nullptr;
}

std::vector<StackTime> summed_stacks(const RowGroupOf& rows) {
  std::map<std::vector<std::string>, u64> times;
  for (const AccountRow* row : rows) {
    for (const StackTime& stack : row->stacks) times[stack.frames] += stack.time;
  }
  std::vector<StackTime> stacks;
  stacks.reserve(times.size());
  for (const auto& [frames, time] : times) stacks.push_back({frames, time});
  std::ranges::stable_sort(stacks, std::greater(), &StackTime::time);
  return stacks;
}

}  // namespace

AccountRow sum_of(const RowGroupOf& rows) {
  if (rows.size() == 1) return *rows.front();
  static const AccountRow none;
  const auto by_time = [](const AccountRow& row) { return row.time; };
  const auto mostly = [&](auto value, double share = 0.5) -> const AccountRow& {
    const AccountRow* row = leading_row(rows, value, by_time, share);
    return row != nullptr ? *row : none;
  };
  // Words about one detail, thread or CPU must hold for nearly all of the time.
  constexpr double kNearlyAll = 0.95;
  using Part = const AccountRow&;
  AccountRow sum{.state = mostly([](Part row) { return row.state; }, 0).state};
  Part culprit = mostly([](Part row) { return std::pair(row.cause, row.name); });
  sum.cause = culprit.cause;
  sum.name = culprit.name;
  sum.is_own_vm = culprit.is_own_vm;
  sum.reason = mostly([](Part row) { return row.reason; }).reason;
  const auto detail = [](Part row) { return std::pair(row.reason, row.detail.value); };
  sum.detail = mostly(detail).detail;
  sum.has_other_details = leading_row(rows, detail, by_time, kNearlyAll) == nullptr;
  sum.is_work = mostly([](Part row) { return row.is_work; }).is_work;
  sum.blamed = mostly([](Part row) { return std::pair(row.blamed.cause, row.blamed.name); }).blamed;
  sum.blamed.thread = mostly([](Part row) { return row.blamed.thread; }, kNearlyAll).blamed.thread;
  sum.blamed.cpu = mostly([](Part row) { return row.blamed.cpu; }, kNearlyAll).blamed.cpu;
  sum.blamed.held_thread =
      mostly([](Part row) { return row.blamed.held_thread; }).blamed.held_thread;
  sum.blamed.is_real_time =
      mostly([](Part row) { return row.blamed.is_real_time; }).blamed.is_real_time;
  sum.where = mostly([](Part row) { return row.where; }).where;
  sum.is_paused = mostly([](Part row) { return row.is_paused; }).is_paused;
  sum.thread = mostly([](Part row) { return row.thread; }, kNearlyAll).thread;
  sum.cpu = mostly([](Part row) { return row.cpu; }, kNearlyAll).cpu;
  if (const AccountRow* blocked = leading_row(
          rows, [](Part row) { return std::pair(row.blocked_thread, row.blocked_where); },
          [](Part row) { return row.waker_blocked; }, 0)) {
    sum.blocked_thread = blocked->blocked_thread;
    sum.blocked_where = blocked->blocked_where;
  }
  for (const AccountRow* row : rows) {
    sum.time += row->time;
    sum.waker_blocked += row->waker_blocked;
    sum.waker_runqueue += row->waker_runqueue;
  }
  sum.stacks = summed_stacks(rows);
  return sum;
}

std::vector<AccountRow> joined_rows(const std::vector<AccountRow>& rows) {
  const auto key_of = [](const AccountRow& row) {
    return std::tie(row.state, row.cause, row.name, row.reason, row.detail.value, row.where,
                    row.is_paused);
  };
  std::map<decltype(key_of(rows.front())), RowGroupOf> groups;
  for (const AccountRow& row : rows) groups[key_of(row)].push_back(&row);
  std::vector<AccountRow> sums;
  sums.reserve(groups.size());
  for (const auto& [key, members] : groups) sums.push_back(sum_of(members));
  std::ranges::stable_sort(sums, std::greater(), &AccountRow::time);
  return sums;
}

}  // namespace kvmscope
