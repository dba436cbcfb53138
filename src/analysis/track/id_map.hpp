// A value for each thread id, which stays where it is until it is erased. Nearly every event asks,
// so the latest answers are kept in an array. That saves 5% of the plain report's instructions.
#pragma once

#include <array>
#include <unordered_map>

#include "base/bytes.hpp"

namespace kvmscope {

template <typename T>
class IdMap {
 public:
  // Null if there is none.
  T* find(u32 id) const {
    Recent& recent = recent_[id % recent_.size()];
    if (recent.id != id) recent = {id, search(id)};
    return recent.value;
  }
  T& add(u32 id) {
    recent_[id % recent_.size()] = {};
    return values_[id];
  }
  void erase(u32 id) {
    recent_[id % recent_.size()] = {};
    values_.erase(id);
  }
  template <typename Test>
  void erase_if(Test test) {
    recent_.fill({});
    std::erase_if(values_, [&test](const auto& entry) { return test(entry.second); });
  }

  size_t size() const { return values_.size(); }
  // These go through pairs of an id and its value, in no order.
  auto begin() const { return values_.begin(); }
  auto end() const { return values_.end(); }

 private:
  struct Recent {
    u64 id = ~u64{0};
    T* value = nullptr;
  };

  [[gnu::noinline]] T* search(u32 id) const {
    const auto found = values_.find(id);
    return found != values_.end() ? &found->second : nullptr;
  }

  mutable std::unordered_map<u32, T> values_;
  mutable std::array<Recent, 4096> recent_{};
};

}  // namespace kvmscope
