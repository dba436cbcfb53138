#include "analysis/track/tracker.hpp"

#include "base/limits.hpp"

namespace kvmscope {

Tracker::Tracker(const Decoder& decoder, const TraceInfo& info, ThreadDirectory& directory,
                 GapLedger& gaps, MarkLog& marks)
    : directory_(directory),
      gaps_(gaps),
      marks_(marks),
      coverage_(decoder.declared()),
      timelines_(info, directory, gaps, coverage_,
                 [this](const Thread& thread, u64 until) {
                   Vcpu& vcpu = *vcpus_.find(thread.id);
                   vcpus_.wake(vcpu);
                   vcpu.clock.settle_until(until);
                 }),
      vcpus_(info, directory, timelines_, context_),
      pairing_(decoder, directory, vcpus_, gaps, coverage_, context_.sink),
      requests_(info.host_setup(), timelines_, vcpus_, context_.sink),
      memory_(info.host_setup(), timelines_, vcpus_) {}

bool Tracker::is_ipi(const Event& wake) const {
  const Vcpu* sender = vcpus_.find(wake.thread);
  const Vcpu* target = sender != nullptr ? vcpus_.find(wake.wake.thread) : nullptr;
  return target != nullptr && target->exit.has_trait(trait::kHalt) && !sender->clock.is_in_vmm() &&
         sender->exit.vcpu.vm == target->exit.vcpu.vm;
}

[[gnu::noinline]] void Tracker::on_host_event(const Event& event) {
  using enum EventKind;
  // What begins while events are being lost might seem never to end.
  const bool may_never_end = event.kind == block || event.kind == ring || event.kind == page_wait ||
                             event.kind == housekeeping;
  if (may_never_end && event.time < gaps_.end()) return;
  switch (event.kind) {
    case detail:
      return requests_.on_doorbell(event);
    case block:
    case block_issue:
    case block_end:
      if (!coverage_.shows_disks()) return;
      if (event.block.step == Event::Block::Step::queued) timelines_.meet(event.thread);
      timelines_.set_in_timer(event.cpu, false);
      return requests_.on_block(event);
    case ring:
      return requests_.on_ring(event);
    case guest_interrupt:
      return requests_.on_interrupt(event);
    case host_interrupt:
      return timelines_.on_interrupt(event);
    case host_timer:
      return timelines_.set_in_timer(event.cpu, event.value != 0);
    case page_wait:
      return memory_.on_page_wait(event);
    case page_ready:
      return memory_.on_page_ready(event);
    case unmap:
      timelines_.meet(event.thread);
      return memory_.on_unmap(event);
    case housekeeping:
      timelines_.on_housekeeping(event);
      return memory_.on_housekeeping(event);
    default:
      break;
  }
}

[[gnu::noinline]] void Tracker::on_rarer_event(const Event& event) {
  using enum EventKind;
  switch (event.kind) {
    case emulation:
      return pairing_.on_emulation(event);
    case to_vmm:
      if (event.to_vmm.reason == vmm_reason::kSignal) note_stop(event);
      vcpus_.silent().on_call(event);
      return pairing_.on_return_to_vmm(event);
    case fpu:
      vcpus_.silent().on_call(event);
      [[fallthrough]];
    case refinement:
    case halt_end:
    case nested_exit:
    case nested_reflect:
    case sample:
      return pairing_.on_rarer_event(event);
    case sched_switch:
      if (event.sched_switch.from_state == State::unknown)
        end_thread(event.sched_switch.from, event.time, true);
      return timelines_.on_switch(event);
    case sched_wake:
      timelines_.on_wake(event, is_ipi(event));
      if (coverage_.shows_disks()) requests_.on_wake(event);
      if (coverage_.has(page_wait) && !coverage_.has(page_ready)) memory_.on_wake(event);
      return;
    case sched_migrate:
      return timelines_.on_migration(event);
    case stack:
      return timelines_.on_stack(event);
    case thread_start:  // an earlier thread with this id has ended unseen
      vcpus_.silent().end(event.task.thread, std::nullopt);
      end_thread(event.task.thread, event.time, true);
      directory_.apply(event);
      return timelines_.on_birth(event);
    case thread_end:
      end_thread(event.task.thread, event.time, true);
      return directory_.apply(event);
    case thread_rename:
      directory_.apply(event);
      return timelines_.on_rename(event);
    case mark:
      marks_.add(event.time, event.value);
      break;
    case gap:
      if (GapLedger::breaks_pairs(event.gap) && event.gap.end == kNever && gaps_.end() != kNever)
        settle_before_last_gap(event.time);
      vcpus_.silent().pass_on_until(event.time);
      gaps_.add(event.gap, event.cpu);
      if (!GapLedger::breaks_pairs(event.gap)) break;
      timelines_.on_gap(event.cpu);
      requests_.on_gap();
      if (coverage_.has(page_wait)) memory_.on_gap();
      break;
    default:
      if (event.kind >= block && event.kind <= housekeeping) return on_host_event(event);
      break;
  }
  context_.sink->on_other(event);
}

// The common kinds are handled inline, which saves 3% of a report's instructions on a real guest.
[[gnu::flatten]] void Tracker::consume(std::span<const Event* const> events, ExitSink& sink) {
  context_.sink = &sink;
  for (const Event* const event : events) {
    if (event->kind == EventKind::exit) {
      coverage_.add(EventKind::exit);
      pairing_.on_exit(*event);
    } else if (event->kind == EventKind::entry) {
      coverage_.add(EventKind::entry);
      pairing_.on_entry(*event);
    } else if (event->kind == EventKind::detail) {
      coverage_.add(EventKind::detail);
      pairing_.on_detail(*event);
      if ((event->detail.signs & sign::kProgress) != 0) on_host_event(*event);
      if (event->detail.signal != Signal::none) on_signal(*event);
    } else {
      coverage_.add(event->kind);
      on_rarer_event(*event);
    }
  }
}

[[gnu::noinline]] void Tracker::on_signal(const Event& event) {
  Exit& exit = vcpus_.see_or_add(event).exit;
  exit.is_console = exit.was_logged && is_of_console(event.detail.signal);
  context_.sink->on_signal(exit, event);
}

void Tracker::note_stop(const Event& event) {
  Exit* exit = open_exit(event.thread);
  const Thread* main = exit != nullptr ? timelines_.find(exit->vcpu.pid) : nullptr;
  if (main != nullptr && exit->last_return.reason != vmm_reason::kSignal)
    exit->vmm_awake = main->awake_until(event.time);
}

// A thread runs on after sched_process_exit, but no longer as a vCPU.
void Tracker::end_thread(u32 id, u64 time, bool has_ended) {
  if (Vcpu* vcpu = vcpus_.find(id)) {
    Exit& exit = vcpu->exit;
    vcpus_.wake(*vcpu);
    if (auto open = as_open(*vcpu, time)) {
      exit.open_for = open->exit.open_for;
      open->thread_has_ended = has_ended;
      if (left_open_.size() < limits::kVcpuThreads) left_open_.push_back(*open);
    }
    if (pairing_.is_in_unbroken_exit(*vcpu) && coverage_.has_clock &&
        coverage_.has(EventKind::entry) && exit.has_trait(trait::kHalt)) {
      exit.idle = time - std::min(time, exit.time);
    }
    pairing_.close_without_entry(*vcpu, time, false);
    vcpus_.erase(*vcpu);
  }
  vcpus_.silent().end(id, time);
  timelines_.end(id, time);
  requests_.end_vm(id);
  memory_.end_vm(id);
}

void Tracker::finish(u64 time, ExitSink& sink) {
  context_.sink = &sink;
  vcpus_.wake_all();
  // All time goes first, since one vCPU's may be put down to what its siblings were doing.
  pass_on_time(time, sink);
  vcpus_.silent().finish(time);
  for (const Vcpu* vcpu : vcpus_.awake()) end_thread(vcpu->exit.vcpu.thread, time, false);
}

void Tracker::close_fatal_exits(u64 time, ExitSink& sink) {
  context_.sink = &sink;
  for (Vcpu* vcpu : vcpus_.awake()) {
    Exit& exit = vcpu->exit;
    if (!vmm_reason::is_deadly(exit.last_return.reason)) {
      // After other failures, the VMM gets some time to repair things.
      if (!exit.failed_in_vmm() || exit.time + kLongOpen > time) continue;
      // A gap may hide the entry after the repair.
      if (exit.time >= gaps_.end()) exit.open_for = time - exit.time;
    }
    pairing_.close_without_entry(*vcpu, std::max(exit.time, time), false);
  }
}

void Tracker::pass_on_time(u64 time, ExitSink& sink) {
  context_.sink = &sink;
  requests_.close_completed();
  vcpus_.silent().pass_on_until(time);
  for (Vcpu* vcpu : vcpus_.awake()) vcpu->clock.pass_on_until(time);
}

// A flight snapshot, and the file of a recorder that was killed, end in a gap that never closes. Up
// to its start, the vCPUs' time and the age of a hung exit are still known.
void Tracker::settle_before_last_gap(u64 time) {
  vcpus_.wake_all();
  vcpus_.silent().finish(time);
  for (Vcpu* vcpu : vcpus_.awake()) {
    vcpu->clock.pass_on_until(time);
    if (const auto open = as_open(*vcpu, time)) {
      vcpu->exit.open_for = open->exit.open_for;
      vcpu->state_before_last_gap = open->state;
    }
  }
}

std::optional<StillOpen> Tracker::as_open(const Vcpu& vcpu, u64 time) const {
  const Exit& exit = vcpu.exit;
  if (exit.open_for != 0)
    return StillOpen{exit, vcpu.clock.is_in_vmm(), vcpu.state_before_last_gap, false};
  if (!pairing_.is_in_unbroken_exit(vcpu) || !coverage_.has_clock ||
      !coverage_.has(EventKind::entry) || exit.untimed != Untimed::no_entry ||
      vcpu.clock.lacks_events() || time - std::min(time, exit.time) < kLongOpen ||
      exit.has_trait(trait::kHalt)) {
    return std::nullopt;
  }
  StillOpen open{exit, vcpu.clock.is_in_vmm(),
                 coverage_.has(EventKind::sched_switch) ? vcpu.clock.state() : State::unknown,
                 false};
  open.exit.open_for = time - exit.time;
  return open;
}

std::vector<StillOpen> Tracker::take_open_exits(u64 time) {
  std::vector<StillOpen> open = std::exchange(left_open_, {});
  for (const Vcpu* vcpu : vcpus_.awake()) {
    if (const auto one = as_open(*vcpu, time)) open.push_back(*one);
  }
  vcpus_.silent().add_hung(time, open);
  std::ranges::stable_sort(open, std::greater(),
                           [](const StillOpen& one) { return one.exit.open_for; });
  return open;
}

std::set<u32> Tracker::vms_with_a_vcpu_thread() const {
  std::set<u32> vms = vcpus_.silent().vms();
  for (const auto& [vm, threads] : vcpus_.threads_by_vm()) vms.insert(vm);
  return vms;
}

}  // namespace kvmscope
