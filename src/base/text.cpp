#include "base/text.hpp"

#include <fnmatch.h>
#include <utf8proc.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <cstring>

namespace kvmscope {
namespace {

constexpr std::string_view kBlank = " \t\r\n";

struct CodePoint {
  utf8proc_int32_t value = 0;
  size_t size = 0;  // in bytes; 0 if they are not UTF-8
};

CodePoint first_code_point(std::string_view text) {
  utf8proc_int32_t value = 0;
  const auto size = utf8proc_iterate(as_bytes(text).data(), std::ssize(text), &value);
  return size > 0 ? CodePoint{value, static_cast<size_t>(size)} : CodePoint{};
}

// Control characters, line separators, and the marks that change the direction of writing.
bool steers_the_terminal(utf8proc_int32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c || code == 0x200e ||
         code == 0x200f || (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

std::string_view trim(std::string_view text) {
  const auto is_space = [](char letter) {
    return letter == ' ' || (letter >= '\t' && letter <= '\r');
  };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  parts.reserve(8);
  while (true) {
    const size_t end = text.find(separator);
    parts.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + 1);
  }
}

std::vector<std::string_view> split_words(std::string_view text) {
  std::vector<std::string_view> words;
  for (text = trim(text); !text.empty(); text = trim(text.substr(words.back().size()))) {
    words.push_back(text.substr(0, text.find_first_of(kBlank)));
  }
  return words;
}

std::string cpu_list(const std::set<u16>& cpus) {
  std::vector<std::string> ranges;
  for (const u16 first : cpus) {
    if (first > 0 && cpus.contains(first - 1)) continue;
    u16 last = first;
    while (cpus.contains(last + 1)) ++last;
    ranges.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
  }
  return join(ranges, ",");
}

bool is_in_cpu_list(u16 cpu, std::string_view list) {
  return std::ranges::any_of(split(trim(list), ','), [cpu](std::string_view range) {
    const auto ends = split(range, '-');
    return parse_number(ends.front()).value_or(~u64{0}) <= cpu && cpu <= parse_number(ends.back());
  });
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (&part != parts.data()) text += separator;
    text += part;
  }
  return text;
}

bool equal_ignoring_case(std::string_view left, std::string_view right) {
  return std::equal(left.begin(), left.end(), right.begin(), right.end(),
                    [](u8 one, u8 other) { return std::tolower(one) == std::tolower(other); });
}

bool is_uuid(std::string_view text) {
  constexpr std::string_view kShape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
  return std::ranges::equal(text, kShape, [](char have, char want) {
    return want == '-' ? have == '-' : std::isxdigit(static_cast<u8>(have)) != 0;
  });
}

bool matches_name(const std::string& pattern, const std::string& name) {
  return pattern == name ||
         fnmatch(pattern.c_str(), name.c_str(), is_uuid(name) ? FNM_CASEFOLD : 0) == 0;
}

std::optional<u64> parse_number(std::string_view text, int base) {
  if (text.starts_with("0x") || text.starts_with("0X")) {
    text.remove_prefix(2);
    base = 16;
  }
  u64 value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::optional<u32> number_between(std::string_view text, std::string_view before,
                                  std::string_view after) {
  if (!text.starts_with(before)) return std::nullopt;
  text.remove_prefix(before.size());
  if (!text.ends_with(after)) return std::nullopt;
  const auto number = parse_number(text.substr(0, text.size() - after.size()));
  return number ? std::optional(static_cast<u32>(*number)) : std::nullopt;
}

std::optional<u64> labelled_number(std::string_view text, std::string_view label) {
  for (const std::string_view line : split(text, '\n')) {
    if (!line.starts_with(label) || !line.substr(label.size()).starts_with(':')) continue;
    const auto words = split_words(line.substr(label.size() + 1));
    if (!words.empty()) return parse_number(words[0]);
  }
  return std::nullopt;
}

std::string selected_choice(std::string_view text) {
  text = trim(until_nul(text));
  text.remove_prefix(text.find('[') + 1);
  return std::string(text.substr(0, text.find(']')));
}

bool is_release_at_least(const std::string& release, const char* least) {
  return strverscmp(release.c_str(), least) >= 0;
}

std::string_view environment_variable(const char* name) {
  const char* value = getenv(name);
  return value != nullptr ? value : "";
}

std::string hex(u64 value) { return fmt::format("{:#x}", value); }

std::string hex_bytes(Bytes bytes) {
  std::string text;
  for (const u8 byte : bytes) text += fmt::format("{}{:02x}", text.empty() ? "" : " ", byte);
  return text;
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const CodePoint point = first_code_point(text);
    if (point.size == 0 || steers_the_terminal(point.value)) {
      result += fmt::format("\\x{:02x}", static_cast<u8>(text[0]));
      text.remove_prefix(1);
    } else {
      result += text.substr(0, point.size);
      text.remove_prefix(point.size);
    }
  }
  return result;
}

size_t display_width(std::string_view text) {
  size_t width = 0;
  while (!text.empty()) {
    const CodePoint point = first_code_point(text);
    // A lone byte is ASCII, or is invalid and gets shown as one replacement character.
    width += point.size <= 1 ? 1 : static_cast<size_t>(utf8proc_charwidth(point.value));
    text.remove_prefix(std::max<size_t>(point.size, 1));
  }
  return width;
}

}  // namespace kvmscope
