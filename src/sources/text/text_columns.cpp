#include "sources/text/text_columns.hpp"

#include <algorithm>
#include <array>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace kvmscope {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_blank(char letter) { return letter == ' ' || letter == '\t'; }
// With comparisons in place of this table, a report runs 3.5% more instructions.
constexpr auto kNameLetters = [] {
  std::array<bool, 256> table{};
  for (size_t code = 0; code < table.size(); ++code)
    table[code] = (code >= '0' && code <= '9') || code == '_' ||
                  ((code | 0x20) >= 'a' && (code | 0x20) <= 'z');
  return table;
}();

bool is_name_letter(char letter) { return kNameLetters[static_cast<u8>(letter)]; }

// The take_ functions below each remove one thing from the end of a text, if it is there.
std::string_view trim_end(std::string_view text) {
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

// Removes and returns the letters at the end that `wanted` accepts.
template <typename Predicate>
std::string_view take_last(std::string_view& text, Predicate wanted) {
  size_t start = text.size();
  while (start > 0 && wanted(text[start - 1])) --start;
  const std::string_view taken = text.substr(start);
  text.remove_suffix(taken.size());
  return taken;
}

std::optional<u64> take_last_number(std::string_view& text) {
  u64 number = 0;
  size_t start = text.size();
  for (u64 place = 1; start > 0 && is_digit(text[start - 1]); place *= 10)
    number += place * static_cast<u64>(text[--start] - '0');
  const size_t digits = text.size() - start;
  text.remove_suffix(digits);
  return digits == 0 || digits > 19 ? std::nullopt : std::optional(number);
}

bool take_last_letter(std::string_view& text, char letter) {
  if (!text.ends_with(letter)) return false;
  text.remove_suffix(1);
  return true;
}

// "7342.100005:", "1234567:", or the latency format's "153us+:".
bool take_time(std::string_view& prefix, TextColumns& columns) {
  std::string_view rest = prefix;
  if (!take_last_letter(rest, ':')) return false;
  u64 resolution = 0;
  if (const size_t unit = rest.size() - std::min<size_t>(rest.size(), 3);
      rest.substr(unit).starts_with("us")) {
    rest = rest.substr(0, unit);
    resolution = kMicrosecond;
  }
  const size_t before = rest.size();
  auto time = take_last_number(rest);
  if (!time) return false;
  const size_t decimals = before - rest.size();
  if (resolution != 0) {
    *time *= resolution;
  } else if (decimals <= 9 && (take_last_letter(rest, '.') || take_last_letter(rest, ','))) {
    const auto seconds = take_last_number(rest);
    if (!seconds || *seconds > kNever / 2 / kSecond) return false;
    resolution = 1;
    for (size_t place = decimals; place < 9; ++place) resolution *= 10;
    *time = *seconds * kSecond + *time * resolution;
  }
  if (!rest.empty() && !is_blank(rest.back()) && rest.back() != ']') return false;
  columns.time = std::min(*time, kNever / 2);
  columns.resolution = resolution;
  prefix = trim_end(rest);
  return true;
}

// "d..1.402118800100200:". trace-cmd leaves no blank between the flags and a time that fills its
// column. There are four flags or five, and the fifth is nearly always a dot.
[[gnu::cold]] void take_glued_time(std::string_view& prefix, TextColumns& columns) {
  const size_t flags = prefix.find_first_not_of("0123456789", prefix.find_last_of(" \t]") + 1);
  if (flags == std::string_view::npos || prefix.size() - flags < 10) return;
  const size_t end = flags + (prefix[flags + 4] == '.' ? 5 : 4);
  if (!contains("dDbX.", prefix.substr(flags, 1)) ||
      !contains("hHszZ.", prefix.substr(flags + 2, 1)))
    return;
  std::string_view time = prefix.substr(end);
  if (take_time(time, columns)) prefix = prefix.substr(0, end);
}

// "(+62528)", from trace-cmd report --ts-diff. The first line has blanks instead.
void take_time_step(std::string_view& prefix) {
  std::string_view rest = prefix;
  if (take_last_letter(rest, ')') && take_last_number(rest) && take_last_letter(rest, '+') &&
      take_last_letter(rest, '('))
    prefix = trim_end(rest);
}

// "d..1.", or "3d..1" with the CPU in front in the latency format, or "]-0x1" from trace-cmd 3.3's
// -R.
void take_flags(std::string_view& prefix, TextColumns& columns) {
  std::string_view rest = prefix;
  std::string_view word =
      take_last(rest, [](char letter) { return is_name_letter(letter) || letter == '.'; });
  if (rest.ends_with("]-") && word.starts_with("0x")) {
    columns.flags = word;
    prefix = rest.substr(0, rest.size() - 1);
    return;
  }
  const bool stands_alone = rest.empty() || is_blank(rest.back()) || rest.back() == ']';
  if (word.size() < 3 || word.size() > 9 || !stands_alone ||
      std::all_of(word.begin(), word.end(), is_digit))
    return;
  if (!contains(word, ".") && !trim_end(rest).ends_with(']')) return;
  if (word.size() > 3) columns.flags = word;
  word = word.substr(
      0, static_cast<size_t>(std::find_if_not(word.begin(), word.end(), is_digit) - word.begin()));
  if (const auto cpu = take_last_number(word); cpu && *cpu < limits::kCpus)
    columns.cpu = static_cast<u16>(*cpu);
  prefix = trim_end(rest);
}

// "[003]" and "(  41190)", where the latter may hold dashes instead.
std::optional<u64> take_bracketed(std::string_view& prefix, char open, char close) {
  std::string_view rest = prefix;
  if (!take_last_letter(rest, close)) return std::nullopt;
  const auto number = take_last_number(rest);
  const std::string_view filler =
      take_last(rest, [](char letter) { return is_blank(letter) || letter == '-'; });
  const bool is_unknown = std::count(filler.begin(), filler.end(), '-') > 0;
  if (!take_last_letter(rest, open)) return std::nullopt;
  prefix = trim_end(rest);
  return is_unknown ? std::nullopt : number;
}

constexpr size_t kLongestComm = 15;

// A text that is too long for a thread's name starts with something else: the name of an instance,
// or the date that a logger put before each line.
std::string_view without_line_prefix(std::string_view comm) {
  if (const size_t instance = comm.find(": "); instance != std::string_view::npos)
    comm = trim(comm.substr(instance + 2));
  for (size_t blank = 0; (blank = comm.find_first_of(" \t")) != std::string_view::npos;) {
    const bool is_date = blank > 4 && comm.find_first_not_of("0123456789-+:.,/[]TZ") == blank;
    if (!is_date && comm.size() <= kLongestComm) break;
    comm = trim(comm.substr(blank));
  }
  return comm;
}

// False if there is text that is no column.
bool read_thread(std::string_view prefix, TextColumns& columns) {
  u64 pid = take_bracketed(prefix, '(', ')').value_or(0);
  std::string_view rest = prefix;
  const auto thread = take_last_number(rest);
  if (!thread || *thread > limits::kThreads) return trim(prefix).empty();
  if (take_last_letter(rest, '/')) pid = take_last_number(rest).value_or(0);
  if (!take_last_letter(rest, '-') && !rest.empty() && !is_blank(rest.back())) return false;
  columns.thread = static_cast<u32>(*thread);
  columns.pid = pid <= limits::kThreads ? static_cast<u32>(pid) : 0;
  columns.comm = trim(rest);
  if (columns.comm.size() > kLongestComm) columns.comm = without_line_prefix(columns.comm);
  return true;
}

// Some tools print the flags before the CPU, so they are looked for there if no thread is.
bool read_prefix(std::string_view prefix, TextColumns& columns) {
  for (bool is_retry = false;; is_retry = true) {
    take_flags(prefix, columns);
    if (const auto cpu = take_bracketed(prefix, '[', ']'); cpu && *cpu < limits::kCpus)
      columns.cpu = static_cast<u16>(*cpu);
    if (read_thread(prefix, columns)) return true;
    if (is_retry || columns.cpu == kNoCpu || !columns.flags.empty()) return false;
  }
}

// `prefix` ends with the event's name.
bool read_event(std::string_view prefix, const TextGrammar& grammar, TextColumns& columns) {
  const std::string_view name = take_last(prefix, is_name_letter);
  if (name.empty() || is_digit(name[0])) return false;
  if (prefix.size() > 1 && prefix.ends_with(':') && !is_digit(prefix[prefix.size() - 2])) {
    prefix.remove_suffix(1);
    take_last(prefix, is_name_letter);  // perf's system
  }
  prefix = trim_end(prefix);
  take_time_step(prefix);
  if (std::string_view rest = prefix; !take_time(prefix, columns)) {
    const auto period = take_last_number(rest);
    rest = trim_end(rest);
    if (period && take_time(rest, columns)) {
      columns.period = *period;
      prefix = rest;
    } else if (prefix.ends_with(':')) {
      take_glued_time(prefix, columns);
    }
  }
  const bool is_clean = read_prefix(prefix, columns);
  columns.event = name;
  // Prose such as "at 12: something:" also seems to have a time, so that alone is not enough.
  if (columns.time && (columns.thread || columns.cpu != kNoCpu)) return true;
  return (columns.time || is_clean) && (grammar.is_own_event(name) || is_written_marker(name));
}

// "CPU:3 [LOST 12 EVENTS]", "CPU:3 [12 EVENTS DROPPED]", "... PERF_RECORD_LOST lost 12" and
// "##### CPU 3 buffer started ####".
bool read_marker(std::string_view line, TextColumns& columns) {
  constexpr std::string_view kPerfMarker = "PERF_RECORD_LOST ";
  const size_t perf_marker = line.find(kPerfMarker);
  const bool is_late_start = line.starts_with("##### CPU ") && contains(line, "buffer started");
  const size_t cpu_label = line.find("CPU:");
  if (perf_marker != std::string_view::npos) {
    std::string_view prefix = trim_end(line.substr(0, perf_marker));
    take_time(prefix, columns);
    read_prefix(prefix, columns);
    columns.lost_events = parse_number(split_words(line).back()).value_or(0);
  } else if (is_late_start || (cpu_label != std::string_view::npos &&
                               (contains(line, "EVENTS]") || contains(line, "EVENTS DROPPED]")))) {
    std::vector<u64> numbers;
    for (std::string_view word : split_words(is_late_start ? line : line.substr(cpu_label))) {
      if (const auto number = take_last_number(word)) numbers.push_back(*number);
    }
    if (numbers.empty() || numbers[0] >= limits::kCpus) return false;
    columns.cpu = static_cast<u16>(numbers[0]);
    columns.lost_events = numbers.size() > 1 ? numbers[1] : 0;
  } else {
    return false;
  }
  columns.kind = is_late_start ? TextColumns::Kind::late_start : TextColumns::Kind::loss;
  return true;
}

}  // namespace

// Any colon with a blank after it may end the event's name, so each is tried in turn.
TextColumns read_columns(std::string_view line, const TextGrammar& grammar) {
  constexpr size_t kLongestPrefix = 200;
  const std::string_view head = line.substr(0, kLongestPrefix);
  for (size_t colon = head.find(':'); colon != std::string_view::npos;
       colon = head.find(':', colon + 1)) {
    if (colon + 1 < line.size() && !is_blank(line[colon + 1])) continue;

    TextColumns columns;
    if (!read_event(line.substr(0, colon), grammar, columns)) continue;
    columns.kind = TextColumns::Kind::event;
    columns.body = trim(line.substr(colon + 1));
    return columns;
  }
  TextColumns columns;
  if (read_marker(line, columns)) return columns;
  std::string_view prefix = trim_end(line);
  const bool is_header = take_time(prefix, columns) ? columns.resolution != 0
                                                    : read_prefix(prefix, columns) &&
                                                          columns.thread && columns.cpu != kNoCpu;
  return {.kind = is_header ? TextColumns::Kind::header : TextColumns::Kind::other,
          .comm = {},
          .thread = {},
          .time = {},
          .flags = {},
          .event = {},
          .body = {}};
}

}  // namespace kvmscope
