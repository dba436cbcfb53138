#include "record/notes/device_maps.hpp"

#include <sys/eventfd.h>
#include <sys/stat.h>

#include "base/clocks.hpp"
#include "base/messages.hpp"
#include "base/text.hpp"
#include "host/monitor/libvirt.hpp"
#include "host/vms/processes.hpp"

namespace kvmscope {
namespace {

constexpr size_t kMostFetchers = 4;
constexpr u64 kFetchPatience = 10 * kSecond;
constexpr u64 kBootLength = 120 * kSecond;
constexpr size_t kMostMapsOfVm = 64;
constexpr size_t kMostMapBytes = 64 * kMiB;

// QEMU holds its big lock while it answers, and a vCPU that needs the VMM then waits. So a map that
// stays the same is asked for less and less often, and a slow monitor is given longer rests.
u64 next_pause(u64 pause, bool has_changed, bool is_booting, u64 fetch_time) {
  const u64 shortest = is_booting ? 50 * kMillisecond : kSecond;
  const u64 longest = is_booting ? kSecond : 30 * kSecond;
  return std::max(std::clamp(has_changed ? 0 : 2 * pause, shortest, longest),
                  std::min(10 * fetch_time, is_booting ? 2 * kSecond : longest));
}

}  // namespace

void DeviceSources::add(const std::string& source) {
  if (source.starts_with('-'))
    fail_usage("--devices takes the path of a QMP socket, or nothing for libvirt");
  if (source.empty() || source == "libvirt") {
    uses_libvirt = true;
    return;
  }
  // This is how QEMU's own command line names it.
  sockets.push_back(source.starts_with("unix:") ? source.substr(5, source.find(',') - 5) : source);
  check_socket_path(sockets.back());
}

void DeviceSources::keep(const DeviceMap& file) {
  files.push_back(file);
  size_t size = 0;
  for (const DeviceMap& kept : files) size += kept.text.size();
  if (size > kLongestAnswer)
    fail("a recording can keep {} of files from --names", format_size(kLongestAnswer));
}

void DeviceSources::check(bool can_start_later) const {
  if (uses_libvirt) check_virsh();
  for (const std::string& path : sockets) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0) {
      if (errno == ENOENT && can_start_later) continue;
      fail("--devices {}: {}. Give a socket of QEMU's -qmp unix:PATH,server=on,wait=off", path,
           errno_text());
    }
    if (!S_ISSOCK(status.st_mode))
      fail("--devices {}: it is no socket. For a map in a file, use --names", path);
  }
}

DeviceMaps::DeviceMaps(DeviceSources sources) : sources_(std::move(sources)) {
  if (!sources_.asks_vmms()) return;
  cancel_ = File(eventfd(0, EFD_CLOEXEC), "eventfd");
  if (!cancel_) fail("cannot fetch maps of devices: {}", errno_text());
  const std::lock_guard lock(mutex_);
  for (const std::string& path : sources_.sockets) add_monitor(path).socket = path;
}

DeviceMaps::~DeviceMaps() {
  if (workers_.empty()) return;
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  changed_.notify_all();
  eventfd_write(cancel_.descriptor(), 1);
  for (std::thread& worker : workers_) worker.join();
}

// There is a thread for each socket, so that no number of hung ones can starve another.
DeviceMaps::Monitor& DeviceMaps::add_monitor(const std::string& name) {
  Monitor& monitor = monitors_[name];
  if (workers_.size() < std::min(monitors_.size(), sources_.sockets.size() + kMostFetchers))
    workers_.emplace_back([this] { work(); });
  changed_.notify_all();
  return monitor;
}

void DeviceMaps::follow(u32 pid) {
  if (!sources_.asks_vmms()) return;
  const auto start_time = process_start_time(pid);
  const std::lock_guard lock(mutex_);
  followed_.insert(pid);
  if (!sources_.uses_libvirt || !start_time) return;
  Monitor& monitor = add_monitor(fmt::format("process {}", pid));
  if (monitor.start_time == *start_time) return;
  monitor.pid = pid;
  monitor.start_time = *start_time;
  monitor.due = monotonic_now();
}

void DeviceMaps::follow_new(const ThreadLives& found, const std::vector<u32>& vms) {
  for (const auto& [key, life] : found) {
    if (key.first == life.pid && std::ranges::binary_search(vms, life.pid)) follow(life.pid);
  }
}

void DeviceMaps::work() {
  std::unique_lock lock(mutex_);
  while (!is_stopping_) {
    const auto due = [](const auto& entry) {
      return entry.second.is_busy ? kNever : entry.second.due;
    };
    const auto next = std::ranges::min_element(monitors_, {}, due);
    const u64 now = monotonic_now();
    if (const u64 time = next != monitors_.end() ? due(*next) : kNever; time > now) {
      changed_.wait_for(lock, std::chrono::nanoseconds(std::min(time - now, 60 * kSecond)));
      continue;
    }
    if (Monitor& monitor = next->second; !fetch(monitor, lock)) {
      if (!monitor.has_answered && first_lost_problem_.empty())
        first_lost_problem_ =
            fmt::format("no map of devices from {}: {}", next->first, monitor.problem);
      monitors_.erase(next);
    }
    changed_.notify_all();
  }
}

bool DeviceMaps::fetch(Monitor& monitor, std::unique_lock<std::mutex>& lock) {
  const Monitor asked = monitor;
  monitor.is_busy = true;
  lock.unlock();
  const u64 began = monotonic_now();
  const bool is_socket = !asked.socket.empty();
  const bool has_ended = !is_socket && process_start_time(asked.pid) != asked.start_time;
  u32 pid = asked.pid;
  std::optional<QemuMap> map;
  std::string problem;
  try {
    const Patience patience(kFetchPatience, cancel_.descriptor());
    if (!has_ended) {
      const MonitorAnswer answer = is_socket ? ask_qmp(asked.socket, map_commands(), patience)
                                             : ask_libvirt(pid, map_commands(), patience);
      pid = answer.pid;
      if (pid == 0) fail("its process is outside this PID namespace");
      map = map_in(answer);
    }
  } catch (const std::exception& error) {
    problem = error.what();
  }
  const u64 now = monotonic_now();
  const auto process = thread_status(pid);
  lock.lock();
  monitor.is_busy = false;
  // Another VM may have got the pid meanwhile.
  if (monitor.start_time != asked.start_time) return true;
  if (has_ended) return false;

  bool has_changed = false;
  if (map) {
    monitor.pid = pid;
    monitor.has_answered = true;
    if (process) monitor.start_time = process->start_time;
    has_changed = keep(pid, monitor.start_time, began, std::move(map->text));
  } else {
    monitor.problem = problem;
  }
  const bool is_booting =
      !process || process->born_from + kBootLength > now || (map && map->awaits_firmware);
  monitor.pause = next_pause(monitor.pause, has_changed, is_booting, now - began);
  monitor.due = now + monitor.pause;
  monitor.was_tried = true;
  return true;
}

// Returns whether the map is new.
bool DeviceMaps::keep(u32 pid, u64 start_time, u64 time, std::string text) {
  std::vector<Kept>& own = kept_[pid];
  if (!own.empty() && own.back().start_time == start_time && own.back().map.text == text) {
    own.back().map.until = time;
    return false;
  }
  kept_size_ += text.size();
  own.push_back({{std::move(text), "", pid, time, time}, start_time, ++arrivals_});
  const auto drop_oldest = [this](std::vector<Kept>& maps) {
    kept_size_ -= maps.front().map.text.size();
    maps.erase(maps.begin());
  };
  if (own.size() > kMostMapsOfVm) drop_oldest(own);
  // A map that is still being confirmed goes last.
  while (kept_size_ > kMostMapBytes) {
    const auto stalest = std::ranges::min_element(
        kept_, {}, [](const auto& entry) { return entry.second.front().map.until; });
    drop_oldest(stalest->second);
    if (stalest->second.empty()) kept_.erase(stalest);
  }
  return true;
}

std::vector<DeviceMap> DeviceMaps::maps_after(u32 pid, u64 time) const {
  std::vector<Kept> later;
  {
    const std::lock_guard lock(mutex_);
    if (const auto own = kept_.find(pid); own != kept_.end()) {
      std::ranges::copy_if(own->second, std::back_inserter(later),
                           [time](const Kept& kept) { return kept.map.from > time; });
    }
  }
  std::vector<DeviceMap> maps;
  const auto start_time = later.empty() ? std::nullopt : process_start_time(pid);
  for (Kept& kept : later) {
    if (kept.start_time == start_time.value_or(later.back().start_time))
      maps.push_back(std::move(kept.map));
  }
  return maps;
}

std::vector<std::string> DeviceMaps::problems_before(u64 time) const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> messages;
  if (!first_lost_problem_.empty()) messages.push_back(first_lost_problem_);
  for (const auto& [name, monitor] : monitors_) {
    if (!monitor.has_answered && monitor.added_at < time)
      messages.push_back(fmt::format("no map of devices from {}: {}", name, monitor.problem));
  }
  return messages;
}

// A VM that has only just started may not be listening yet.
std::vector<std::string> DeviceMaps::problems() const {
  return problems_before(monotonic_now() - kSecond);
}

std::vector<DeviceMap> DeviceMaps::take_new() {
  if (taken_ == arrivals_.load()) return {};
  const std::lock_guard lock(mutex_);
  std::vector<DeviceMap> maps = taken_ ? std::vector<DeviceMap>{} : sources_.files;
  for (const auto& [pid, own] : kept_) {
    for (const Kept& kept : own) {
      if (kept.serial > taken_.value_or(0)) maps.push_back(kept.map);
    }
  }
  taken_ = arrivals_.load();
  return maps;
}

std::vector<DeviceMap> DeviceMaps::conclude() {
  std::vector<DeviceMap> maps = sources_.files;
  std::vector<std::string> messages;
  {
    std::unique_lock lock(mutex_);
    const u64 age = monotonic_now() - made_at_;
    changed_.wait_for(lock, std::chrono::nanoseconds(kSecond - std::min(age, kSecond)), [this] {
      return std::ranges::all_of(monitors_,
                                 [](const auto& entry) { return entry.second.was_tried; });
    });
    for (const auto& [pid, own] : kept_) {
      for (const Kept& kept : own) maps.push_back(kept.map);
    }
    for (const auto& [name, monitor] : monitors_) {
      if (monitor.has_answered && !followed_.contains(monitor.pid)) {
        messages.push_back(fmt::format("the map from {} is of process {}, which is no traced VM",
                                       name, monitor.pid));
      }
    }
  }
  std::ranges::move(problems_before(kNever), std::back_inserter(messages));
  for (const std::string& message : messages) {
    if (printed_.insert(message).second) print_message("warning: " + message);
  }
  return maps;
}

}  // namespace kvmscope
