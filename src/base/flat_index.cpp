#include "base/flat_index.hpp"

namespace kvmscope {

u32 FlatIndex::add(const u64* key) {
  slots_[slot_of(key, width_)] = size_;
  keys_.insert(keys_.end(), key, key + width_);
  if (size_t{++size_} * 4 > slots_.size()) grow();
  return size_ - 1;
}

void FlatIndex::grow() {
  --shift_;
  slots_.assign(slots_.size() * 2, kAbsent);
  for (u32 number = 0; number < size_; ++number)
    slots_[slot_of(key(number).data(), width_)] = number;
}

}  // namespace kvmscope
