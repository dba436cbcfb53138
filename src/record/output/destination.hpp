// The name that a recording will have. It is reserved from the start, and no file that turns up
// under it later is overwritten:
//
//   what has the name when place() is called    what happens
//   nothing, or this recording's own spool      the recording takes the name
//   the file that had it at the start           that becomes NAME.old
//   any other file                              it stays, and the recording becomes NAME.1
//
// The folder is held open, so the recording follows it if it is renamed.
#pragma once

#include "base/file.hpp"

namespace kvmscope {

class Destination {
 public:
  // Fails if the name is not that of a plain file, or another recorder has reserved it.
  explicit Destination(const std::string& path);
  // The first of NAME.1, NAME.2 and so on that is free.
  Destination next_numbered() const;

  // A file in the folder, which is removed unless it has been placed. Where the file system allows
  // it has no name at first, so that not even a kill leaves it behind.
  class Draft {
   public:
    explicit Draft(const Destination& destination);
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;
    ~Draft();
    const File& file() const { return file_; }
    // Gives it a temporary name. That fails if the folder is gone.
    void link();

   private:
    friend Destination;
    const Destination& destination_;
    std::string name_;
    File file_;
  };
  void place(Draft& draft);
  // Whether the name still leads to the file that was placed last.
  bool has_placed_file() const;

  // As of now, since the folder or the name may have changed.
  std::string path() const;

 private:
  // A file's inode, and the time at which it last changed.
  using Stamp = std::optional<std::tuple<u64, i64, i64>>;

  Destination(std::string folder_path, File folder);
  // False if another recorder has reserved the name.
  bool reserve(const std::string& name);
  void reserve_a_numbered(const std::string& name);
  Stamp stamp_of(const std::string& name) const;
  bool rename_unless_taken(const std::string& from, const std::string& to) const;

  std::string folder_path_;  // empty, or ends in a slash
  File folder_;
  std::string name_;
  Stamp earlier_;
  Stamp earlier_old_;
  File placed_;  // held open, so that no other file gets its inode
};

}  // namespace kvmscope
