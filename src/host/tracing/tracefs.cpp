#include "host/tracing/tracefs.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/file.hpp"
#include "base/text.hpp"
#include "host/machine/container.hpp"
#include "host/machine/machine.hpp"

namespace kvmscope {
namespace {

// A missing tracefs is reported and not mounted, since we change nothing on a host unasked.
std::string find_mount() {
  std::vector<std::string> candidates{"/sys/kernel/tracing"};
  for (const std::string& path : mounts_of("tracefs")) candidates.push_back(path);
  for (const std::string& path : mounts_of("debugfs")) candidates.push_back(path + "/tracing/");
  for (const std::string& path : candidates) {
    struct statfs status {};
    if (statfs(path.c_str(), &status) == 0 && status.f_type == TRACEFS_MAGIC) return path;
  }
  fail("tracefs is not mounted. {}. On the host, mount it{} with: {}", kTracefsAdvice,
       geteuid() == 0 ? "" : ", as root,", kMountCommand);
}

void check_lockdown() {
  if (contains(try_read_file("/sys/kernel/security/lockdown").value_or(""), "[confidentiality]")) {
    fail(
        "kernel lockdown is set to confidentiality, which forbids tracing even to root. Boot "
        "with lockdown=integrity, which allows it");
  }
}

}  // namespace

std::string find_usable_tracefs() {
  check_lockdown();
  std::string tracefs = find_mount();
  const std::string instances = tracefs + "/instances";
  if (faccessat(AT_FDCWD, instances.c_str(), W_OK, AT_EACCESS) != 0) {
    if (errno == EROFS) fail("{} is mounted read-only. {}", tracefs, kTracefsAdvice);
    if (errno == EACCES && geteuid() == 0)
      fail("even root may not trace through {}. {}", tracefs, kConfinementAdvice);
    if (errno == EACCES)
      fail("no permission to trace through {}. Run as root, or with sudo", tracefs);
    fail("cannot use {}: {}. It must be writable, and not emptied by kernel lockdown", instances,
         errno_text());
  }
  if (access((tracefs + "/events/kvm").c_str(), F_OK) != 0) {
    fail(
        "the kernel has no KVM tracepoints, since the kvm module is not loaded. Load it with: "
        "modprobe kvm_intel (or kvm_amd)");
  }
  // Without securityfs mounted, this is the only sign of lockdown.
  if (!try_read_file(tracefs + "/trace_clock") && errno == EPERM) {
    fail(
        "the kernel refuses access to tracefs, as it does under lockdown=confidentiality. Boot "
        "with lockdown=integrity");
  }
  return tracefs;
}

std::vector<std::string> mounts_of(std::string_view type, const std::string& root,
                                   const std::string& process) {
  std::vector<std::string> paths;
  const std::string mounts =
      try_read_file(fmt::format("{}/proc/{}/mounts", root, process)).value_or("");
  for (const std::string_view line : split(mounts, '\n')) {
    if (const auto words = split_words(line); words.size() >= 3 && words[2] == type)
      paths.emplace_back(words[1]);
  }
  return paths;
}

bool in_initial_pid_namespace(const std::string& root) {
  const std::string link = read_link(root + "/proc/self/ns/pid");
  // The number is fixed. A kernel without namespaces has no link, and only one set of ids.
  return link == "pid:[4026531836]" ||
         (link.empty() && access((root + "/proc/self").c_str(), F_OK) == 0);
}

bool triggers_stay_in_instances() { return is_release_at_least(running_kernel().release, "5.17"); }

// The fix, commit 07183aac4a68, came between two release candidates of 7.0. Debian's names for
// those have no third number, and Fedora's and the kernel's own have "rc".
bool can_copy_markers_safely(const std::string& release) {
  return is_release_at_least(release, "7.0.1") ||
         (release.starts_with("7.0.0") && !contains(release, "-rc") && !contains(release, ".rc"));
}

std::vector<std::string> available_events(const std::string& tracefs) {
  const auto text = try_read_file(tracefs + "/available_events");
  if (!text) fail("cannot list the events of {}: {}", tracefs, errno_text());
  const auto words = split_words(*text);
  return {words.begin(), words.end()};
}

}  // namespace kvmscope
