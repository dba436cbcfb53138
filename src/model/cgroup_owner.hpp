// The container or the service that a cgroup belongs to. Each runtime spells it into the path:
//
//   /system.slice/backup.service                        backup.service
//   /system.slice/docker-3f2a1b9c0d1e....scope          container 3f2a1b9c0d1e
//   /kubepods/burstable/pod9c1f.../3f2a1b9c0d1e...      container 3f2a1b9c0d1e
//   /lxc/300/ns/system.slice/cron.service               container 300
#pragma once

#include <string>

#include "base/bytes.hpp"

namespace kvmscope {

struct CgroupOwner {
  // Who sets its limits. `user` is a user's own systemd, and `other` any other runtime or a
  // user's own. Root's commands reach neither.
  enum class Manager : u8 { none, user, systemd, docker, podman, kubernetes, proxmox, other };

  Manager manager = Manager::none;
  std::string name{};    // as its manager's commands take it
  std::string cgroup{};  // its own, which may have others inside

  explicit operator bool() const { return manager != Manager::none; }
  // Empty for none.
  std::string label() const { return manager > Manager::systemd ? "container " + name : name; }
};

CgroupOwner owner_of_cgroup(std::string_view path);

}  // namespace kvmscope
