// What /proc and debugfs say about processes and their VMs. A process can end at any moment, so
// these functions return an empty value instead of failing. A `root` is a folder that stands in for
// /, which lets the tests supply a made-up host.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/bytes.hpp"

namespace kvmscope {

// The text of /proc/PID/NAME.
std::string proc_file(u32 pid, std::string_view name, const std::string& root = "");
// In clock ticks since boot. Pids are reused, but a pid and a start time together name one process.
// Returns nothing if the process has ended.
std::optional<u64> process_start_time(u32 pid, const std::string& root = "");
struct ThreadStatus {
  std::string comm;
  u64 start_time = 0;  // as above
  u64 born_from = 0;   // on the monotonic clock, and up to a tick too early
  char state = 0;      // such as R, S or D
  u16 cpu = 0;         // on which it last ran
};
std::optional<ThreadStatus> thread_status(u32 thread);
// 0 if there is no such thread.
u32 process_of(u32 thread);
bool thread_exists(u32 thread);
// Whether the process has that id in any of its PID namespaces.
bool is_pid_of(u64 id, u32 pid);
std::vector<u32> all_processes();
std::vector<u32> threads_of(u32 pid);
std::string comm_of(u32 thread, const std::string& root = "");
// How much of the private memory of the thread's process is in swap. Returns nothing once the
// thread has ended.
std::optional<u64> swapped_bytes(u32 thread);
// The first and the end address of each writable mapping that is large enough for a guest.
std::vector<std::pair<u64, u64>> large_mappings_of(u32 pid);
// Before Linux 6.4 a vhost worker is a kernel thread, and no part of its VM's process. This maps
// each of those to the thread that it works for.
std::map<u32, u32> vhost_kernel_threads();

// Whether the process holds a KVM descriptor for a VM or a vCPU.
bool has_vm(u32 pid, const std::string& root = "");
size_t vcpu_count(u32 pid, const std::string& root = "");
// Maps each VM's pid to a map from thread id to vCPU id, which is empty if the kernel does not
// tell. Returns nothing without debugfs.
std::optional<std::map<u32, std::map<u32, u32>>> vms_in_debugfs();
// The pids of the VMs for which debugfs has counted an exit for a halt. Only x86 has that count,
// and only there does it prove that halts go on causing exits.
std::set<u32> vms_that_have_halted();
// Reads every process's descriptors, which is slow on a large host.
std::vector<u32> search_for_vms(const std::string& root = "");
// From debugfs, which is quick but can miss an old VM, or else by that search.
std::vector<u32> running_vms();
// Empty if its command line gives none.
std::string guest_name_of(u32 pid, const std::string& root = "");

}  // namespace kvmscope
