// Durations, sizes and counts as people type and read them. Inside the program every time is a u64
// of nanoseconds, so that sums are exact; units exist only here, at the edges.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.hpp"

namespace kvmscope {

constexpr u64 kMicrosecond = 1000;
constexpr u64 kMillisecond = 1000 * kMicrosecond;
constexpr u64 kSecond = 1000 * kMillisecond;
// A time later than any event.
constexpr u64 kNever = ~u64{0};

// "1.5s", "200ms", "2m"; a bare number is seconds.
std::optional<u64> parse_duration(std::string_view text);
// "16M", "512KiB"; a bare number is in `bare_unit`s.
std::optional<u64> parse_size(std::string_view text, u64 bare_unit);

// Three significant digits, at most six characters.
std::string format_duration(u64 nanoseconds);
std::string format_rate(double per_second);
std::string format_size(u64 bytes);
std::string format_count(u64 count);
// "1 exit", "1,200 exits".
std::string count_of(u64 count, std::string_view noun);
std::string format_share(u64 part, u64 whole);
// Seconds with all nine decimals.
std::string format_timestamp(u64 nanoseconds);

// Stops at kNever instead of wrapping around, for numbers that come from a file.
inline u64 saturating_add(u64 left, u64 right) {
  return left > kNever - right ? kNever : left + right;
}

}  // namespace kvmscope
