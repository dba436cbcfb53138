// The eBPF collector of `top`, which counts in the kernel.
//
//   kernel/    the program: pairs exits with entries, sums them, and times waits
//   shared.h   the maps' keys and values
//   messages.h what goes through its ring
//   plan       what a query needs of the program, or why it cannot be answered
//   program    loads it, attaches it, and reads its maps
//   vcpus      knows who each of its threads is
//   ledger     gives a vCPU's time to its account, and cuts it into intervals
//   errands    finds the part of its halts that was lost to its VMM's threads and requests
//   rivals     names the tasks behind which it waited
//   sampler    shows the findings a vCPU's latest exits
//   translate  turns its values into those of src/model/
//   reporter   fills an Aggregate and the Findings, and makes a Report of them
//   collector  the session: targets, command, signals, watchdog and the kvm module
#pragma once

#include "live/collector.hpp"

namespace kvmscope::bpf {

// Finds the targets, and starts the command.
using Starter = std::function<std::unique_ptr<Collector>()>;

// Loads the program. It fails, naming the cause, if eBPF cannot run here or cannot answer the
// query. It has then changed nothing, so tracefs can take over. The result refers to the arguments.
Starter prepare(const SessionOptions& session, const PipelineOptions& pipeline, const Query& query);

}  // namespace kvmscope::bpf
