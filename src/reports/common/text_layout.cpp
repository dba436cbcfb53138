#include "reports/common/text_layout.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace kvmscope {
namespace {

constexpr size_t kGap = 2;
constexpr size_t kNarrowGap = 1;
constexpr size_t kShortestNote = 8;
constexpr size_t kWidestText = 100;
// One enormous name should not push the figures of all other lines out of sight.
constexpr size_t kWidestAlignedLabel = 160;

}  // namespace

std::string pad_right(std::string text, size_t width) {
  return text.append(width - std::min(width, display_width(text)), ' ');
}

size_t bytes_that_fit(std::string_view text, size_t width) {
  size_t end = 0;
  for (size_t used = 0; end < text.size();) {
    size_t next = end + 1;
    while (next < text.size() && (text[next] & 0xc0) == 0x80) ++next;
    used += display_width(text.substr(end, next - end));
    if (used > width) break;
    end = next;
  }
  return end;
}

std::string shorten(const std::string& text, size_t width) {
  if (display_width(text) <= width) return text;
  return width < kShortestNote ? "" : text.substr(0, bytes_that_fit(text, width - 2)) + "..";
}

std::vector<std::string> wrap(std::string_view lead, std::string_view text, size_t width) {
  const std::string safe = printable(text);
  std::vector<std::string> lines{std::string(lead)};
  for (const std::string_view word : split_words(safe)) {
    if (lines.back().size() > lead.size()) {
      if (display_width(lines.back()) + 1 + display_width(word) > width) {
        lines.emplace_back(lead.size(), ' ');
      } else {
        lines.back() += ' ';
      }
    }
    lines.back() += word;
  }
  return lines;
}

size_t Page::text_width() const { return std::min(kWidestText, room_after(0)); }

size_t Page::room_after(size_t used) const {
  return columns_ ? *columns_ - std::min(*columns_, used) : std::string::npos;
}

void Page::line(std::string_view text) {
  output_.write(printable(text.substr(0, text.find_last_not_of(' ') + 1)));
  output_.write("\n");
}

void Page::heading(std::string_view text) {
  if (!colour_) return line(text);
  output_.write(fmt::format("\x1b[1m{}\x1b[0m\n", printable(text)));
}

void Page::paragraph(std::string_view lead, std::string_view text) {
  for (const std::string& part : wrap(lead, text, text_width())) line(part);
}

void TextTable::add(Line line) {
  line.label = printable(line.label);
  line.note = printable(line.note);
  widths_.resize(std::max(widths_.size(), line.figures.size()));
  for (size_t i = 0; i < line.figures.size(); ++i) {
    widths_[i] = std::max(widths_[i], line.figures[i].size());
  }
  lines_.push_back(std::move(line));
}

size_t TextTable::label_room(const Page& page) const {
  size_t used = 0;
  for (const size_t width : widths_) used += kNarrowGap + width;
  return page.room_after(used);
}

void TextTable::print(Page& page) const {
  const size_t widest = std::min(label_room(page), kWidestAlignedLabel);
  size_t label_width = 0;
  for (const Line& line : lines_) {
    const size_t width = display_width(line.label);
    if (width <= widest) label_width = std::max(label_width, width);
  }
  // The figures move closer before a label loses its place beside them.
  const bool is_tight = label_width + widths_.size() * (kGap - kNarrowGap) > label_room(page);
  const size_t gap = is_tight ? kNarrowGap : kGap;
  for (const Line& line : lines_) {
    const auto print = &line == lines_.data() ? &Page::heading : &Page::line;
    const bool fits = display_width(line.label) <= label_width;
    if (!fits) (page.*print)(line.label);
    std::string text = pad_right(fits ? line.label : "", label_width);
    for (size_t i = 0; i < widths_.size(); ++i) {
      text +=
          fmt::format("{:>{}}", i < line.figures.size() ? line.figures[i] : "", gap + widths_[i]);
    }
    const size_t room = page.room_after(display_width(text) + kGap);
    if (!line.note.empty()) text += std::string(kGap, ' ') + shorten(line.note, room);
    (page.*print)(text);
  }
}

}  // namespace kvmscope
