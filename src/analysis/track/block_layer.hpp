// Follows each request of the host through the block layer, and knows whose were served meanwhile.
// It knows no guest, and blames nobody.
//
//   vg-web     queued ..................................... completed on top
//   nvme0n1       remapped, queued ..... issued ..... completed
//
// The events name no request, and the kernel merges and splits them. So each step applies to the
// parts that lie in its range of sectors.
#pragma once

#include <map>
#include <memory_resource>

#include "model/event.hpp"
#include "model/report.hpp"

namespace kvmscope {

struct Sender {
  // The kernel's workers for one CPU send on what a limit has held, whoever it came from.
  static constexpr u32 kWorkers = ~u32{0};

  u32 thread = 0;
  u32 party = 0;   // a VM's pid, kWorkers, or 0 for any other task
  u16 cgroup = 0;  // as in Thread
  Comm comm{};
};

// Who else used the device during one request.
struct Crowd {
  struct Counts {
    u32 own = 0;
    u32 others = 0;
  };

  Counts in_device{};     // as it was issued
  Counts while_queued{};  // that were completed
  Sender largest{};       // of the others
  u64 sectors = 0;        // that were completed while it was in the device
  u64 time_alone = 0;     // that the device has lately taken with no other request in it, or 0
};

struct DiskRequest {
  Sender sender{};
  u32 disk = 0;    // to which it was sent; 0 if no block event shows it
  u32 device = 0;  // the lowest that it reached
  u64 queued_at = 0;
  u64 released_at = 0;  // later than that if a worker sent it on to a lower device
  u64 issued_at = kNever;
  u64 completed_at = kNever;
  Crowd crowd{};

  // GuestRequests sets the rest.
  u32 pid = 0;
  u32 vcpu = 0;  // the thread that asked for it; 0 for a request of the VMM's own
  u64 kicked_at = kNever;
  u64 answered_at = kNever;
  Span held{};                 // by a limit
  std::optional<u32> limit{};  // an index into the VM's disk_limits; nothing for the VMM's throttle
};

class BlockLayer {
 public:
  // Returns the request that begins here, or null if one goes on. It is valid until the next call.
  DiskRequest* queue(const Event& event, const Sender& sender);
  // For the other steps. Returns the requests that end here.
  std::span<const DiskRequest> advance(const Event& event);
  // For a gap, after which a request might seem never to end.
  void forget();
  // Those of the VM that have not ended, as they stand at that time.
  std::vector<DiskRequest> open_of(u32 pid, u64 time) const;

 private:
  struct Part {
    u32 request;
    u32 sectors;
    u32 left;
    bool awaits_queue = false;
    bool is_issued = false;
  };
  using Parts = std::pmr::multimap<u64, Part>;  // by their first sector
  struct Served {
    u64 time;
    u32 sectors;
    Sender sender;
  };
  struct Device {
    explicit Device(std::pmr::memory_resource* memory) : parts(memory), issued(memory) {}

    Parts parts;
    std::pmr::map<u32, u32> issued;  // the parts in the device, by party
    u32 all_issued = 0;
    u64 last_issue = 0;  // 0 for one that takes no requests, as zram and device mapper do
    bool completes_on_top = false;
    u64 time_alone = 0;
    u64 newest_served = 0;       // when that had been queued
    std::vector<Served> served;  // a ring
    size_t served_count = 0;
  };
  struct Open {
    DiskRequest request;
    u32 sectors = 0;
    u32 parts = 0;  // 0: the slot is free
  };

  Device& device(u32 number) { return devices_.try_emplace(number, &memory_).first->second; }
  static Parts::iterator first_from(Parts& parts, u64 sector);
  static Parts::iterator awaiting_queue(Parts& parts, u64 sector);
  void remap(const Event::Block& step);
  void issue(const Event::Block& step, u64 time);
  void complete(const Event::Block& step, u64 time);
  Parts::iterator end_part(Device& on, Parts::iterator part, u64 time);
  void measure_crowd(DiskRequest& request) const;

  std::pmr::unsynchronized_pool_resource memory_;
  std::map<u32, Device> devices_;
  std::vector<Open> open_;
  std::vector<u32> free_;
  std::vector<DiskRequest> ended_;
};

}  // namespace kvmscope
