#include "analysis/summary/rows.hpp"

namespace kvmscope {
namespace {

struct NamedGroup {
  Row row;
  u32 group;
};

std::vector<NamedGroup> sorted_groups(const Table& table, const SortColumn& sort,
                                      const Names& names, const StatsContext& context) {
  const Groups& groups = table.groups();
  std::vector<NamedGroup> named;
  named.reserve(groups.size());
  for (u32 group = 0; group < groups.size(); ++group) {
    named.push_back(
        {groups.tally(group).row(labels_of(table, groups.key(group), names), context), group});
  }
  // Two groups can have one label, such as two static functions. Their integers then decide.
  std::sort(named.begin(), named.end(), [&](const NamedGroup& left, const NamedGroup& right) {
    if (sort.puts_before(left.row, right.row)) return true;
    return !sort.puts_before(right.row, left.row) &&
           std::ranges::lexicographical_compare(groups.key(left.group), groups.key(right.group));
  });
  return named;
}

// The report's rows are the first of `named`.
void add_drill_down(const Table& table, const std::vector<NamedGroup>& named, const RowOrder& order,
                    const Names& names, const StatsContext& context, Report& report) {
  FlatIndex parents(table.keys().size() + 1);
  std::vector<Tally> sums;
  const auto add_to_parent = [&](const Groups& groups, u32 group) {
    const std::vector<u64> key = Table::parent_of(groups.key(group));
    u32 parent = parents.find(key.data());
    if (parent == FlatIndex::kAbsent) {
      parent = parents.add(key.data());
      sums.emplace_back();
      report.groups.emplace_back().sum.key = labels_of(table, key, names);
      report.groups.back().sum.key.pop_back();
    }
    sums[parent].merge(groups.tally(group));
    return parent;
  };
  for (size_t position = 0; position < named.size(); ++position) {
    const u32 parent = add_to_parent(table.groups(), named[position].group);
    if (position < report.rows.size()) report.groups[parent].rows.push_back(position);
  }
  for (u32 group = 0; group < table.overflow_by_parent().size(); ++group)
    add_to_parent(table.overflow_by_parent(), group);
  for (size_t i = 0; i < sums.size(); ++i) report.groups[i].sum.stats = sums[i].stats(context);
  std::stable_sort(report.groups.begin(), report.groups.end(),
                   [&order](const RowGroup& left, const RowGroup& right) {
                     return order.sort->puts_before(left.sum, right.sum);
                   });
  if (order.limit == 0 || report.groups.size() <= order.limit) return;
  const auto is_empty = [](const RowGroup& group) { return group.rows.empty(); };
  const auto past_limit = report.groups.begin() + static_cast<std::ptrdiff_t>(order.limit);
  report.groups.erase(std::remove_if(past_limit, report.groups.end(), is_empty),
                      report.groups.end());
}

}  // namespace

std::vector<Label> labels_of(const Table& table, std::span<const u64> key, const Names& names) {
  std::vector<Label> labels(table.keys().size());
  std::optional<u32> vm;
  for (size_t i = 0; i < labels.size(); ++i) {
    if (table.keys()[i].key().name == "vm") vm = static_cast<u32>(key[i]);
  }
  for (size_t i = 0; i < labels.size(); ++i) {
    if ((key.back() >> i & 1) != 0) labels[i] = table.keys()[i].describe_row(key[i], names, vm);
  }
  return labels;
}

void summarize_table(const Table& table, const RowOrder& order, const Names& names,
                     const StatsContext& context, Report& report) {
  for (const BoundKey& key : table.keys()) report.by.emplace_back(key.key().name);
  std::vector<NamedGroup> named = sorted_groups(table, *order.sort, names, context);
  Tally other = table.rest();
  Tally total = other;
  for (NamedGroup& one : named) {
    total.merge(table.groups().tally(one.group));
    if (order.limit == 0 || report.rows.size() < order.limit) {
      report.rows.push_back(std::move(one.row));
    } else {
      other.merge(table.groups().tally(one.group));
    }
  }
  // With whole parents missing, the sums of the others would be too small.
  if (table.drills_down() && table.overflow().count() == 0)
    add_drill_down(table, named, order, names, context, report);
  if (other.count() > 0)
    report.rows.push_back({std::vector<Label>(report.by.size()), other.stats(context), true});
  report.total = total.stats(context);
  report.total_without_halts = total.stats_without_halts(context);
}

}  // namespace kvmscope
