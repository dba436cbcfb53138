// Moments as people read and type them. A zone is in seconds east of UTC, and a moment is in
// nanoseconds since 1970.
#pragma once

#include <optional>
#include <string>

#include "base/units.hpp"

namespace kvmscope {

constexpr u64 kDay = 86400 * kSecond;

i64 local_zone(u64 moment);
// The zone in which to show a moment: that of $TZ if it is set, else the traced host's, else ours.
i64 zone_to_show(u64 moment, std::optional<i64> hosts_zone);

struct Moment {
  u64 time = 0;
  i64 zone = 0;  // in which to show it
};

// "14:03:05.120", with up to nine decimals.
std::string format_time_of_day(Moment moment, unsigned decimals = 3);
// "2026-12-26 14:03:05.120 +01:00", which parse_moment() takes back.
std::string format_moment(Moment moment);
// RFC 3339 in UTC, with milliseconds.
std::string format_date(u64 moment);

// "14:03", "14:03:05.12" or "2026-12-26T14:03:05+01:00". The date and the zone are optional.
struct TypedMoment {
  std::optional<i64> day;  // since 1970
  u64 time_of_day = 0;
  std::optional<i64> zone;

  // Without a date, it is taken to be on the day that brings it nearest to `moment`.
  // Without a zone, it is taken to be in that moment's.
  u64 nearest_to(Moment moment) const;
};
std::optional<TypedMoment> parse_moment(std::string_view text);

}  // namespace kvmscope
