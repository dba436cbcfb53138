#include "reports/account/limit_words.hpp"

#include "base/shell_word.hpp"
#include "base/units.hpp"
#include "model/cgroup_owner.hpp"

namespace kvmscope {
namespace {

using Manager = CgroupOwner::Manager;

// NAME stands for the name that the command takes.
struct Settings {
  std::string_view cpu;
  std::string_view disk;
  std::string_view memory;
};

constexpr Settings settings_of(Manager manager) {
  switch (manager) {
    case Manager::systemd:
      return {"systemctl set-property NAME CPUQuota=N%",
              "IOReadIOPSMax= or IOWriteIOPSMax= of NAME", "MemoryHigh= or MemoryMax= of NAME"};
    case Manager::docker:
      return {"docker update NAME --cpus N", "docker's --device-read-iops or --device-write-iops",
              "docker update NAME --memory N --memory-swap N"};
    case Manager::podman:
      return {"podman update NAME --cpus N", "podman's --device-read-iops or --device-write-iops",
              "podman update NAME --memory N"};
    case Manager::kubernetes:
      return {"resources.limits.cpu of the pod that crictl ps --id NAME shows", "",
              "resources.limits.memory of the pod that crictl ps --id NAME shows"};
    case Manager::proxmox:
      return {"pct set NAME --cpulimit N", "", "pct set NAME --memory N"};
    default:
      return {};
  }
}

std::string way_among(const Settings& settings, Problem problem, const std::string& name) {
  const std::string_view resource = resource_of(problem);
  std::string way(resource == "cpu"    ? settings.cpu
                  : resource == "disk" ? settings.disk
                                       : settings.memory);
  if (const size_t at = way.find("NAME"); at != std::string::npos)
    way.replace(at, 4, as_shell_word(name));
  return way;
}

std::string with(const Settings& settings, Problem problem, const std::string& name) {
  const std::string way = way_among(settings, problem, name);
  return way.empty() ? "" : ", with " + way;
}

bool is_under_libvirt(const VmAccount& account) {
  return account.facts.platform.kind == "libvirt" || account.facts.platform.kind == "openstack";
}

// libvirt puts each vCPU, each I/O thread and the rest of QEMU in a cgroup of its own, inside the
// domain's. Under systemd the domain's is the scope, or in newer versions a cgroup in the scope.
std::string_view libvirt_quota_of(std::string_view cgroup, const VmAccount& account) {
  if (!is_under_libvirt(account) ||
      (!contains(cgroup, "/machine-qemu") && !contains(cgroup, ".libvirt-qemu")))
    return "";
  const std::string_view last = cgroup.substr(cgroup.rfind('/') + 1);
  if (last == "emulator") return "emulator_quota";
  if (number_between(last, "vcpu", "")) return "vcpu_quota";
  if (number_between(last, "iothread", "")) return "iothread_quota";
  const bool is_outer_scope =
      last.ends_with(".scope") &&
      (!account.host || contains(account.host->end.cgroup, ".scope/libvirt"));
  return is_outer_scope ? "" : "global_quota";
}

// The kubelet makes slices too, and sets their limits itself.
bool is_slice_or_scope(std::string_view cgroup) {
  const auto levels = split(cgroup, '/');
  const auto is_slice = [](std::string_view level) { return level.ends_with(".slice"); };
  return levels.size() > 1 && !contains(cgroup, "kubepods") &&
         std::all_of(levels.begin() + 1, levels.end() - 1, is_slice) &&
         (is_slice(levels.back()) || levels.back().ends_with(".scope"));
}

std::string way_to_raise_vmm_throttle(const VmAccount& account) {
  const PlatformName& platform = account.facts.platform;
  if (platform.kind == "proxmox")
    return fmt::format(", with qm set {} and the disk's iops= or mbps=", platform.name);
  if (platform.kind == "kubevirt")
    return fmt::format(", with virsh blkdeviotune {} in its virt-launcher pod",
                       as_shell_word(account.domain()));
  if (!is_under_libvirt(account))
    return ", with virsh blkdeviotune or QEMU's block_set_io_throttle";
  return fmt::format(
      ", with virsh blkdeviotune {}{}", as_shell_word(account.domain()),
      platform.kind == "openstack"
          ? "; Nova takes them from the flavor's quota:disk_ keys or the volume's QoS"
          : "");
}

}  // namespace

std::string setting_of(const Loss& loss, const VmAccount& account) {
  const Blamed& blamed = loss.row.blamed;
  if (loss.problem == Problem::vmm_throttle) return join(account.vmm_disk_limits, " and ");
  if (loss.problem != Problem::cpu_quota) return blamed.setting;
  const std::string_view quota = libvirt_quota_of(blamed.name, account);
  return quota.empty() ? "" : fmt::format("{}={}", quota, blamed.quota / kMicrosecond);
}

std::string way_to_raise(const Loss& loss, const VmAccount& account) {
  if (loss.problem == Problem::vmm_throttle) return way_to_raise_vmm_throttle(account);
  const std::string& cgroup = loss.row.blamed.name;
  const PlatformName& platform = account.facts.platform;
  if (const std::string_view quota = libvirt_quota_of(cgroup, account); !quota.empty()) {
    const std::string cpu =
        fmt::format("virsh schedinfo NAME --live --set {}=MICROSECONDS{}", quota,
                    platform.kind == "openstack" && quota == "vcpu_quota"
                        ? "; Nova takes it from the flavor's quota:cpu_quota"
                        : "");
    return with({cpu, "virsh blkiotune NAME", "virsh memtune NAME"}, loss.problem,
                account.domain());
  }
  if (platform.kind == "proxmox" && cgroup == fmt::format("/qemu.slice/{}.scope", platform.name))
    return with({"qm set NAME --cpulimit N", "", ""}, loss.problem, platform.name);
  if (platform.kind == "kubevirt" && (contains(cgroup, "/pod") || contains(cgroup, "-pod"))) {
    return with(
        {"resources.limits.cpu of the VM NAME", "", "resources.limits.memory of the VM NAME"},
        loss.problem, platform.qualified());
  }
  // A limit on a cgroup inside a container or a service is not the one that its manager sets.
  const CgroupOwner owner =
      is_slice_or_scope(cgroup) && !owner_of_cgroup(cgroup)
          ? CgroupOwner{Manager::systemd, cgroup.substr(cgroup.rfind('/') + 1)}
          : owner_of_cgroup(loss.cgroup());
  return with(settings_of(owner.manager), loss.problem, owner.name);
}

std::string way_to_limit_culprit(const Loss& loss) {
  const CgroupOwner owner = owner_of_cgroup(loss.cgroup());
  return way_among(settings_of(owner.manager), loss.problem, owner.name);
}

}  // namespace kvmscope
