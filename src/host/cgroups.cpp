#include "host/cgroups.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/clocks.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "host/storage.hpp"
#include "host/tracefs.hpp"

namespace kvmscope {
namespace {

using CgroupSet = std::set<std::string>;

// A line of /proc/PID/cgroup is "0::PATH" in version 2, and "3:cpu,cpuacct:PATH" in version 1.
void add_cgroups_of(u32 thread, CgroupSet& v2, CgroupSet& v1_cpu) {
  const std::string text =
      try_read_file(fmt::format("/proc/{0}/task/{0}/cgroup", thread)).value_or("");
  for (const std::string_view line : split(text, '\n')) {
    const auto parts = split(line, ':');
    if (parts.size() < 3) continue;
    const std::string_view path = line.substr(parts[0].size() + parts[1].size() + 2);
    // A cgroup outside our namespace begins with "/..", and its files are out of reach.
    if (!path.starts_with('/') || path.starts_with("/..")) continue;
    if (parts[1].empty()) v2.emplace(path);
    if (std::ranges::count(split(parts[1], ','), "cpu") > 0) v1_cpu.emplace(path);
  }
}

// The cgroup itself first, and the root last.
std::vector<std::string> cgroup_and_ancestors(std::string path) {
  std::vector<std::string> levels{path};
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

Cgroups::Cgroups() {
  if (const auto mounts = mounts_of("cgroup2"); !mounts.empty()) v2_mount_ = mounts.front();
  for (const std::string& mount : mounts_of("cgroup")) {
    if (v1_cpu_mount_.empty() && try_read_file(mount + "/cpu.shares")) v1_cpu_mount_ = mount;
  }
}

std::string Cgroups::file(const std::string& cgroup, bool is_v1, std::string_view name) const {
  const std::string& mount = is_v1 ? v1_cpu_mount_ : v2_mount_;
  if (mount.empty()) return "";
  return try_read_file(fmt::format("{}{}/{}", mount, cgroup, name)).value_or("");
}

std::vector<std::string> Cgroups::cpu_cgroups_of(u32 thread) const {
  CgroupSet v2;
  CgroupSet v1_cpu;
  add_cgroups_of(thread, v2, v1_cpu);
  const CgroupSet& own = has_v1_cpu() ? v1_cpu : v2;
  return own.empty() ? std::vector<std::string>() : cgroup_and_ancestors(*own.begin());
}

// Version 1 keeps the thread in a function of its own. Version 2's is often inlined.
bool Cgroups::is_frozen(u32 thread) const {
  CgroupSet v2;
  CgroupSet v1_cpu;
  add_cgroups_of(thread, v2, v1_cpu);
  if (!v2.empty() && number_after(file(*v2.begin(), false, "cgroup.events"), "frozen") == 1)
    return true;
  return try_read_file(fmt::format("/proc/{}/wchan", thread)) == "__refrigerator";
}

std::optional<CpuLimit::Reading> Cgroups::throttling_of(const std::string& cgroup) const {
  const std::string stat = file(cgroup, has_v1_cpu(), "cpu.stat");
  const auto periods = number_after(stat, "nr_throttled");
  const auto time = has_v1_cpu() ? number_after(stat, "throttled_time")
                                 : from_microseconds(number_after(stat, "throttled_usec"));
  if (!periods || !time) return std::nullopt;
  return CpuLimit::Reading{monotonic_now(), *periods, *time};
}

// No limit is written as "max" or as -1, and neither parses as a number.
std::optional<CpuLimit> Cgroups::limit_of(const std::string& cgroup) const {
  const std::string limit = has_v1_cpu() ? file(cgroup, true, "cpu.cfs_quota_us") +
                                               file(cgroup, true, "cpu.cfs_period_us")
                                         : file(cgroup, false, "cpu.max");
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
  CgroupSet v2;
  CgroupSet v1_cpu;
  add_cgroups_of(pid, v2, v1_cpu);
  if (v2.empty()) return;
  setup.disk_limits.clear();
  i64 least_room = std::numeric_limits<i64>::max();
  for (const std::string& level : cgroup_and_ancestors(*v2.begin())) {
    const auto number = [&](std::string_view name) {
      return parse_number(trim(file(level, false, name)));
    };
    const u64 limit =
        std::min(number("memory.high").value_or(kNever), number("memory.max").value_or(kNever));
    const i64 room = limit != kNever
                         ? static_cast<i64>(limit - number("memory.current").value_or(0))
                         : least_room;
    if (room < least_room)
      std::tie(least_room, setup.memory_cgroup, setup.memory_limit) = std::tie(room, level, limit);
    const std::string disks = file(level, false, "io.max");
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
  const std::string events = cgroup.empty() ? "" : file(cgroup, false, "memory.events.local");
  const auto high = number_after(events, "high");
  return high ? std::optional(*high + number_after(events, "max").value_or(0)) : std::nullopt;
}

std::string Cgroups::cgroup_of(u32 thread) const {
  CgroupSet v2;
  CgroupSet v1_cpu;
  add_cgroups_of(thread, v2, v1_cpu);
  const CgroupSet& own = v2_mount_.empty() ? v1_cpu : v2;
  return own.empty() ? "" : *own.begin();
}

// On a host with both versions, systemd names its units in the second.
std::map<std::string, std::vector<u32>> Cgroups::members() const {
  std::map<std::string, std::vector<u32>> members;
  const bool is_v1 = v2_mount_.empty();
  const std::string& mount = is_v1 ? v1_cpu_mount_ : v2_mount_;
  for (std::vector<std::string> left(mount.empty() ? 0 : 1, "/"); !left.empty();) {
    const std::string cgroup = std::move(left.back());
    left.pop_back();
    const std::string threads = file(cgroup, is_v1, is_v1 ? "tasks" : "cgroup.threads");
    for (const std::string_view word : split_words(threads))
      members[cgroup].push_back(static_cast<u32>(parse_number(word).value_or(0)));
    std::error_code error;
    for (std::filesystem::directory_iterator entry(mount + cgroup, error), end; entry != end;
         entry.increment(error)) {
      if (entry->is_directory(error))
        left.push_back(std::filesystem::path(cgroup) / entry->path().filename());
    }
  }
  return members;
}

// A cgroup without the cpu controller competes with the weight of the nearest one that has it.
void Cgroups::read_weight(bool is_v1, HostSample& sample) const {
  constexpr u64 kDefaultShares = 1024;
  constexpr u64 kDefaultWeight = 100;
  for (const std::string& level : cgroup_and_ancestors(sample.cgroup)) {
    const auto weight = parse_number(trim(file(level, is_v1, is_v1 ? "cpu.shares" : "cpu.weight")));
    if (!weight) continue;
    sample.cpu_weight =
        is_v1 ? std::max<u64>(*weight * kDefaultWeight / kDefaultShares, 1) : *weight;
    return;
  }
}

void Cgroups::read(const std::vector<u32>& threads, HostSample& sample) const {
  CgroupSet v2;
  CgroupSet v1_cpu;
  for (const u32 thread : threads) add_cgroups_of(thread, v2, v1_cpu);
  const bool is_v1 = !v1_cpu.empty();
  const CgroupSet& own = is_v1 ? v1_cpu : v2;
  if (own.empty()) return;
  sample.cgroup = shared_cgroup(own);
  CgroupSet levels;
  for (const std::string& cgroup : own) {
    for (std::string& level : cgroup_and_ancestors(cgroup)) levels.insert(std::move(level));
  }
  for (const std::string& level : levels) read_limit(level, sample);
  read_weight(is_v1, sample);
  // Only version 2 measures pressure, and that of its root is the whole host's.
  const std::string measured = shared_cgroup(v2);
  if (measured.size() <= 1) return;
  sample.cpu_pressure = pressure_total(file(measured, false, "cpu.pressure"));
  sample.memory_pressure = pressure_total(file(measured, false, "memory.pressure"));
  sample.io_pressure = pressure_total(file(measured, false, "io.pressure"));
}

}  // namespace kvmscope
