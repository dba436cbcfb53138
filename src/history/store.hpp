// A history's file, as its one writer has it. Each write is one transaction that the disk has when
// it returns. SQLite's log lets others read meanwhile, and survives a kill or a power cut.
#pragma once

#include "history/entry.hpp"
#include "history/upkeep.hpp"
#include "record/output/disk_room.hpp"

namespace kvmscope::history {

inline std::string recordings_folder(const std::string& history) { return history + ".recordings"; }

class Store {
 public:
  // Fails if another process writes the file, or if it is not for this kvmscope to write. Damage
  // and a full disk are left to write().
  Store(std::string path, const Bounds& bounds);
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  ~Store();

  // If it fails, it has written none of them, and can be called again. The last call may take a
  // little of the disk's reserve.
  void write(std::span<const Entry> entries, bool is_last);
  const std::string& path() const { return path_; }
  std::vector<Warning> take_warnings() { return std::exchange(warnings_, {}); }

 private:
  void claim();
  void prepare();
  void set_aside(std::string_view cause);
  void commit(std::span<const Entry> entries, bool is_last);
  u64 size_of_log() const;

  std::string path_;
  Bounds bounds_;
  // It holds the lock. Closing any descriptor of a file drops SQLite's locks too, so it goes last.
  File file_;
  std::optional<DiskRoom> room_;
  std::optional<Database> database_;
  bool is_prepared_ = false;
  bool has_failed_check_ = false;
  std::vector<Warning> warnings_;
};

}  // namespace kvmscope::history
