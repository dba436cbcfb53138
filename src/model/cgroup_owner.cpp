#include "model/cgroup_owner.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

namespace kvmscope {
namespace {

using Manager = CgroupOwner::Manager;

// The first 12 of the 64 digits, which is what docker, podman and crictl list. A conmon is not in
// its container, but beside it.
std::string container_id_in(std::string_view level) {
  constexpr size_t kDigits = 64;
  constexpr size_t kShown = 12;
  if (level.ends_with(".scope")) level.remove_suffix(6);
  const std::string_view id = level.substr(level.find_last_not_of("0123456789abcdef") + 1);
  return id.size() == kDigits && !contains(level, "conmon") ? std::string(id.substr(0, kShown))
                                                            : "";
}

std::string between(std::string_view level, std::string_view start, std::string_view end) {
  if (!level.starts_with(start) || !level.substr(start.size()).ends_with(end)) return "";
  std::string name(level.substr(start.size(), level.size() - start.size() - end.size()));
  // This is how systemd writes a dash in a machine's name.
  for (size_t at = 0; (at = name.find("\\x2d", at)) != std::string::npos;) name.replace(at, 4, "-");
  return name;
}

// `cgroup` is the path up to and with `level`.
CgroupOwner container_at(std::string_view cgroup, std::string_view level) {
  const auto found = [cgroup](Manager manager, std::string name) {
    return CgroupOwner{manager, std::move(name), std::string(cgroup)};
  };
  if (std::string id = container_id_in(level); !id.empty()) {
    return found(contains(cgroup, "kubepods") ? Manager::kubernetes
                 : contains(level, "libpod")  ? Manager::podman
                 : contains(cgroup, "docker") ? Manager::docker
                                              : Manager::other,
                 std::move(id));
  }
  if (cgroup == "/lxc/" + std::string(level))
    return found(parse_number(level) ? Manager::proxmox : Manager::other, std::string(level));
  std::string name =
      between(level, "lxc.payload.", "") + between(level, "systemd-nspawn@", ".service");
  // libvirt registers its VMs as machines too.
  if (!level.starts_with("machine-qemu")) name += between(level, "machine-", ".scope");
  return name.empty() ? CgroupOwner() : found(Manager::other, std::move(name));
}

}  // namespace

// The host's operator knows the outermost container, and the innermost service.
CgroupOwner owner_of_cgroup(std::string_view path) {
  CgroupOwner service;
  std::string user;
  for (const std::string_view level : split(path, '/')) {
    const std::string_view cgroup(path.data(), level.data() + level.size());
    if (CgroupOwner container = container_at(cgroup, level)) {
      if (!user.empty()) return {Manager::other, container.name + user, container.cgroup};
      return container;
    }
    // A user can give a service any name, also that of one of the system's.
    if (const auto id = number_between(level, "user@", ".service"); id && user.empty()) {
      user = fmt::format(" of user {}", *id);
    } else if (level.ends_with(".service")) {
      service = {user.empty() ? Manager::systemd : Manager::user, std::string(level) + user,
                 std::string(cgroup)};
    }
  }
  return service;
}

}  // namespace kvmscope
