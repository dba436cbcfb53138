#include "host/machine/machine.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include <array>

#include "base/file.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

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

}  // namespace kvmscope
