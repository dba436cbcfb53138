#include "base/file.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <limits>

#include "base/progress.hpp"
#include "base/text.hpp"

namespace kvmscope {
namespace {

template <typename ReadSome>
size_t read_fully(const std::string& name, std::span<u8> into, ReadSome read_some) {
  size_t done = 0;
  while (done < into.size()) {
    const ssize_t got = read_some(into.subspan(done), done);
    if (got == 0) break;
    if (got < 0 && errno != EINTR) fail("cannot read {}: {}", name, errno_text());
    if (got > 0) done += static_cast<size_t>(got);
  }
  count_bytes_read(done);
  return done;
}

}  // namespace

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(name_, other.name_);
  std::swap(temporary_folder_, other.temporary_folder_);
  return *this;
}

File::~File() {
  const int saved = errno;
  if (descriptor_ >= 0) close(descriptor_);
  errno = saved;
}

File File::open_to_read(const std::string& path) {
  if (path == "-") return {dup(STDIN_FILENO), "standard input"};
  File file(open(path.c_str(), O_RDONLY | O_CLOEXEC), path);
  if (!file) fail("cannot open {}: {}", path, errno_text());
  return file;
}

File File::temporary(const std::string& name) {
  for (const char* directory :
       std::array<const char*, 5>{getenv("TMPDIR"), "/var/tmp", "/tmp", ".", "/dev/shm"}) {
    if (directory == nullptr || *directory == '\0') continue;
    File file(open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600), name);
    if (!file) {
      // Some file systems cannot make a file without a name.
      std::string path = std::string(directory) + "/kvmscope-XXXXXX";
      file = File(mkostemp(path.data(), O_CLOEXEC), name);
      if (!file) continue;
      unlink(path.c_str());
    }
    file.temporary_folder_ = directory;
    return file;
  }
  fail("cannot make a temporary copy of {}: {}. Set TMPDIR to a writable directory", name,
       errno_text());
}

u64 File::size() const {
  struct stat status {};
  return fstat(descriptor_, &status) == 0 ? static_cast<u64>(status.st_size) : 0;
}

bool File::is_regular() const {
  struct stat status {};
  return fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode);
}

bool File::is_at(const std::string& path, const File& folder) const {
  struct stat own {};
  struct stat named {};
  return fstat(descriptor_, &own) == 0 &&
         fstatat(folder ? folder.descriptor_ : AT_FDCWD, path.c_str(), &named, 0) == 0 &&
         own.st_dev == named.st_dev && own.st_ino == named.st_ino;
}

File File::duplicate() const {
  File copy(fcntl(descriptor_, F_DUPFD_CLOEXEC, 0), name_);
  if (!copy) fail("cannot open {}: {}", name_, errno_text());
  copy.temporary_folder_ = temporary_folder_;
  return copy;
}

size_t File::read_at(u64 offset, std::span<u8> into) const {
  if (offset > std::numeric_limits<off_t>::max() / 2) return 0;
  return read_fully(name_, into, [&](std::span<u8> rest, size_t done) {
    return pread(descriptor_, rest.data(), rest.size(), static_cast<off_t>(offset + done));
  });
}

size_t File::read(std::span<u8> into) const {
  return read_fully(name_, into, [&](std::span<u8> rest, size_t /*done*/) {
    return ::read(descriptor_, rest.data(), rest.size());
  });
}

Buffer File::read_at(u64 offset, u64 size) const {
  const u64 end = this->size();
  Buffer buffer(offset < end ? std::min(size, end - offset) : 0);
  buffer.resize(read_at(offset, buffer));
  return buffer;
}

void File::write(Bytes bytes) const {
  while (!bytes.empty()) {
    const ssize_t done = ::write(descriptor_, bytes.data(), bytes.size());
    if (done >= 0) bytes = bytes.subspan(static_cast<size_t>(done));
    if (done >= 0 || errno == EINTR) continue;
    if (temporary_folder_ == nullptr) fail("cannot write {}: {}", name_, errno_text());
    fail("cannot write a temporary copy of {} in {}: {}. Set TMPDIR to a folder with more room",
         name_, temporary_folder_, errno_text());
  }
}

void File::sync() const {
  if (fdatasync(descriptor_) != 0 && errno != EINVAL)
    fail("cannot write {}: {}", name_, errno_text());
}

std::optional<std::string> try_read_file(const std::string& path) {
  const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC), path);
  if (!file) return std::nullopt;
  std::string text;
  std::array<char, 4096> block{};
  while (true) {
    const ssize_t got = read(file.descriptor(), block.data(), block.size());
    if (got == 0) return text;
    if (got < 0 && errno != EINTR) return std::nullopt;
    if (got > 0) text.append(block.data(), static_cast<size_t>(got));
  }
}

std::optional<u64> number_in_file(const std::string& path) {
  return parse_number(trim(try_read_file(path).value_or("")));
}

std::vector<std::string> list_directory(const std::string& path) {
  std::vector<std::string> names;
  DIR* directory = opendir(path.c_str());
  if (directory == nullptr) return names;
  while (const dirent* entry = readdir(directory)) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  closedir(directory);
  std::sort(names.begin(), names.end());
  return names;
}

std::string read_link(const std::string& path) {
  std::array<char, PATH_MAX> target{};
  const ssize_t size = readlink(path.c_str(), target.data(), target.size());
  return {target.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

}  // namespace kvmscope
