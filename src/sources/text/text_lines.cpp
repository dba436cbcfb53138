#include "sources/text/text_lines.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/text_file.hpp"
#include "sources/text/text_prose.hpp"
#include "sources/text/text_refusals.hpp"
#include "sources/unpack.hpp"

namespace kvmscope {
namespace {

constexpr size_t kReadSize = 256 * kKiB;
constexpr size_t kMostContinuations = 6;

// Removes a mail's quote marks, or the margin of a comment in source code or of a list.
std::string_view without_quoting(std::string_view line) {
  const size_t first = line.find_first_not_of(' ');
  if (first == std::string_view::npos) return line;
  for (const std::string_view margin : {"* ", "// "}) {
    if (line.substr(first).starts_with(margin)) return line.substr(first + margin.size());
  }
  if (line[first] != '>') return line;
  const size_t text = std::min(line.size(), line.find_first_not_of("> "));
  const size_t mark = line.rfind('>', text);
  return line.substr(std::min(mark + 2, text));
}

constexpr u64 kLinesToSample = 2000;

std::string_view last_word(std::string_view text) {
  return text.substr(text.find_last_of(" \t") + 1);
}

// Whether two pieces of a line were parted at a blank, as far as their words tell.
bool is_word_boundary(std::string_view left, std::string_view right, const TextGrammar& grammar) {
  left = last_word(left);
  right = right.substr(0, right.find(' '));
  if (left.empty() || right.empty()) return false;
  if (grammar.is_body_word(std::string(left) + std::string(right))) return false;
  return left.ends_with(':') || left.ends_with(',') || grammar.is_body_word(left) ||
         grammar.is_body_word(right);
}

// A terminal breaks every long line at the same width, even inside a word, so its pieces are joined
// as they are. A mail program breaks at a space, which must be put back. Returns the width if
// nearly all wrapped lines at the file's start share it, and otherwise 0. Aligned columns make a
// mail's lines equally long too, so some break must lie inside a word.
size_t find_terminal_width(const SharedFile& file, const TextGrammar& grammar) {
  struct Breaks {
    size_t all = 0;
    size_t between_words = 0;
  };
  PhysicalLines lines(file);
  QuotedPrintableCheck encoding;
  std::map<size_t, Breaks> widths;
  size_t wrapped = 0;
  std::string previous;
  for (auto line = lines.next();
       line && lines.number() < kLinesToSample && lines.bytes_read() < kInputHeadSize;
       line = lines.next()) {
    const TextColumns columns = read_columns(*line, grammar);
    encoding.add(*line, columns);
    if (!previous.empty() && columns.kind == TextColumns::Kind::other &&
        reads_as_fields(*line, {.first = !contains(*line, " "), .last = false}, grammar)) {
      Breaks& breaks = widths[previous.size()];
      ++breaks.all;
      breaks.between_words += is_word_boundary(previous, *line, grammar) ? 1U : 0U;
      ++wrapped;
    }
    previous = columns.kind == TextColumns::Kind::event ? *line : "";
  }
  encoding.finish();
  constexpr size_t kUsualWidth = 80;
  for (const auto& [width, breaks] : widths) {
    if (width >= 60 && (breaks.all >= 3 || width == kUsualWidth) &&
        breaks.all * 10 >= wrapped * 9 && breaks.between_words < breaks.all)
      return width;
  }
  return 0;
}

}  // namespace

PhysicalLines::PhysicalLines(SharedFile file) : file_(std::move(file)) {
  refill();
  if (!contains(buffer_, "\n")) ending_ = '\r';
}

bool PhysicalLines::refill() {
  buffer_.erase(0, std::exchange(position_, 0));
  const size_t kept = buffer_.size();
  buffer_.resize(kept + kReadSize);
  const std::span block(reinterpret_cast<u8*>(&buffer_[kept]), kReadSize);
  const size_t size = file_->read_at(offset_, block);
  offset_ += size;
  buffer_.resize(kept + size);
  // Colours, byte-order marks and no-break spaces each start with one of these bytes, and most
  // buffers have none. Cleaning every line regardless would double a report's instructions.
  has_decoration_ =
      std::any_of(std::begin("\x1b\xef\xc2"), std::end("\x1b\xef\xc2") - 1,
                  [this](char lead) { return buffer_.find(lead) != std::string::npos; });
  return size > 0;
}

std::optional<std::string_view> PhysicalLines::next() {
  size_t end = buffer_.find(ending_, position_);
  while (end == std::string::npos && buffer_.size() - position_ <= limits::kLineLength) {
    if (!refill()) break;
    end = buffer_.find(ending_);
  }
  if (position_ == buffer_.size()) return std::nullopt;
  std::string_view line = std::string_view(buffer_).substr(position_, end - position_);
  position_ = std::min(buffer_.size(), position_ + line.size() + 1);
  ++number_;
  if (line.size() > limits::kLineLength) {
    fail("line {} is longer than {}, so it is not a trace as text", number_,
         format_size(limits::kLineLength));
  }
  while (line.ends_with('\r')) line.remove_suffix(1);
  if (has_decoration_) line = plain_ = without_decoration(line);
  return without_quoting(line);
}

void LogicalLines::Line::move_to(const char* copy) {
  for (std::string_view* part : {&columns.comm, &columns.flags, &columns.event, &columns.body}) {
    if (!part->empty()) *part = {copy + (part->data() - text.data()), part->size()};
  }
  text = {copy, text.size()};
}

LogicalLines::LogicalLines(const SharedFile& file, const TextGrammar& grammar)
    : grammar_(grammar), lines_(file), terminal_width_(find_terminal_width(file, grammar)) {
  look_ahead();
}

void LogicalLines::look_ahead() {
  const auto text = lines_.next();
  next_line_.reset();
  if (text) next_line_ = {*text, lines_.number(), read_columns(*text, grammar_)};
}

// `width` is that of the last piece of the current line.
bool LogicalLines::continues(const Line& next, size_t width) const {
  using enum TextColumns::Kind;
  const TextColumns& columns = line_.columns;
  if (columns.kind == header) {
    return (next.columns.kind == other && !marks_omission(next.text)) ||
           (next.columns.kind == event && !next.columns.thread);
  }
  if (columns.kind != event || next.columns.kind != other) return false;
  // The rest of a line is a comment only if it is no "#UD".
  if (next.text.starts_with('#') && !columns.body.empty() && width != terminal_width_) return false;
  const bool awaits_value =
      columns.body.empty() ||
      (contains(next.text, " ") && grammar_.is_body_word(last_word(columns.body)));
  return reads_as_fields(next.text,
                         {.first = width == terminal_width_ || awaits_value,
                          .last = next.text.size() == terminal_width_,
                          .all = columns.body.empty() && columns.time.has_value()},
                         grammar_);
}

[[gnu::cold]] void LogicalLines::classify_other() {
  using enum TextColumns::Kind;
  const bool follows_marker = line_.number == after_marker_;
  if (trim(line_.text).empty()) {
    line_.columns.kind = blank;
  } else if (is_tracers_aside(line_.text)) {
    line_.columns.kind = aside;
  } else if (looks_like_an_event(line_.text, grammar_) &&
             !(follows_marker && !contains(line_.text, "["))) {
    line_.columns.kind = garbled;
  }
}

const LogicalLines::Line* LogicalLines::next() {
  if (!next_line_) return nullptr;
  // The look-ahead's text is about to be overwritten, so the line and its columns move to a copy.
  joined_.assign(next_line_->text);
  line_ = *next_line_;
  line_.move_to(joined_.data());
  size_t width = joined_.size();
  look_ahead();
  if (line_.columns.kind == TextColumns::Kind::event && next_line_ &&
      next_line_->columns.kind == TextColumns::Kind::event) [[likely]]
    return &line_;
  for (size_t count = 0; count < kMostContinuations && next_line_ && continues(*next_line_, width);
       ++count) {
    if (width != terminal_width_) joined_ += ' ';
    joined_ += next_line_->text;
    width = next_line_->text.size();
    line_.text = joined_;
    line_.columns = read_columns(joined_, grammar_);
    look_ahead();
  }
  if (line_.columns.kind == TextColumns::Kind::other) classify_other();
  if (next_line_ && is_written_marker(line_.columns.event)) after_marker_ = next_line_->number;
  return &line_;
}

}  // namespace kvmscope
