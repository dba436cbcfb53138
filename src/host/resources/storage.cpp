#include "host/resources/storage.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/file.hpp"
#include "base/text.hpp"
#include "host/vms/processes.hpp"

namespace kvmscope {
namespace {

bool hides_its_requests(std::string_view file_system) {
  return std::ranges::any_of(
      std::array{"nfs", "cifs", "smb", "ceph", "fuse", "9p", "virtiofs", "lustre", "zfs"},
      [file_system](std::string_view start) { return file_system.starts_with(start); });
}

// An fdinfo file begins "pos: 0  flags: 02140002  mnt_id: 31". A log is open only for writing.
std::set<std::string> mounts_of_images(u32 pid) {
  std::set<std::string> mounts;
  const std::string folder = fmt::format("/proc/{}/fdinfo/", pid);
  for (const std::string& descriptor : list_directory(folder)) {
    const std::string info = try_read_file(folder + descriptor).value_or("");
    const auto words = split_words(info);
    if (words.size() >= 6 && (parse_number(words[3], 8).value_or(0) & O_ACCMODE) != O_WRONLY)
      mounts.emplace(words[5]);
  }
  return mounts;
}

}  // namespace

u32 device_number(std::string_view text) {
  const auto parts = split(trim(text), ':');
  if (parts.size() != 2) return 0;
  return static_cast<u32>(parse_number(parts[0]).value_or(0) << 20 |
                          parse_number(parts[1]).value_or(0));
}

std::map<u32, std::string> disk_names() {
  std::map<u32, std::string> names;
  for (const std::string& disk : list_directory("/sys/block")) {
    const std::string folder = "/sys/block/" + disk;
    if (const u32 number = device_number(try_read_file(folder + "/dev").value_or("")))
      names[number] = trim(try_read_file(folder + "/dm/name").value_or(disk));
  }
  return names;
}

// Below a heading, each line has a name, a type, a size, the part that is used, and a priority.
std::vector<std::string> swap_areas_in_use() {
  std::vector<std::string> areas;
  const std::string swaps = try_read_file("/proc/swaps").value_or("");
  for (const std::string_view line : split(swaps, '\n')) {
    const auto words = split_words(line);
    if (words.size() == 5 && parse_number(words[3]).value_or(0) > 0) areas.emplace_back(words[0]);
  }
  return areas;
}

// A line of mountinfo is "31 25 0:44 / /mnt/vms rw shared:7 - nfs4 filer:/vms rw".
std::vector<std::string> hidden_mounts_of(u32 pid) {
  const std::set<std::string> used = mounts_of_images(pid);
  std::vector<std::string> mounts;
  const std::string table = proc_file(pid, "mountinfo");
  for (const std::string_view line : split(table, '\n')) {
    const auto words = split_words(line);
    const auto dash = std::ranges::find(words, "-");
    if (dash - words.begin() >= 5 && words.end() - dash >= 2 &&
        used.contains(std::string(words[0])) && hides_its_requests(dash[1]))
      mounts.push_back(fmt::format("{} ({})", words[4], dash[1]));
  }
  return mounts;
}

}  // namespace kvmscope
