#include "record/notes/limit_watch.hpp"

#include "host/vms/processes.hpp"

namespace kvmscope {
namespace {

// At the usual pace these last for minutes of throttling. Then the older half is thinned out.
constexpr size_t kMostReadings = 4096;

// Of readings that are alike, only the first and the last say anything.
void add_reading(CpuLimit::Reading reading, std::vector<CpuLimit::Reading>& readings) {
  const auto is_alike = [&reading](const CpuLimit::Reading& other) {
    return other.periods == reading.periods && other.throttled == reading.throttled;
  };
  if (readings.size() > 1 && is_alike(readings.end()[-2])) readings.pop_back();
  readings.push_back(reading);
  if (readings.size() < kMostReadings) return;
  size_t index = 0;
  std::erase_if(readings,
                [&index](const auto&) { return index++ % 2 == 1 && index < kMostReadings / 2; });
}

}  // namespace

void LimitWatch::watch(u32 pid) {
  std::map<std::string, CpuLimit*> found;
  if (pids_.insert(pid).second) search(pid, found);
}

// Null if the cgroup has none.
CpuLimit* LimitWatch::find_limit(const std::string& cgroup) {
  const std::optional<CpuLimit> now = cgroups_.limit_of(cgroup);
  if (!now) return nullptr;
  const auto [number, is_new] = numbers_.try_emplace(cgroup, next_number_);
  if (is_new) limits_[next_number_++] = *now;
  CpuLimit& limit = limits_.at(number->second);
  limit.quota = now->quota;
  limit.period = now->period;
  return &limit;
}

void LimitWatch::search(u32 pid, std::map<std::string, CpuLimit*>& found) {
  const auto limits_of = [&](u32 thread) {
    std::set<CpuLimit*> limits;
    for (const std::string& cgroup : cgroups_.cpu_cgroups_of(thread)) {
      if (!found.contains(cgroup)) found[cgroup] = find_limit(cgroup);
      if (found[cgroup] != nullptr) limits.insert(found[cgroup]);
    }
    return limits;
  };
  const std::set<CpuLimit*> of_main = limits_of(pid);
  for (CpuLimit* limit : of_main) limit->threads.insert(pid);
  for (const u32 thread : threads_of(pid)) {
    const std::set<CpuLimit*> own = limits_of(thread);
    for (CpuLimit* limit : own) {
      if (!of_main.contains(limit) || limit->spared.erase(thread) > 0)
        limit->threads.insert(thread);
    }
    for (CpuLimit* limit : of_main) {
      if (!own.contains(limit) && thread_exists(thread)) limit->spared.insert(thread);
    }
  }
}

void LimitWatch::search() {
  std::map<std::string, CpuLimit*> found;
  std::erase_if(pids_, [](u32 pid) { return !thread_exists(pid); });
  for (const u32 pid : pids_) search(pid, found);
}

// A cgroup that is made anew counts from 0 again, and so becomes another limit.
void LimitWatch::read_now(Which which) {
  const u64 lately = monotonic_now() - kSecond;
  std::erase_if(numbers_, [&](const auto& entry) {
    CpuLimit& limit = limits_.at(entry.second);
    std::vector<CpuLimit::Reading>& readings = limit.readings;
    if (which == Which::running_out && limit.at(lately).periods == readings.back().periods)
      return false;
    const auto reading = cgroups_.throttling_of(entry.first);
    const bool goes_on = reading && reading->periods >= readings.back().periods &&
                         reading->throttled >= readings.back().throttled;
    if (goes_on) add_reading(*reading, readings);
    return !goes_on;
  });
}

void LimitWatch::update() {
  search_pace_.run_if_due([this] { search(); });
  read_pace_.run_if_due([this] { read_now(); });
}

CpuLimits LimitWatch::take_news() {
  const u64 since = std::exchange(told_until_, monotonic_now());
  CpuLimits news;
  for (const auto& [number, limit] : limits_) {
    const CpuLimit::Reading before = limit.at(since);
    const CpuLimit::Reading latest = limit.readings.back();
    if (latest.periods == before.periods && latest.throttled == before.throttled) continue;
    std::erase_if((news[number] = limit).readings, [&before](const CpuLimit::Reading& reading) {
      return reading.time < before.time;
    });
  }
  return news;
}

void LimitWatch::forget_ended() {
  constexpr u64 kRemembered = 60 * kSecond;
  const u64 now = monotonic_now();
  std::erase_if(limits_, [&](const auto& entry) {
    const auto number = numbers_.find(entry.second.cgroup);
    const bool is_gone = number == numbers_.end() || number->second != entry.first;
    return is_gone && entry.second.readings.back().time + kRemembered < now;
  });
  for (auto& [number, limit] : limits_) {
    for (std::set<u32>* threads : {&limit.threads, &limit.spared})
      std::erase_if(*threads, [](u32 thread) { return !thread_exists(thread); });
  }
}

}  // namespace kvmscope
