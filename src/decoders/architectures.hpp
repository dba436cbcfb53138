// A new architecture is a file of rules, a table of reasons and a row here.
#pragma once

#include "decoders/event_rule.hpp"
#include "model/trace_info.hpp"

namespace kvmscope {

struct Architecture {
  std::string_view name;
  std::string_view other_names;  // for --arch and uname -m, separated by spaces
  Isa isa;                       // the first, where it has several
  // Several architectures have a kvm_exit, so a field tells them apart.
  std::string_view exit_event;
  std::string_view telling_field;
  std::span<const EventRule> (*rules)();
};

// From the trace's events, never from the build. Fails if they contradict `info.arch`.
const Architecture& architecture_of(const TraceInfo& info);
// A usage error if there is none.
const Architecture& architecture_named(std::string_view name);
std::vector<std::string> architecture_names();
// For the names that choose one of x86's numberings.
std::optional<Isa> isa_named(std::string_view name);

}  // namespace kvmscope
