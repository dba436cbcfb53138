#include "host/monitor/libvirt.hpp"

#include <unistd.h>

#include "base/text.hpp"
#include "host/monitor/subprocess.hpp"
#include "host/vms/guest_name.hpp"
#include "host/vms/processes.hpp"

namespace kvmscope {
namespace {

// Any process can put a domain's name on its command line, so libvirt's own file must agree.
// virsh would take a name that is a number for a domain's id, and so it gets the UUID.
std::string domain_of(u32 pid) {
  const std::string command_line = proc_file(pid, "cmdline");
  const auto arguments = split(command_line, '\0');
  // libvirt allows no slash in a name, and one would lead to a file of the process's own choice.
  const std::string name = guest_name(arguments);
  const auto pid_file = name.empty() || contains(name, "/")
                            ? std::nullopt
                            : try_read_file(fmt::format("/run/libvirt/qemu/{}.pid", name));
  if (pid_file && parse_number(trim(*pid_file)) == pid) {
    const auto flag = std::ranges::find(arguments, "-uuid");
    if (arguments.end() - flag > 1) return std::string(flag[1]);
  }
  fail("it is no QEMU domain of qemu:///system");
}

}  // namespace

void check_virsh() {
  const char* path = getenv("PATH");
  for (const std::string_view folder : split(path != nullptr ? path : "/bin:/usr/bin", ':')) {
    if (access(fmt::format("{}/virsh", folder).c_str(), X_OK) == 0) return;
  }
  fail("--devices libvirt needs virsh, which is not on the PATH. Install libvirt-clients");
}

MonitorAnswer ask_libvirt(u32 pid, const std::vector<std::string>& commands,
                          const Patience& patience) {
  const std::string domain = domain_of(pid);
  MonitorAnswer answer{pid, {}};
  for (const std::string& command : commands) {
    Subprocess virsh("virsh", {"virsh", "--connect", "qemu:///system", "qemu-monitor-command",
                               "--domain", domain, "--hmp", "--cmd", command});
    answer.outputs.push_back(virsh.answer(patience, "libvirt"));
  }
  return answer;
}

}  // namespace kvmscope
