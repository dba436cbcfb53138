#include "record/output/destination.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "base/clocks.hpp"
#include "base/messages.hpp"
#include "base/text.hpp"

namespace kvmscope {
namespace {

void give_to_sudo_caller(const File& file) {
  const auto user = parse_number(environment_variable("SUDO_UID"));
  const auto group = parse_number(environment_variable("SUDO_GID"));
  if (!user || !group || geteuid() != 0) return;
  // Some file systems have no owners. The file is private either way.
  std::ignore = fchown(file.descriptor(), static_cast<uid_t>(*user), static_cast<gid_t>(*group));
}

std::string link_to(const File& file) { return fmt::format("/proc/self/fd/{}", file.descriptor()); }

std::string draft_name_for(const std::string& name) {
  return fmt::format("{}.new-{}", name, wall_clock_now());
}

File standard_output() {
  if (isatty(STDOUT_FILENO) != 0)
    fail_usage("-o - would write a recording to the terminal. Redirect it, and use ssh without -t");
  File file(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "standard output");
  if (!file) fail("cannot write standard output: {}", errno_text());
  return file;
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

Destination::Destination(const std::optional<std::string>& path) {
  if (!path || *path == kStandardOutput) {
    draft_ = path ? standard_output() : File::temporary("the recording");
    return;
  }
  check_replaceable(*path);
  folder_path_ = path->substr(0, path->rfind('/') + 1);
  folder_ = File(open((folder_path_ + ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), *path);
  if (!folder_) fail("cannot write {}: {}. Give another path with -o", *path, errno_text());
  if (!reserve(path->substr(folder_path_.size())))
    fail("another recorder is writing {}. Give a different name with -o", *path);
  begin_draft();
}

Destination Destination::next_numbered() const {
  if (!folder_) fail("with -o - it has no file to go to");
  Destination next;
  next.folder_path_ = folder_path_;
  // The folder is opened anew, so that the new name's lock goes with the new object.
  next.folder_ = File(openat(folder_.descriptor(), ".", O_RDONLY | O_CLOEXEC), path());
  if (!next.folder_) fail("cannot write beside {}: {}", path(), errno_text());
  next.reserve_a_numbered(name_);
  next.begin_draft();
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
  if (!folder_) return draft_.name();
  struct stat folder {};
  const bool was_removed = fstat(folder_.descriptor(), &folder) == 0 && folder.st_nlink == 0;
  return was_removed || folder_.is_at(folder_path_ + ".")
             ? folder_path_ + name_
             : fmt::format("{}/{}", read_link(link_to(folder_)), name_);
}

void Destination::fail_to_write(std::string_view advice) const {
  const int error = errno;
  if (error == ENOENT) fail("cannot write {}: its folder was removed", path());
  fail("cannot write {}: {}{}", path(), errno_text(error), advice);
}

void Destination::begin_draft() {
  discard_draft();
  const int folder = folder_.descriptor();
  const std::string shown = path();
  draft_ = File(openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600), shown);
  if (!draft_) {
    const std::string name = draft_name_for(name_);
    draft_ = File(openat(folder, name.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600), shown);
    if (!draft_) fail_to_write(". Give another path with -o");
    draft_name_ = name;
  }
  give_to_sudo_caller(draft_);
}

void Destination::link_draft() {
  if (!draft_name_.empty()) return;
  const std::string name = draft_name_for(name_);
  if (linkat(AT_FDCWD, link_to(draft_).c_str(), folder_.descriptor(), name.c_str(),
             AT_SYMLINK_FOLLOW) != 0)
    fail_to_write();
  draft_name_ = name;
}

void Destination::discard_draft() {
  if (!folder_) return;
  draft_ = File();
  if (!draft_name_.empty()) unlinkat(folder_.descriptor(), draft_name_.c_str(), 0);
  draft_name_.clear();
}

void Destination::keep_the_earlier_file() const {
  const std::string old = name_ + ".old";
  const Stamp now_old = stamp_of(old);
  if (!earlier_ || stamp_of(name_) != earlier_ || (now_old && now_old != earlier_old_)) return;
  if (renameat(folder_.descriptor(), name_.c_str(), folder_.descriptor(), old.c_str()) != 0)
    fail("cannot keep the earlier {0} as {0}.old: {1}", path(), errno_text());
}

bool Destination::rename_draft(bool may_replace) const {
  const int folder = folder_.descriptor();
  if (!may_replace) {
    if (renameat2(folder, draft_name_.c_str(), folder, name_.c_str(), RENAME_NOREPLACE) == 0)
      return true;
    // NFS does not take the flag.
    if (errno == EEXIST || (errno == EINVAL && stamp_of(name_))) return false;
  }
  if (renameat(folder, draft_name_.c_str(), folder, name_.c_str()) != 0) fail_to_write();
  return true;
}

void Destination::place_draft() {
  link_draft();
  const bool replaces_the_spool = has_placed_file();
  if (!replaces_the_spool) keep_the_earlier_file();
  while (!rename_draft(replaces_the_spool)) {
    const std::string taken = path();
    reserve_a_numbered(std::string(name_));
    print_message(fmt::format("warning: writing {} would replace a newer file, so this is {}",
                              taken, path()));
  }
  draft_name_.clear();
  placed_ = std::exchange(draft_, {});
}

}  // namespace kvmscope
