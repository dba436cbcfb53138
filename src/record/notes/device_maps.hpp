// Fetches the VMs' maps of devices for a session, on threads of its own, so that a monitor that is
// hung or busy holds nothing up.
//
// One fetch would not do. A VM that has just started has no PCI addresses until its firmware has
// run, its kernel may move them again, and at the end of the recording it may be gone. So each
// monitor is asked again and again, and a map is kept whenever it differs from the one before:
//
//   fetches   | | | |  |    | | |  |    |        |                |
//   maps      A A B B  B    C C C  C    C        C                C
#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "base/clocks.hpp"
#include "host/monitor/qemu_map.hpp"
#include "model/trace_info.hpp"

namespace kvmscope {

struct DeviceSources {
  std::vector<std::string> sockets;
  bool uses_libvirt = false;
  std::vector<DeviceMap> files;

  bool asks_vmms() const { return uses_libvirt || !sockets.empty(); }
  // For a value of --devices.
  void add(const std::string& source);
  // For a file of --names.
  void keep(const DeviceMap& file);
  // Fails for a source that cannot work. A socket may still be missing if a VM `can_start_later`.
  void check(bool can_start_later) const;
};

class DeviceMaps final : public DeviceMapFeed {
 public:
  // The threads inherit the caller's blocked signals.
  explicit DeviceMaps(DeviceSources sources);
  DeviceMaps(const DeviceMaps&) = delete;
  DeviceMaps& operator=(const DeviceMaps&) = delete;
  ~DeviceMaps() override;

  // Null unless VMMs are asked.
  DeviceMapFeed* feed() { return sources_.asks_vmms() ? this : nullptr; }
  void follow(u32 pid) override;
  // Follows the processes among `found` that are in `vms`, which is sorted.
  void follow_new(const ThreadLives& found, const std::vector<u32>& vms);
  u64 arrivals() const override { return arrivals_; }
  std::vector<DeviceMap> maps_after(u32 pid, u64 time) const override;
  std::vector<std::string> problems() const override;

  // The files, and then each map once, as it arrives.
  std::vector<DeviceMap> take_new();
  // All the maps, for a file that is about to be written. It prints each problem once. A session
  // that is under a second old first gets the rest of that second for its first maps.
  std::vector<DeviceMap> conclude();

 private:
  // A socket, or one process that is asked through libvirt.
  struct Monitor {
    std::string socket;
    u32 pid = 0;  // for a socket, that of its latest answer
    u64 start_time = 0;
    u64 added_at = monotonic_now();
    u64 due = 0;
    u64 pause = 0;
    bool is_busy = false;
    bool was_tried = false;
    bool has_answered = false;
    std::string problem = "it has not answered. Another client may be using its monitor";
  };
  struct Kept {
    DeviceMap map;
    u64 start_time;  // of its process, whose pid may be used again
    u64 serial;
  };

  Monitor& add_monitor(const std::string& name);
  std::vector<std::string> problems_before(u64 time) const;
  void work();
  // Returns false once there is nothing more to ask.
  bool fetch(Monitor& monitor, std::unique_lock<std::mutex>& lock);
  bool keep(u32 pid, u64 start_time, u64 time, std::string text);

  DeviceSources sources_;
  u64 made_at_ = monotonic_now();
  File cancel_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  bool is_stopping_ = false;
  std::map<std::string, Monitor> monitors_;  // by the name that messages use
  std::set<u32> followed_;
  std::map<u32, std::vector<Kept>> kept_;  // by pid, in time order
  size_t kept_size_ = 0;
  std::atomic<u64> arrivals_ = 0;
  std::optional<u64> taken_;  // the serial number up to which take_new() has come
  std::string first_lost_problem_;
  std::set<std::string> printed_;
  std::vector<std::thread> workers_;
};

}  // namespace kvmscope
