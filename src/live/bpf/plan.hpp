// What a query needs of the eBPF program on this host: which tracepoints, and
// what must be kept apart in the sums.
#pragma once

#include "live/bpf/shared.h"
#include "live/collector.hpp"

namespace kvmscope::bpf {

struct Plan {
  // Fails if the program cannot answer the query, or the host lacks what it needs.
  Plan(const SessionOptions& session, const PipelineOptions& pipeline, const Query& query);

  // Null unless the event is collected.
  const EventFormat* format_named(std::string_view name) const;
  // As the kernel has it now. Nothing if it has gone with its module.
  std::optional<EventFormat> read_format(const std::string& system, const std::string& name) const;
  // The kvm module's BTF. Empty if KVM is built in.
  static std::string read_module_types();

  std::string module_types;
  std::string tracefs;
  TraceInfo info;  // with the formats of the events that tracefs would record
  Settings settings{};
  u32 cpus = 0;  // that can ever be online
  u32 thread_slots = 0;
};

}  // namespace kvmscope::bpf
