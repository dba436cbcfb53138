// Where and when a trace was made, in words. Each is empty if the trace does not say.
#pragma once

#include "model/report.hpp"

namespace kvmscope {

// "2026-12-26 14:03:05.120 +01:00 to 14:03:15.120".
std::string describe_period(const TraceSummary& trace);
// "hv3, AMD EPYC 7763".
std::string describe_host(const HostFacts& host);
// "halt_poll_ns=200000 avic=N nested=1".
std::string describe_kvm_parameters(const HostFacts& host);
// "qemu-system-x86_64 7.2.15".
std::string describe_vmm(const VmFacts& facts);
// The time of day, or else the seconds from the start of the trace.
std::string describe_moment(const TraceSummary& trace, u64 since_start);

}  // namespace kvmscope
