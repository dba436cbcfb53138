// Gathers the addresses in a recording's kernel stacks as its pages pass, so that the file needs to
// hold only those symbols of the host that name them.
#pragma once

#include <mutex>
#include <unordered_set>

#include "record/output/trace_dat_writer.hpp"
#include "sources/ring/ring_page.hpp"

namespace kvmscope {

class StackSymbols {
 public:
  StackSymbols(const TraceDatMetadata& metadata, const PageLayout& layout);

  // Any thread may call this.
  void see(Bytes pages);
  // Lines of /proc/kallsyms. Warns if the kernel hides them.
  std::string kallsyms() const;

 private:
  PageLayout layout_;
  std::optional<u16> id_;
  u32 callers_offset_ = 0;
  mutable std::mutex mutex_;
  std::unordered_set<u64> addresses_;
};

}  // namespace kvmscope
