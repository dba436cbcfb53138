// Where a recording goes. It is written to a draft, which gets its name when it is placed. That
// name is reserved from the start, and no file that turns up under it later is overwritten:
//
//   what has the name when a draft is placed    what happens
//   nothing, or this recording's own spool      the recording takes the name
//   the file that had it at the start           that becomes NAME.old
//   any other file                              it stays, and the recording becomes NAME.1
//
// The folder is held open, so the recording follows it if it is renamed.
#pragma once

#include <tuple>

#include "base/file.hpp"

namespace kvmscope {

// "-" as the name of a recording.
constexpr std::string_view kStandardOutput = "-";

class Destination {
 public:
  // Fails unless the name is that of a plain file, can be written, and is not another recorder's.
  // With "-" the draft is standard output, and with no path a temporary file. Those get no name.
  explicit Destination(const std::optional<std::string>& path);
  Destination(Destination&&) = default;
  ~Destination() { discard_draft(); }
  // The first of NAME.1, NAME.2 and so on that is free.
  Destination next_numbered() const;

  bool is_in_a_folder() const { return static_cast<bool>(folder_); }
  // As of now, since the folder or the name may have changed.
  std::string path() const;
  // Whether the name still leads to the file that was placed last.
  bool has_placed_file() const { return placed_.is_at(name_, folder_); }

  // Where the file system allows, it has no name at first, so that not even a kill leaves it
  // behind.
  const File& draft() const { return draft_; }
  void begin_draft();
  // Gives it a temporary name. That fails if the folder is gone.
  void link_draft();
  void place_draft();
  void discard_draft();

 private:
  // A file's inode, and the time at which it last changed.
  using Stamp = std::optional<std::tuple<u64, i64, i64>>;

  Destination() = default;
  // False if another recorder has reserved the name.
  bool reserve(const std::string& name);
  void reserve_a_numbered(const std::string& name);
  Stamp stamp_of(const std::string& name) const;
  void keep_the_earlier_file() const;
  // False if the name is taken.
  bool rename_draft(bool may_replace) const;
  [[noreturn]] void fail_to_write(std::string_view advice = "") const;

  std::string folder_path_;  // empty, or ends in a slash
  File folder_;
  std::string name_;
  Stamp earlier_;
  Stamp earlier_old_;
  File draft_;
  std::string draft_name_;  // empty while it has none
  File placed_;             // held open, so that no other file gets its inode
};

}  // namespace kvmscope
