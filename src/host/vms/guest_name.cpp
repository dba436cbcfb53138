#include "host/vms/guest_name.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.hpp"

namespace kvmscope {
namespace {

using Arguments = std::vector<std::string_view>;

// "web", "guest=web,debug-threads=on" or "process=x,guest=web". ",," stands for a comma.
std::string name_in_qemu_option(std::string_view option) {
  std::vector<std::string> parts(1);
  for (size_t i = 0; i < option.size(); ++i) {
    if (option[i] == ',' && !option.substr(i).starts_with(",,")) {
      parts.emplace_back();
    } else {
      parts.back() += option[i];
      if (option[i] == ',') ++i;
    }
  }
  constexpr std::string_view kGuest = "guest=";
  for (const std::string& part : parts) {
    if (part.starts_with(kGuest)) return part.substr(kGuest.size());
  }
  return contains(parts[0], "=") ? "" : parts[0];
}

// From "FLAG VALUE" and "FLAG=VALUE". `flags` are separated by spaces.
std::vector<std::string_view> values_of(const Arguments& arguments, std::string_view flags) {
  std::vector<std::string_view> values;
  for (size_t i = 1; i < arguments.size(); ++i) {
    const std::string_view word = arguments[i];
    for (const std::string_view flag : split_words(flags)) {
      if (word == flag && i + 1 < arguments.size()) values.push_back(arguments[i + 1]);
      if (word.starts_with(flag) && word.substr(flag.size()).starts_with('='))
        values.push_back(word.substr(flag.size() + 1));
    }
  }
  return values;
}

// "web" from /run/web.sock and from /run/vm/web/api.sock. Nothing from /run/firecracker.socket.
std::string name_in_socket_path(std::string_view option) {
  constexpr std::string_view kPath = "path=";
  const auto is_generic = [](std::string_view word) {
    const auto generic = split_words(
        "api control crosvm ch ch-api clh-api cloud-hypervisor fc firecracker root run sock socket "
        "sockets tmp var vm vmm");
    return word.empty() || std::find(generic.begin(), generic.end(), word) != generic.end();
  };
  option = split(option, ',')[0];
  if (option.starts_with(kPath)) option.remove_prefix(kPath.size());
  if (contains(option, "=")) return "";  // fd=3
  const auto parts = split(option, '/');
  const std::string_view stem = parts.back().substr(0, parts.back().rfind('.'));
  if (!is_generic(stem)) return std::string(stem);
  return parts.size() < 2 || is_generic(parts[parts.size() - 2])
             ? ""
             : std::string(parts[parts.size() - 2]);
}

struct Vmm {
  std::string_view program;
  std::string_view name_flags;
  std::string_view socket_flags;  // without a name, the control socket is what people go by
};

constexpr auto kVmms = std::to_array<Vmm>({
    {"firecracker", "--id", "--api-sock"},
    {"cloud-hypervisor", "", "--api-socket"},
    {"crosvm", "--name", "-s --socket"},
});

// Proxmox knows its own VMs by their pid files. Only its build of QEMU has the flag -id.
std::optional<u32> proxmox_vmid(const Arguments& arguments) {
  for (const std::string_view file : values_of(arguments, "-pidfile")) {
    const size_t folder = file.rfind("/run/qemu-server/");
    if (folder != std::string_view::npos)
      return number_between(file.substr(folder), "/run/qemu-server/", ".pid");
  }
  const auto ids = values_of(arguments, "-id");
  return ids.empty() ? std::nullopt : number_between(ids.back(), "", "");
}

// None of these is in every installation, nor is libvirt's file always within reach.
bool has_mark_of_kubevirt(std::string_view argument) {
  return contains(argument, "/run/kubevirt-private/") ||
         contains(argument, "manufacturer=KubeVirt");
}

// The jailer runs a file of any name, and always adds these two flags.
std::string firecracker_id(const Arguments& arguments) {
  const auto ids = values_of(arguments, "--id");
  const bool is_jailed = !values_of(arguments, "--start-time-us").empty();
  return !ids.empty() && (is_jailed || split(arguments[0], '/').back().starts_with("firecracker"))
             ? std::string(ids.back())
             : "";
}

}  // namespace

std::string guest_name(const Arguments& arguments) {
  if (arguments.empty()) return "";
  const std::string_view program = split(arguments[0], '/').back();
  for (const Vmm& vmm : kVmms) {
    if (!program.starts_with(vmm.program)) continue;
    if (const auto names = values_of(arguments, vmm.name_flags); !names.empty())
      return std::string(names.back());
    const auto sockets = values_of(arguments, vmm.socket_flags);
    return sockets.empty() ? "" : name_in_socket_path(sockets.back());
  }
  // QEMU goes under many program names, and kvmtool has the same flag.
  std::string name;
  for (const std::string_view option : values_of(arguments, "-name --name")) {
    if (std::string given = name_in_qemu_option(option); !given.empty()) name = given;
  }
  return name;
}

// QEMU's -uuid or "-smbios type=1,uuid=...", Cloud Hypervisor's "--platform uuid=...", or the id
// that a Firecracker VM was given.
std::string guest_uuid(const Arguments& arguments) {
  constexpr std::string_view kLabel = "uuid=";
  std::vector<std::string_view> candidates = values_of(arguments, "--id");
  for (const std::string_view option : values_of(arguments, "-smbios --smbios --platform")) {
    for (const std::string_view part : split(option, ',')) {
      if (part.starts_with(kLabel)) candidates.push_back(part.substr(kLabel.size()));
    }
  }
  std::ranges::copy(values_of(arguments, "-uuid --uuid"), std::back_inserter(candidates));
  std::erase_if(candidates, [](std::string_view text) { return !is_uuid(text); });
  std::string uuid(candidates.empty() ? "" : candidates.back());
  std::ranges::transform(uuid, uuid.begin(),
                         [](u8 letter) { return static_cast<char>(std::tolower(letter)); });
  return uuid;
}

PlatformName platform_name(const Arguments& arguments, const std::optional<DomainStatus>& status) {
  // Nova allows 255 characters, and the others less.
  constexpr size_t kLongest = 1024;
  if (status && !status->instance_name.empty())
    return {"openstack", status->instance_name.substr(0, kLongest),
            status->project.substr(0, kLongest)};
  const std::string name = guest_name(arguments);
  // KubeVirt names the domain NAMESPACE_NAME, and neither part can have an underscore.
  if (const size_t joint = name.find('_');
      joint != std::string::npos &&
      ((status && status->is_of_kubevirt) || std::ranges::any_of(arguments, has_mark_of_kubevirt)))
    return {"kubevirt", name.substr(joint + 1), name.substr(0, joint)};
  if (status) return {"libvirt", name};
  if (const auto vmid = proxmox_vmid(arguments)) return {"proxmox", std::to_string(*vmid)};
  if (std::string id = firecracker_id(arguments); !id.empty())
    return {"firecracker", std::move(id)};
  return {};
}

}  // namespace kvmscope
