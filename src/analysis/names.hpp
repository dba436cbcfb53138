// Turns the integers that the analysis works with into words. Counting never needs it: it is asked
// when a report is written, and by --where once for each distinct value.
#pragma once

#include "analysis/blame/wait_places.hpp"
#include "analysis/devices/device_finder.hpp"
#include "analysis/track/mark_log.hpp"
#include "analysis/track/thread_directory.hpp"
#include "decoders/decoder.hpp"
#include "decoders/names/symbols.hpp"
#include "model/listing.hpp"

namespace kvmscope {

class Names {
 public:
  Names(const Decoder& decoder, const TraceInfo& info, const ThreadDirectory& threads,
        const DeviceFinder& devices, const MarkLog& marks, Symbols symbols);

  const Architecture& architecture() const { return decoder_.architecture(); }
  const Reasons& reasons() const { return decoder_.reasons(); }
  const WaitPlace& wait_place(u64 stack) const { return wait_places_.at(stack); }
  const Symbols& symbols() const { return symbols_; }
  const ThreadDirectory& threads() const { return threads_; }
  const Surroundings& surroundings() const { return surroundings_; }
  const DeviceFinder& devices() const { return devices_; }
  const MarkLog& marks() const { return marks_; }
  // Empty for MarkLog::kNoMark.
  std::string mark_text(u64 mark) const {
    return mark == MarkLog::kNoMark ? "" : decoder_.mark_texts().text(mark);
  }
  // Null if this architecture has no such detail.
  const DetailKey* detail_key(Detail kind) const { return keys_[static_cast<size_t>(kind)]; }

  ReasonInfo describe_reason(Reason reason) const { return reasons().describe(reason); }
  Label describe_detail(Detail kind, u64 value) const;
  // The same, with what the accesses so far have shown about devices, if they all agree. Those of
  // all VMs count unless one is given.
  Label describe_seen(Detail kind, u64 value, std::optional<u32> vm) const;
  // For one access, which found this at its address.
  Label describe_access(Detail kind, u64 access, const Sighting& seen) const;
  DeviceSummary summarize(const DevicePlace& place) const;
  DeviceSummary summarize_device(const Exit& exit) const;
  // Without its times.
  ExitSummary summarize(const Exit& exit) const;
  facts::Rip locate(u64 rip) const { return {rip, symbols_.locate(rip)}; }
  VcpuName identify(const VcpuThread& vcpu) const;

 private:
  const std::string& device_word(u64 number) const {
    return devices_.atlas().words().text_of(static_cast<u32>(number));
  }

  const Decoder& decoder_;
  const ThreadDirectory& threads_;
  const DeviceFinder& devices_;
  const MarkLog& marks_;
  Surroundings surroundings_;
  Symbols symbols_;
  mutable WaitPlaces wait_places_;
  ByDetail<const DetailKey*> keys_{};
};

// A trace may lack these three, and a report then shows null.
inline std::optional<u32> known_number(const VcpuThread& vcpu) {
  return vcpu.number != kNoVcpu ? std::optional(vcpu.number) : std::nullopt;
}
inline std::optional<u32> known_kvm_id(const VcpuThread& vcpu) {
  return vcpu.kvm_id != kNoVcpu ? std::optional(vcpu.kvm_id) : std::nullopt;
}
inline std::optional<u32> known_thread(const VcpuThread& vcpu) {
  return vcpu.thread < kFirstUnknownThread ? std::optional(vcpu.thread) : std::nullopt;
}

}  // namespace kvmscope
