#include "analysis/track/pairing.hpp"

namespace kvmscope {

// Makes room for the vCPU's next exit. What a kvm_exit sets anyway is left as it is.
void Pairing::reset(Exit& exit) {
  static_cast<Gathered&>(exit) = {};
  exit.details.clear();
}

void Pairing::close(Vcpu& vcpu) {
  // KVM marks each exit of a nested guest, so one without the mark is L1's.
  if (coverage_.has(EventKind::nested_exit) && vcpu.exit.level == Level::unknown &&
      is_in_unbroken_exit(vcpu)) {
    vcpu.exit.level = Level::l1;
  }
  if (vcpu.has_failure) deliver_failure(vcpu);
  if (vcpu.exit.was_logged || vcpu.exit.has_sign(sign::kException)) sink_->on_exit(vcpu.exit);
  reset(vcpu.exit);
}

[[gnu::cold, gnu::noinline]] void Pairing::close_without_entry(Vcpu& vcpu, u64 time,
                                                               bool guest_ran_again) {
  Exit& exit = vcpu.exit;
  exit.guest_ran_again = guest_ran_again && exit.was_logged;
  if (exit.guest_ran_again) vcpu.clock.doubt();
  if (exit.was_logged || !guest_ran_again) vcpu.clock.stop(time);
  if (exit.was_logged && !is_in_unbroken_exit(vcpu)) exit.untimed = Untimed::gap;
  close(vcpu);
}

// Two exits with no entry between prove a hole, unless the thread runs several vCPUs.
[[gnu::cold, gnu::noinline]] void Pairing::close_before_exit(Vcpu& vcpu, const Event& event) {
  const Exit& exit = vcpu.exit;
  if (is_in_unbroken_exit(vcpu) && coverage_.has(EventKind::entry) &&
      exit.untimed == Untimed::no_entry &&
      (event.exit.vcpu == kNoVcpu || event.exit.vcpu == exit.vcpu.kvm_id))
    gaps_.add_hole(exit.time, event.time);
  close_without_entry(vcpu, event.time, true);
}

void Pairing::open(Vcpu& vcpu, const Event& event) {
  Exit& exit = vcpu.exit;
  if (vcpu.has_anything_open()) close_before_exit(vcpu, event);
  const bool saw_entry = vcpu.entered_at >= gaps_.end() && vcpu.entered_at <= event.time;
  exit.guest_time = saw_entry ? event.time - vcpu.entered_at : 0;
  vcpu.entered_at = kNever;
  if (event.exit.vcpu != exit.vcpu.kvm_id && event.exit.vcpu != kNoVcpu)
    directory_.set_kvm_id(exit.vcpu, event.exit.vcpu);
  vcpu.clock.begin_exit(event.time);
  details_.open(exit, event);
  if (vcpu.early_count != 0) adopt_early_details(vcpu);
  vcpu.hinted = exit.details.present();
}

void Pairing::on_exit(const Event& event) { open(vcpus_.see_or_add(event), event); }

void Pairing::time_exit(Vcpu& vcpu, const Event& entry) {
  Exit& exit = vcpu.exit;
  const bool is_unbroken = is_in_unbroken_exit(vcpu);
  const bool was_of_another = entry.entry.shares_thread && entry.entry.vcpu != exit.vcpu.kvm_id;
  if (exit.untimed != Untimed::no_entry || was_of_another) vcpu.clock.doubt();
  if (!coverage_.has_clock || (is_unbroken && entry.time < vcpu.clock.thread().seen)) {
    exit.untimed = Untimed::no_clock;
  } else if (!is_unbroken) {
    exit.untimed = Untimed::gap;
  } else if (was_of_another) {
    exit.untimed = Untimed::shared_thread;
  } else if (vcpu.clock.lacks_events()) {
    exit.untimed = Untimed::missing_events;
  }
  exit.is_timed = exit.untimed == Untimed::no_entry;
  vcpu.clock.end_exit(entry.time);
  if (!exit.is_timed) return;
  exit.duration = entry.time - exit.time;
  exit.idle = exit.phases[Phase::halted];
  if (!exit.has_trait(trait::kHalt)) return;
  if (exit.has_trait(trait::kSilentHalt)) coverage_.add(EventKind::halt_end);
  // The VMM may do the halting, and without kvm_vcpu_wakeup the trace cannot say who did.
  exit.idle = coverage_.has(EventKind::halt_end) ? exit.idle + exit.phases[Phase::user]
                                                 : exit.duration - exit.phases[Phase::runqueue];
}

void Pairing::on_entry(const Event& event) {
  Vcpu& vcpu = vcpus_.see_or_add(event);
  Exit& exit = vcpu.exit;
  if (exit.vcpu.kvm_id == kNoVcpu && event.entry.vcpu != kNoVcpu)
    directory_.set_kvm_id(exit.vcpu, event.entry.vcpu);
  exit.guest_ran_again = true;
  vcpu.early_count = 0;
  if (exit.was_logged) time_exit(vcpu, event);
  vcpu.clock.enter_guest(event.time);
  // Some fast paths log no exit, and the guest then runs on as far as the trace can tell.
  if (vcpu.entered_at == kNever || vcpu.entered_at < gaps_.end()) vcpu.entered_at = event.time;
  close(vcpu);
}

[[gnu::cold, gnu::noinline]] void Pairing::adopt_early_details(Vcpu& vcpu) {
  const auto early_details = architecture_.early_details;
  const DetailSet wanted = early_details != nullptr ? early_details(vcpu.exit.reason) : 0;
  vcpu.hinted = 0;
  for (const Event::Clue& detail : std::span(vcpu.early_details).first(vcpu.early_count)) {
    if ((wanted & set_of(detail.kind)) != 0) details_.apply(vcpu.exit, vcpu.hinted, detail);
  }
  vcpu.early_count = 0;
}

// An echo is an event that repeats its exit's reason and rip. Where the trace lacks that exit, the
// echo opens it. It comes later than kvm_exit would, so the exit is counted but not timed.
// `was_echoed` says that the open exit has had such an event. Returns null if the echo's exit is in
// doubt.
Vcpu* Pairing::find_or_open_echoed(const Event& event, const Event::Exit& echo, bool was_echoed) {
  Vcpu* vcpu = vcpus_.find(event.thread);
  const bool is_in_exit = vcpu != nullptr && vcpu->exit.was_logged;
  if (is_in_exit && !was_echoed) {
    const bool has_reason = vcpu->exit.reason.number == echo.reason;
    const bool has_rip = vcpu->exit.rip == echo.rip;
    if (belongs_to_exit(event, *vcpu) ? has_reason || has_rip : has_reason && has_rip) return vcpu;
  }
  // Among samples, or the lines of threads that cannot be told apart, its kvm_exit may be counted.
  if (event.time < gaps_.end() && coverage_.has(EventKind::exit)) return nullptr;
  if (is_in_exit && vcpu->exit.untimed == Untimed::no_entry)
    vcpu->exit.untimed = Untimed::missing_events;
  Event opening = event;
  opening.exit = echo;
  vcpu = &vcpus_.see_or_add(event);
  vcpu->clock.doubt();
  open(*vcpu, opening);
  vcpu->exit.guest_time = 0;
  vcpu->exit.untimed = Untimed::gap;
  return vcpu;
}

[[gnu::cold, gnu::noinline]] void Pairing::on_detail_outside_exit(Vcpu* vcpu, const Event& event) {
  if ((event.detail.signs & sign::kException) != 0) {
    // The guest gets the exception whichever exit caused it, so a stand-in carries it to the entry.
    vcpu = &vcpus_.see_or_add(event);
    close_without_entry(*vcpu, event.time, true);
    vcpu->exit.time = event.time;
    vcpu->exit.cpu = event.cpu;
    vcpu->exit.traits = 0;
    return ExitDetails::apply_signs(vcpu->exit, event.detail);
  }
  if (vcpu != nullptr && !vcpu->exit.was_logged && vcpu->early_count < vcpu->early_details.size())
    vcpu->early_details[vcpu->early_count++] = event.detail;
}

[[gnu::noinline]] void Pairing::on_echoing_detail(const Event& event) {
  const Event::Clue& detail = event.detail;
  const Event::Exit echo{.rip = detail.rip,
                         .hint = 0,
                         .reason = detail.reason,
                         .code = detail.reason,
                         .vcpu = kNoVcpu,
                         .table = 0,
                         .hint_kind = Detail::none,
                         .traits = reasons_.traits({0, detail.reason}),
                         .fault = 0};
  Vcpu* vcpu = vcpus_.find(event.thread);
  vcpu = find_or_open_echoed(event, echo, vcpu != nullptr && vcpu->exit.details.has(detail.kind));
  if (vcpu != nullptr) details_.apply(vcpu->exit, vcpu->hinted, detail);
}

void Pairing::on_detail(const Event& event) {
  const Event::Clue& detail = event.detail;
  if (detail.reason != 0) return on_echoing_detail(event);
  Vcpu* vcpu = vcpus_.see(event);
  if (vcpu == nullptr) return on_detail_outside_exit(vcpu, event);
  if (vcpu->has_failure && architecture_.outcome_of != nullptr) {
    const auto outcome = architecture_.outcome_of(detail.kind, detail.value);
    if (outcome != EmulationFailure::Outcome::unknown) vcpu->failure.outcome = outcome;
  }
  vcpu->clock.leave_vmm();
  if (!belongs_to_exit(event, *vcpu)) return on_detail_outside_exit(vcpu, event);
  details_.apply(vcpu->exit, vcpu->hinted, detail);
}

void Pairing::on_rarer_event(const Event& event) {
  Vcpu* vcpu = vcpus_.see(event);
  if (event.kind == EventKind::nested_exit && event.exit.table != Event::Exit::kKeepReason) {
    vcpu = find_or_open_echoed(event, event.exit, vcpu != nullptr && vcpu->exit.level == Level::l2);
    if (vcpu != nullptr) vcpu->exit.level = Level::l2;
    return;
  }
  if (vcpu == nullptr || !vcpu->exit.was_logged) return;
  Exit& exit = vcpu->exit;
  if (event.kind == EventKind::fpu) return vcpu->clock.see_fpu(event.value != 0);
  if (event.kind == EventKind::halt_end) return vcpu->clock.end_halt(event.value);
  if (event.kind == EventKind::sample) {
    if (exit.time == event.time && exit.stands_for == 0)
      exit.stands_for = static_cast<u32>(std::min<u64>(event.value, ~u32{0}));
    return;
  }
  if (!belongs_to_exit(event, *vcpu)) return;
  const Event::Exit& fields = event.exit;
  if (event.kind == EventKind::nested_exit) {
    exit.level = Level::l2;
  } else if (event.kind == EventKind::nested_reflect) {
    // While it handles an exit of L2, KVM can make up another for L1, as for a pending interrupt.
    const bool is_made_up =
        fields.reason != exit.reason.number && (fields.traits & trait::kAsync) != 0;
    if (exit.level == Level::l2 && !is_made_up) exit.was_reflected = true;
  } else {
    exit.traits = fields.traits;
    if (fields.table == Event::Exit::kKeepReason) return;
    exit.reason = {fields.table, fields.reason};
    exit.code = fields.code;
    if (fields.hint_kind != Detail::none) details_.add(exit, fields.hint_kind, fields.hint);
  }
}

}  // namespace kvmscope
