#include "live/bpf/translate.hpp"

#include "analysis/verdict/thresholds.hpp"

namespace kvmscope::bpf {
namespace {

template <typename Ours, typename Theirs>
constexpr bool agree(std::initializer_list<Ours> ours, std::initializer_list<Theirs> theirs) {
  return std::ranges::equal(ours, theirs, [](Ours one, Theirs other) {
    return static_cast<u32>(one) == static_cast<u32>(other);
  });
}

static_assert(agree({kGuest, kKvm, kVmm, kRunqueue, kSleeping, kBlocked, kHalted, kUnknown},
                    {State::guest, State::kvm, State::vmm, State::runqueue, State::sleeping,
                     State::blocked, State::halted, State::unknown}));
static_assert(agree({kNoCause, kByWaker, kByTimer, kByInterrupt},
                    {WaitCause::none, WaitCause::waker, WaitCause::timer, WaitCause::interrupt}));
static_assert(agree({kKnownFault, kWriteFault, kFetchFault, kPresentFault},
                    {fault::kKnown, fault::kWrite, fault::kFetch, fault::kPresent}));
static_assert(agree({kReservedFault, kWalkFault}, {fault::kReserved, fault::kInPageWalk}));
static_assert(u64{kLongStep} == threshold::kLongStep);
static_assert(agree({kMmio, kPage, kHypercall, kVmmReason, kNoDetail},
                    {Detail::mmio, Detail::page, Detail::hypercall, Detail::vmm_reason,
                     Detail::none}));
static_assert(agree({kHalt, kAsync, kFatal, kNeedsDetail, kSilentHalt},
                    {trait::kHalt, trait::kAsync, trait::kFatal, trait::kNeedsDetail,
                     trait::kSilentHalt}));
static_assert(agree({kInjected, kException, kDoubleFault, kRefused, kProgress, kHalts},
                    {sign::kInjected, sign::kException, sign::kDoubleFault, sign::kRefused,
                     sign::kProgress, sign::kHalts}));
using Outcome = EmulationFailure::Outcome;
static_assert(agree({kNoOutcome, kInvalidOpcode, kProtectionFault, kVmmError, kLeftToVmm},
                    {Outcome::unknown, Outcome::invalid_opcode, Outcome::protection_fault,
                     Outcome::vmm_error, Outcome::left_to_vmm}));

// A value that was copied while the kernel changed it must not lead past an array.
Detail kind_from(u8 kind) { return static_cast<Detail>(kind % kDetailKinds); }

void set_cause(Exit& exit, u8 kind, u64 value) {
  if (kind_from(kind) == Detail::none) return;
  exit.details.set(kind_from(kind), value);
  exit.details.set_cause(kind_from(kind));
}

// KVM marks each exit of a nested guest, so one without the mark is L1's.
Level level_from(bool is_l2, Coverage coverage) {
  if (!coverage.has(EventKind::nested_exit)) return Level::unknown;
  return is_l2 ? Level::l2 : Level::l1;
}

}  // namespace

Comm comm_from(const Name& name) { return std::bit_cast<Comm>(name); }

Exit exit_from(const CellKey& key, const Cell& cell, const Settings& settings, Coverage coverage) {
  Exit exit;
  exit.was_logged = exit.guest_ran_again = true;
  exit.reason = {key.table, key.reason};
  exit.cpu = key.cpu;
  exit.traits = key.traits;
  exit.fault = key.fault;
  exit.level = level_from((key.flags & kIsL2) != 0, coverage);
  exit.was_reflected = (key.flags & kWasReflected) != 0;
  set_cause(exit, key.cause, key.detail);
  for (size_t i = 0; i < kAskedDetails; ++i) {
    if ((key.flags & kHasFirstAsked << i) != 0)
      exit.details.set(kind_from(settings.asked[i]), key.asked[i]);
  }
  exit.is_timed = key.octave != kUntimed;
  if (!exit.is_timed) return exit;
  exit.duration = cell.total;
  exit.guest_time = cell.guest;
  ByPhase<u64>& phases = exit.phases;
  phases[Phase::user] = cell.vmm + cell.slept_in_vmm;
  phases[Phase::halted] = cell.halted;
  phases[Phase::runqueue] = cell.runqueue;
  phases[Phase::kernel] = cell.total - phases[Phase::user] - cell.halted - cell.runqueue;
  exit.idle = cell.halted;
  // The VMM may do the halting, and without kvm_vcpu_wakeup nothing says who did.
  if (exit.has_trait(trait::kHalt)) {
    exit.idle = coverage.has(EventKind::halt_end) ? cell.halted + phases[Phase::user]
                                                  : cell.total - cell.runqueue;
  }
  return exit;
}

ExitSum sum_from(const CellKey& key, const Cell& cell, std::vector<Histogram::Step>& steps) {
  if (key.octave == kUntimed) return {cell.steps[0], cell.emulations};
  steps.clear();
  u64 count = 0;
  const u64 width = u64{1} << (std::max<u8>(key.octave, 1) - 1);
  for (u64 step = 0; step < kSteps; ++step) {
    const u64 lowest = (key.octave == 0 ? step : kSteps + step) * width;
    if (cell.steps[step] != 0) steps.push_back({lowest, lowest + (width - 1), cell.steps[step]});
    count += cell.steps[step];
  }
  return {count,
          cell.emulations,
          cell.shortest,
          cell.longest,
          u128{cell.squares_high} << 64 | cell.squares_low,
          steps};
}

Exit exit_from(const OpenExit& open, Coverage coverage) {
  const Gathered& so_far = open.so_far;
  Exit exit;
  exit.was_logged = so_far.was_logged != 0;
  exit.time = open.time;
  exit.last_return = {so_far.return_reason, so_far.return_error};
  if (!exit.was_logged) return exit;
  exit.guest_ran_again = open.guest_ran_again != 0;
  exit.is_timed = open.duration != 0;
  exit.duration = open.duration;
  exit.guest_time = open.guest_time;
  exit.rip = open.rip;
  exit.reason = {open.table, open.reason};
  exit.cpu = open.cpu;
  exit.traits = so_far.traits;
  exit.fault = so_far.fault;
  exit.signs = so_far.signs;
  exit.injected_exception = so_far.exception;
  exit.level = level_from((so_far.nesting & kIsL2) != 0, coverage);
  exit.was_reflected = (so_far.nesting & kWasReflected) != 0;
  for (u8 kind = 0; kind < kNoDetail; ++kind) {
    if ((so_far.present >> kind & 1) != 0) exit.details.set(kind_from(kind), open.details[kind]);
  }
  exit.details.set_cause(kind_from(so_far.cause));
  return exit;
}

// As Pairing::begin_failure().
EmulationFailure failure_from(const Failure& failure) {
  using enum EmulationFailure::Fault;
  EmulationFailure result{failure.rip, {}, static_cast<Outcome>(failure.outcome), no_syndrome};
  if (failure.has_bytes == 0) return result;
  // The decoders number the modes as KVM does, after one for an unknown mode.
  constexpr u8 kModes = 5;
  const Instruction decoded{std::to_array(failure.bytes), failure.length,
                            static_cast<u8>(failure.mode < kModes ? failure.mode + 1 : 0),
                            sizeof failure.bytes};
  // If KVM refused before decoding, the bytes are those of an earlier instruction.
  const bool was_refused = failure.was_decoded == 0;
  result.fault = !was_refused && decoded.length == 0 ? page_walk : instruction;
  result.instruction =
      was_refused || decoded.length == 0 ? Instruction{{}, 0, decoded.mode, 0} : decoded;
  return result;
}

Exit exit_from(const Wait& wait, Coverage coverage) {
  Exit exit;
  exit.was_logged = wait.was_logged != 0;
  exit.time = wait.vcpu.exit_time;
  exit.reason = {wait.table, wait.reason};
  exit.traits = wait.traits;
  exit.fault = wait.fault;
  exit.level = level_from((wait.nesting & kIsL2) != 0, coverage);
  set_cause(exit, wait.detail_kind, wait.detail);
  return exit;
}

Exit exit_from(const Brief& brief, const Architecture& architecture) {
  Exit exit;
  exit.was_logged = exit.guest_ran_again = true;
  exit.is_timed = brief.duration != 0;
  exit.time = brief.time;
  exit.rip = brief.rip;
  exit.duration = brief.duration;
  exit.guest_time = brief.guest_time;
  exit.data = brief.data;
  exit.reason = {brief.table, brief.reason};
  exit.traits = brief.traits;
  exit.signs = brief.signs;
  exit.fault = brief.fault;
  exit.injected_exception = brief.exception;
  exit.last_return.error = brief.return_error;
  if (exit.has_trait(trait::kHalt)) exit.idle = brief.duration;
  for (const Detail kind : {Detail::vmm_reason, architecture.interrupt_detail}) {
    if (kind != Detail::none && (brief.present >> static_cast<u8>(kind) & 1) != 0)
      exit.details.set(kind, kind == Detail::vmm_reason ? 0 : brief.interrupt);
  }
  set_cause(exit, brief.cause, brief.detail);
  exit.is_console = architecture.signal_of_write != nullptr && access_is_write(brief.detail) &&
                    is_of_console(architecture.signal_of_write(
                        exit.details.cause(), access_address(brief.detail), brief.data));
  return exit;
}

std::vector<Exit> exits_from(const History& history, const Architecture& architecture) {
  std::vector<Exit> exits;
  for (u64 number = history.count - std::min<u64>(history.count, kHistoryLength);
       number < history.count; ++number) {
    exits.push_back(exit_from(history.ring[number % kHistoryLength], architecture));
    // A double fault among these is an incident of its own.
    exits.back().signs &= sign::kException;
  }
  return exits;
}

}  // namespace kvmscope::bpf
