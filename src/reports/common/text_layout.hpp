// Columns and paragraphs that fit the page. Whatever passes through here is made printable.
// Only a terminal has an edge, so nothing is cut in a pipe or a file.
#pragma once

#include <string>
#include <vector>

#include "base/output.hpp"

namespace kvmscope {

// These three take text that is printable already.
std::string pad_right(std::string text, size_t width);
size_t bytes_that_fit(std::string_view text, size_t width);
std::string shorten(const std::string& text, size_t width);

// Breaks at spaces. The lines after the first are indented as far as `lead` is long.
std::vector<std::string> wrap(std::string_view lead, std::string_view text, size_t width);

class Page {
 public:
  explicit Page(Output& output)
      : output_(output), colour_(output.wants_colour()), columns_(output.columns()) {}

  // Where sentences wrap.
  size_t text_width() const;
  // The columns that are left on a line of which `used` are taken.
  size_t room_after(size_t used) const;
  void line(std::string_view text = "");
  void heading(std::string_view text);
  void paragraph(std::string_view lead, std::string_view text);

 private:
  Output& output_;
  bool colour_;
  std::optional<size_t> columns_;
};

// A label, columns of figures, and a note. A label that is too long gets a line of its own, and
// only notes are ever cut.
class TextTable {
 public:
  struct Line {
    std::string label;
    std::vector<std::string> figures;
    std::string note{};
  };

  explicit TextTable(Line heading) { add(std::move(heading)); }
  void add(Line line);
  // How wide a label can be.
  size_t label_room(const Page& page) const;
  void relabel(size_t line, const std::string& label) { lines_.at(line + 1).label = label; }
  void print(Page& page) const;

 private:
  std::vector<Line> lines_;
  std::vector<size_t> widths_;
};

}  // namespace kvmscope
