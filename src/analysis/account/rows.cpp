#include "analysis/account/rows.hpp"

#include <algorithm>
#include <functional>
#include <map>

#include "base/majority.hpp"

namespace kvmscope {
namespace {

// A row with the value that holds for more than `share` of the time, which is at least a half.
// Only the winner of a majority vote can.
template <typename Value>
const AccountRow* leading_row(AccountRows rows, Value value, double share) {
  const AccountRow* leader = rows.front();
  u64 lead = 0;
  for (const AccountRow* row : rows) {
    if (takes_the_lead(lead, value(*row) == value(*leader), row->time)) leader = row;
  }
  u64 most = 0;
  u64 all = 0;
  for (const AccountRow* row : rows) {
    all += row->time;
    most += value(*row) == value(*leader) ? row->time : 0;
  }
  return static_cast<double>(most) > share * static_cast<double>(all) ? leader : nullptr;
}

template <typename Key>
Key largest(const std::map<Key, u64>& sums) {
  return std::ranges::max_element(sums, {}, &std::map<Key, u64>::value_type::second)->first;
}

std::vector<StackTime> summed_stacks(AccountRows rows) {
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

AccountRow sum_of(AccountRows rows) {
  if (rows.size() == 1) return *rows.front();
  static const AccountRow none;
  const auto mostly = [&](auto value, double share = 0.5) -> const AccountRow& {
    const AccountRow* row = leading_row(rows, value, share);
    return row != nullptr ? *row : none;
  };
  // Words about one detail, thread or CPU must hold for nearly all of the time.
  constexpr double kNearlyAll = 0.95;
  using Part = const AccountRow&;
  AccountRow sum;
  Part culprit = mostly([](Part row) { return std::tie(row.cause, row.name); });
  sum.cause = culprit.cause;
  sum.name = culprit.name;
  sum.is_own_vm = culprit.is_own_vm;
  sum.reason = mostly(std::mem_fn(&AccountRow::reason)).reason;
  const auto detail = [](Part row) { return std::tie(row.reason, row.detail.value); };
  sum.detail = mostly(detail).detail;
  sum.has_other_details = leading_row(rows, detail, kNearlyAll) == nullptr;
  sum.problem = mostly([](Part row) { return row.problem; }).problem;
  sum.is_work = mostly([](Part row) { return row.is_work; }).is_work;
  sum.blamed = mostly([](Part row) { return std::tie(row.blamed.cause, row.blamed.name); }).blamed;
  const Blamed& owned =
      mostly([](Part row) { return std::tie(row.blamed.owner); }, kNearlyAll).blamed;
  sum.blamed.owner = owned.owner;
  if (!owned.owner.empty()) sum.blamed.group = owned.group;
  sum.blamed.thread = mostly([](Part row) { return row.blamed.thread; }, kNearlyAll).blamed.thread;
  sum.blamed.cpu = mostly([](Part row) { return row.blamed.cpu; }, kNearlyAll).blamed.cpu;
  sum.blamed.held_thread =
      mostly([](Part row) { return std::tie(row.blamed.held_thread); }).blamed.held_thread;
  sum.blamed.is_real_time =
      mostly([](Part row) { return row.blamed.is_real_time; }).blamed.is_real_time;
  sum.blamed.disk = mostly([](Part row) { return std::tie(row.blamed.disk); }).blamed.disk;
  sum.where = mostly(std::mem_fn(&AccountRow::where)).where;
  sum.is_paused = mostly([](Part row) { return row.is_paused; }).is_paused;
  sum.is_silent = mostly([](Part row) { return row.is_silent; }).is_silent;
  sum.thread = mostly([](Part row) { return row.thread; }, kNearlyAll).thread;
  sum.cpu = mostly([](Part row) { return row.cpu; }, kNearlyAll).cpu;
  std::map<State, u64> states;
  std::map<std::pair<std::string_view, std::string_view>, u64> blocked;
  for (const AccountRow* row : rows) {
    sum.time += row->time;
    sum.waker_blocked += row->waker_blocked;
    sum.waker_runqueue += row->waker_runqueue;
    states[row->state] += row->time;
    if (row->waker_blocked > 0)
      blocked[{row->blocked_thread, row->blocked_where}] += row->waker_blocked;
  }
  sum.state = largest(states);
  if (!blocked.empty()) std::tie(sum.blocked_thread, sum.blocked_where) = largest(blocked);
  sum.stacks = summed_stacks(rows);
  return sum;
}

std::vector<AccountRow> joined_rows(const std::vector<const std::vector<AccountRow>*>& lists) {
  const auto key_of = [](const AccountRow* row) {
    return std::tie(row->state, row->cause, row->detail.value, row->name, row->reason, row->where,
                    row->is_paused, row->is_silent);
  };
  std::vector<const AccountRow*> rows;
  for (const std::vector<AccountRow>* list : lists) {
    for (const AccountRow& row : *list) rows.push_back(&row);
  }
  std::ranges::stable_sort(rows, {}, key_of);
  // A row is large, so the groups are put in order before any is made.
  std::vector<std::pair<u64, AccountRows>> groups;
  for (auto first = rows.begin(), last = first; first != rows.end(); first = last) {
    u64 time = 0;
    for (; last != rows.end() && key_of(*last) == key_of(*first); ++last) time += (*last)->time;
    groups.emplace_back(time, AccountRows(first, last));
  }
  std::ranges::stable_sort(groups, std::greater(), &std::pair<u64, AccountRows>::first);
  std::vector<AccountRow> sums;
  sums.reserve(groups.size());
  for (const auto& [time, members] : groups) sums.push_back(sum_of(members));
  return sums;
}

}  // namespace kvmscope
