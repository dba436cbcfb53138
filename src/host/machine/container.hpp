// What kvmscope needs of a container that it runs in. Each message names both the flag of podman
// and docker, and the field of a Kubernetes pod.
#pragma once

#include <optional>
#include <string>

namespace kvmscope {

constexpr std::string_view kHostPidAdvice = "A container needs --pid=host, and a pod hostPID: true";
constexpr std::string_view kTracefsAdvice =
    "A container needs -v /sys/kernel/tracing:/sys/kernel/tracing, and a pod a hostPath volume "
    "that is mounted there, and not readOnly";
constexpr std::string_view kConfinementAdvice =
    "A container needs --security-opt apparmor=unconfined or label=type:spc_t, and a pod "
    "securityContext.appArmorProfile or seLinuxOptions";

// `capability` is one of the kernel's CAP_ numbers, and `root` a folder that stands in for /.
bool has_capability(int capability, const std::string& root = "");

struct Obstacle {
  std::string cause;
  std::string advice;

  std::string message() const { return cause + ". " + advice; }
};
// Why root cannot look at the host's processes and cgroups. Nothing if it can, and for any other
// user, who is not expected to.
std::optional<Obstacle> what_hides_the_host();

}  // namespace kvmscope
