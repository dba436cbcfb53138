#include "host/vms/vcpu_threads.hpp"

#include <linux/futex.h>
#include <linux/kvm.h>
#include <sys/syscall.h>

#include <algorithm>

#include "base/clocks.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "host/vms/processes.hpp"
#include "model/vcpu_name.hpp"

namespace kvmscope {
namespace {

// The number of the system call in which the thread sleeps, and then its arguments. Empty if it
// runs.
std::vector<u64> call_of(u32 thread) {
  const std::string text = proc_file(thread, "syscall");
  const auto words = split_words(text);
  std::vector<u64> call;
  for (const std::string_view word : std::span(words).first(words.size() > 3 ? 4 : 0))
    call.push_back(parse_number(word).value_or(0));
  return call;
}

bool is_kvm_run(const std::vector<u64>& call) {
  return !call.empty() && call[0] == SYS_ioctl && call[2] == KVM_RUN;
}

// A VMM parks a vCPU on a condition. A contended lock has the value 2 in glibc and in Rust, and
// unlike glibc's conditions it names no clock.
bool is_parked(const std::vector<u64>& call) {
  return call[0] == SYS_futex && ((call[2] & FUTEX_CLOCK_REALTIME) != 0 || call[3] != 2);
}

std::optional<Sleep> sleep_of(u32 thread, const Cgroups& cgroups) {
  const std::vector<u64> call = call_of(thread);
  const auto status = thread_status(thread);
  if (!status) return std::nullopt;
  if (status->state == 'R') return Sleep::none;
  // A frozen thread looks like one that sleeps in its call, or with cgroup v1 like a blocked one.
  if (status->state == 'T' || status->state == 't' || cgroups.is_frozen(thread))
    return Sleep::stopped;
  if (status->state == 'D') return Sleep::blocked;
  if (call.empty()) return std::nullopt;
  return is_kvm_run(call) ? Sleep::halted : is_parked(call) ? Sleep::stopped : Sleep::in_vmm;
}

}  // namespace

std::optional<u32> vcpu_run_by(u32 thread) {
  const std::vector<u64> call = call_of(thread);
  if (!is_kvm_run(call)) return vcpu_in_thread_name(comm_of(thread));
  return number_between(read_link(fmt::format("/proc/{}/fd/{}", thread, call[1])),
                        "anon_inode:kvm-vcpu:", "");
}

// A VMM also parks the vCPUs that are offline, and the idle ones if it does their halting itself.
std::vector<std::optional<NotedSleep>> sleeps_of(const std::vector<u32>& threads,
                                                 const Cgroups& cgroups) {
  std::vector<std::optional<NotedSleep>> sleeps;
  for (const u32 thread : threads) {
    const auto kind = sleep_of(thread, cgroups);
    sleeps.push_back(kind ? std::optional(NotedSleep{*kind, monotonic_now()}) : std::nullopt);
  }
  const auto is_stopped = [](const auto& sleep) { return sleep && sleep->kind == Sleep::stopped; };
  if (std::ranges::all_of(sleeps, is_stopped)) return sleeps;
  for (std::optional<NotedSleep>& sleep : sleeps) {
    if (is_stopped(sleep)) sleep->kind = Sleep::halted;
  }
  return sleeps;
}

}  // namespace kvmscope
