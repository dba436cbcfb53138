// What each key does to the view.
#include <algorithm>
#include <array>
#include <utility>

#include "tui/view.hpp"

namespace kvmscope {
namespace {

constexpr size_t kLongestFilter = 200;
constexpr size_t kPage = 10;
constexpr std::array<std::string_view, 10> kSorts{"count", "time",   "mean", "p50",      "p99",
                                                  "max",   "kernel", "user", "runqueue", "key"};

// Where a key takes a cursor among `count` places.
size_t moved(size_t cursor, size_t count, Keystroke::Meaning key) {
  const size_t last = std::max<size_t>(count, 1) - 1;
  if (key == Keystroke::up || key == Keystroke::page_up)
    return cursor - std::min(cursor, key == Keystroke::up ? 1 : kPage);
  if (key == Keystroke::down || key == Keystroke::page_down)
    return std::min(last, cursor + (key == Keystroke::down ? 1 : kPage));
  return key == Keystroke::first ? 0 : key == Keystroke::last ? last : cursor;
}

}  // namespace

// Empty if the line is about several VMs.
std::string View::vm_in(const DrillPath& path) const {
  for (const DrillStep& step : path) {
    for (const auto& [key, value] : step) {
      if (key == "vm") return value;
    }
  }
  return report_ && report_->accounts.size() == 1 ? report_->accounts[0].vm : "";
}

// On a child, these keys act on its parent.
void View::fold(Keystroke::Meaning key) {
  const DrillPath selected = selection();
  if (selected.empty()) return;
  const DrillPath parent(selected.begin(), selected.end() - (lines_[cursor_].is_child ? 1 : 0));
  const bool opens = key == Keystroke::fold_all ? std::ranges::none_of(lines_, &TreeLine::is_child)
                                                : key == Keystroke::expand;
  if (key == Keystroke::fold_all) {
    tree_.set_all_open(path_, opens);
  } else {
    tree_.set_open(parent, opens);
  }
  refold(opens ? selected : parent);
}

void View::type(Keystroke key) {
  constexpr char kClearLine = 'U' - '@';
  std::string text = tree_.filter();
  if (key.byte == '\n' || key.byte == '\r') {
    is_typing_ = false;
  } else if (key.byte == '\x1b' || key.byte == kClearLine) {
    is_typing_ = key.byte == kClearLine;
    text.clear();
  } else if (key.byte == '\b' || key.byte == '\x7f') {
    // A character of UTF-8 goes whole.
    while (!text.empty() && (text.back() & 0xc0) == 0x80) text.pop_back();
    if (!text.empty()) text.pop_back();
  } else if (static_cast<u8>(key.byte) >= ' ') {
    if (text.size() < kLongestFilter) text += key.byte;
  } else {
    cursor_ = moved(cursor_, lines_.size(), key.meaning);
  }
  if (text == tree_.filter()) return;
  // Without a filter, the line that it had found stays selected.
  const DrillPath selected = text.empty() ? selection() : DrillPath();
  tree_.set_filter(std::move(text));
  refold(selected);
}

void View::press_on_alerts(Keystroke::Meaning key) {
  if (key == Keystroke::findings || key == Keystroke::back) return shown_subject_.reset();
  const std::vector<Alert> all = alerts();
  if (!all.empty()) shown_subject_ = all[moved(*shown_alert(), all.size(), key)].subject;
}

void View::press_on_table(Keystroke::Meaning key) {
  const DrillPath selected = selection();
  switch (key) {
    case Keystroke::account:
      shown_vm_ = vm_in(selected);
      break;
    case Keystroke::drill:
      if (selected.empty() || lines_[cursor_].row.other) break;
      // The last level has nothing under it, so it is shown among its siblings.
      path_.assign(selected.begin(),
                   selected.end() - (selected.size() == groupings_[0].size() ? 1 : 0));
      rebuild(path_.size() == selected.size() ? DrillPath() : selected);
      break;
    case Keystroke::back:
      if (const DrillPath left = path_; !left.empty()) {
        path_.pop_back();
        rebuild(left);
      } else {
        tree_.set_filter("");
        refold(selected);
      }
      break;
    case Keystroke::expand:
    case Keystroke::collapse:
    case Keystroke::fold_all:
      fold(key);
      break;
    case Keystroke::filter:
      is_typing_ = report_.has_value();
      break;
    case Keystroke::next_sort:
    case Keystroke::previous_sort: {
      const auto index =
          static_cast<size_t>(std::find(kSorts.begin(), kSorts.end(), sort_) - kSorts.begin());
      sort_ =
          kSorts[(index + (key == Keystroke::next_sort ? 1 : kSorts.size() - 1)) % kSorts.size()];
      rebuild({});
      break;
    }
    case Keystroke::grouping:
      std::rotate(groupings_.begin(), groupings_.begin() + 1, groupings_.end());
      path_.clear();
      rebuild({});
      break;
    default:
      cursor_ = moved(cursor_, lines_.size(), key);
  }
}

void View::press(Keystroke key) {
  if (std::exchange(shows_help_, false)) return;
  if (is_typing_) return type(key);
  const Keystroke::Meaning meaning = key.meaning;
  if (meaning == Keystroke::pause) {
    is_paused_ = !is_paused_;
  } else if (meaning == Keystroke::help) {
    shows_help_ = true;
  } else if (meaning == Keystroke::clear) {
    alerts_.clear();
  } else if (meaning == Keystroke::quit) {
    has_quit_ = true;
  } else if (shown_subject_) {
    press_on_alerts(meaning);
  } else if (meaning == Keystroke::findings) {
    const std::vector<Alert> all = alerts();
    shown_subject_ = all.empty() ? "" : all[0].subject;
  } else if (!shown_vm_) {
    press_on_table(meaning);
  } else if (meaning == Keystroke::account || meaning == Keystroke::back) {
    shown_vm_.reset();
  }
}

}  // namespace kvmscope
