// Whether this host can be traced, and what it offers.
#pragma once

#include <string>
#include <vector>

#include "base/bytes.hpp"

namespace kvmscope {

// Where tracefs is mounted. Fails, naming the cause, unless KVM can be traced through it.
std::string find_usable_tracefs();

// Tracefs speaks only of the ids that the initial PID namespace sees.
bool in_initial_pid_namespace();

// "system:event" for every event of this kernel.
std::vector<std::string> available_events(const std::string& tracefs);

}  // namespace kvmscope
