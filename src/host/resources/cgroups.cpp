#include "host/resources/cgroups.hpp"

#include <algorithm>
#include <set>

#include "base/clocks.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "host/resources/storage.hpp"

namespace kvmscope {
namespace {

using CgroupSet = std::set<std::string>;

CgroupSet cgroups_of(const std::vector<u32>& threads, const CgroupTree& tree) {
  CgroupSet cgroups;
  for (const u32 thread : threads) cgroups.insert(tree.cgroup_of(thread));
  cgroups.erase("");
  return cgroups;
}

// The cgroup itself first, and the root last.
std::vector<std::string> cgroup_and_ancestors(std::string path) {
  std::vector<std::string> levels(path.empty() ? 0 : 1, path);
  while (path.size() > 1) {
    path.resize(std::max<size_t>(path.rfind('/'), 1));
    levels.push_back(path);
  }
  return levels;
}

std::string shared_cgroup(const CgroupSet& cgroups) {
  if (cgroups.empty()) return "";
  for (const std::string& level : cgroup_and_ancestors(*cgroups.begin())) {
    const auto is_inside = [&](const std::string& path) {
      return (path + "/").starts_with(level + "/");
    };
    if (std::ranges::all_of(cgroups, is_inside)) return level;
  }
  return "/";
}

std::optional<u64> number_after(std::string_view text, std::string_view word) {
  const auto words = split_words(text);
  const auto found = std::ranges::find(words, word);
  return words.end() - found >= 2 ? parse_number(found[1]) : std::nullopt;
}

std::optional<u64> from_microseconds(std::optional<u64> time) {
  return time ? std::optional(*time * kMicrosecond) : std::nullopt;
}

// The first line is "some avg10=0.00 avg60=0.00 avg300=0.00 total=1234".
std::optional<u64> pressure_total(std::string_view text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  if (!line.starts_with("some")) return std::nullopt;
  return from_microseconds(parse_number(line.substr(line.rfind('=') + 1)));
}

}  // namespace

std::vector<std::string> Cgroups::cpu_cgroups_of(u32 thread) const {
  return cgroup_and_ancestors(cpu_tree().cgroup_of(thread));
}

// Version 1 keeps the thread in a function of its own. Version 2's is often inlined.
bool Cgroups::is_frozen(u32 thread) const {
  return number_after(v2_.file(v2_.cgroup_of(thread), "cgroup.events"), "frozen") == 1 ||
         try_read_file(fmt::format("/proc/{}/wchan", thread)) == "__refrigerator";
}

std::optional<CpuLimit::Reading> Cgroups::throttling_of(const std::string& cgroup) const {
  const std::string stat = cpu_tree().file(cgroup, "cpu.stat");
  const auto periods = number_after(stat, "nr_throttled");
  const auto time = has_v1_cpu() ? number_after(stat, "throttled_time")
                                 : from_microseconds(number_after(stat, "throttled_usec"));
  if (!periods || !time) return std::nullopt;
  return CpuLimit::Reading{monotonic_now(), *periods, *time};
}

// No limit is written as "max" or as -1, and neither parses as a number.
std::optional<CpuLimit> Cgroups::limit_of(const std::string& cgroup) const {
  const std::string limit = has_v1_cpu() ? v1_cpu_.file(cgroup, "cpu.cfs_quota_us") +
                                               v1_cpu_.file(cgroup, "cpu.cfs_period_us")
                                         : v2_.file(cgroup, "cpu.max");
  const auto words = split_words(limit);
  if (words.size() != 2) return std::nullopt;
  const auto quota = from_microseconds(parse_number(words[0]));
  const auto period = from_microseconds(parse_number(words[1]));
  const auto reading = quota && period ? throttling_of(cgroup) : std::nullopt;
  if (!quota || !period || !reading) return std::nullopt;
  return CpuLimit{cgroup, *quota, *period, {}, {}, {*reading}};
}

// Keeps the tightest.
void Cgroups::read_limit(const std::string& cgroup, HostSample& sample) const {
  const std::optional<CpuLimit> limit = limit_of(cgroup);
  if (!limit ||
      (sample.cpu_quota && sample.cpu_period &&
       u128{limit->quota} * *sample.cpu_period >= u128{*sample.cpu_quota} * limit->period))
    return;
  sample.limited_cgroup = cgroup;
  sample.cpu_quota = limit->quota;
  sample.cpu_period = limit->period;
  sample.throttled_periods = limit->readings.front().periods;
  sample.throttled_time = limit->readings.front().throttled;
}

// A line of io.max is "259:0 rbps=max wbps=max riops=50 wiops=max".
void Cgroups::read_memory_and_disk_limits(u32 pid, VmSetup& setup) const {
  const std::string own = v2_.cgroup_of(pid);
  if (own.empty()) return;
  setup.disk_limits.clear();
  i64 least_room = std::numeric_limits<i64>::max();
  for (const std::string& level : cgroup_and_ancestors(own)) {
    const auto number = [&](std::string_view name) {
      return parse_number(trim(v2_.file(level, name)));
    };
    const u64 limit =
        std::min(number("memory.high").value_or(kNever), number("memory.max").value_or(kNever));
    const i64 room = limit != kNever
                         ? static_cast<i64>(limit - number("memory.current").value_or(0))
                         : least_room;
    if (room < least_room)
      std::tie(least_room, setup.memory_cgroup, setup.memory_limit) = std::tie(room, level, limit);
    const std::string disks = v2_.file(level, "io.max");
    for (const std::string_view line : split(disks, '\n')) {
      const auto words = split_words(line);
      if (words.empty()) continue;
      std::vector<std::string> settings(words.begin() + 1, words.end());
      std::erase_if(settings, [](const std::string& word) { return word.ends_with("=max"); });
      setup.disk_limits.push_back({device_number(words.front()), level, join(settings, " ")});
    }
  }
}

std::optional<u64> Cgroups::memory_limit_hits(const std::string& cgroup) const {
  const std::string events = v2_.file(cgroup, "memory.events.local");
  const auto high = number_after(events, "high");
  return high ? std::optional(*high + number_after(events, "max").value_or(0)) : std::nullopt;
}

// A cgroup without the cpu controller competes with the weight of the nearest one that has it.
void Cgroups::read_weight(HostSample& sample) const {
  const bool is_v1 = has_v1_cpu();
  constexpr u64 kDefaultShares = 1024;
  constexpr u64 kDefaultWeight = 100;
  for (const std::string& level : cgroup_and_ancestors(sample.cgroup)) {
    const auto weight =
        parse_number(trim(cpu_tree().file(level, is_v1 ? "cpu.shares" : "cpu.weight")));
    if (!weight) continue;
    sample.cpu_weight =
        is_v1 ? std::max<u64>(*weight * kDefaultWeight / kDefaultShares, 1) : *weight;
    return;
  }
}

void Cgroups::read(const std::vector<u32>& threads, HostSample& sample) const {
  const CgroupSet own = cgroups_of(threads, cpu_tree());
  if (own.empty()) return;
  sample.cgroup = shared_cgroup(own);
  CgroupSet levels;
  for (const std::string& cgroup : own) {
    for (std::string& level : cgroup_and_ancestors(cgroup)) levels.insert(std::move(level));
  }
  for (const std::string& level : levels) read_limit(level, sample);
  read_weight(sample);
  // Only version 2 measures pressure, and that of its root is the whole host's.
  const std::string measured =
      has_v1_cpu() ? shared_cgroup(cgroups_of(threads, v2_)) : sample.cgroup;
  if (v2_.is_mounted() && measured != sample.cgroup) sample.unit_cgroup = measured;
  if (measured.size() <= 1) return;
  sample.cpu_pressure = pressure_total(v2_.file(measured, "cpu.pressure"));
  sample.memory_pressure = pressure_total(v2_.file(measured, "memory.pressure"));
  sample.io_pressure = pressure_total(v2_.file(measured, "io.pressure"));
}

}  // namespace kvmscope
