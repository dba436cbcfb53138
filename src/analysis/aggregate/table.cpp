#include "analysis/aggregate/table.hpp"

#include <numeric>

namespace kvmscope {
namespace {

void drop_last_value(std::span<u64> key) {
  const size_t last = key.size() - 2;
  key[last] = 0;
  key.back() &= ~(u64{1} << last);
}

}  // namespace

Tally* Groups::add(const u64* key, size_t most) {
  if (size() >= most) return nullptr;
  index_.add(key);
  return &tallies_.emplace_back();
}

Table::Table(const std::vector<const Key*>& by, size_t max_groups, const Names& names)
    : max_groups_(max_groups),
      key_(by.size() + 1),
      groups_(key_.size()),
      overflow_by_parent_(key_.size()),
      is_by_reason_(by.size() == 1 && by[0]->name == "reason") {
  for (const Key* key : by) keys_.emplace_back(*key, names);
}

Tally* Table::find_tally(const Exit& exit) {
  u64 applied = 0;
  u64 bit = 1;
  u64* value = key_.data();
  for (BoundKey& key : keys_) {
    if (key.read(exit, *value)) {
      applied |= bit;
    } else {
      *value = 0;
    }
    ++value;
    bit <<= 1;
  }
  *value = applied;
  if (applied == 0) return nullptr;
  if (const u32 group = is_by_reason_ ? groups_.find(key_.data()) : FlatIndex::kAbsent;
      group != FlatIndex::kAbsent)
    recent_reasons_[exit.reason.number % recent_reasons_.size()] = {exit.reason, group};
  return &tally_for(key_.data());
}

std::vector<u64> Table::parent_of(std::span<const u64> key) {
  std::vector<u64> parent(key.begin(), key.end());
  drop_last_value(parent);
  return parent;
}

Tally& Table::overflow_for(const u64* key) {
  if (!drills_down()) return overflow_;
  if (key != key_.data()) std::copy_n(key, key_.size(), key_.begin());
  drop_last_value(key_);
  Tally* tally = overflow_by_parent_.find_or_add(key_.data(), max_groups_);
  return tally != nullptr ? *tally : overflow_;
}

u64 Table::exits_past_the_limit() const {
  u64 count = overflow_.count();
  for (u32 parent = 0; parent < overflow_by_parent_.size(); ++parent)
    count += overflow_by_parent_.tally(parent).count();
  return count;
}

void Table::merge(const Table& other) {
  std::vector<u32> order(other.groups_.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&other](u32 left, u32 right) {
    return other.groups_.tally(left).count() > other.groups_.tally(right).count();
  });
  for (const u32 group : order)
    tally_for(other.groups_.key(group).data()).merge(other.groups_.tally(group));
  const Groups& parents = other.overflow_by_parent_;
  for (u32 parent = 0; parent < parents.size(); ++parent)
    overflow_for(parents.key(parent).data()).merge(parents.tally(parent));
  overflow_.merge(other.overflow_);
}

void Table::keep_vms(const std::function<bool(u32 vm)>& keep) {
  const auto is_vm = [](const BoundKey& key) { return key.key().name == "vm"; };
  const auto position =
      static_cast<size_t>(std::find_if(keys_.begin(), keys_.end(), is_vm) - keys_.begin());
  if (position == keys_.size()) return;
  const Groups before = std::exchange(groups_, Groups(key_.size()));
  for (u32 group = 0; group < before.size(); ++group) {
    if (keep(static_cast<u32>(before.key(group)[position])))
      tally_for(before.key(group).data()) = before.tally(group);
  }
  // The parents' names would go with their VMs, but their exits must stay in the overflow.
  const Groups parents = std::exchange(overflow_by_parent_, Groups(key_.size()));
  for (u32 parent = 0; parent < parents.size(); ++parent) overflow_.merge(parents.tally(parent));
}

Tally Table::rest() const {
  Tally sum = overflow();
  for (u32 group = 0; group < overflow_by_parent().size(); ++group)
    sum.merge(overflow_by_parent().tally(group));
  return sum;
}

}  // namespace kvmscope
