// Groups exits by the chosen keys. A group's key is its integers plus a mask of those that apply.
#pragma once

#include "analysis/cube.hpp"
#include "analysis/keys.hpp"
#include "analysis/tally.hpp"

namespace kvmscope {

struct SortColumn {
  std::string_view name;
  std::string_view perf_names;       // separated by spaces
  u64 (*value)(const Stats& stats);  // largest first; null sorts by key
};

std::span<const SortColumn> all_sort_columns();
// A usage error if there is none.
const SortColumn& sort_column_named(std::string_view name);

bool sorts_before(const SortColumn& column, const Row& left, const Row& right);

struct TableQuery {
  std::vector<const Key*> by;
  const SortColumn* sort = all_sort_columns().data();
  size_t limit = 0;  // 0: all rows
  size_t max_groups = 50000;
};

class Table {
 public:
  explicit Table(const TableQuery& query)
      : query_(query),
        index_(query.by.size() + 1),
        key_(query.by.size() + 1),
        spilled_index_(query.by.size() + 1) {}

  void add(const Exit& exit, Naming& naming) {
    u64 applies = 0;
    const size_t width = query_.by.size();
    for (size_t i = 0; i < width; ++i) {
      if (query_.by[i]->extract(exit, naming, key_[i])) {
        applies |= u64{1} << i;
      } else {
        key_[i] = 0;
      }
    }
    if (applies == 0) return;
    key_[width] = applies;
    const u32 group = index_.find(key_.data());
    (group != FlatIndex::kAbsent ? tallies_[group] : new_group()).add(exit);
  }

  // The exits that came after max_groups was reached, and are only in the [other] row.
  u64 overflow() const { return overflow_count_; }
  // Sets the report's keys, rows, groups and total.
  void summarize(const Naming& naming, const StatsContext& context, Report& report) const;

  Cube into_cube(const Naming& naming, const StatsContext& context) &&;

 private:
  struct Entry {
    Row row;
    u32 group;
  };

  Tally& new_group();
  std::vector<Label> labels(std::span<const u64> key, const Naming& naming) const;

  void add_drill_down(const std::vector<Entry>& entries, const Naming& naming,
                      const StatsContext& context, Report& report) const;

  TableQuery query_;
  FlatIndex index_;
  std::vector<u64> key_;
  std::vector<Tally> tallies_;
  bool drills_down_ = query_.by.size() > 1 && query_.by.back()->name == "detail";
  // For a drill-down, what came past max_groups is still kept apart by its parent.
  FlatIndex spilled_index_;
  std::vector<Tally> spilled_;
  Tally overflow_;
  u64 overflow_count_ = 0;
};

}  // namespace kvmscope
