// One sub-buffer ("page") of the kernel's ring buffer:
//
//   | u64 time | long commit | record | record | ... | lost count? | zeros |
//
// Every length is checked, which libtraceevent's kbuffer does not do.
#pragma once

#include "model/record.hpp"

namespace kvmscope {

struct PageLayout {
  u32 size = 4096;
  u8 long_size = 8;
  bool swap = false;

  size_t header_size() const { return sizeof(u64) + long_size; }
};

struct PageContent {
  size_t records = 0;
  bool follows_loss = false;
  u64 lost_events = 0;   // 0: unknown
  bool damaged = false;  // the records before the damage are still delivered
};

// The smallest record is a 4-byte header and the 8 bytes of common fields.
constexpr size_t most_records_in(size_t page_size) { return page_size / 12 + 1; }

// `page` may be shorter than the layout says. `out` holds most_records_in(page.size()).
PageContent parse_page(Bytes page, const PageLayout& layout, u16 cpu, Record* out);

// The bytes of records that the page's header claims.
size_t page_fill(Bytes page, const PageLayout& layout);

}  // namespace kvmscope
