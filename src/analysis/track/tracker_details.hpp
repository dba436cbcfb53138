// How the tracker fills an exit from its events. Its general path and its path for plain exits
// share these, and both need them inline.
#pragma once

#include "analysis/track/tracker.hpp"

namespace kvmscope {

inline bool names_another_vcpu(const Event& exit, const VcpuThread& vcpu) {
  return exit.exit.vcpu != vcpu.kvm_id && exit.exit.vcpu != kNoVcpu;
}

inline void Tracker::add_detail(Exit& exit, Detail kind, u64 value) const {
  exit.details.set(kind, value);
  if (cause_rank_[static_cast<size_t>(kind)] <
      cause_rank_[static_cast<size_t>(exit.details.cause())])
    exit.details.set_cause(kind);
}

// Takes over what the exit's own record says.
[[gnu::always_inline]] inline void Tracker::open(Exit& exit, const Event& event) {
  const Event::Exit& fields = event.exit;
  exit.was_logged = true;
  exit.time = event.time;
  exit.cpu = event.cpu;
  exit.rip = fields.rip;
  exit.reason = {fields.table, fields.reason};
  exit.code = fields.code;
  exit.traits = fields.traits;
  exit.fault = fields.fault;
  if (fields.hint_kind != Detail::none) {
    add_detail(exit, fields.hint_kind, fields.hint);
    if (fields.hint_kind == Detail::mmio)
      add_detail(exit, Detail::page, access_address(fields.hint));
  }
}

inline void Tracker::apply_signs(Exit& exit, const Event::Clue& detail) {
  exit.signs |= detail.signs;
  // Only an error before the emulator's record can be that of fetching the instruction.
  if (exit.emulations > 0 && (detail.signs & sign::kWalkFailed) != 0)
    exit.signs &= ~sign::kWalkFailed & 0xff;
  if ((detail.signs & sign::kException) != 0) exit.injected_exception = detail.value;
  if ((detail.signs & sign::kHalts) != 0) exit.traits |= trait::kHalt | trait::kSilentHalt;
}

// An exit keeps the first detail of each kind.
[[gnu::always_inline]] inline void Tracker::apply(Exit& exit, DetailSet& hinted,
                                                  const Event::Clue& detail) const {
  const DetailSet kind = set_of(detail.kind);
  if ((detail.signs & (sign::kInjected | sign::kWalkFailed)) != 0) {
    apply_signs(exit, detail);
    if (detail.kind != Detail::none && !exit.details.has(detail.kind))
      exit.details.set(detail.kind, detail.value);
  } else if ((kind & reasons_.possible_details(exit.reason)) != 0) {
    exit.data += detail.data;
    exit.fault |= detail.fault;
    if (detail.signs != 0) apply_signs(exit, detail);
    if ((kind & (hinted | ~exit.details.present())) == 0) return;
    hinted &= static_cast<DetailSet>(~kind);
    add_detail(exit, detail.kind, detail.value);
  } else if ((kind & architecture_.stray_details) == 0 && exit.emulations == 0) {
    // It must belong to a later exit, which the trace lacks. Only the emulator can run on by
    // itself.
    exit.untimed = Untimed::missing_events;
  }
}

}  // namespace kvmscope
