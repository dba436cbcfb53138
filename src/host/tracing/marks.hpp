// Puts marks into running traces. The kernel logs what is written to an instance's trace_marker,
// with the trace's own clock and whatever its filter says.
#pragma once

#include <string>

#include "base/bytes.hpp"

namespace kvmscope {

// False if the instance in `folder` is gone, or is not tracing.
bool write_mark(const std::string& folder, std::string_view text);
// Writes to all of kvmscope's instances, and returns how many took it.
size_t mark_all_instances(const std::string& tracefs, std::string_view text);

}  // namespace kvmscope
