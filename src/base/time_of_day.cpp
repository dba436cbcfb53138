#include "base/time_of_day.hpp"

#include <algorithm>
#include <cstdlib>
#include <ctime>

#include "base/text.hpp"
#include "base/units.hpp"

namespace kvmscope {
namespace {

constexpr i64 kSecondsPerDay = kDay / kSecond;

std::string format_calendar(Moment moment, const char* format) {
  const time_t seconds = static_cast<time_t>(moment.time / kSecond) + moment.zone;
  tm fields{};
  gmtime_r(&seconds, &fields);
  std::string text(32, '\0');
  text.resize(strftime(text.data(), text.size(), format, &fields));
  return text;
}

// Reads what `format` describes from the start of `text`, and removes it.
std::optional<tm> take_fields(std::string& text, const char* format) {
  tm fields{};
  const char* end = strptime(text.c_str(), format, &fields);
  if (end == nullptr) return std::nullopt;
  text.erase(0, static_cast<size_t>(end - text.c_str()));
  return fields;
}

}  // namespace

i64 local_zone(u64 moment) {
  const auto seconds = static_cast<time_t>(moment / kSecond);
  tm local{};
  localtime_r(&seconds, &local);
  return local.tm_gmtoff;
}

i64 zone_to_show(u64 moment, std::optional<i64> hosts_zone) {
  return hosts_zone && getenv("TZ") == nullptr ? *hosts_zone : local_zone(moment);
}

std::string format_time_of_day(Moment moment, unsigned decimals) {
  return format_calendar(moment, "%T.") +
         fmt::format("{:09}", moment.time % kSecond).substr(0, decimals);
}

std::string format_moment(Moment moment) {
  const i64 zone = moment.zone;
  const i64 minutes = std::abs(zone) / 60;
  return format_calendar(moment, "%F ") + format_time_of_day(moment) +
         (zone == 0
              ? " UTC"
              : fmt::format(" {}{:02}:{:02}", zone < 0 ? '-' : '+', minutes / 60, minutes % 60));
}

std::string format_date(u64 moment) {
  return format_calendar({moment}, "%FT") + format_time_of_day({moment}) + "Z";
}

std::optional<TypedMoment> parse_moment(std::string_view text) {
  std::string rest(trim(text));
  TypedMoment moment;
  if (auto date = take_fields(rest, "%Y-%m-%d")) {
    const int day_of_month = date->tm_mday;
    moment.day = timegm(&*date) / kSecondsPerDay;
    // timegm() turns 30 February into a day in March.
    if (date->tm_mday != day_of_month || date->tm_year > 300) return std::nullopt;
    if (rest.empty()) return moment;
    if (rest.starts_with('T')) rest.erase(0, 1);
  }
  const auto time = take_fields(rest, "%H:%M");
  if (!time) return std::nullopt;
  moment.time_of_day = static_cast<u64>(time->tm_hour * 60 + time->tm_min) * 60 * kSecond;
  if (rest.starts_with(':')) {
    const size_t end = std::min(rest.find_first_not_of("0123456789.", 1), rest.size());
    const auto seconds = parse_duration(rest.substr(1, end - 1));
    if (!seconds || *seconds >= 61 * kSecond) return std::nullopt;
    moment.time_of_day += *seconds;
    rest.erase(0, end);
  }
  if (trim(rest) == "UTC") rest = "Z";
  if (const auto zone = take_fields(rest, "%z")) moment.zone = zone->tm_gmtoff;
  return rest.empty() ? std::optional(moment) : std::nullopt;
}

u64 TypedMoment::nearest_to(Moment moment) const {
  const i64 east = zone.value_or(moment.zone);
  const i64 earliest = static_cast<i64>(moment.time / kSecond) - kSecondsPerDay / 2;
  const auto seconds = static_cast<i64>(time_of_day / kSecond);
  const i64 first_day = (earliest + east - seconds + kSecondsPerDay - 1) / kSecondsPerDay;
  const i64 whole = day.value_or(first_day) * kSecondsPerDay + seconds - east;
  return static_cast<u64>(std::max<i64>(whole, 0)) * kSecond + time_of_day % kSecond;
}

}  // namespace kvmscope
