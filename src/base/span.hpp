// A stretch of time, without its end. In a report it counts from the start of the trace.
#pragma once

#include <algorithm>

#include "base/bytes.hpp"

namespace kvmscope {

struct Span {
  u64 start = 0;
  u64 end = 0;

  bool is_empty() const { return end <= start; }
  u64 length() const { return is_empty() ? 0 : end - start; }
  // The part that lies in `other` too, which may be empty.
  Span within(Span other) const { return {std::max(start, other.start), std::min(end, other.end)}; }
};

}  // namespace kvmscope
