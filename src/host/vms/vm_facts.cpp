#include "host/vms/vm_facts.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <mutex>
#include <tuple>

#include "base/file.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "host/vms/guest_name.hpp"
#include "host/vms/processes.hpp"

namespace kvmscope {
namespace {

// The program is searched for what its --version prints. It is never run: any user can start a VM,
// and we are root.
std::string search_for_qemu_version(const File& program) {
  constexpr std::string_view kLabel = "QEMU emulator version ";
  constexpr size_t kLongest = 200;
  constexpr u64 kLargestProgram = 256 * kMiB;
  Buffer block(kMiB + kLongest);
  for (u64 offset = 0; offset < std::min(program.size(), kLargestProgram); offset += kMiB) {
    const std::string_view text = as_text(Bytes(block).first(program.read_at(offset, block)));
    if (const size_t at = text.find(kLabel); at < kMiB) {
      const std::string_view rest =
          until_nul(text.substr(at + kLabel.size(), kLongest - kLabel.size()));
      return std::string(trim(rest.substr(0, rest.find('\n'))));
    }
  }
  return "";
}

// A host runs many VMs of a few programs, so each is searched once.
std::string qemu_version(const std::string& path) {
  constexpr size_t kMostPrograms = 100;
  static std::map<std::tuple<u64, u64, i64>, std::string> versions;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const File program(open(path.c_str(), O_RDONLY | O_CLOEXEC), path);
  struct stat status {};
  if (fstat(program.descriptor(), &status) != 0) return "";
  if (versions.size() > kMostPrograms) versions.clear();
  const auto [entry, is_new] =
      versions.try_emplace({status.st_dev, status.st_ino, status.st_mtime});
  try {
    if (is_new) entry->second = search_for_qemu_version(program);
  } catch (const Error&) {
    // Its version stays unknown.
  }
  return entry->second;
}

// "1.7.0" from "firecracker-v1.7.0-x86_64", as its makers call the file.
std::string version_in_file_name(std::string_view name) {
  for (const std::string_view part : split(name, '-')) {
    if (part.starts_with('v') && contains(part, ".") &&
        part.find_first_not_of("0123456789.", 1) == std::string_view::npos)
      return std::string(part.substr(1));
  }
  return "";
}

}  // namespace

VmNames vm_names_of(u32 pid) {
  const std::string command_line = proc_file(pid, "cmdline");
  const auto arguments = split(command_line, '\0');
  const std::string name = guest_name(arguments);
  return {name, guest_uuid(arguments), platform_name(arguments, domain_status_of(pid, name))};
}

VmFacts vm_facts_of(u32 pid) {
  constexpr std::string_view kReplaced = " (deleted)";  // as after an upgrade
  const std::string link = fmt::format("/proc/{}/exe", pid);
  std::string program = read_link(link);
  if (program.ends_with(kReplaced)) program.resize(program.size() - kReplaced.size());
  const VmNames names = vm_names_of(pid);
  VmFacts facts{.uuid = names.uuid,
                .vmm = std::string(split(program, '/').back()),
                .vmm_version = "",
                .vcpus = static_cast<u32>(vcpu_count(pid)),
                .platform = names.platform};
  const bool may_be_qemu = contains(facts.vmm, "qemu") || contains(facts.vmm, "kvm");
  facts.vmm_version = may_be_qemu ? qemu_version(link) : version_in_file_name(facts.vmm);
  return facts;
}

}  // namespace kvmscope
