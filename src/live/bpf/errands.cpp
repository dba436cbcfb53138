#include "live/bpf/errands.hpp"

#include "analysis/blame/disk.hpp"
#include "live/bpf/translate.hpp"

namespace kvmscope::bpf {
namespace {

Crowd::Counts served_between(const Served& earlier, const Served& later) {
  const u32 all = later.all - earlier.all;
  const u32 own = std::min(all, later.own - earlier.own);
  return {own, all - own};
}

DiskRequest request_from(const Request& request, const VmSetup& setup) {
  DiskRequest known{.disk = request.device,
                    .device = request.device,
                    .queued_at = request.queued_at,
                    .released_at = request.queued_at,
                    .issued_at = std::min(request.issued_at, request.completed_at),
                    .completed_at = request.completed_at,
                    .crowd = {served_between(request.when_issued, request.when_completed),
                              served_between(request.when_queued, request.when_issued),
                              {request.other.id},
                              request.when_completed.sectors - request.when_issued.sectors,
                              request.time_alone}};
  if (request.kicked_at != 0) known.held = {request.kicked_at, request.queued_at};
  if (request.is_of_worker == 0) return known;
  // A limit may be on a device above this one.
  const auto& limits = setup.disk_limits;
  const auto limit = limits.size() == 1
                         ? limits.begin()
                         : std::ranges::find(limits, request.device, &DiskLimit::device);
  if (limit != limits.end()) known.limit = static_cast<u32>(limit - limits.begin());
  if (!known.limit) known.held = {};
  // The worker's pid says nothing of whose the others were.
  known.crowd.in_device = {known.crowd.in_device.own + known.crowd.in_device.others, 0};
  known.crowd.while_queued = {1, 0};
  return known;
}

}  // namespace

// The halt that went on at the hold's end is known exactly. Of those before it, only their sum is.
void Errands::pass_on(const Hold& hold, Ledger& ledger, const Books& books) {
  const Span time{std::max({hold.time.start, hold.measured.start, passed_until_}), hold.time.end};
  if (time.end <= time.start) return;
  passed_until_ = time.end;
  if (hold.line.problem == Problem::none) return;
  const auto [first, last] = hold.measured;
  const u64 halted_since =
      hold.vcpu.halted_since != 0 ? std::clamp(hold.vcpu.halted_since, first, last) : last;
  const u64 exact_from = std::clamp(halted_since, time.start, time.end);
  // The interval before has counted its part as idle.
  const u64 counts_from = std::clamp(books.interval.start, time.start, time.end);
  if (counts_from < exact_from) {
    const u64 earlier = std::min(hold.vcpu.halted - std::min(hold.vcpu.halted, last - halted_since),
                                 halted_since - first);
    const auto lost =
        static_cast<u64>(u128{earlier} * (exact_from - counts_from) / (halted_since - first));
    if (lost > 0) ledger.add_scattered(hold.line, lost, {counts_from, exact_from}, books);
  }
  if (exact_from < counts_from)
    books.account.add_to_stalls(
        {{exact_from, counts_from}, hold.line, hold.vcpu.exit_time, hold.path});
  if (const u64 from = std::max(exact_from, counts_from); from < time.end)
    ledger.add({{from, time.end}, hold.line, hold.vcpu.exit_time, hold.path}, books);
}

// A hold is the sequel of those before it, unless its turn began well after they had ended.
void Errands::await_answer(u64 turn, const Hold& hold) {
  constexpr size_t kMostUnanswered = 256;
  if (!unanswered_.empty() && (turn > unanswered_.back().measured.end + threshold::kLongStep ||
                               unanswered_.size() == kMostUnanswered))
    unanswered_.clear();
  unanswered_.push_back(hold);
}

void Errands::add_wait(const Wait& wait, Ledger& ledger, const Books& books) {
  const Comm name = comm_from(wait.helper.name);
  Hold hold{{wait.from, wait.until},
            {.state = State::halted,
             .culprit = {WaitCause::waker, false, kNoCpu, wait.helper.id, 0, name},
             .held_thread = wait.helper.id,
             .held_state = static_cast<State>(wait.state % kStates),
             .held_comm = name},
            {Hop{wait.helper.id, name}},
            {wait.start, wait.end},
            wait.vcpu};
  if (wait.state == kRunqueue) {
    for (const CpuPart& part : books.rivals.divide(wait, hold.time, books.account)) {
      hold.time = {part.start, part.end};
      hold.line.problem = part.problem;
      hold.line.holder = part.holder;
      // What waits for an answer came earlier, and keeps its place.
      unanswered_.empty() || (wait.flags & kIsOpen) != 0 ? pass_on(hold, ledger, books)
                                                         : await_answer(wait.turn, hold);
    }
    return;
  }
  if (wait.end - wait.start >= threshold::kSlowRequest)
    hold.line.problem = wait.state == kBlocked ? Problem::disk_slow : Problem::vmm_busy;
  // A thread's block ends with the turn that it begins.
  await_answer(std::min(wait.turn, wait.start), hold);
}

void Errands::add_request(const Request& request, const Books& books) {
  const DiskRequest known =
      request_from(request, books.info.host_setup().of(books.account.vcpu.pid));
  for (const auto& [time, problem, subject] : stages_of(known)) {
    if (time.end <= time.start) continue;
    Line line{.state = State::halted,
              .problem = problem,
              .subject = subject,
              .culprit = {WaitCause::disk}};
    if (problem == Problem::disk_contention) line.holder = books.rivals.culprit_for(request.other);
    await_answer(request.turn,
                 {time, line, {}, {request.counts_from, request.completed_at}, request.vcpu});
  }
}

void Errands::add_answer(const Answer& answer, Ledger& ledger, const Books& books) {
  const bool is_for_them =
      !unanswered_.empty() && answer.has_several_devices == 0 &&
      std::min(answer.turn, answer.time) <= unanswered_.back().measured.end + threshold::kLongStep;
  for (const Hold& hold : unanswered_) {
    if (is_for_them || hold.line.held_state == State::runqueue) pass_on(hold, ledger, books);
  }
  unanswered_.clear();
}

void Errands::add_open(const Thread& thread, Helper helper, Ledger& ledger, const Books& books) {
  const u64 now = books.interval.end;
  const bool is_halted = (thread.wait.flags & kIsOpen) != 0 && thread.wait.state == kHalted;
  const u64 halted =
      thread.waited[kHalted] + (is_halted ? now - std::min(now, thread.wait.start) : 0);
  const auto meanwhile = [&](u64 halted_before) {
    return Meanwhile{halted - std::min(halted, halted_before), is_halted ? thread.wait.start : 0,
                     thread.exit.time};
  };
  // Anything shorter will be known exactly in a moment.
  if (const Stamp issued = thread.asked.issued;
      issued.time != 0 && issued.time + kLongOpen <= now) {
    const Line line{.state = State::halted,
                    .problem = Problem::disk_slow,
                    .subject = thread.asked.device,
                    .culprit = {WaitCause::disk}};
    return pass_on({{issued.time, now}, line, {}, {issued.time, now}, meanwhile(issued.halted)},
                   ledger, books);
  }
  if (helper.duty != kHasErrand || helper.wait.heading.serial != thread.serial ||
      helper.wait.state == kVmm || helper.wait.start + kLongOpen > now)
    return;
  helper.wait.vcpu = meanwhile(helper.wait.vcpu.halted);
  for (const Wait& part : as_ended(helper.wait, now, books.cpus)) add_wait(part, ledger, books);
  if (helper.wait.state == kBlocked) add_answer({}, ledger, books);
}

}  // namespace kvmscope::bpf
