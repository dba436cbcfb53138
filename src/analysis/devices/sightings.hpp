// What one VM's accesses have found at each address, device and PCI function. A row of a report can
// sum several VMs and a whole boot, so it gets a name only if all of them found the same.
#pragma once

#include "base/flat_index.hpp"
#include "decoders/devices/layout.hpp"
#include "model/detail.hpp"

namespace kvmscope {

struct Sighting {
  // A sighting replaces one that is less sure.
  enum class Basis : u8 { nothing, usual, map, conflict };

  Basis basis = Basis::nothing;
  u32 name = DeviceWords::kNone;
  u64 number = 0;  // a region's origin, or a function's address

  bool operator==(const Sighting&) const = default;
};

class Sightings {
 public:
  // `room` counts down the entries that all VMs together may still add.
  void add(Detail kind, u64 value, const Sighting& seen, size_t& room) {
    const std::array<u64, 2> key{static_cast<u64>(kind), value};
    const u32 number = index_.find(key.data());
    if (number == FlatIndex::kAbsent) {
      is_incomplete_ = is_incomplete_ || room == 0;
      if (is_incomplete_) return;
      --room;
      index_.add(key.data());
      seen_.push_back(seen);
    } else if (Sighting& known = seen_[number]; seen.basis > known.basis) {
      known = seen;
    } else if (seen.basis == known.basis && seen != known) {
      known = {Sighting::Basis::conflict};
    }
  }

  // Returns nothing if the VM made no such access.
  std::optional<Sighting> find(Detail kind, u64 value) const {
    const std::array<u64, 2> key{static_cast<u64>(kind), value};
    const u32 number = index_.find(key.data());
    if (number != FlatIndex::kAbsent) return seen_[number];
    return is_incomplete_ ? std::optional(Sighting{}) : std::nullopt;
  }

  // A later interval may have only one of the things that were seen.
  void forget_conflicts() {
    for (Sighting& known : seen_) {
      if (known.basis == Sighting::Basis::conflict) known = {};
    }
  }
  size_t size() const { return seen_.size(); }

 private:
  FlatIndex index_{2};
  std::vector<Sighting> seen_;
  bool is_incomplete_ = false;
};

}  // namespace kvmscope
