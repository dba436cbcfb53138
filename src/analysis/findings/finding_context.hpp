// What every finding needs to put its evidence into words.
#pragma once

#include <cctype>

#include "analysis/names.hpp"
#include "analysis/suggested_command.hpp"

namespace kvmscope {

inline Value text_or_null(std::string_view text) {
  return text.empty() ? Value{} : Value{std::string(text)};
}

// With a capital letter.
inline std::string as_sentence(std::string text) {
  if (!text.empty()) text[0] = static_cast<char>(std::toupper(static_cast<u8>(text[0])));
  return text;
}

struct FindingContext {
  const Names& names;
  const TraceInfo& info;
  u64 trace_start;
  bool clock_is_time;
  const Coverage& coverage;  // so far

  u64 since_start(u64 time) const { return time - std::min(time, trace_start); }

  // The evidence that says which vCPU is meant.
  NamedValues identify(const VcpuThread& vcpu) const {
    return {{"vm", names.threads().vm_label(vcpu.vm)},
            {"vcpu", vcpu.number == kNoVcpu ? Value{} : Value{u64{vcpu.number}}},
            {"kvm_id", vcpu.kvm_id == kNoVcpu ? Value{} : Value{u64{vcpu.kvm_id}}},
            {"thread", vcpu.thread >= kFirstUnknownThread ? Value{} : Value{u64{vcpu.thread}}}};
  }

  // The start of a command that lists this vCPU's exits.
  std::string events_command(const VcpuThread& vcpu) const {
    std::string command = suggested_command("events", info);
    if (vcpu.thread < kFirstUnknownThread)
      command += fmt::format(" --where thread={}", vcpu.thread);
    return command;
  }
};

}  // namespace kvmscope
