// The two levels of top's table, and which of their lines show. The user's folds and filter outlast
// the lines, which each interval replaces.
//
//   web          <- a parent with its children
//     io
//     hlt
//   db [+]       <- a collapsed one
#pragma once

#include <map>

#include "model/report.hpp"

namespace kvmscope {

// One level of a drill-down: its keys and, once chosen, their values.
using DrillStep = std::vector<std::pair<std::string, std::string>>;
using DrillPath = std::vector<DrillStep>;

struct TreeLine {
  DrillPath path;
  Row row;
  bool is_child = false;
  bool is_collapsed = false;  // it has children, and none shows
};

struct Branch {
  TreeLine parent;
  std::vector<TreeLine> children{};
};

std::string describe_step(const DrillStep& step);
// Printable, and without the indent or the mark of a collapsed line.
std::string label_of_line(const TreeLine& line);

class LineTree {
 public:
  static constexpr size_t kMostLines = 1000;  // of each level

  // What passes the filter and is not folded away.
  std::vector<TreeLine> lines_of(const std::vector<Branch>& branches) const;

  void set_open(const DrillPath& parent, bool is_open) { folds_.of_one[parent] = is_open; }
  // For all parents under `path`, and those that come later.
  void set_all_open(const DrillPath& path, bool is_open);
  // A line passes if it, or a level above it, holds this text in either case.
  const std::string& filter() const { return filter_; }
  // A new filter starts without folds, so that it shows what it finds. They return when it goes.
  void set_filter(std::string text);

 private:
  // True is open.
  struct Folds {
    std::map<DrillPath, bool> of_one;
    std::map<DrillPath, bool> of_all_under;
  };

  bool passes(const TreeLine& line) const;
  std::optional<bool> choice_for(const DrillPath& parent) const;

  Folds folds_;
  Folds folds_without_filter_;
  std::string filter_;
};

}  // namespace kvmscope
