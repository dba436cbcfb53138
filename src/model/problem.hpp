// What a vCPU can lose its time to. docs/why.md explains each, and its culprit.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "base/bytes.hpp"

namespace kvmscope {

// Several share a name, where one problem has causes that need different cures.
enum class Problem : u8 {
  none,         // the time was run, idle or unknown
  unexplained,  // it was lost, and the trace cannot show to what
  cpu_contention,
  cpu_quota,
  cpu_withheld,
  host_interrupts,
  disk_slow,
  disk_contention,
  disk_limit,
  vmm_throttle,
  memory_limit,
  swap,
  remapped,
  ksm,
  compaction,
  khugepaged,
  numa_balancing,
  balloon,
  dirty_logging,
  first_touch,
  vmm_busy,
  vmm_wait,
  paused,
  snapshot,
  migration,
  auto_converge,
  exits,
  nesting,
  shadow_paging,
  split_lock,
};

struct ProblemNames {
  std::string_view name;
  std::string_view resource;
  std::string_view culprit{};  // where that is always the same
};
inline constexpr auto kProblemNames = std::to_array<ProblemNames>({
    {"", ""},
    {"", ""},
    {"cpu_contention", "cpu"},
    {"cpu_quota", "cpu"},
    {"cpu_withheld", "cpu"},
    {"host_interrupts", "cpu"},
    {"disk_slow", "disk"},
    {"disk_contention", "disk"},
    {"disk_limit", "disk"},
    {"disk_limit", "disk"},
    {"memory_limit", "memory"},
    {"swap", "memory"},
    {"remapped", "memory"},
    {"remapped", "memory", "KSM"},
    {"remapped", "memory", "compaction"},
    {"remapped", "memory", "khugepaged"},
    {"remapped", "memory", "NUMA balancing"},
    {"remapped", "memory", "the balloon"},
    {"remapped", "memory", "dirty logging"},
    {"first_touch", "memory"},
    {"vmm_busy", "vmm"},
    {"vmm_wait", "vmm"},
    {"paused", "vmm"},
    {"paused", "vmm"},
    {"migration", "vmm"},
    {"migration", "vmm", "auto-converge"},
    {"exits", "guest"},
    {"exits", "guest", "nesting"},
    {"exits", "guest", "shadow paging"},
    {"split_lock", "guest"},
});
static_assert(kProblemNames.size() == static_cast<size_t>(Problem::split_lock) + 1);

constexpr std::string_view name_of(Problem problem) {
  return kProblemNames[static_cast<u8>(problem)].name;
}
// For a label or a column, which cannot be null.
constexpr std::string_view word_for(Problem problem) {
  return problem == Problem::unexplained ? "unexplained" : name_of(problem);
}
// The first that has this word. One that a later kvmscope has added is unexplained.
constexpr Problem problem_with_word(std::string_view word) {
  for (size_t number = 0; number < kProblemNames.size(); ++number) {
    if (word_for(static_cast<Problem>(number)) == word) return static_cast<Problem>(number);
  }
  return Problem::unexplained;
}
// One for each word.
inline std::vector<Problem> problems_with_own_words() {
  std::vector<Problem> problems;
  for (size_t number = 1; number < kProblemNames.size(); ++number) {
    const auto problem = static_cast<Problem>(number);
    if (problem_with_word(word_for(problem)) == problem) problems.push_back(problem);
  }
  return problems;
}
constexpr std::string_view resource_of(Problem problem) {
  return kProblemNames[static_cast<u8>(problem)].resource;
}
constexpr std::string_view culprit_of(Problem problem) {
  return kProblemNames[static_cast<u8>(problem)].culprit;
}

}  // namespace kvmscope
