#include "tui/line_tree.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "reports/common/phrases.hpp"

namespace kvmscope {
namespace {

// Until the user chooses, children fill the screen when there are few parents, and leave it to them
// when there are many.
size_t children_each(size_t parents) {
  if (parents == 1) return LineTree::kMostLines;
  return parents > 32 ? 0 : std::max<size_t>(16 / parents, 2);
}

}  // namespace

std::string describe_step(const DrillStep& step) {
  std::vector<std::string> words;
  for (const auto& [key, value] : step) {
    if (value.empty() && step.size() > 1) continue;
    words.push_back(key == "vcpu"                        ? "vCPU " + value
                    : key == "thread" && step.size() > 1 ? "(" + value + ")"
                    : value.empty()                      ? "-"
                                                         : value);
  }
  return join(words, " ");
}

std::string label_of_line(const TreeLine& line) {
  if (line.row.other) return "(groups over --max-groups are missing)";
  const DrillStep& step = line.path.back();
  const bool is_named =
      step.size() == 1 && step[0].first != "reason" && !line.row.key[0].name.empty();
  return printable(describe_step(step) + (is_named ? " " + line.row.key[0].name : ""));
}

// With the levels above counted in, the filter that found a VM does not empty its drill-down.
bool LineTree::passes(const TreeLine& line) const {
  if (filter_.empty()) return true;
  const std::string wanted = upper_case(filter_);
  const auto holds = [&wanted](const std::string& text) {
    return contains(upper_case(text), wanted);
  };
  return holds(label_of_line(line)) || std::ranges::any_of(line.path, holds, describe_step);
}

std::optional<bool> LineTree::choice_for(const DrillPath& parent) const {
  if (const auto own = folds_.of_one.find(parent); own != folds_.of_one.end()) return own->second;
  const auto all = folds_.of_all_under.find({parent.begin(), parent.end() - 1});
  return all != folds_.of_all_under.end() ? std::optional(all->second) : std::nullopt;
}

void LineTree::set_all_open(const DrillPath& path, bool is_open) {
  std::erase_if(folds_.of_one, [&path](const auto& entry) {
    return std::equal(path.begin(), path.end(), entry.first.begin(), entry.first.end() - 1);
  });
  folds_.of_all_under[path] = is_open;
}

void LineTree::set_filter(std::string text) {
  if (filter_.empty()) folds_without_filter_ = folds_;
  filter_ = std::move(text);
  folds_ = filter_.empty() ? folds_without_filter_ : Folds();
}

std::vector<TreeLine> LineTree::lines_of(const std::vector<Branch>& branches) const {
  const auto child_passes = [this](const TreeLine& child) { return passes(child); };
  std::vector<const Branch*> shown;
  for (const Branch& branch : branches) {
    if (shown.size() == kMostLines) break;
    if (branch.parent.row.other || passes(branch.parent) ||
        std::ranges::any_of(branch.children, child_passes)) {
      shown.push_back(&branch);
    }
  }
  std::vector<TreeLine> lines;
  for (const Branch* branch : shown) {
    // A parent that passes only for some of its children shows them.
    const bool passes_itself = passes(branch->parent);
    const std::optional<bool> choice = choice_for(branch->parent.path);
    size_t room = choice          ? (*choice ? kMostLines : 0)
                  : passes_itself ? children_each(shown.size())
                                  : kMostLines;
    lines.push_back(branch->parent);
    lines.back().is_collapsed = room == 0 && !branch->children.empty();
    for (const TreeLine& child : branch->children) {
      if (room == 0) break;
      if (!passes_itself && !passes(child)) continue;
      lines.push_back(child);
      --room;
    }
  }
  return lines;
}

}  // namespace kvmscope
