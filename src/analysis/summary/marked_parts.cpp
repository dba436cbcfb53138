#include "analysis/summary/marked_parts.hpp"

#include <numeric>

namespace kvmscope {
namespace {

constexpr size_t kMostListedMarks = 1000;

}  // namespace

void MarkedParts::begin(u64 time) {
  current_since_ = time;
  selected_time_ = mark_count_ = 0;
  parts_.clear();
  listed_.clear();
}

void MarkedParts::end_part(u64 time) {
  const u64 duration = time - std::min(time, current_since_);
  parts_.try_emplace(current_, Part{parts_.size()}).first->second.duration += duration;
  if (is_selected_) selected_time_ += duration;
  if (!listed_.empty() && listed_.size() == mark_count_) listed_.back().duration = duration;
  current_since_ = time;
}

void MarkedParts::add_mark(u64 time, u64 text) {
  end_part(time);
  current_ = text;
  is_selected_ = pipeline_.filter().passes_mark(text);
  if (++mark_count_ <= kMostListedMarks)
    listed_.push_back({pipeline_.names().mark_text(text), pipeline_.since_start(time), 0});
}

void MarkedParts::end(u64 time, Report& report) {
  end_part(time);
  report.marks = listed_;
  report.mark_count = mark_count_;
  if (report.trace.duration && pipeline_.filter().selects_marks())
    report.trace.duration = selected_time_;
}

void MarkedParts::adjust_rows(Report& report) const {
  const auto key = static_cast<size_t>(std::ranges::find(report.by, "mark") - report.by.begin());
  if (key == report.by.size()) return;
  std::map<std::string, Part> by_text;
  for (const auto& [text, part] : parts_) by_text[pipeline_.names().mark_text(text)] = part;
  // An exit can end in a later interval than its mark's part does. Its row then has no rate.
  const auto part_of = [&](const Row& row) {
    const auto found = by_text.find(row.key.at(key).value);
    return found != by_text.end() ? found->second : Part{};
  };
  const auto rate_over_own_part = [&](Row& row) {
    if (row.other || !row.stats.per_second) return;
    const auto own = static_cast<double>(part_of(row).duration);
    const auto whole = static_cast<double>(report.trace.duration.value_or(0));
    const auto adjust = [&](Stats& stats) {
      stats.per_second = own > 0 ? std::optional(*stats.per_second * whole / own) : std::nullopt;
    };
    adjust(row.stats);
    if (row.without_halts) adjust(*row.without_halts);
  };
  for (Row& row : report.rows) rate_over_own_part(row);
  for (RowGroup& group : report.groups) rate_over_own_part(group.sum);
  if (key != 0) return;

  const auto order_of = [&](const Row& row) { return row.other ? ~size_t{0} : part_of(row).order; };
  std::vector<size_t> sorted(report.rows.size());
  std::iota(sorted.begin(), sorted.end(), 0);
  std::ranges::stable_sort(sorted, {}, [&](size_t at) { return order_of(report.rows[at]); });
  std::vector<Row> rows;
  std::vector<size_t> moved_to(sorted.size());
  for (const size_t at : sorted) {
    moved_to[at] = rows.size();
    rows.push_back(std::move(report.rows[at]));
  }
  report.rows = std::move(rows);
  for (RowGroup& group : report.groups) {
    for (size_t& at : group.rows) at = moved_to[at];
  }
  std::ranges::stable_sort(report.groups, {},
                           [&](const RowGroup& group) { return order_of(group.sum); });
}

}  // namespace kvmscope
