// One hierarchy of cgroups, with the paths that the host has for them. A container sees only its
// own part of it, and /proc gives it paths such as /../../web.scope. Kubernetes has no field that
// turns this off, short of `privileged`. So the host's mount is reached through its first process.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/bytes.hpp"

namespace kvmscope {

class CgroupTree {
 public:
  enum class Version : u8 { v1_cpu, v2 };

  explicit CgroupTree(Version version);

  bool is_mounted() const { return !mount_.empty(); }
  // Empty if there is no such file.
  std::string file(const std::string& cgroup, std::string_view name) const;
  // Empty if the thread has ended, or its cgroup is out of reach.
  std::string cgroup_of(u32 thread) const;
  // The threads of each cgroup that has any.
  std::map<std::string, std::vector<u32>> members() const;

 private:
  std::string find_mount(const std::string& process, const std::string& root) const;
  bool is_whole(const std::string& mount) const;

  Version version_;
  std::string mount_;
  std::string namespace_root_;  // what /proc's paths start from; empty for /
};

}  // namespace kvmscope
