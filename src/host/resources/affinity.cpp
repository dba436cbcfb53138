#include "host/resources/affinity.hpp"

#include <sched.h>
#include <unistd.h>

#include <array>

#include "base/text.hpp"

namespace kvmscope {

Affinity affinity_of(const std::vector<u32>& threads) {
  // One cpu_set_t holds 1024 CPUs, and the kernel refuses a set that is smaller than its own.
  using Cpus = std::array<cpu_set_t, 8>;
  constexpr size_t kSize = sizeof(Cpus);
  Cpus any{};
  for (const u32 thread : threads) {
    Cpus own{};
    if (sched_getaffinity(static_cast<pid_t>(thread), kSize, own.data()) == 0)
      CPU_OR_S(kSize, any.data(), any.data(), own.data());
  }
  std::set<u16> all;
  for (size_t cpu = 0; cpu < kSize * 8; ++cpu) {
    if (CPU_ISSET_S(cpu, kSize, any.data())) all.insert(static_cast<u16>(cpu));
  }
  return {cpu_list(all), !all.empty() && std::ssize(all) < sysconf(_SC_NPROCESSORS_ONLN)};
}

}  // namespace kvmscope
