#include "record/output/destination.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "base/clocks.hpp"
#include "base/output.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace kvmscope {
namespace {

void give_to_sudo_caller(const File& file) {
  const auto id = [](const char* name) {
    const char* text = getenv(name);
    return parse_number(text != nullptr ? text : "");
  };
  const auto user = id("SUDO_UID");
  const auto group = id("SUDO_GID");
  if (!user || !group || geteuid() != 0) return;
  // Some file systems have no owners. The file is private either way.
  std::ignore = fchown(file.descriptor(), static_cast<uid_t>(*user), static_cast<gid_t>(*group));
}

std::string link_to(const File& file) { return fmt::format("/proc/self/fd/{}", file.descriptor()); }

bool is_same_inode(const File& file, int folder, const std::string& name) {
  struct stat own {};
  struct stat named {};
  return fstat(file.descriptor(), &own) == 0 && fstatat(folder, name.c_str(), &named, 0) == 0 &&
         own.st_dev == named.st_dev && own.st_ino == named.st_ino;
}

// Only a regular file may be replaced. As root, renaming /dev/null to /dev/null.old would succeed.
void check_replaceable(const std::string& path) {
  if (path.empty()) fail_usage("a recording needs a file name; give one with -o");
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0 || S_ISREG(status.st_mode)) return;
  fail("cannot write {}: it is {}. Give a file's name with -o, or - for standard output", path,
       S_ISDIR(status.st_mode)   ? "a directory"
       : S_ISLNK(status.st_mode) ? "a symbolic link"
                                 : "a device or a pipe");
}

}  // namespace

Destination::Destination(std::string folder_path, File folder)
    : folder_path_(std::move(folder_path)), folder_(std::move(folder)) {}

Destination::Destination(const std::string& path)
    : folder_path_(path.substr(0, path.rfind('/') + 1)) {
  check_replaceable(path);
  folder_ = File(open((folder_path_ + ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), path);
  if (!folder_) fail("cannot write {}: {}. Give another path with -o", path, errno_text());
  if (!reserve(path.substr(folder_path_.size())))
    fail("another recorder is writing {}. Give a different name with -o", path);
}

Destination Destination::next_numbered() const {
  // The folder is opened anew, so that the new name's lock goes with the new object.
  Destination next(folder_path_,
                   File(openat(folder_.descriptor(), ".", O_RDONLY | O_CLOEXEC), path()));
  if (!next.folder_) fail("cannot write beside {}: {}", path(), errno_text());
  next.reserve_a_numbered(name_);
  return next;
}

// The reservation is a lock on the folder, at an offset that stands for the name. So it makes no
// file that a script could take for the finished recording, and it ends with the process. A folder
// can only be locked for reading, and the test is whether anyone else has done so too.
bool Destination::reserve(const std::string& name) {
  struct flock lock {};
  lock.l_start = static_cast<off_t>(std::hash<std::string>()(name) >> 2);
  lock.l_len = 1;
  lock.l_type = F_RDLCK;
  fcntl(folder_.descriptor(), F_OFD_SETLK, &lock);
  lock.l_type = F_WRLCK;
  if (fcntl(folder_.descriptor(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK) return false;
  name_ = name;
  earlier_ = stamp_of(name_);
  earlier_old_ = stamp_of(name_ + ".old");
  return true;
}

void Destination::reserve_a_numbered(const std::string& name) {
  for (u64 number = 1;; ++number) {
    const std::string numbered = fmt::format("{}.{}", name, number);
    if (!stamp_of(numbered) && reserve(numbered)) return;
  }
}

Destination::Stamp Destination::stamp_of(const std::string& name) const {
  struct stat status {};
  if (fstatat(folder_.descriptor(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0)
    return std::nullopt;
  return Stamp({status.st_ino, status.st_ctim.tv_sec, status.st_ctim.tv_nsec});
}

std::string Destination::path() const {
  struct stat folder {};
  const bool was_removed = fstat(folder_.descriptor(), &folder) == 0 && folder.st_nlink == 0;
  return was_removed || is_same_inode(folder_, AT_FDCWD, folder_path_ + ".")
             ? folder_path_ + name_
             : fmt::format("{}/{}", read_link(link_to(folder_)), name_);
}

bool Destination::rename_unless_taken(const std::string& from, const std::string& to) const {
  const int folder = folder_.descriptor();
  if (renameat2(folder, from.c_str(), folder, to.c_str(), RENAME_NOREPLACE) == 0) return true;
  // NFS does not take the flag.
  if (errno == EEXIST || (errno == EINVAL && stamp_of(to))) return false;
  if (renameat(folder, from.c_str(), folder, to.c_str()) != 0)
    fail("cannot write {}: {}", path(), errno_text());
  return true;
}

bool Destination::has_placed_file() const {
  return placed_ && is_same_inode(placed_, folder_.descriptor(), name_);
}

void Destination::place(Draft& draft) {
  draft.link();
  const int folder = folder_.descriptor();
  const std::string old = name_ + ".old";
  if (has_placed_file()) {
    if (renameat(folder, draft.name_.c_str(), folder, name_.c_str()) != 0)
      fail("cannot write {}: {}", path(), errno_text());
  } else {
    const Stamp now_old = stamp_of(old);
    if (earlier_ && stamp_of(name_) == earlier_ && (!now_old || now_old == earlier_old_) &&
        renameat(folder, name_.c_str(), folder, old.c_str()) != 0) {
      fail("cannot keep the earlier {0} as {0}.old: {1}", path(), errno_text());
    }
    while (!rename_unless_taken(draft.name_, name_)) {
      const std::string taken = path();
      reserve_a_numbered(std::string(name_));
      print_message(fmt::format("warning: writing {} would replace a newer file, so this is {}",
                                taken, path()));
    }
  }
  draft.name_.clear();
  placed_ = File(fcntl(draft.file_.descriptor(), F_DUPFD_CLOEXEC, 0), name_);
}

Destination::Draft::Draft(const Destination& destination) : destination_(destination) {
  const int folder = destination.folder_.descriptor();
  const std::string path = destination.path();
  file_ = File(openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600), path);
  if (!file_) {
    name_ = fmt::format("{}.new-{}", destination.name_, wall_clock_now());
    file_ = File(openat(folder, name_.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600), path);
  }
  if (!file_ && errno == ENOENT) fail("cannot write {}: its folder was removed", path);
  if (!file_) fail("cannot write {}: {}. Give another path with -o", path, errno_text());
  give_to_sudo_caller(file_);
}

Destination::Draft::~Draft() {
  if (!name_.empty()) unlinkat(destination_.folder_.descriptor(), name_.c_str(), 0);
}

void Destination::Draft::link() {
  if (!name_.empty()) return;
  const std::string name = fmt::format("{}.new-{}", destination_.name_, wall_clock_now());
  if (linkat(AT_FDCWD, link_to(file_).c_str(), destination_.folder_.descriptor(), name.c_str(),
             AT_SYMLINK_FOLLOW) != 0) {
    fail("cannot write {}: {}", file_.name(),
         errno == ENOENT ? "its folder was removed" : errno_text());
  }
  name_ = name;
}

}  // namespace kvmscope
