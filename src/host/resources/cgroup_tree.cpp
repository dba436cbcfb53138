#include "host/resources/cgroup_tree.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/file.hpp"
#include "base/text.hpp"
#include "host/tracing/tracefs.hpp"

namespace kvmscope {

CgroupTree::CgroupTree(Version version) : version_(version), mount_(find_mount("self", "")) {
  const std::string own_mount = mount_;
  if (!is_whole(mount_)) mount_ = find_mount("1", "/proc/1/root");
  if (!is_whole(mount_)) {
    mount_ = own_mount;
    return;
  }
  // The number is fixed. A kernel before 4.6 has no link.
  const std::string link = read_link("/proc/self/ns/cgroup");
  if (link.empty() || link == "cgroup:[4026531835]") return;
  // Nothing tells where a namespace begins, so we look for ourselves.
  const auto self = static_cast<u32>(getpid());
  std::string inner = cgroup_of(self);
  if (inner == "/") inner.clear();
  for (const auto& [cgroup, threads] : members()) {
    if (std::ranges::count(threads, self) > 0 && cgroup.ends_with(inner))
      namespace_root_ = cgroup.substr(0, cgroup.size() - inner.size());
  }
}

std::string CgroupTree::find_mount(const std::string& process, const std::string& root) const {
  for (const std::string& mount :
       mounts_of(version_ == Version::v2 ? "cgroup2" : "cgroup", "", process)) {
    const char* sign = version_ == Version::v2 ? "/cgroup.procs" : "/cpu.shares";
    if (access((root + mount + sign).c_str(), F_OK) == 0) return root + mount;
  }
  return "";
}

// Only the top of version 1 has the first file, and only that of version 2 lacks the second.
bool CgroupTree::is_whole(const std::string& mount) const {
  return !mount.empty() &&
         (version_ == Version::v1_cpu ? access((mount + "/release_agent").c_str(), F_OK) == 0
                                      : access((mount + "/cgroup.events").c_str(), F_OK) != 0);
}

std::string CgroupTree::file(const std::string& cgroup, std::string_view name) const {
  if (mount_.empty() || cgroup.empty()) return "";
  return try_read_file(fmt::format("{}{}/{}", mount_, cgroup, name)).value_or("");
}

// A line of /proc/PID/cgroup is "0::PATH" in version 2, and "3:cpu,cpuacct:PATH" in version 1.
std::string CgroupTree::cgroup_of(u32 thread) const {
  const std::string text =
      try_read_file(fmt::format("/proc/{0}/task/{0}/cgroup", thread)).value_or("");
  for (const std::string_view line : split(text, '\n')) {
    const auto parts = split(line, ':');
    if (parts.size() < 3 ||
        !(version_ == Version::v2 ? parts[1].empty()
                                  : std::ranges::count(split(parts[1], ','), "cpu") > 0))
      continue;
    const std::string path(line.substr(parts[0].size() + parts[1].size() + 2));
    if (namespace_root_.empty()) return path.starts_with("/..") ? "" : path;
    std::string whole = std::filesystem::path(namespace_root_ + path).lexically_normal();
    if (whole.size() > 1 && whole.ends_with('/')) whole.pop_back();
    return whole;
  }
  return "";
}

std::map<std::string, std::vector<u32>> CgroupTree::members() const {
  std::map<std::string, std::vector<u32>> members;
  for (std::vector<std::string> left(mount_.empty() ? 0 : 1, "/"); !left.empty();) {
    const std::string cgroup = std::move(left.back());
    left.pop_back();
    const std::string threads = file(cgroup, version_ == Version::v2 ? "cgroup.threads" : "tasks");
    for (const std::string_view word : split_words(threads))
      members[cgroup].push_back(static_cast<u32>(parse_number(word).value_or(0)));
    std::error_code error;
    for (std::filesystem::directory_iterator entry(mount_ + cgroup, error), end; entry != end;
         entry.increment(error)) {
      if (entry->is_directory(error))
        left.push_back(std::filesystem::path(cgroup) / entry->path().filename());
    }
  }
  return members;
}

}  // namespace kvmscope
