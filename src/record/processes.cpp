#include "record/processes.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/file.hpp"
#include "base/text.hpp"

namespace kvmscope {
namespace {

std::string proc_file(u32 pid, std::string_view name) {
  return try_read_file(fmt::format("/proc/{}/{}", pid, name)).value_or("");
}

std::vector<u32> numbers_in(const std::string& directory) {
  std::vector<u32> numbers;
  for (const std::string& name : list_directory(directory)) {
    if (const auto number = parse_number(name)) numbers.push_back(static_cast<u32>(*number));
  }
  return numbers;
}

// "web", "guest=web,debug-threads=on" or "process=x,guest=web". ",," stands for a comma.
std::string name_in_qemu_option(std::string_view option) {
  std::vector<std::string> parts(1);
  for (size_t i = 0; i < option.size(); ++i) {
    if (option[i] == ',' && !option.substr(i).starts_with(",,")) {
      parts.emplace_back();
    } else {
      parts.back() += option[i];
      if (option[i] == ',') ++i;
    }
  }
  constexpr std::string_view kGuest = "guest=";
  for (const std::string& part : parts) {
    if (part.starts_with(kGuest)) return part.substr(kGuest.size());
  }
  return contains(parts[0], "=") ? "" : parts[0];
}

}  // namespace

std::optional<u64> process_start_time(u32 pid) {
  enum { kState = 0, kThreadCount = 17, kStartTime = 19 };  // counted from after the name
  const std::string stat = proc_file(pid, "stat");
  const auto words = split_words(std::string_view(stat).substr(stat.rfind(')') + 1));
  if (words.size() <= kStartTime) return std::nullopt;
  // A main thread can be a zombie while the others run on.
  if (words[kState] == "Z" && words[kThreadCount] == "1") return std::nullopt;
  return parse_number(words[kStartTime]);
}

u32 process_of(u32 thread) {
  return static_cast<u32>(labelled_number(proc_file(thread, "status"), "Tgid").value_or(0));
}

std::vector<u32> threads_of(u32 pid) { return numbers_in(fmt::format("/proc/{}/task", pid)); }

std::string comm_of(u32 thread) {
  std::string comm = proc_file(thread, "comm");
  if (comm.ends_with('\n')) comm.pop_back();
  return comm;
}

bool has_vm(u32 pid) {
  const std::string directory = fmt::format("/proc/{}/fd/", pid);
  const auto names = list_directory(directory);
  return std::any_of(names.begin(), names.end(), [&](const std::string& name) {
    return read_link(directory + name).starts_with("anon_inode:kvm-v");  // -vm or -vcpu
  });
}

std::optional<std::map<u32, std::map<u32, u32>>> vms_in_debugfs() {
  constexpr const char* kRoot = "/sys/kernel/debug/kvm";
  if (access(kRoot, R_OK) != 0) return std::nullopt;
  std::map<u32, std::map<u32, u32>> vms;
  // "CREATOR-FD/vcpuN/pid", where the creator is a thread.
  for (const std::string& vm : list_directory(kRoot)) {
    const auto creator = parse_number(split(vm, '-')[0]);
    const u32 pid = creator ? process_of(static_cast<u32>(*creator)) : 0;
    if (pid == 0) continue;
    std::map<u32, u32>& vcpus = vms[pid];
    for (const std::string& name : list_directory(fmt::format("{}/{}", kRoot, vm))) {
      const auto vcpu = name.starts_with("vcpu") ? parse_number(name.substr(4)) : std::nullopt;
      if (!vcpu) continue;
      const auto text = try_read_file(fmt::format("{}/{}/{}/pid", kRoot, vm, name));
      const u64 thread = parse_number(trim(text.value_or(""))).value_or(0);
      if (thread != 0) vcpus[static_cast<u32>(thread)] = static_cast<u32>(*vcpu);
    }
  }
  return vms;
}

std::vector<u32> search_for_vms() {
  std::vector<u32> pids = numbers_in("/proc");
  std::erase_if(pids, [](u32 pid) { return !has_vm(pid); });
  return pids;
}

std::string guest_name(const std::vector<std::string_view>& arguments) {
  std::string name;
  for (size_t i = 1; i + 1 < arguments.size(); ++i) {
    if (arguments[i] != "-name" && arguments[i] != "--name") continue;
    if (std::string given = name_in_qemu_option(arguments[i + 1]); !given.empty()) name = given;
  }
  return name;
}

std::string guest_name_of(u32 pid) {
  const std::string command_line = proc_file(pid, "cmdline");
  return guest_name(split(command_line, '\0'));
}

}  // namespace kvmscope
