#include "tui/screen.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "base/units.hpp"
#include "reports/common/phrases.hpp"
#include "reports/common/text_layout.hpp"
#include "tui/side_pages.hpp"
#include "tui/verdict_lines.hpp"

namespace kvmscope {
namespace {

using Style = ScreenLine::Style;

template <u64 TimeStats::*Member>
std::string duration(const Stats& stats, const Stats& /*total*/) {
  const bool has_only_halts = stats.time && stats.time->max == 0 && stats.time->total > 0;
  return stats.time && !has_only_halts ? format_duration((*stats.time).*Member) : "-";
}

template <Phase Which>
std::string percent(const Stats& stats, const Stats& /*total*/) {
  const auto time = stats.split ? (*stats.split)[Which] : std::nullopt;
  if (!time || stats.time->total == 0) return "-";
  return fmt::format("{:.0f}%",
                     100 * static_cast<double>(*time) / static_cast<double>(stats.time->total));
}

std::string rate(const Stats& stats, const Stats& /*total*/) {
  return stats.count == 0 ? "0" : format_rate(stats.per_second.value_or(0));
}

struct Column {
  std::string_view title;
  std::string_view sort;
  size_t width;
  size_t needs;  // the narrowest screen that has it, unless it is sorted by
  std::string (*cell)(const Stats& stats, const Stats& total);
};

template <Phase Which>
constexpr Column phase_column(size_t width = 5) {
  return {kPhaseWords[Which].short_heading, kPhaseWords[Which].name, width, 80, percent<Which>};
}

constexpr auto kColumns = std::to_array<Column>({
    {"RATE/s", "count", 8, 0, rate},
    {"TIME%", "time", 7, 48, busy_share},
    {"MEAN", "mean", 7, 100, duration<&TimeStats::mean>},
    {"P50", "p50", 7, 56, duration<&TimeStats::p50>},
    {"P99", "p99", 7, 40, duration<&TimeStats::p99>},
    {"MAX", "max", 7, 110, duration<&TimeStats::max>},
    phase_column<Phase::kernel>(6),
    phase_column<Phase::user>(),
    phase_column<Phase::halted>(),
    phase_column<Phase::runqueue>(),
});

std::string sparkline(const std::vector<double>& rates, size_t width, bool has_unicode) {
  constexpr std::array<std::string_view, 8> kBlocks{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  constexpr std::string_view kPlain = "_.-:=+*#";
  const auto shown = std::span(rates).last(std::min(rates.size(), width));
  const double peak = shown.empty() ? 0 : *std::max_element(shown.begin(), shown.end());
  std::string text(width - shown.size(), ' ');
  for (const double value : shown) {
    const auto level = value > 0 ? static_cast<size_t>(std::lround(value / peak * 7)) : 0;
    text += value <= 0 ? " " : has_unicode ? kBlocks[level] : kPlain.substr(level, 1);
  }
  return text;
}

// The mark of a collapsed line stays, even where its name is cut.
std::string table_label(const TreeLine& line, size_t width) {
  const std::string mark = line.is_collapsed ? " [+]" : "";
  return shorten((line.is_child ? "  " : "") + label_of_line(line),
                 width - std::min(width, mark.size())) +
         mark;
}

class RowGrid {
 public:
  RowGrid(const View& view, const ScreenSize& size) : view_(view), size_(size) {
    size_t room = size.width;
    for (const Column& column : kColumns) {
      if (size.width < column.needs && column.sort != view.sort()) continue;
      columns_.push_back(&column);
      room -= std::min(room, column.width);
    }
    shows_vm_time_ = size.width >= kWidthForVmTime;
    if (shows_vm_time_) room -= kVmTimeHeading.size();
    // The history gives way to the names.
    label_width_ = std::clamp<size_t>(room * 3 / 5, 21, 48);
    for (const TreeLine& line : view.lines()) {
      if (!line.row.other)
        label_width_ = std::max(label_width_, display_width(table_label(line, room)));
    }
    label_width_ = std::min(room, label_width_);
    history_width_ = room > label_width_ + 4 ? std::min<size_t>(room - label_width_ - 1, 60) : 0;
  }

  ScreenLine heading() const {
    std::vector<std::string> levels;
    for (const auto& keys : view_.levels_shown())
      levels.push_back(upper_case(keys.size() > 1 ? keys[1] : keys[0]));
    std::string text = pad_right(shorten(join(levels, " / "), label_width_), label_width_);
    for (const Column* column : columns_)
      text += fmt::format("{:>{}}", column->title, column->width);
    if (shows_vm_time_) text += kVmTimeHeading;
    return {text + (history_width_ >= 7 ? " HISTORY" : ""), Style::heading};
  }

  ScreenLine row(size_t index) const {
    const TreeLine& line = view_.lines()[index];
    if (line.row.other) return {label_of_line(line)};
    std::string text = pad_right(table_label(line, label_width_), label_width_);
    for (const Column* column : columns_)
      text += fmt::format("{:>{}}", column->cell(line.row.stats, view_.total()), column->width);
    if (shows_vm_time_) text += vm_time_of(line);
    if (history_width_ > 0)
      text += " " + sparkline(view_.history_of(line), history_width_, size_.has_unicode);
    const bool is_parent = !line.is_child && view_.levels_shown().size() > 1;
    return {text, index == view_.cursor() ? Style::selected
                  : is_parent             ? Style::strong
                                          : Style::plain};
  }

 private:
  static constexpr std::string_view kVmTimeHeading = " GUEST STEAL  IDLE";
  static constexpr size_t kWidthForVmTime = 100;

  // Only the line of a whole VM has these.
  std::string vm_time_of(const TreeLine& line) const {
    const Report& report = *view_.report();
    const DrillStep& step = line.path.back();
    const bool is_vm = line.path.size() == 1 && step.size() == 1 && step[0].first == "vm";
    const auto account = std::ranges::find(report.accounts, step[0].second, &VmAccount::vm);
    std::string text;
    for (const State state : {State::guest, State::runqueue, State::halted}) {
      const bool is_known = is_vm && account != report.accounts.end() &&
                            (state != State::runqueue || report.coverage.shows(Phase::runqueue));
      text += fmt::format(
          "{:>6}", is_known ? format_share(time_in(state, account->rows), account->observed) : "");
    }
    return text;
  }

  const View& view_;
  ScreenSize size_;
  std::vector<const Column*> columns_;
  size_t label_width_ = 0;
  size_t history_width_ = 0;
  bool shows_vm_time_ = false;
};

// Where the user is, and then as much else as fits.
std::string status_of(const View& view, size_t first, size_t end, size_t width) {
  std::vector<std::string> path{"all"};
  for (const DrillStep& step : view.path()) path.push_back(describe_step(step));
  const std::vector<std::string>& where = view.report()->where;
  std::string text = (view.is_paused() ? "PAUSED  " : "") + join(path, " > ");
  if (!view.filter().empty()) text += fmt::format(", filter '{}'", view.filter());
  if (!where.empty()) text += ", where " + join(where, " and ");
  text += ", sorted by " + view.sort();
  if (end - first < view.lines().size())
    text += fmt::format(", lines {}-{} of {}", first + 1, end, view.lines().size());
  const std::string with_note = text + "; sums omit halts' latency";
  const bool has_sums = std::ranges::any_of(
      view.lines(), [](const TreeLine& line) { return line.row.leaves_out_halts; });
  return has_sums && display_width(printable(with_note)) <= width ? with_note : text;
}

std::vector<ScreenLine> overview(const View& view) {
  const Report& report = *view.report();
  const Losses& losses = view.losses();
  const std::string lost = losses.gaps == 0 ? "none lost"
                           : losses.lost_events == 0
                               ? "LOSS in " + count_of(losses.gaps, "gap")
                               : count_of(losses.lost_events, "event") + " LOST";
  return {{fmt::format("kvmscope top  {}  {}  {} exits/s  {}{}", clock_reading(report.live->time),
                       count_of(report.live->running_vms.size(), "VM"), rate(report.total, {}),
                       lost, "  " + report.live->host),
           losses.gaps == 0 ? Style::strong : Style::alert},
          {"vCPU time: " + (report.vcpu_time ? describe_vcpu_time(*report.vcpu_time) : "-")}};
}

std::vector<ScreenLine> alert_lines(const View& view, const ScreenSize& size) {
  std::vector<std::string> texts;
  for (const Alert& alert : view.alerts()) {
    const bool is_current = alert.last_seen == view.report()->live->time;
    texts.push_back((is_current ? "" : clock_reading(alert.last_seen) + " ") + alert.text);
  }
  const size_t room = size.height / 4;
  std::vector<ScreenLine> lines;
  for (const std::string& text : texts) {
    for (std::string& line : wrap("! ", text, size.width))
      lines.push_back({std::move(line), Style::alert});
  }
  if (lines.size() <= room) return lines;
  lines.clear();
  if (room == 0) return lines;
  for (size_t i = 0; i < std::min(room - 1, texts.size()); ++i)
    lines.push_back({"! " + texts[i], Style::alert});
  const size_t left = texts.size() - lines.size();
  lines.push_back(
      {fmt::format("! {}f shows each in full", left > 0 ? fmt::format("and {} more; ", left) : ""),
       Style::alert});
  return lines;
}

// A narrow screen loses the hints at the end, but never the way to the help or out.
std::string footer_of(const View& view, size_t width) {
  if (view.is_typing()) return fmt::format("/{}_  Enter keep  Esc drop", view.filter());
  constexpr std::string_view kLast = "? help  q quit";
  const char* const first_hint = !view.path().empty()     ? "Left back"
                                 : !view.filter().empty() ? "Esc unfilter"
                                                          : "Enter drill";
  std::string text;
  for (const std::string_view hint : {first_hint, "+ - * fold", "/ filter", "f findings", "w why",
                                      "s sort", "g group", "p pause"}) {
    if (text.size() + hint.size() + 2 + kLast.size() > width) break;
    text += fmt::format("{}  ", hint);
  }
  return text.append(kLast);
}

std::string_view why_no_lines(const View& view) {
  if (view.report()->live->running_vms.empty()) return "No VM is running.";
  return view.filter().empty() ? "No exits here in this interval."
                               : "No line here matches the filter.";
}

std::vector<ScreenLine> main_page(const View& view, const ScreenSize& size) {
  std::vector<ScreenLine> lines = overview(view);
  const std::vector<ScreenLine> bottom = alert_lines(view, size);
  // The table keeps its two headings, the footer and a few lines. Once the user moves down in it,
  // it has all that it needs.
  const size_t for_table = 3 + std::max<size_t>(view.cursor() > 0 ? view.lines().size() : 0, 4);
  if (view.path().empty() && view.filter().empty()) {
    const size_t spare =
        size.height - std::min(size.height, lines.size() + bottom.size() + for_table);
    std::ranges::move(verdict_lines(*view.report(), std::min(spare, size.height / 2), size.width),
                      std::back_inserter(lines));
  }
  const size_t top = lines.size() + 2;
  const size_t room = std::max(size.height, top + bottom.size() + 2) - top - bottom.size() - 1;
  const size_t first = view.cursor() / room * room;
  const size_t end = std::min(first + room, view.lines().size());
  lines.push_back(
      {status_of(view, first, end, size.width), view.is_paused() ? Style::alert : Style::plain});
  const RowGrid table(view, size);
  lines.push_back(table.heading());
  for (size_t i = first; i < end; ++i) lines.push_back(table.row(i));
  if (view.lines().empty()) lines.push_back({std::string(why_no_lines(view))});
  lines.resize(top + room);
  lines.insert(lines.end(), bottom.begin(), bottom.end());
  lines.push_back({footer_of(view, size.width), Style::heading});
  return lines;
}

}  // namespace

std::vector<ScreenLine> render(const View& view, const ScreenSize& size) {
  std::vector<ScreenLine> lines;
  if (view.shows_help()) {
    lines = help_page();
  } else if (const auto first = view.shown_alert()) {
    lines = alerts_page(view.alerts(), *first, size);
  } else if (view.report() && view.shown_vm()) {
    lines = account_page(*view.report(), *view.shown_vm(), size);
  } else if (view.report()) {
    lines = main_page(view, size);
  } else {
    lines.push_back({"kvmscope top: waiting for the first interval. q quits.", Style::strong});
  }
  lines.resize(std::min(lines.size(), size.height));
  for (ScreenLine& line : lines) line.text = shorten(printable(line.text), size.width);
  return lines;
}

}  // namespace kvmscope
