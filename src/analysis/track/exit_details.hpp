// Fills an exit from its own record, and from the events that say what it was about.
#pragma once

#include "decoders/decoder.hpp"
#include "model/exit.hpp"

namespace kvmscope {

class ExitDetails {
 public:
  explicit ExitDetails(const Decoder& decoder)
      : reasons_(decoder.reasons()), stray_details_(decoder.architecture().stray_details) {
    cause_rank_.fill(0xff);
    u8 rank = 0;
    for (const DetailKey* key : decoder.architecture().all_keys()) {
      // That an exit went to the VMM is a result, and explains nothing.
      if (key->kind != Detail::vmm_reason) cause_rank_[static_cast<size_t>(key->kind)] = rank++;
    }
  }

  void add(Exit& exit, Detail kind, u64 value) const {
    exit.details.set(kind, value);
    if (cause_rank_[static_cast<size_t>(kind)] <
        cause_rank_[static_cast<size_t>(exit.details.cause())])
      exit.details.set_cause(kind);
  }

  void open(Exit& exit, const Event& event) const {
    const Event::Exit& fields = event.exit;
    exit.was_logged = true;
    exit.time = event.time;
    exit.cpu = event.cpu;
    exit.rip = fields.rip;
    exit.reason = {fields.table, fields.reason};
    exit.code = fields.code;
    exit.traits = fields.traits;
    exit.fault = fields.fault;
    exit.phases = {};
    if (fields.hint_kind == Detail::none) return;
    add(exit, fields.hint_kind, fields.hint);
    if (fields.hint_kind == Detail::mmio) add(exit, Detail::page, access_address(fields.hint));
  }

  static void apply_signs(Exit& exit, const Event::Clue& detail) {
    exit.signs |= detail.signs;
    // Only an error before the emulator's record can be that of fetching the instruction.
    if (exit.emulations > 0 && (detail.signs & sign::kWalkFailed) != 0)
      exit.signs &= ~sign::kWalkFailed & 0xff;
    if ((detail.signs & sign::kException) != 0) exit.injected_exception = detail.value;
    if ((detail.signs & sign::kHalts) != 0) exit.traits |= trait::kHalt | trait::kSilentHalt;
  }

  // An exit keeps the first detail of each kind, but an event knows better than what is `hinted`
  // in the exit's own record.
  void apply(Exit& exit, DetailSet& hinted, const Event::Clue& detail) const {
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
      add(exit, detail.kind, detail.value);
    } else if ((kind & stray_details_) == 0 && exit.emulations == 0) {
      // It must belong to a later exit, which the trace lacks. Only the emulator can run on by
      // itself.
      exit.untimed = Untimed::missing_events;
    }
  }

 private:
  const Reasons& reasons_;
  DetailSet stray_details_;
  ByDetail<u8> cause_rank_{};  // of two details, the one with the lower rank explains the exit
};

}  // namespace kvmscope
