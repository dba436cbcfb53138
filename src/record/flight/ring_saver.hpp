// Takes a flight recording out of the kernel's rings and saves it. Reading a ring empties it, so
// everything that can go wrong with the file is tried first:
//
//   ReservedFile     at the start: the name, and room for the rings
//   check()          before the rings are read: the folder, the room and the size limit
//   RingCopy         compresses the rings into memory
//   write()          makes the trace.dat. If even that fails, the copy in memory goes elsewhere
#pragma once

#include "host/tracing/instance.hpp"
#include "record/output/destination.hpp"
#include "record/output/spool_writer.hpp"

namespace kvmscope {

// The rings' pages, compressed and in memory.
class RingCopy {
 public:
  // Is shown each page's records, and then the pages.
  struct Observer {
    std::function<void(std::span<const Record> records)> records;
    std::function<void(Bytes pages)> pages = [](Bytes /*pages*/) {};
  };

  // Takes the pages up to the time `until`, which is kNever if tracing is off.
  RingCopy(std::span<const KernelPages> rings, u64 until, const Observer& observer);

  const SpoolWriter& spool() const { return spool_; }
  u64 events() const { return events_; }
  u64 last_time() const { return last_time_; }
  // From when on no ring has overwritten anything. Nothing if none ever did.
  std::optional<u64> overwritten_until() const { return overwritten_until_; }

 private:
  void empty_ring(const KernelPages& ring, u64 until, const Observer& observer);
  void compress(const Observer& observer);

  File memory_;
  SpoolWriter spool_;
  u64 events_ = 0;
  u64 last_time_ = 0;
  std::optional<u64> overwritten_until_;
  std::vector<std::pair<u16, Buffer>> uncompressed_;  // with their rings
  size_t uncompressed_size_ = 0;
};

// Where a flight recording will go: a file, or standard output.
class ReservedFile {
 public:
  // `stop_request` is as in SpoolWriter::Options.
  ReservedFile(const std::string& path, int stop_request);
  explicit ReservedFile(Destination destination);

  // Sets room aside for what the rings can hold, and warns if there is too little.
  void reserve_room(const Instance& instance);
  // Fails if what the rings hold now would probably not be saved.
  void check(const Instance& instance);
  // Returns the size.
  u64 write(const RingCopy& copy, const TraceDatMetadata& metadata);

  std::string path() const { return destination_ ? destination_->path() : stream_.name(); }
  // What to suggest for a second try: the same, unless that is a pipe or its folder is gone.
  std::string path_to_retry() const;
  // For a snapshot. Fails for standard output.
  Destination next_numbered() const;

 private:
  u64 write_here(const RingCopy& copy, const TraceDatMetadata& metadata);

  std::optional<Destination> destination_;
  std::optional<Destination::Draft> draft_;
  File stream_;
  int stop_request_ = -1;
  u64 reserved_ = 0;
};

}  // namespace kvmscope
