#include "host/vms/processes.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include "base/clocks.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "host/vms/guest_name.hpp"

namespace kvmscope {
namespace {

// The words of a stat file, counted from after the name.
enum StatWord { kState = 0, kThreadCount = 17, kStartTime = 19, kLastCpu = 36 };

u64 tick() { return kSecond / static_cast<u64>(sysconf(_SC_CLK_TCK)); }

// In ticks since the host's boot, whatever our time namespace adds. It is never late.
std::optional<u64> start_time_in(const std::vector<std::string_view>& words) {
  const auto ticks = words.size() > kStartTime ? parse_number(words[kStartTime]) : std::nullopt;
  if (!ticks) return std::nullopt;
  return static_cast<u64>(
             std::max<i64>(static_cast<i64>(*ticks * tick() - boot_clock_offset()), 0)) /
         tick();
}

std::vector<u32> numbers_in(const std::string& directory) {
  std::vector<u32> numbers;
  for (const std::string& name : list_directory(directory)) {
    if (const auto number = parse_number(name)) numbers.push_back(static_cast<u32>(*number));
  }
  return numbers;
}

size_t count_descriptors(u32 pid, const std::string& root, std::string_view prefix) {
  const std::string directory = fmt::format("{}/proc/{}/fd/", root, pid);
  const auto names = list_directory(directory);
  return static_cast<size_t>(std::count_if(
      names.begin(), names.end(),
      [&](const std::string& name) { return read_link(directory + name).starts_with(prefix); }));
}

constexpr const char* kKvmDebugfs = "/sys/kernel/debug/kvm";

// Each VM's pid, and its folder. That is called CREATOR-FD, where the creator is a thread.
std::vector<std::pair<u32, std::string>> debugfs_folders() {
  std::vector<std::pair<u32, std::string>> folders;
  for (const std::string& vm : list_directory(kKvmDebugfs)) {
    const auto creator = parse_number(split(vm, '-')[0]);
    if (const u32 pid = creator ? process_of(static_cast<u32>(*creator)) : 0; pid != 0)
      folders.emplace_back(pid, fmt::format("{}/{}", kKvmDebugfs, vm));
  }
  return folders;
}

}  // namespace

std::string proc_file(u32 pid, std::string_view name, const std::string& root) {
  return try_read_file(fmt::format("{}/proc/{}/{}", root, pid, name)).value_or("");
}

std::optional<u64> process_start_time(u32 pid, const std::string& root) {
  const std::string stat = proc_file(pid, "stat", root);
  const auto words = split_words(std::string_view(stat).substr(stat.rfind(')') + 1));
  if (words.size() <= kStartTime) return std::nullopt;
  // A main thread can be a zombie while the others run on.
  if (words[kState] == "Z" && words[kThreadCount] == "1") return std::nullopt;
  return start_time_in(words);
}

std::optional<ThreadStatus> thread_status(u32 thread) {
  const std::string stat = proc_file(thread, fmt::format("task/{}/stat", thread));
  const size_t name = stat.find('(') + 1;
  const size_t name_end = stat.rfind(')');
  const auto words = split_words(std::string_view(stat).substr(name_end + 1));
  const auto ticks = start_time_in(words);
  if (!ticks || words.size() <= kLastCpu) return std::nullopt;
  // The ticks count the time in suspension too. The clocks are read in the order that errs early.
  const u64 monotonic = monotonic_now();
  const u64 since_boot = boot_clock_now();
  const u64 age = since_boot - std::min(since_boot, *ticks * tick());
  return ThreadStatus{stat.substr(name, name_end - name), *ticks,
                      monotonic - std::min(monotonic, age), words[kState].front(),
                      static_cast<u16>(parse_number(words[kLastCpu]).value_or(0))};
}

u32 process_of(u32 thread) {
  return static_cast<u32>(labelled_number(proc_file(thread, "status"), "Tgid").value_or(0));
}

bool thread_exists(u32 thread) {
  return sched_getscheduler(static_cast<pid_t>(thread)) >= 0 || errno != ESRCH;
}

bool is_pid_of(u64 id, u32 pid) {
  if (id == pid) return true;
  const std::string status = proc_file(pid, "status");
  return std::ranges::any_of(split(status, '\n'), [id](std::string_view line) {
    return line.starts_with("NSpid:") &&
           std::ranges::count(split_words(line), std::to_string(id)) > 0;
  });
}

std::vector<u32> all_processes() { return numbers_in("/proc"); }

std::vector<u32> threads_of(u32 pid) { return numbers_in(fmt::format("/proc/{}/task", pid)); }

std::string comm_of(u32 thread, const std::string& root) {
  std::string comm = proc_file(thread, "comm", root);
  if (comm.ends_with('\n')) comm.pop_back();
  return comm;
}

std::optional<u64> swapped_bytes(u32 thread) {
  const auto size = labelled_number(proc_file(thread, "status"), "VmSwap");
  return size ? std::optional(*size * kKiB) : std::nullopt;
}

// A line begins "7f1c00000000-7f1c10000000 rw-p". A thread's stack has 8 MiB.
std::vector<std::pair<u64, u64>> large_mappings_of(u32 pid) {
  constexpr u64 kLeastSize = 16 << 20;
  std::vector<std::pair<u64, u64>> mappings;
  const std::string maps = proc_file(pid, "maps");
  for (const std::string_view line : split(maps, '\n')) {
    const auto words = split_words(line);
    if (words.size() < 2 || !words[1].starts_with("rw")) continue;
    const auto ends = split(words[0], '-');
    const u64 start = parse_number(ends.front(), 16).value_or(0);
    const u64 end = parse_number(ends.back(), 16).value_or(0);
    if (end >= start + kLeastSize) mappings.emplace_back(start, end);
  }
  return mappings;
}

std::map<u32, u32> vhost_kernel_threads() {
  constexpr u32 kParentOfKernelThreads = 2;
  constexpr std::string_view kPrefix = "vhost-";
  // Not every kernel lists a thread's children.
  const std::string children = proc_file(kParentOfKernelThreads, "task/2/children");
  std::vector<u32> candidates = children.empty() ? all_processes() : std::vector<u32>();
  for (const std::string_view child : split_words(children))
    candidates.push_back(static_cast<u32>(parse_number(child).value_or(0)));
  std::map<u32, u32> workers;
  for (const u32 id : candidates) {
    const std::string comm = comm_of(id);
    const auto owner =
        comm.starts_with(kPrefix) ? parse_number(comm.substr(kPrefix.size())) : std::nullopt;
    if (owner && labelled_number(proc_file(id, "status"), "PPid") == kParentOfKernelThreads)
      workers[id] = static_cast<u32>(*owner);
  }
  return workers;
}

bool has_vm(u32 pid, const std::string& root) {
  return count_descriptors(pid, root, "anon_inode:kvm-v") > 0;  // -vm or -vcpu
}

size_t vcpu_count(u32 pid, const std::string& root) {
  return count_descriptors(pid, root, "anon_inode:kvm-vcpu:");
}

std::optional<std::map<u32, std::map<u32, u32>>> vms_in_debugfs() {
  if (access(kKvmDebugfs, R_OK) != 0) return std::nullopt;
  std::map<u32, std::map<u32, u32>> vms;
  for (const auto& [pid, folder] : debugfs_folders()) {
    std::map<u32, u32>& vcpus = vms[pid];
    for (const std::string& name : list_directory(folder)) {
      const auto vcpu = number_between(name, "vcpu", "");
      const u64 thread =
          vcpu ? number_in_file(fmt::format("{}/{}/pid", folder, name)).value_or(0) : 0;
      if (thread != 0) vcpus[static_cast<u32>(thread)] = *vcpu;
    }
  }
  return vms;
}

std::set<u32> vms_that_have_halted() {
  std::set<u32> pids;
  for (const auto& [pid, folder] : debugfs_folders()) {
    if (number_in_file(folder + "/halt_exits").value_or(0) > 0) pids.insert(pid);
  }
  return pids;
}

std::vector<u32> search_for_vms(const std::string& root) {
  std::vector<u32> pids = numbers_in(root + "/proc");
  std::erase_if(pids, [&](u32 pid) { return !has_vm(pid, root); });
  return pids;
}

std::vector<u32> running_vms() {
  const auto listed = vms_in_debugfs();
  if (!listed) return search_for_vms();
  std::vector<u32> pids;
  for (const auto& [pid, vcpus] : *listed) pids.push_back(pid);
  return pids;
}

std::string guest_name_of(u32 pid, const std::string& root) {
  const std::string command_line = proc_file(pid, "cmdline", root);
  return guest_name(split(command_line, '\0'));
}

}  // namespace kvmscope
