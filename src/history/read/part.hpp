// The part of a history that one report is about, and the steps that fill that report.
#pragma once

#include "history/read/history.hpp"

namespace kvmscope::history {

struct KeptInterval {
  u64 id;
  Span time;
  u64 watched;
  Losses losses;
  bool counts =
      false;  // an interval that only grazes the part has its stalls, and no share in its sums
  size_t column = 0;  // of the charts
};

struct Part {
  u64 since_start(u64 time) const { return time - std::min(time, start); }
  // Runs a query whose one parameter is an interval's id, for each that counts.
  void for_each(
      const std::string& sql,
      const std::function<void(const KeptInterval& interval, const Result& row)>& visit) const {
    for (const KeptInterval& interval : intervals) {
      if (interval.counts)
        database.query(sql, {interval.id}, [&](const Result& row) { visit(interval, row); });
    }
  }

  Database& database;
  const Query& query;
  const std::vector<Condition>& where;
  std::string path;
  u64 start;                              // of the history
  Span asked;                             // since 1970
  std::vector<KeptInterval> intervals{};  // in time order
  std::vector<Span> columns{};            // from the start; only for charts
};

// The accounts that --where has chosen, by their VMs' names.
using Accounts = std::map<std::string, VmAccount, std::less<>>;

// For any of a key's spellings.
bool passes(const std::vector<Condition>& where, std::string_view key,
            const std::vector<std::string>& spellings);

// accounts.cpp: each VM's time and losses.
Accounts read_accounts(const Part& part, Report& report);
// moments.cpp: its episodes and stalls, and with them its verdict.
void read_moments(const Part& part, Accounts& accounts);
// exits.cpp
void read_exits(const Part& part, const Accounts& accounts, Report& report);

// The place of a word among the names of an enum's values, or else `otherwise`.
template <typename Enum>
Enum named(std::string_view word, std::span<const std::string_view> names, Enum otherwise) {
  const auto found = std::ranges::find(names, word);
  return found != names.end() ? static_cast<Enum>(found - names.begin()) : otherwise;
}

inline Loss kept_loss(Problem problem, std::string_view culprit, u64 time) {
  Loss loss{problem, std::string(culprit)};
  loss.row.time = time;
  loss.is_from_history = true;
  return loss;
}

}  // namespace kvmscope::history
