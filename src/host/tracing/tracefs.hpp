// Finds tracefs, and checks that KVM can be traced through it. Several quite different causes all
// show up as a missing file or a refused write, so they are told apart here, before anything is set
// up, and each gets its own advice.
#pragma once

#include <string>
#include <vector>

#include "base/bytes.hpp"

namespace kvmscope {

constexpr std::string_view kMountCommand = "mount -t tracefs tracefs /sys/kernel/tracing";

// Where tracefs is mounted. Fails, naming the cause, unless KVM can be traced through it.
std::string find_usable_tracefs();

// Tracefs uses the ids of the initial PID namespace. In any other, /proc's ids do not match them.
bool in_initial_pid_namespace(const std::string& root = "");
// `root` is a folder that stands in for /.
std::vector<std::string> mounts_of(std::string_view type, const std::string& root = "",
                                   const std::string& process = "self");

// Whether the option copy_trace_marker is known to be harmless. In Linux 6.16 to 6.19, removing an
// instance that has it set is a use-after-free if a task is writing a marker at that moment.
bool can_copy_markers_safely(const std::string& release);
// On older kernels a trigger acts on the top-level buffer, whichever instance set it. Some vendors'
// have the fix under an older number.
bool triggers_stay_in_instances();

// "system:event" for every event of this kernel.
std::vector<std::string> available_events(const std::string& tracefs);

}  // namespace kvmscope
