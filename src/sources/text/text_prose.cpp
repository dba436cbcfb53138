#include "sources/text/text_prose.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "base/text.hpp"

namespace kvmscope {
namespace {

constexpr auto kOmissionWords = std::to_array<std::string_view>(
    {"snip",     "snipped",   "cut",       "skip",    "skipped", "skipping", "omitted",
     "elided",   "trimmed",   "truncated", "removed", "deleted", "repeat",   "repeats",
     "repeated", "repeating", "similar",   "lines",   "times",   "later",    "etc"});
// No event that the grammar knows prints these, but any other may.
constexpr auto kProseWords = std::to_array<std::string_view>(
    {"same", "more", "many", "again", "then", "and", "the", "after"});

bool is_lower(char letter) { return letter >= 'a' && letter <= 'z'; }
bool is_decimal(char letter) { return letter >= '0' && letter <= '9'; }
bool is_alphanumeric(char letter) {
  return is_decimal(letter) || is_lower(static_cast<char>(letter | 0x20));
}
bool is_hex_word(std::string_view word) {
  return !word.empty() && word.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string_view without_punctuation(std::string_view word) {
  const size_t first = word.find_first_not_of("([{<\"'*-.~!");
  if (first == std::string_view::npos) return {};
  word.remove_prefix(first);
  return word.substr(0, word.find_last_not_of(")]}>\"'*-.~,:;!?") + 1);
}

// Fields also print names in capitals, permissions such as "rwxu", and words with digits or signs
// in them.
bool could_be_prose(std::string_view word) {
  const auto is_wordy = [](char letter) {
    return is_lower(letter) || static_cast<u8>(letter) >= 0x80;
  };
  const auto is_capital = [](char letter) { return letter >= 'A' && letter <= 'Z'; };
  return std::any_of(word.begin(), word.end(), is_wordy) &&
         std::count_if(word.begin(), word.end(), is_capital) < 2 &&
         word.find_first_not_of("rwxu-") != std::string_view::npos &&
         word.find_first_of("0123456789_=|/:") == std::string_view::npos && !is_hex_word(word);
}

// "x300" or "300x".
bool is_repeat_count(std::string_view word) {
  if (word.starts_with('x')) return word.size() > 3 && parse_number(word.substr(1)).has_value();
  return word.size() > 2 && word.ends_with('x') && is_decimal(word[0]) && word[0] != '0';
}

bool has_any_of(std::span<const std::string_view> known,
                const std::vector<std::string_view>& words) {
  return std::ranges::any_of(words, [known](std::string_view word) {
    word = without_punctuation(word);
    if (word.empty() || word.size() > 9 || is_decimal(word[0])) return false;
    return std::ranges::any_of(known, [word](std::string_view one) {
      return one.size() == word.size() && equal_ignoring_case(one, word);
    });
  });
}

bool marks_omission(std::string_view line, const std::vector<std::string_view>& words) {
  if (words.empty()) return false;
  // These few signs can end up alone on a line when an event is wrapped.
  if (std::none_of(line.begin(), line.end(), is_alphanumeric))
    return !contains(" ==> = ) ] ", fmt::format(" {} ", trim(line)));
  const std::string_view first = words.front();
  if (first.starts_with("..") || first.starts_with("…") || first.starts_with("[..") ||
      first.starts_with("^^") || first.starts_with("<-") || contains(line, "8<") ||
      (first.starts_with("--") && first.size() != 3 && !contains(line, "0x")) ||
      first.starts_with("===") || first.starts_with("```"))
    return true;
  return (words.size() == 1 && is_repeat_count(without_punctuation(first))) ||
         has_any_of(kOmissionWords, words);
}

}  // namespace

bool marks_omission(std::string_view line) { return marks_omission(line, split_words(line)); }

// Each word speaks for fields, for prose, or for neither. A strange word before a number is the
// label of some event's field, as long as the line has no other strange word.
bool reads_as_fields(std::string_view line, FreeWords free, const TextGrammar& grammar) {
  const auto words = split_words(line);
  if (words.empty() || marks_omission(line, words) || is_tracers_aside(line) ||
      (contains(line, ": ") && looks_like_an_event(line, grammar)))
    return false;
  if (free.all) return true;
  if (has_any_of(kProseWords, words)) return false;
  size_t for_fields = 0;
  size_t for_prose = 0;
  for (size_t index = 0; index < words.size(); ++index) {
    const std::string_view word = without_punctuation(words[index]);
    const bool is_last = index + 1 == words.size();
    if (word.starts_with("0x") || contains(word, "=") || grammar.is_body_word(word)) {
      ++for_fields;
    } else if (could_be_prose(word) && !(index == 0 && free.first) && !(is_last && free.last)) {
      const bool is_label = !is_last && is_lower(word[0]) && !line.ends_with(':') &&
                            (is_decimal(words[index + 1][0]) || is_hex_word(words[index + 1]));
      const bool is_unit = word == "ns" && index > 0;
      if (!is_label && !is_unit) ++for_prose;
    }
  }
  return for_prose == 0 || for_fields > for_prose;
}

bool is_tracers_aside(std::string_view line) {
  const std::string_view text = trim(line);
  if (text.starts_with("=> ") || text.ends_with("stack trace>")) return true;
  // perf script indents a frame: "ffffffffc0a01234 vcpu_run+0x34 ([kernel.kallsyms])".
  if (line.starts_with('\t') || line.starts_with("    ")) {
    const size_t blank = text.find(' ');
    if (blank >= 4 && is_hex_word(text.substr(0, blank)) &&
        (contains(text, "+0x") || contains(text, " (/") || contains(text, " ([")))
      return true;
  }
  const size_t time_end = text.find(": ");
  if (time_end == std::string_view::npos || time_end == 0 || !is_decimal(text[time_end - 1]))
    return false;
  const auto rest = split_words(text.substr(time_end + 2));
  return !rest.empty() &&
         (rest[0].starts_with("PERF_RECORD_") || (rest.size() == 2 && rest[1].starts_with("<-")));
}

// A line is taken for a garbled event if the first event name in it is followed by a colon and two
// more words, which is rare in prose. Garbling may have glued the name to what came before it, so
// it is looked for inside the words too.
bool looks_like_an_event(std::string_view line, const TextGrammar& grammar) {
  if (line.starts_with('#') || contains(line, "tracing_mark_write:")) return false;
  const auto words = split_words(line);
  for (size_t i = 0; i + 2 < words.size(); ++i) {
    for (std::string_view rest = words[i]; !rest.empty(); rest.remove_prefix(1)) {
      if (grammar.is_own_event(rest)) return rest.ends_with(':');
    }
  }
  return false;
}

}  // namespace kvmscope
