#include "analysis/keys/condition.hpp"

#include <algorithm>
#include <cctype>

#include "base/text.hpp"

namespace kvmscope {
namespace {

// The values of any other key are text, in which "1-2" is as good a name as any.
bool has_numbered_values(const Key& key) {
  if ((key.flags & Key::kPlainNumber) != 0 || key.name == "reason" || key.name == "detail")
    return true;
  return std::ranges::any_of(all_architectures(), [&key](const Architecture* architecture) {
    return std::ranges::any_of(architecture->all_keys(),
                               [&key](const DetailKey* one) { return one->name == key.name; });
  });
}

// "host:" from "host:0x20-0xff".
std::string_view prefix_of(std::string_view value) {
  const auto is_letter = [](char letter) { return std::isalpha(static_cast<u8>(letter)) != 0; };
  const auto* end = std::find_if_not(value.begin(), value.end(), is_letter);
  const bool has_prefix = end != value.begin() && end != value.end() && *end == ':';
  return {value.begin(), has_prefix ? end + 1 : value.begin()};
}

// Whether the user surely meant a range. Names such as idle-halt and 8250-uart have a dash too.
bool is_meant_as_range(std::string_view low, std::string_view high) {
  const auto is_hex = [](std::string_view end) {
    return end.starts_with("0x") || end.starts_with("0X");
  };
  if (is_hex(low) || (is_hex(high) && parse_number(low, 16))) return true;
  if (low.empty() || high.empty()) return parse_number(low) || parse_number(high);
  // /proc/iomem writes its ranges in hex without 0x.
  return parse_number(low, 16) && parse_number(high, 16) &&
         low.find_first_of("0123456789") != std::string_view::npos;
}

// Nothing if the value is a single number or a name.
std::optional<NumberRange> parse_range(const Key& key, std::string_view value) {
  if (!contains(value, "-") || !has_numbered_values(key)) return std::nullopt;
  const bool is_plain = (key.flags & Key::kPlainNumber) != 0;
  const std::string_view prefix = is_plain ? "" : prefix_of(value);
  const Directed body =
      is_plain ? Directed{std::string(value), 0} : split_direction(value.substr(prefix.size()));
  const std::string_view both = body.what;
  const std::string_view first = trim(both.substr(0, both.find('-')));
  std::string_view second = trim(both.substr(both.find('-') + 1));
  if (equal_ignoring_case(second.substr(0, prefix.size()), prefix))
    second.remove_prefix(prefix.size());
  if (!is_plain && !is_meant_as_range(first, second)) return std::nullopt;
  if (first.empty() || second.empty())
    fail_usage("the range {}={} lacks an end. Give both, as LOW-HIGH", key.name, value);
  const auto low = parse_number(first);
  const auto high = parse_number(second);
  if (!low || !high) {
    fail_usage("each end of the range {}={} needs a number (hex with 0x), and '{}' is none",
               key.name, value, low ? second : first);
  }
  if (*low > *high) {
    fail_usage("the range {}={} is reversed: {} is above {}. Give the lower end first", key.name,
               value, first, second);
  }
  return NumberRange{*low, *high, std::string(prefix), body.direction};
}

}  // namespace

Directed split_direction(std::string_view text) {
  char direction = 0;
  if (const size_t colon = text.rfind(':'); colon != std::string_view::npos) {
    const std::string_view suffix = text.substr(colon + 1);
    if (equal_ignoring_case(suffix, "R") || equal_ignoring_case(suffix, "PIN")) direction = 'R';
    if (equal_ignoring_case(suffix, "W") || equal_ignoring_case(suffix, "POUT")) direction = 'W';
    if (direction != 0) text = text.substr(0, colon);
  }
  const auto number = parse_number(text);
  return {number ? hex(*number) : std::string(text), direction};
}

Condition::Condition(std::string_view given) : text(given) {
  const size_t equals = given.find('=');
  if (equals == std::string_view::npos) {
    fail_usage("--where needs KEY=VALUE or KEY!=VALUE, such as reason=HLT, and got '{}'", given);
  }
  std::string_view name = trim(given.substr(0, equals));
  is_negated = name.ends_with('!');
  if (is_negated) name.remove_suffix(1);
  if (name.ends_with('<') || name.ends_with('>'))
    fail_usage("--where {} cannot compare. Give a range: KEY=LOW-HIGH", given);
  key = &key_named(trim(name));
  // A name or a mark can have a comma of its own.
  if ((key->flags & Key::kWildcards) != 0) words.emplace_back(trim(given.substr(equals + 1)));
  for (const std::string_view part : split(given.substr(equals + 1), ',')) {
    const std::string_view value = trim(part);
    if (value.empty()) fail_usage("--where {} has an empty value", given);
    if (auto range = parse_range(*key, value)) {
      ranges.push_back(std::move(*range));
    } else if ((key->flags & Key::kPlainNumber) == 0) {
      words.emplace_back(value);
    } else if (const auto number = parse_number(value)) {
      ranges.push_back({*number, *number});
    } else {
      fail_usage("{} needs a number (hex with 0x), and got '{}'", key->name, value);
    }
  }
}

}  // namespace kvmscope
