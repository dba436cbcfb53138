#include "host/machine/machine.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <array>
#include <mutex>
#include <tuple>

#include "base/file.hpp"
#include "base/text.hpp"
#include "host/vms/processes.hpp"

namespace kvmscope {
namespace {

// Those that change which exits there are, or what they cost.
constexpr auto kKvmParameters = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"kvm",
     "halt_poll_ns halt_poll_ns_grow halt_poll_ns_grow_start halt_poll_ns_shrink "
     "nx_huge_pages tdp_mmu"},
    {"kvm_intel", "enable_apicv enable_ipiv nested ept ple_gap"},
    {"kvm_amd", "avic nested npt pause_filter_count"},
    {"kvm_hv", "nested"},
});

std::string value_in_cpuinfo(std::string_view cpuinfo, std::string_view label) {
  for (const std::string_view line : split(cpuinfo, '\n')) {
    const size_t colon = line.find(':');
    if (colon != std::string_view::npos && trim(line.substr(0, colon)) == label)
      return std::string(trim(line.substr(colon + 1)));
  }
  return "";
}

// Only the start is read. On x86 the kernel may ask each CPU that it lists for its frequency.
std::string processor_name() {
  const File file(open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC), "/proc/cpuinfo");
  Buffer start(4 * kKiB);
  if (!file) return "";
  const std::string_view cpuinfo = as_text(Bytes(start).first(file.read(start)));
  for (const char* label : {"model name", "Model Name", "cpu", "uarch"}) {
    if (std::string name = value_in_cpuinfo(cpuinfo, label); !name.empty()) return name;
  }
  const std::string part = value_in_cpuinfo(cpuinfo, "CPU part");
  if (part.empty()) return "";
  return fmt::format("implementer {}, part {}", value_in_cpuinfo(cpuinfo, "CPU implementer"), part);
}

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

utsname running_kernel() {
  utsname kernel{};
  uname(&kernel);
  return kernel;
}

HostFacts host_facts() {
  HostFacts facts{running_kernel().nodename, processor_name(), {}};
  for (const auto& [module, names] : kKvmParameters) {
    for (const std::string_view name : split_words(names)) {
      if (const auto value =
              try_read_file(fmt::format("/sys/module/{}/parameters/{}", module, name)))
        facts.kvm_parameters[fmt::format("{}.{}", module, name)] = trim(*value);
    }
  }
  return facts;
}

u64 available_memory() {
  const std::string memory = try_read_file("/proc/meminfo").value_or("");
  return labelled_number(memory, "MemAvailable").value_or(kMiB) * kKiB;
}

std::optional<u64> address_space_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  return limit.rlim_cur;
}

VmFacts vm_facts_of(u32 pid) {
  constexpr std::string_view kReplaced = " (deleted)";  // as after an upgrade
  const std::string link = fmt::format("/proc/{}/exe", pid);
  std::string program = read_link(link);
  if (program.ends_with(kReplaced)) program.resize(program.size() - kReplaced.size());
  VmFacts facts{.uuid = guest_uuid_of(pid),
                .vmm = std::string(split(program, '/').back()),
                .vmm_version = "",
                .vcpus = static_cast<u32>(vcpu_count(pid)),
                .platform = platform_name_of(pid)};
  const bool may_be_qemu = contains(facts.vmm, "qemu") || contains(facts.vmm, "kvm");
  facts.vmm_version = may_be_qemu ? qemu_version(link) : version_in_file_name(facts.vmm);
  return facts;
}

}  // namespace kvmscope
