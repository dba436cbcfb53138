#include "live/bpf/reporter.hpp"

#include "analysis/account/accounts.hpp"
#include "analysis/summary/labelled_table.hpp"
#include "analysis/summary/shortfalls.hpp"
#include "analysis/summary/summary.hpp"
#include "analysis/time_window.hpp"
#include "base/clocks.hpp"
#include "base/text.hpp"
#include "live/bpf/translate.hpp"

namespace kvmscope::bpf {
namespace {

u64 growth(u64 count, u64& seen) { return count - std::exchange(seen, count); }

// For exits of which only the number is known.
Exit unknown_exit(const VcpuThread& vcpu) {
  Exit exit;
  exit.vcpu = vcpu;
  exit.was_logged = exit.guest_ran_again = true;
  exit.untimed = Untimed::gap;
  return exit;
}

}  // namespace

Reporter::Reporter(Program& program, ProcHost& host, TraceInfo info, const PipelineOptions& options,
                   Query query)
    : program_(program),
      host_(host),
      query_(std::move(query)),
      info_(std::move(info)),
      filter_(options.where, names_) {
  for (const Condition& condition : options.where) where_.push_back(condition.text);
  if (query_.running_totals) totals_.emplace(query_.shape.by, *query_.running_totals, names_);
}

bool Reporter::is_wanted(const Vcpu& vcpu) {
  Exit exit = unknown_exit(vcpu.who);
  exit.cpu = vcpu.state.exit.cpu;
  return filter_.passes_thread(exit);
}

// Nothing is known of a vCPU's time after its death.
Books Reporter::books_of(Vcpu& vcpu, u64 until) {
  const OpenExit& exit = vcpu.state.exit;
  const bool is_dead =
      vcpu.state.settled == exit.time && exit.so_far.was_logged != 0 && exit.time < interval_start_;
  return {!is_dead && is_wanted(vcpu) ? book_.of(vcpu.who) : unwanted_,
          {interval_start_, until},
          rivals_,
          program_.cpus(),
          coverage_,
          info_};
}

void Reporter::add_write(const Vcpu& vcpu, const Write& write) {
  const auto kind = static_cast<Detail>(write.kind);
  Event event{};
  event.time = write.time;
  event.detail = {
      write.access,
      write.value,
      kind,
      0,
      0,
      names_.architecture().signal_of_write(kind, access_address(write.access), write.value),
      0,
      0};
  Exit exit = unknown_exit(vcpu.who);
  exit.time = write.time;
  exit.rip = write.rip;
  exit.details.set(kind, write.access);
  if (event.detail.signal != Signal::none && is_wanted(vcpu)) findings_.see_signal(exit, event);
}

// Those about a later time stay for the next interval.
void Reporter::add_messages(u64 until) {
  program_.take_messages(messages_);
  vcpus_.attend();
  // A wait is blamed at once, so the limits' counters must be newer than the messages.
  host_.attend();
  std::erase_if(messages_, [&](const Message& message) {
    const auto found =
        vcpus_.all().find(std::visit([](const auto& one) { return one.heading.serial; }, message));
    if (found == vcpus_.all().end()) return true;
    Vcpu& vcpu = found->second;
    const Books books = books_of(vcpu, until);
    if (const auto* wait = std::get_if<Wait>(&message)) {
      if (wait->helper.id == 0) vcpu.ledger.add_wait(*wait, books);
      if (wait->until > until) return false;
      if (wait->helper.id != 0) vcpu.errands.add_wait(*wait, vcpu.ledger, books);
    } else if (const auto* request = std::get_if<Request>(&message)) {
      if (request->completed_at > until) return false;
      vcpu.errands.add_request(*request, books);
    } else if (const auto* answer = std::get_if<Answer>(&message)) {
      if (answer->time > until) return false;
      vcpu.errands.add_answer(*answer, vcpu.ledger, books);
    } else {
      add_write(vcpu, std::get<Write>(message));
    }
    return true;
  });
}

void Reporter::sample_exits() {
  for (auto& [serial, vcpu] : vcpus_.all()) {
    if (!is_wanted(vcpu)) continue;
    Thread& thread = vcpu.has_ended() ? vcpu.state : program_.threads()[vcpu.state.slot];
    vcpu.sampler.show(thread, vcpu.who, names_.architecture(), findings_);
  }
}

void Reporter::attend() {
  add_messages(kNever);
  sampling_pace_.run_if_due([this] { sample_exits(); });
}

std::vector<Suspect> Reporter::take_suspects() {
  const u64 now = monotonic_now();
  const bool begins_anew = now >= glanced_at_ + threshold::kEpisode;
  const u64 length = std::max(now - glanced_at_, threshold::kEpisode);
  std::vector<Suspect> suspects;
  for (auto& [serial, vcpu] : vcpus_.all()) {
    if (vcpu.has_ended()) continue;
    const auto [waited, worked, problem] =
        vcpu.ledger.glance(program_.threads()[vcpu.state.slot], now, begins_anew);
    if ((threshold::is_at_least(threshold::kWaitPercent, waited, length) ||
         threshold::is_at_least(threshold::kLostPercent, waited + worked, length)) &&
        is_wanted(vcpu) && suspected_.insert(vcpu.who.vm).second)
      suspects.push_back({threads_.vm_label(vcpu.who.vm), vcpu.who.pid, problem});
  }
  if (begins_anew) {
    glanced_at_ = now;
    suspected_.clear();
  }
  return suspects;
}

// A vCPU's time needs all of its exits, so the conditions on exits apply only to the table.
void Reporter::add_exits(const Exit& exit, const ExitSum& sum, bool has_keys) {
  aggregate_.vcpus.add_sum(exit, sum.count, sum.emulations);
  if (!has_keys && (filter_.selects_exits() ||
                    (filter_.selects_threads() && program_.plan().settings.keeps_cpu != 0))) {
    exits_left_out_ += sum.count;
  } else if (filter_.passes_exit(exit)) {
    aggregate_.add_sum(exit, sum, has_keys);
    if (!has_keys) exits_without_keys_ += sum.count;
  }
}

void Reporter::add_cell(const CellKey& key, const Cell& cell, u64 length) {
  Vcpu& vcpu = vcpus_.all().at(key.serial);
  Exit exit = exit_from(key, cell, program_.plan().settings, coverage_);
  exit.vcpu = vcpu.who;
  if (!filter_.passes_thread(exit)) return;
  std::vector<Histogram::Step> steps;
  const ExitSum sum = sum_from(key, cell, steps);
  const bool has_keys = (key.flags & kIsCoarse) == 0;
  add_exits(exit, sum, has_keys);
  findings_.see_sum(exit, sum.count, length);
  book_.of(vcpu.who).see_runqueue(cell.longest_runqueue);
  if (has_keys) vcpu.ledger.add_on_cpu(exit, cell.kvm, cell.vmm, books_of(vcpu, kNever));
}

void Reporter::add_incident(const Vcpu& vcpu, const Incident& incident, bool is_failed_emulation,
                            u64 open_for) {
  Exit exit = exit_from(incident.first, coverage_);
  exit.open_for = open_for;
  exit.vcpu = vcpu.who;
  if (!filter_.passes_thread(exit)) return;
  if (is_failed_emulation) {
    coverage_.add(EventKind::emulation);
    if (filter_.passes_exit(exit))
      aggregate_.add_failures(exit, failure_from(incident.first.failure), incident.count);
    return;
  }
  // Whether a refusal was the guest's last act depends on the latest one.
  if (exit.has_sign(sign::kRefused) && !exit.has_sign(sign::kDoubleFault))
    exit.time = incident.last_time;
  std::vector<Exit> history = exits_from(incident.history, names_.architecture());
  if (exit.was_logged && (history.empty() || history.back().time != incident.first.time))
    history.push_back(exit);
  findings_.see_rare(exit, incident.count, history);
}

// For a thread whose guest will not run again. Its exit is counted, but not timed.
void Reporter::close_open_exit(const Vcpu& vcpu, u64 time) {
  Incident last{1, vcpu.state.exit.time, vcpu.state.exit, vcpu.state.history};
  last.first.duration = last.first.guest_ran_again = 0;
  const Gathered& so_far = last.first.so_far;
  if (so_far.has_failure != 0) add_incident(vcpu, last, true);
  Exit exit = exit_from(last.first, coverage_);
  exit.vcpu = vcpu.who;
  if (!exit.was_logged || !filter_.passes_thread(exit)) return;
  if (exit.has_trait(trait::kHalt)) exit.idle = time - std::min(time, exit.time);
  add_exits(exit, {1, so_far.emulations}, true);
  findings_.see_sum(exit, 1, time - std::min(time, interval_start_));
  add_incident(vcpu, last, false, time - std::min(time, exit.time));
}

void Reporter::add_thread(Vcpu& vcpu, u64 time, bool is_last, std::vector<StillOpen>& open_exits) {
  const Thread& thread = vcpu.state;
  const bool was_settled = thread.settled == thread.exit.time;
  const bool has_ended = vcpu.has_ended() && thread.ended_at <= time;
  if (has_ended) time = thread.ended_at;
  if (std::exchange(vcpu.has_died, false) || ((has_ended || is_last) && !was_settled))
    close_open_exit(vcpu, time);
  Exit exit = exit_from(thread.exit, coverage_);
  exit.vcpu = vcpu.who;
  const Books books = books_of(vcpu, time);
  if (!has_ended)
    vcpu.errands.add_open(thread, program_.helper(thread.asked.helper), vcpu.ledger, books);
  vcpu.ledger.cut(thread, program_.control().lost_messages != lost_messages_, books);
  if (!filter_.passes_thread(exit)) return;
  if (const u64 count = growth(thread.uncounted, vcpu.uncounted))
    add_exits(unknown_exit(vcpu.who), {count}, false);
  if (const u64 count = growth(thread.emulations, vcpu.emulations)) {
    aggregate_.vcpus.add_sum(unknown_exit(vcpu.who), 0, count);
    if (!filter_.selects_exits()) aggregate_.emulation.add_attempts(count);
  }
  if (!exit.was_logged || was_settled || exit.has_trait(trait::kHalt) ||
      exit.time + kLongOpen > time)
    return;
  exit.is_timed = exit.guest_ran_again = false;
  exit.open_for = time - exit.time;
  const u8 state = (thread.wait.flags & kIsOpen) != 0 ? thread.wait.state : thread.state;
  open_exits.push_back(
      {exit, thread.state == kVmm,
       coverage_.has(EventKind::sched_switch) ? static_cast<State>(state) : State::unknown,
       has_ended});
}

Interval Reporter::cut(std::optional<u64> stopped_at) {
  vcpus_.attend();
  // A thread that had ended before the switch can have left nothing on the new side.
  const Span span{interval_start_, stopped_at.value_or(monotonic_now())};
  program_.switch_sides();
  vcpus_.look(span.end);
  Sums sums = program_.take_sums();
  add_messages(span.end);
  if (stopped_at) vcpus_.look(span.end);
  sample_exits();
  for (const auto& [key, cell] : sums.cells) add_cell(key, cell, span.end - span.start);
  std::ranges::sort(sums.incidents, {}, [](const auto& entry) { return entry.second.first.time; });
  for (const auto& [key, incident] : sums.incidents)
    add_incident(vcpus_.all().at(key.serial), incident, key.kind == kFailedEmulation);
  std::vector<StillOpen> open_exits;
  for (auto& [serial, vcpu] : vcpus_.all())
    add_thread(vcpu, span.end, stopped_at.has_value(), open_exits);
  std::ranges::stable_sort(open_exits, std::greater(),
                           [](const StillOpen& open) { return open.exit.open_for; });
  vcpus_.drop_ended(span.end);

  Interval interval;
  Report& report = interval.report;
  describe_trace(span, report);
  add_losses(report);
  interval.losses = report.trace.losses;
  const StatsContext stats{coverage_, report.trace.duration, query_.histogram};
  summarize(aggregate_, {query_.order, stats, query_.by_vcpu}, names_, report);
  for (const VcpuThread& vcpu : findings_.vcpus()) book_.of(vcpu).is_listed = true;
  report.accounts = summarize_accounts(book_, {},
                                       {.names = names_,
                                        .info = info_,
                                        .coverage = coverage_,
                                        .span = span,
                                        .trace_start = *info_.start,
                                        .cgroups = rivals_.cgroups(),
                                        .has_gaps = report.trace.losses.gaps > 0});
  for (const StillOpen& open : open_exits) {
    if (!open.thread_has_ended && filter_.passes_exit(open.exit))
      report.open_exits.push_back(summarize_open_exit(open, names_, *info_.start));
  }
  findings_.summarize(open_exits, report);
  if (totals_) totals_->add_and_show(aggregate_, vcpus_.running_vms(), query_.order, stats, report);
  interval.breakdown = breakdown_of(aggregate_.more_tables, names_, stats);
  if (query_.keeps_history) interval.exits = cells_of(aggregate_.more_tables.back(), names_);
  aggregate_ = Aggregate(query_.shape, names_);
  vcpus_.forget_ended_vms();
  findings_.keep_vms(vcpus_.running_vms());
  unwanted_.take();
  rivals_.forget_tasks();
  host_.begin_interval();
  interval_start_ = span.end;
  return interval;
}

void Reporter::describe_trace(Span span, Report& report) {
  report.trace = {.name = info_.name,
                  .format = info_.format,
                  .arch = std::string(decoder_.architecture().name),
                  .kernel = info_.kernel,
                  .clock = info_.clock,
                  .duration = span.end - span.start,
                  .losses = {},
                  .host = info_.host_facts,
                  .calendar = calendar_of(info_, *info_.start, span)};
  report.interval = {span.start - *info_.start, span.end - *info_.start};
  report.where = where_;
  report.live = {Calendar{info_.live_wall_clock()}.at(span.end).time, info_.name, {}};
  for (const u32 vm : vcpus_.running_vms()) {
    if (filter_.passes_vm(vm)) report.live->running_vms.push_back(threads_.vm_label(vm));
  }
}

void Reporter::add_losses(Report& report) {
  Losses& losses = aggregate_.losses;
  const auto lose = [&](u64 events, std::string message) {
    if (events == 0) return;
    losses.lost_events += events;
    ++losses.gaps;
    report.warnings.push_back({"lost_events", std::move(message)});
  };
  const Control& control = program_.control();
  const u64 past_the_limit = aggregate_.table.exits_past_the_limit() - exits_without_keys_;
  if (past_the_limit > 0)
    report.warnings.push_back(too_many_groups(aggregate_.table, past_the_limit));
  if (const u64 count = std::exchange(exits_without_keys_, 0)) {
    report.warnings.push_back(
        {"map_full",
         fmt::format("the eBPF map was full, so {} went into [other] without their keys. Give a "
                     "larger -m or a shorter -I",
                     count_of(count, "exit"))});
  }
  if (const u64 count = growth(control.exits_without_slot, exits_without_slot_)) {
    if (where_.empty()) aggregate_.add_sum(unknown_exit({}), {count}, false);
    lose(count, fmt::format("the eBPF program has room for {}, so {} of further ones were neither "
                            "timed nor judged{}. Use --collector tracefs",
                            count_of(program_.plan().thread_slots, "vCPU thread"),
                            count_of(count, "exit"), where_.empty() ? ", and are in [other]" : ""));
  }
  const u64 left_out = std::exchange(exits_left_out_, 0);
  lose(left_out,
       fmt::format("the eBPF map was full, so --where could not judge {}. Counts may be too low. "
                   "Give a larger -m or a shorter -I",
                   count_of(left_out, "exit")));
  const u64 incidents = growth(control.lost_incidents, lost_incidents_);
  lose(incidents,
       fmt::format("the eBPF map of deaths, refusals and emulation failures was full, and {} "
                   "more are missing. Give a shorter -I",
                   format_count(incidents)));
  const u64 messages = growth(control.lost_messages, lost_messages_);
  lose(messages, fmt::format("the eBPF program's ring was full, and lacks {} about waits and "
                             "consoles. Counts are exact, but culprits and stalls may be missing",
                             count_of(messages, "message")));
  const u64 skipped = growth(program_.skipped_runs(), skipped_runs_);
  lose(skipped, fmt::format("the kernel ran no eBPF program for {}. Counts may be too low",
                            count_of(skipped, "event")));
  if (const u64 outages = std::exchange(outages_, 0)) {
    losses.gaps += outages;
    losses.detached = outages;
    report.warnings.push_back(
        {"lost_events",
         fmt::format("the kvm module was unloaded, which left {}. The first exits after "
                     "that may be missing",
                     count_of(outages, "gap"))});
  }
  report.trace.losses = losses;
}

}  // namespace kvmscope::bpf
