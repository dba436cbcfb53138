// Groups exits by the chosen keys, and keeps a Tally for each group. It holds no names.
//
// A group is one integer for each key, and then a bit for each key that applied:
//
//   --by reason,port     reason   port     applied
//                        io       0x3f8:W  0b11       -> Tally
//                        hlt      0        0b01       -> Tally
//
// Memory is bounded: past `max_groups`, new groups only add to the overflow. Which groups those are
// depends on the order of the exits, but the total never does.
#pragma once

#include <functional>

#include "analysis/aggregate/tally.hpp"
#include "analysis/keys/keys.hpp"

namespace kvmscope {

// Tallies by a tuple of integers.
class Groups {
 public:
  explicit Groups(size_t width) : index_(width) {}

  u32 size() const { return index_.size(); }
  std::span<const u64> key(u32 group) const { return index_.key(group); }
  const Tally& tally(u32 group) const { return tallies_[group]; }
  Tally& tally(u32 group) { return tallies_[group]; }
  u32 find(const u64* key) const { return index_.find(key); }
  // Null if the group is new, and there are `most` already.
  Tally* find_or_add(const u64* key, size_t most) {
    const u32 group = index_.find(key);
    return group != FlatIndex::kAbsent ? &tallies_[group] : add(key, most);
  }

 private:
  Tally* add(const u64* key, size_t most);

  FlatIndex index_;
  std::vector<Tally> tallies_;
};

class Table {
 public:
  Table(const std::vector<const Key*>& by, size_t max_groups, const Names& names);

  // An exit to which no key applies is left out.
  void add(const Exit& exit) {
    if (Tally* tally = tally_of(exit)) tally->add(exit);
  }
  Tally* tally_of(const Exit& exit) {
    const RecentReason& recent = recent_reasons_[exit.reason.number % recent_reasons_.size()];
    return recent.reason == exit.reason ? &groups_.tally(recent.group) : find_tally(exit);
  }
  // `other` must have the same keys. Its largest groups are the first to get the room that is left.
  void merge(const Table& other);
  // Drops the groups of the VMs for which `keep` is false, if `vm` is one of the keys.
  void keep_vms(const std::function<bool(u32 vm)>& keep);

  const std::vector<BoundKey>& keys() const { return keys_; }
  const Groups& groups() const { return groups_; }
  // Whether the last key is `detail`, so that rows are shown under a parent with the other keys.
  bool drills_down() const { return keys_.size() > 1 && keys_.back().key().name == "detail"; }
  // A group's key without its last value.
  static std::vector<u64> parent_of(std::span<const u64> key);
  // What came past max_groups. In a drill-down it is still kept apart by parent, if that fits.
  const Groups& overflow_by_parent() const { return overflow_by_parent_; }
  const Tally& overflow() const { return overflow_; }
  Tally& overflow() { return overflow_; }
  // All the exits that are in no group.
  Tally rest() const;
  u64 exits_past_the_limit() const;

 private:
  // With `--by reason` alone, an exit finds its group here, and no key is read or hashed. That
  // saves 12% of the plain report's instructions. With other keys it stays empty.
  struct RecentReason {
    Reason reason{0xff, 0};
    u32 group = 0;
  };

  [[gnu::noinline]] Tally* find_tally(const Exit& exit);
  Tally& tally_for(const u64* key) {
    Tally* tally = groups_.find_or_add(key, max_groups_);
    return tally != nullptr ? *tally : overflow_for(key);
  }
  Tally& overflow_for(const u64* key);

  Tally overflow_;
  std::vector<BoundKey> keys_;
  size_t max_groups_;
  std::vector<u64> key_;  // room for the current exit's, so that adding allocates nothing
  Groups groups_;
  Groups overflow_by_parent_;
  bool is_by_reason_;
  std::array<RecentReason, 256> recent_reasons_{};
};

}  // namespace kvmscope
