// How much a recording may put on a disk. A full disk can pause the very VM that is being looked
// at, so a reserve stays free: 5% of the disk, or 1 GiB if that is less. A disk that is nearly full
// at the start keeps half of what it had.
#pragma once

#include <sys/statvfs.h>

#include <algorithm>

#include "base/file.hpp"
#include "base/units.hpp"

namespace kvmscope {

class DiskRoom {
 public:
  // For the disk that holds `file`, which must outlive this.
  explicit DiskRoom(const File& file) : file_(file) {
    if (const auto disk = look())
      reserve_ = std::min({disk->size / 20, 1024 * u64{kMiB}, disk->free / 2});
  }

  u64 reserve() const { return reserve_; }
  // What is free beyond the reserve. It is kNever for a pipe, or for memory.
  u64 spare() const {
    const auto disk = look();
    return disk ? disk->free - std::min(disk->free, reserve_) : kNever;
  }

 private:
  struct Disk {
    u64 size;
    u64 free;
  };

  std::optional<Disk> look() const {
    struct statvfs disk {};
    if (!file_.is_regular() || fstatvfs(file_.descriptor(), &disk) != 0 || disk.f_blocks == 0)
      return std::nullopt;
    return Disk{u64{disk.f_blocks} * disk.f_frsize, u64{disk.f_bavail} * disk.f_frsize};
  }

  const File& file_;
  u64 reserve_ = 0;
};

}  // namespace kvmscope
