// What the eBPF collector needs of a host. It loads nothing, so the kernel's verifier may still
// refuse.
#include <linux/capability.h>

#include <cstring>

#include "base/file.hpp"
#include "base/text.hpp"
#include "host/doctor/checks.hpp"
#include "host/machine/container.hpp"
#include "host/tracing/tracefs.hpp"
#include "version.hpp"

namespace kvmscope {

Check check_ebpf(const std::string& root) {
  const auto lacks = [](std::string what, std::string message, std::string fix) {
    return Check{"ebpf",
                 Check::Status::warning,
                 std::move(message),
                 std::move(fix),
                 {{"missing", std::move(what)}}};
  };
  if (std::string_view(KVMSCOPE_HAS_BPF) != "yes") {
    return lacks("build", "this build of kvmscope has no eBPF",
                 "Build it on x86-64 or arm64, with clang and libbpf installed.");
  }
  const auto release = read_setting(root + "/proc/sys/kernel/osrelease");
  if (release && !is_release_at_least(*release, "6.1"))
    return lacks("kernel", "the eBPF collector needs Linux 6.1 or later", "Use a newer kernel.");
  if (!exists(root + "/sys/kernel/btf/vmlinux")) {
    return lacks("btf", "the kernel has no BTF, which the eBPF collector needs",
                 "Use a kernel that was built with CONFIG_DEBUG_INFO_BTF.");
  }
  if (exists(root + "/sys/module/kvm/initstate") && !exists(root + "/sys/kernel/btf/kvm")) {
    return lacks("btf", "the kvm module has no BTF, which the eBPF collector needs",
                 "Use a kernel that was built with CONFIG_DEBUG_INFO_BTF_MODULES.");
  }
  if (contains(read_setting(root + "/sys/kernel/security/lockdown").value_or(""),
               "[confidentiality]")) {
    return lacks("lockdown", "kernel lockdown forbids eBPF programs to read the kernel",
                 "Boot with lockdown=integrity.");
  }
  // CAP_BPF and CAP_PERFMON are not enough to use a module's BTF. On Debian's kernels, they are not
  // enough to open a tracepoint either.
  if (!has_capability(CAP_SYS_ADMIN, root))
    return lacks("capability", "the eBPF collector needs CAP_SYS_ADMIN",
                 "Run as root, or with sudo. A container needs --cap-add SYS_ADMIN.");
  if (!in_initial_pid_namespace(root)) {
    return lacks("pid_namespace", "the eBPF collector cannot name VMs inside a PID namespace",
                 std::string(kHostPidAdvice) + ".");
  }
  return {
      "ebpf", Check::Status::ok, "top --collector bpf has what it needs", "", {{"missing", {}}}};
}

}  // namespace kvmscope
