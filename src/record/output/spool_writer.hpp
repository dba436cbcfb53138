// trace.dat needs each CPU's data in one piece, but pages arrive from all CPUs in turn. So a
// recording is first a spool, which is only appended to and can be read at any moment, even after a
// crash. At the end its blocks are copied, still compressed, into a trace.dat.
//
//   spool       | metadata | notes | CPU 1 a | CPU 0 a | checkpoint | CPU 1 b | CPU 0 b | notes |
//   trace.dat   | notes, metadata, CPU table | CPU 0 a | CPU 0 b | CPU 1 a | CPU 1 b |
//
// When the spool reaches a limit it takes no more pages, but still has room for the last notes.
#pragma once

#include <atomic>
#include <mutex>

#include "record/output/disk_room.hpp"
#include "record/output/trace_dat_writer.hpp"
#include "sources/trace_dat/trace_dat_layout.hpp"

namespace kvmscope {

class SpoolWriter {
 public:
  struct Options {
    u64 max_size = kNever;
    int stop_request = -1;  // once this is readable, a pipe that takes nothing is given up
  };
  enum class Limit : u8 { none, max_size, disk };

  // One that `will_be_copied` leaves room on its disk for the copy.
  SpoolWriter(File file, const Options& options, bool will_be_copied)
      : file_(std::move(file)), options_(options), will_be_copied_(will_be_copied) {}

  // Fails if the limits leave no room for events.
  void begin(const TraceDatMetadata& metadata);
  // Any thread may add. After a failed write they all fail, so that the spool has no hole.
  // add_pages() returns false if they were left out for a limit.
  bool add_pages(u16 ring, Bytes pages);
  void add_notes(std::string_view notes);
  // Notes that every event before `time` is in the file.
  void add_checkpoint(u64 time);
  // Completes a spool that stays one. The metadata replace what begin() wrote.
  void end(const TraceDatMetadata& metadata);

  // The limit that has been reached. This also notices when others have filled the disk.
  Limit limit();
  const DiskRoom& disk() const { return disk_; }
  u64 size() const { return size_; }
  // Returns the size of the copy.
  u64 copy_as_trace_dat(const TraceDatMetadata& metadata, const File& copy) const;

 private:
  struct Block {
    u64 offset;
    u64 size;
  };

  void write(const File& file, Bytes bytes) const;
  void add(spool::Entry kind, u16 ring, Bytes content);
  bool has_room_for(u64 size);

  File file_;
  Options options_;
  bool will_be_copied_;
  DiskRoom disk_{file_};
  std::mutex mutex_;
  std::string failure_;
  Limit limit_ = Limit::none;
  u64 closing_size_ = 0;  // what the end of the recording will add, at most
  std::atomic<u64> size_ = 0;
  std::map<u32, std::vector<Block>> blocks_;  // by ring
};

}  // namespace kvmscope
