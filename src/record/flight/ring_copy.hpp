// Takes a flight recording out of the kernel's rings, which empties them, and adds it to a spool.
#pragma once

#include <functional>

#include "host/tracing/instance.hpp"
#include "record/output/spool_writer.hpp"

namespace kvmscope {

// What the rings hold now.
u64 bytes_in_rings(const Instance& instance);

class RingCopy {
 public:
  // Is shown each page's records, and then the pages.
  struct Observer {
    std::function<void(std::span<const Record> records)> records;
    std::function<void(Bytes pages)> pages = [](Bytes /*pages*/) {};
  };

  // Takes the pages up to the time `until`, which is kNever if tracing is off.
  RingCopy(std::span<const KernelPages> rings, u64 until, SpoolWriter& spool,
           const Observer& observer);

  u64 events() const { return events_; }
  u64 last_time() const { return last_time_; }
  // From when on no ring has overwritten anything. Nothing if none ever did.
  std::optional<u64> overwritten_until() const { return overwritten_until_; }

 private:
  void empty_ring(const KernelPages& ring, u64 until, const Observer& observer);
  void compress(const Observer& observer);

  SpoolWriter& spool_;
  u64 events_ = 0;
  u64 last_time_ = 0;
  std::optional<u64> overwritten_until_;
  std::vector<std::pair<u16, Buffer>> uncompressed_;  // with their rings
  size_t uncompressed_size_ = 0;
};

}  // namespace kvmscope
