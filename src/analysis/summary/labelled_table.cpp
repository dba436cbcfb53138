#include "analysis/summary/labelled_table.hpp"

#include <algorithm>
#include <map>
#include <memory>

#include "analysis/summary/rows.hpp"

namespace kvmscope {
namespace {

struct LabelledTable {
  using Cell = LabelledCell;

  std::vector<std::string> keys;
  std::vector<Cell> cells;
  StatsContext context;
  bool is_complete;  // false if groups went into [other]

  bool can_answer(const BreakdownQuery& query) const;
  std::vector<Row> sum(const BreakdownQuery& query) const;
};

size_t position_of(const std::vector<std::string>& keys, const std::string& key) {
  return static_cast<size_t>(std::find(keys.begin(), keys.end(), key) - keys.begin());
}

bool names_key(const BreakdownQuery& query, const std::string& key) {
  return position_of(query.by, key) < query.by.size() ||
         std::ranges::any_of(query.where, [&key](const auto& one) { return one.first == key; });
}

void leave_out_halts(const Stats& without_halts, Row& row) {
  if (without_halts.timed == row.stats.timed) return;
  const u64 total = row.stats.time->total;
  row.stats.time = without_halts.time.value_or(TimeStats());
  row.stats.time->total = total;
  row.leaves_out_halts = true;
}

bool LabelledTable::can_answer(const BreakdownQuery& query) const {
  const auto has = [this](const std::string& key) { return position_of(keys, key) < keys.size(); };
  return std::all_of(query.by.begin(), query.by.end(), has) &&
         std::all_of(query.where.begin(), query.where.end(),
                     [&](const auto& condition) { return has(condition.first); });
}

std::vector<Row> LabelledTable::sum(const BreakdownQuery& query) const {
  std::map<std::vector<std::string>, Cell> groups;
  for (const Cell& cell : cells) {
    const auto holds = [&](const auto& condition) {
      return cell.key[position_of(keys, condition.first)].value == condition.second;
    };
    if (!std::all_of(query.where.begin(), query.where.end(), holds)) continue;
    std::vector<Label> labels;
    std::vector<std::string> values;
    for (const std::string& key : query.by) {
      labels.push_back(cell.key[position_of(keys, key)]);
      values.push_back(labels.back().value);
    }
    Cell& group = groups[values];
    group.key = std::move(labels);
    group.tally.merge(cell.tally);
  }
  std::vector<Row> rows;
  rows.reserve(groups.size());
  const bool mixes_reasons = !names_key(query, "reason") && !names_key(query, "detail");
  for (const auto& [values, group] : groups) {
    Row& row = rows.emplace_back(Row{group.key, group.tally.stats(context)});
    if (mixes_reasons) leave_out_halts(group.tally.stats_without_halts(context), row);
  }
  const SortColumn& column = sort_column_named(query.sort);
  std::stable_sort(rows.begin(), rows.end(), [&](const Row& left, const Row& right) {
    return column.puts_before(left, right);
  });
  if (!is_complete) rows.push_back({std::vector<Label>(query.by.size()), {}, true});
  return rows;
}

}  // namespace

std::vector<LabelledCell> cells_of(const Table& table, const Names& names) {
  std::vector<LabelledCell> cells;
  const Groups& groups = table.groups();
  for (u32 group = 0; group < groups.size(); ++group)
    cells.push_back({labels_of(table, groups.key(group), names), groups.tally(group)});
  if (table.exits_past_the_limit() > 0)
    cells.push_back({std::vector<Label>(table.keys().size()), table.rest()});
  return cells;
}

Breakdown breakdown_of(std::span<const Table> tables, const Names& names,
                       const StatsContext& context) {
  const auto held = std::make_shared<std::vector<LabelledTable>>();
  for (const Table& table : tables) {
    LabelledTable& copy =
        held->emplace_back(LabelledTable{{}, {}, context, table.exits_past_the_limit() == 0});
    for (const BoundKey& key : table.keys()) copy.keys.emplace_back(key.key().name);
    copy.cells = cells_of(table, names);
    if (!copy.is_complete) copy.cells.pop_back();
  }
  return [held](const BreakdownQuery& query) {
    for (const LabelledTable& table : *held) {
      if (table.can_answer(query)) return table.sum(query);
    }
    return std::vector<Row>();
  };
}

}  // namespace kvmscope
