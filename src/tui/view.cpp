#include "tui/view.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace kvmscope {
namespace {

constexpr size_t kHistoryLength = 60;
constexpr size_t kMostHiddenHistories = 5000;

TreeLine line_under(DrillPath path, const std::vector<std::string>& keys, Row row) {
  DrillStep& step = path.emplace_back();
  for (size_t i = 0; i < keys.size(); ++i) step.emplace_back(keys[i], row.key[i].value);
  return {std::move(path), std::move(row)};
}

BreakdownQuery query_under(const DrillPath& path, std::vector<std::string> keys, std::string sort) {
  BreakdownQuery query{{}, std::move(keys), std::move(sort)};
  for (const DrillStep& step : path)
    query.where.insert(query.where.end(), step.begin(), step.end());
  return query;
}

}  // namespace

View::View(const std::vector<std::string>& own_keys, std::string sort)
    : groupings_{{{"vm"}, {"reason"}, {"detail"}},
                 {{"reason"}, {"detail"}, {"vm"}},
                 {{"vm", "vcpu", "thread"}, {"reason"}}},
      sort_(std::move(sort)) {
  if (own_keys.empty()) return;
  Grouping& own = *groupings_.emplace(groupings_.begin());
  for (const std::string& key : own_keys) own.push_back({key});
}

std::vector<std::string> View::keys_to_keep(const std::vector<std::string>& own_keys) {
  std::vector<std::string> lists{"vm,vcpu,thread,reason", "vm,reason,detail"};
  if (!own_keys.empty()) lists.push_back(join(own_keys, ","));
  return lists;
}

std::vector<std::vector<std::string>> View::levels_shown() const {
  const auto levels = std::span(groupings_[0]).subspan(path_.size());
  return {levels.begin(), levels.begin() + (levels.size() > 1 ? 2 : 1)};
}

std::vector<Branch> View::parents_under(const DrillPath& path) const {
  std::vector<Branch> branches;
  if (!breakdown_ || path.size() == groupings_[0].size()) return branches;
  const std::vector<std::string>& keys = groupings_[0][path.size()];
  std::vector<Row> rows = breakdown_(query_under(path, keys, sort_));
  if (path.empty() && keys == std::vector<std::string>{"vm"}) {
    for (const std::string& vm : report_->live->running_vms) {
      const auto is_it = [&](const Row& row) { return row.key[0].value == vm; };
      if (std::none_of(rows.begin(), rows.end(), is_it)) rows.push_back({{{vm}}, {}});
    }
  }
  branches.reserve(rows.size());
  for (Row& row : rows) branches.push_back({line_under(path, keys, std::move(row))});
  return branches;
}

// One query gives the children of all parents, so that the work does not grow with their number
// squared.
std::vector<Branch> View::branches_under(const DrillPath& path) const {
  std::vector<Branch> branches = parents_under(path);
  if (branches.empty() || path.size() + 1 == groupings_[0].size()) return branches;
  const std::vector<std::string>& parent_keys = groupings_[0][path.size()];
  const std::vector<std::string>& child_keys = groupings_[0][path.size() + 1];
  std::vector<std::string> keys = parent_keys;
  keys.insert(keys.end(), child_keys.begin(), child_keys.end());
  std::map<DrillStep, Branch*> by_step;
  for (Branch& branch : branches) {
    if (!branch.parent.row.other) by_step[branch.parent.path.back()] = &branch;
  }
  for (Row& row : breakdown_(query_under(path, keys, sort_))) {
    if (row.other) {
      if (branches.size() == by_step.size()) {
        // This may move the branches, but it is the last row.
        branches.push_back({line_under(path, parent_keys, std::move(row))});
      }
      break;
    }
    const auto found = by_step.find(line_under({}, parent_keys, {row.key, {}}).path[0]);
    if (found == by_step.end()) continue;
    Branch& branch = *found->second;
    row.key.erase(row.key.begin(), row.key.end() - std::ssize(child_keys));
    branch.children.push_back(line_under(branch.parent.path, child_keys, std::move(row)));
    branch.children.back().is_child = true;
  }
  for (Branch& branch : branches) {
    const bool has_no_detail =
        branch.children.size() == 1 && branch.children[0].row.key[0].value.empty();
    if (has_no_detail) branch.children.clear();
  }
  return branches;
}

DrillPath View::selection() const {
  return cursor_ < lines_.size() ? lines_[cursor_].path : DrillPath();
}

void View::rebuild(const DrillPath& selected) {
  branches_ = branches_under(path_);
  remember(branches_);
  total_ = {};
  total_.time.emplace();
  for (const Branch& branch : branches_) total_.time->total += branch.parent.row.stats.busy();
  refold(selected);
}

void View::refold(const DrillPath& selected) {
  lines_ = tree_.lines_of(branches_);
  for (const TreeLine& line : lines_) remember(line);
  const auto found = std::ranges::find(lines_, selected, &TreeLine::path);
  cursor_ = found != lines_.end() ? static_cast<size_t>(found - lines_.begin())
            : selected.empty()    ? 0
                                  : std::min(cursor_, std::max<size_t>(lines_.size(), 1) - 1);
}

void View::remember(const TreeLine& line) {
  History& history = histories_[line.path];
  if (history.last_interval == intervals_) return;
  if (!history.rates.empty())
    history.rates.resize(history.rates.size() + (intervals_ - history.last_interval - 1));
  history.rates.push_back(line.row.stats.per_second.value_or(0));
  while (history.rates.size() > kHistoryLength) history.rates.pop_front();
  history.last_interval = intervals_;
}

// A line that was hidden for a while should not look as if it had no exits then.
void View::remember(const std::vector<Branch>& branches) {
  size_t count = 0;
  for (const Branch& branch : branches) {
    if (++count > LineTree::kMostLines) break;
    remember(branch.parent);
  }
  for (const Branch& branch : branches) {
    for (const TreeLine& child : branch.children) {
      if (++count > kMostHiddenHistories) return;
      remember(child);
    }
  }
}

std::vector<double> View::history_of(const TreeLine& line) const {
  const auto found = histories_.find(line.path);
  if (found == histories_.end()) return {};
  return {found->second.rates.begin(), found->second.rates.end()};
}

std::vector<Alert> View::alerts() const {
  return report_ ? alerts_.list(*report_) : std::vector<Alert>();
}

std::optional<size_t> View::shown_alert() const {
  if (!shown_subject_) return std::nullopt;
  const std::vector<Alert> all = alerts();
  const auto found = std::ranges::find(all, *shown_subject_, &Alert::subject);
  return found != all.end() ? static_cast<size_t>(found - all.begin()) : 0;
}

void View::show(Report report, Breakdown breakdown) {
  losses_.lost_events += report.trace.losses.lost_events;
  losses_.gaps += report.trace.losses.gaps;
  alerts_.remember(report);
  if (is_paused_) return;
  report_ = std::move(report);
  breakdown_ = std::move(breakdown);
  ++intervals_;
  std::erase_if(histories_, [this](const auto& entry) {
    return entry.second.last_interval + kHistoryLength < intervals_;
  });
  if (!path_.empty()) remember(branches_under({}));
  // The cursor follows its row once it has been moved.
  rebuild(cursor_ == 0 ? DrillPath() : selection());
}

}  // namespace kvmscope
