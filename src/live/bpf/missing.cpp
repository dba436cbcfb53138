// Stands in for the eBPF collector in a build without clang or libbpf.
#include "host/doctor/checks.hpp"
#include "live/bpf/bpf.hpp"

namespace kvmscope::bpf {

Starter prepare(const SessionOptions& /*session*/, const PipelineOptions& /*pipeline*/,
                const Query& /*query*/) {
  const Check check = check_ebpf("");
  fail("{}. {}", check.message, check.fix);
}

}  // namespace kvmscope::bpf
