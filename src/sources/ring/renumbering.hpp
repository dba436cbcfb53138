// A module's events can get other ids when it is loaded again. This gives them back the ids that
// they had when the trace began, in the pages themselves, so that nothing else needs to know.
#pragma once

#include <map>
#include <mutex>

#include "sources/ring/ring_page.hpp"

namespace kvmscope {

// One thread may set it while others apply it.
class Renumbering {
 public:
  // `first_ids` is by the ids that the events have from `time` on.
  void set(u64 time, std::map<u16, u16> first_ids) {
    const std::lock_guard lock(mutex_);
    from_ = time;
    first_ids_ = std::move(first_ids);
  }

  void apply(std::span<u8> pages, const PageLayout& layout) const {
    std::unique_lock lock(mutex_);
    if (first_ids_.empty()) return;
    const u64 from = from_;
    const std::map<u16, u16> first_ids = first_ids_;
    lock.unlock();
    for (size_t at = 0; at < pages.size(); at += layout.size) {
      for (const Record& record : parse_page(pages.subspan(at, layout.size), layout, 0).records) {
        const auto found = first_ids.find(record.id);
        if (record.time < from || found == first_ids.end()) continue;
        std::memcpy(pages.data() + (record.data - pages.data()), &found->second, sizeof(u16));
      }
    }
  }

 private:
  mutable std::mutex mutex_;
  u64 from_ = 0;
  std::map<u16, u16> first_ids_;
};

}  // namespace kvmscope
