// Files as plain descriptors. File::read_at() keeps no position, so the threads that read different
// CPUs' data can share one File. Its methods retry short reads and writes, and throw an Error that
// names the file.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include "base/bytes.hpp"

namespace kvmscope {

// An owned descriptor and the name that its errors use.
class File {
 public:
  File() = default;
  File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}
  File(File&& other) noexcept { *this = std::move(other); }
  File& operator=(File&& other) noexcept;
  ~File();

  // "-" is standard input.
  static File open_to_read(const std::string& path);
  // A nameless file in $TMPDIR, else /var/tmp, /tmp, the current folder or /dev/shm.
  static File temporary(const std::string& name);

  explicit operator bool() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }
  const std::string& name() const { return name_; }
  // Null unless temporary() made it.
  const char* temporary_folder() const { return temporary_folder_; }
  u64 size() const;
  bool is_regular() const;
  // Whether `path` leads to this very file. A relative one starts at `folder`, if that is open.
  bool is_at(const std::string& path, const File& folder = File(-1, "")) const;
  // Another descriptor for it, which shares its position.
  File duplicate() const;

  // Both return less than was asked for only at the end of the file.
  size_t read_at(u64 offset, std::span<u8> into) const;
  size_t read(std::span<u8> into) const;
  Buffer read_at(u64 offset, u64 size) const;
  void write(Bytes bytes) const;
  // Waits until the disk has what was written.
  void sync() const;

 private:
  int descriptor_ = -1;
  std::string name_;
  const char* temporary_folder_ = nullptr;
};

// These four are for /proc, /sys and tracefs, where a missing file is normal, so they do not
// throw. On failure they return nothing or an empty value, and leave errno set.
std::optional<std::string> try_read_file(const std::string& path);
std::optional<u64> number_in_file(const std::string& path);
std::vector<std::string> list_directory(const std::string& path);
std::string read_link(const std::string& path);

}  // namespace kvmscope
