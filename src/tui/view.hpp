// What top shows, and what the keys do to it. It knows no terminal and no sizes.
#pragma once

#include <deque>
#include <map>

#include "model/breakdown.hpp"
#include "tui/alerts.hpp"
#include "tui/keystroke.hpp"
#include "tui/line_tree.hpp"

namespace kvmscope {

class View {
 public:
  // `own_keys` are those of --by, which become the first grouping.
  View(const std::vector<std::string>& own_keys, std::string sort);
  // The lists of keys that a Breakdown must keep together.
  static std::vector<std::string> keys_to_keep(const std::vector<std::string>& own_keys);

  void show(Report report, Breakdown breakdown);
  void press(Keystroke key);

  const std::optional<Report>& report() const { return report_; }
  const std::vector<TreeLine>& lines() const { return lines_; }
  // Of all lines, including those that the filter hides.
  const Stats& total() const { return total_; }
  size_t cursor() const { return cursor_; }
  const DrillPath& path() const { return path_; }
  // The keys of the lines, and then of their children.
  std::vector<std::vector<std::string>> levels_shown() const;
  const std::string& sort() const { return sort_; }
  const std::string& filter() const { return tree_.filter(); }
  bool is_typing() const { return is_typing_; }
  // Exits per second in the latest intervals, oldest first.
  std::vector<double> history_of(const TreeLine& line) const;
  std::vector<Alert> alerts() const;
  const Losses& losses() const { return losses_; }
  bool is_paused() const { return is_paused_; }
  bool shows_help() const { return shows_help_; }
  // The VM whose account fills the screen, if one does.
  const std::optional<std::string>& shown_vm() const { return shown_vm_; }
  // If the alerts fill the screen, the place of the first of them in alerts().
  std::optional<size_t> shown_alert() const;
  bool has_quit() const { return has_quit_; }

 private:
  using Grouping = std::vector<std::vector<std::string>>;
  struct History {
    std::deque<double> rates;
    u64 last_interval = 0;
  };

  std::vector<Branch> parents_under(const DrillPath& path) const;
  std::vector<Branch> branches_under(const DrillPath& path) const;
  void remember(const TreeLine& line);
  void remember(const std::vector<Branch>& branches);
  void rebuild(const DrillPath& selected);
  void refold(const DrillPath& selected);
  void fold(Keystroke::Meaning key);
  void type(Keystroke key);
  void press_on_alerts(Keystroke::Meaning key);
  void press_on_table(Keystroke::Meaning key);
  DrillPath selection() const;
  std::string vm_in(const DrillPath& path) const;

  std::vector<Grouping> groupings_;  // the first is in use
  std::string sort_;
  DrillPath path_;
  std::optional<Report> report_;
  Breakdown breakdown_;
  std::vector<Branch> branches_;
  LineTree tree_;
  std::vector<TreeLine> lines_;
  Stats total_;
  size_t cursor_ = 0;
  u64 intervals_ = 0;
  std::map<DrillPath, History> histories_;
  Alerts alerts_;
  Losses losses_;
  bool is_typing_ = false;
  bool is_paused_ = false;
  bool shows_help_ = false;
  bool has_quit_ = false;
  std::optional<std::string> shown_vm_;
  std::optional<std::string> shown_subject_;  // so that an alert stays while others come and go
};

}  // namespace kvmscope
