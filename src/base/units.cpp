#include "base/units.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace kvmscope {
namespace {

struct Unit {
  std::string_view suffix;
  u64 scale;
};

// In integers, so that "0.1s" is exact.
std::optional<u64> parse_scaled(std::string_view text, std::span<const Unit> units) {
  text = trim(text);
  const size_t digits = std::min(text.size(), text.find_first_not_of("0123456789."));
  const auto unit = std::find_if(units.begin(), units.end(), [&](const Unit& candidate) {
    return equal_ignoring_case(candidate.suffix, trim(text.substr(digits)));
  });
  std::string mantissa(text.substr(0, digits));
  u128 divisor = 1;
  if (const size_t point = mantissa.find('.'); point != std::string::npos) {
    mantissa.erase(point, 1);
    mantissa.resize(std::min(mantissa.size(), point + 12));
    for (size_t place = point; place < mantissa.size(); ++place) divisor *= 10;
  }
  const auto number = parse_number(mantissa);
  if (!number || unit == units.end()) return std::nullopt;
  const u128 value = u128{*number} * unit->scale / divisor;
  if (value > kNever / 2) return std::nullopt;
  return static_cast<u64>(value);
}

std::string three_digits(double value) {
  return fmt::format("{:.{}f}", value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0);
}

std::string format_scaled(double value, std::span<const Unit> units) {
  const Unit* unit = units.data();
  while (unit != &units.back() && value / static_cast<double>(unit->scale) >= 999.5) ++unit;
  return three_digits(value / static_cast<double>(unit->scale)) + std::string(unit->suffix);
}

constexpr std::array<Unit, 7> kDurationUnits{{{"ns", 1},
                                              {"us", kMicrosecond},
                                              {"ms", kMillisecond},
                                              {"s", kSecond},
                                              {"m", 60 * kSecond},
                                              {"h", 3600 * kSecond},
                                              {"d", 86400 * kSecond}}};

}  // namespace

std::optional<u64> parse_duration(std::string_view text) {
  constexpr std::array<Unit, 3> kOtherUnits{
      {{"", kSecond}, {"min", 60 * kSecond}, {"w", 7 * kDurationUnits.back().scale}}};
  const auto duration = parse_scaled(text, kDurationUnits);
  return duration ? duration : parse_scaled(text, kOtherUnits);
}

std::optional<u64> parse_size(std::string_view text, u64 bare_unit) {
  constexpr u64 kGiB = kKiB * kMiB;
  const auto units = std::to_array<Unit>({{"", bare_unit},
                                          {"B", 1},
                                          {"K", kKiB},
                                          {"KB", kKiB},
                                          {"KiB", kKiB},
                                          {"M", kMiB},
                                          {"MB", kMiB},
                                          {"MiB", kMiB},
                                          {"G", kGiB},
                                          {"GB", kGiB},
                                          {"GiB", kGiB}});
  return parse_scaled(text, units);
}

std::string format_duration(u64 nanoseconds) {
  if (nanoseconds < kMicrosecond) return fmt::format("{}ns", nanoseconds);
  // Nobody thinks of a night as 480 minutes.
  constexpr size_t kHours = 5;
  constexpr size_t kDays = 6;
  const size_t least = nanoseconds >= 3 * kDurationUnits[kDays].scale    ? kDays
                       : nanoseconds >= 2 * kDurationUnits[kHours].scale ? kHours
                                                                         : 0;
  return format_scaled(static_cast<double>(nanoseconds), std::span(kDurationUnits).subspan(least));
}

std::string format_rate(double per_second) {
  constexpr std::array<Unit, 4> kUnits{{{"", 1}, {"k", 1000}, {"M", 1000000}, {"G", 1000000000}}};
  return format_scaled(per_second, kUnits);
}

std::string format_size(u64 bytes) {
  if (bytes < 1000) return fmt::format("{} B", bytes);
  constexpr std::array<Unit, 3> kUnits{{{" KiB", kKiB}, {" MiB", kMiB}, {" GiB", kKiB * kMiB}}};
  return format_scaled(static_cast<double>(bytes), kUnits);
}

std::string format_count(u64 count) {
  std::string text = std::to_string(count);
  for (size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, ",");
  return text;
}

std::string count_of(u64 count, std::string_view noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

std::string format_share(u64 part, u64 whole) {
  if (whole == 0) return "-";
  const double percent = 100 * static_cast<double>(part) / static_cast<double>(whole);
  if (part > 0 && percent < 0.05) return "<0.1%";
  return part == whole ? "100%" : fmt::format("{:.1f}%", std::min(percent, 99.9));
}

std::string format_timestamp(u64 nanoseconds) {
  return fmt::format("{}.{:09}", nanoseconds / kSecond, nanoseconds % kSecond);
}

}  // namespace kvmscope
