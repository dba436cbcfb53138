#include "host/doctor/checks.hpp"

#include <unistd.h>

#include "base/file.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "host/vms/processes.hpp"

namespace kvmscope {

std::optional<std::string> read_setting(const std::string& path) {
  const auto text = try_read_file(path);
  return text ? std::optional(std::string(trim(*text))) : std::nullopt;
}

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

bool cpu_has(const std::string& root, std::string_view flag) {
  const std::string text = try_read_file(root + "/proc/cpuinfo").value_or("");
  for (const std::string_view line : split(text, '\n')) {
    if (!line.starts_with("flags")) continue;
    const auto flags = split_words(line);
    return std::find(flags.begin(), flags.end(), flag) != flags.end();
  }
  return false;
}

Diagnosis diagnose(const std::string& root) {
  Diagnosis diagnosis;
  check_tracing(root, diagnosis.checks);
  check_kvm(root, diagnosis.checks);
  diagnosis.checks.push_back(check_ebpf(root));
  diagnosis.checks.push_back(check_intel_pt(root));
  std::vector<u32> pids = search_for_vms(root);
  std::sort(pids.begin(), pids.end());
  for (const u32 pid : pids)
    diagnosis.vms.push_back(
        {pid, guest_name_of(pid, root), comm_of(pid, root), vcpu_count(pid, root)});
  const std::string count = count_of(pids.size(), "VM") + " running";
  if (root.empty() && geteuid() != 0) {
    diagnosis.checks.push_back(
        {"vms", Check::Status::unknown, count + " as this user", "Run as root to see all."});
  } else {
    diagnosis.checks.push_back({"vms", Check::Status::ok, count});
  }
  return diagnosis;
}

}  // namespace kvmscope
