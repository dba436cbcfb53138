// What a vCPU can lose its time to. docs/why.md explains each, and its culprit.
#pragma once

#include <array>
#include <string_view>

#include "base/bytes.hpp"

namespace kvmscope {

enum class Problem : u8 {
  none,         // the time was run, idle or unknown
  unexplained,  // it was lost, and the trace cannot show to what
  cpu_contention,
  cpu_quota,
  cpu_withheld,
  host_interrupts,
  disk_slow,
  memory_limit,
  swap,
  remapped,
  first_touch,
  vmm_busy,
  vmm_wait,
  paused,
  exits,
};

struct ProblemNames {
  std::string_view name;
  std::string_view resource;
};
inline constexpr auto kProblemNames = std::to_array<ProblemNames>({
    {"", ""},
    {"", ""},
    {"cpu_contention", "cpu"},
    {"cpu_quota", "cpu"},
    {"cpu_withheld", "cpu"},
    {"host_interrupts", "cpu"},
    {"disk_slow", "disk"},
    {"memory_limit", "memory"},
    {"swap", "memory"},
    {"remapped", "memory"},
    {"first_touch", "memory"},
    {"vmm_busy", "vmm"},
    {"vmm_wait", "vmm"},
    {"paused", "vmm"},
    {"exits", "guest"},
});
constexpr std::string_view name_of(Problem problem) {
  return kProblemNames[static_cast<u8>(problem)].name;
}
constexpr std::string_view resource_of(Problem problem) {
  return kProblemNames[static_cast<u8>(problem)].resource;
}

}  // namespace kvmscope
