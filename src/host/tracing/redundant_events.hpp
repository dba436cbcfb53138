// Finds the events that would only repeat, on this host, what other default events say. Each event
// that the kernel logs costs the guest about 600 instructions, so the recorder goes without these.
#pragma once

#include <map>
#include <set>
#include <string>

namespace kvmscope {

// Both are by "system:event".
struct RedundantEvents {
  std::set<std::string> whole;
  std::map<std::string, std::string> unless;  // a tracefs filter, which the needed records pass
};

RedundantEvents redundant_events();

}  // namespace kvmscope
