#include "host/machine/container.hpp"

#include <linux/capability.h>
#include <unistd.h>

#include <algorithm>

#include "base/file.hpp"
#include "base/text.hpp"
#include "host/tracing/tracefs.hpp"

namespace kvmscope {

bool has_capability(int capability, const std::string& root) {
  const std::string status = try_read_file(root + "/proc/self/status").value_or("");
  return std::ranges::any_of(split(status, '\n'), [capability](std::string_view line) {
    return line.starts_with("CapEff:") &&
           (parse_number(trim(line.substr(7)), 16).value_or(0) >> capability & 1) != 0;
  });
}

std::optional<Obstacle> what_hides_the_host() {
  if (!in_initial_pid_namespace())
    return Obstacle{"a PID namespace hides the host's processes", std::string(kHostPidAdvice)};
  if (geteuid() != 0) return std::nullopt;
  std::vector<std::string> missing;
  if (!has_capability(CAP_SYS_PTRACE)) missing.emplace_back("SYS_PTRACE");
  if (!has_capability(CAP_DAC_READ_SEARCH) && !has_capability(CAP_DAC_OVERRIDE))
    missing.emplace_back("DAC_READ_SEARCH");
  if (!missing.empty()) {
    return Obstacle{fmt::format("without CAP_{}, other processes' VMs and limits cannot be seen",
                                join(missing, " and CAP_")),
                    fmt::format("A container needs --cap-add {}, and a pod the same in "
                                "securityContext.capabilities.add",
                                join(missing, ","))};
  }
  if (read_link("/proc/1/root").empty() && errno == EACCES)
    return Obstacle{"AppArmor or SELinux hides the host's processes",
                    std::string(kConfinementAdvice)};
  return std::nullopt;
}

}  // namespace kvmscope
