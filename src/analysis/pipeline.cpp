#include "analysis/pipeline.hpp"

#include "analysis/stream/skip.hpp"
#include "base/clocks.hpp"
#include "base/text.hpp"

namespace kvmscope {
namespace {

Source with_kvm_events(Source source) {
  if (source.history) {
    fail("{} is a history, which has no events. It keeps {}, for why, report and diff",
         source.info.name, kWhatAHistoryKeeps);
  }
  constexpr size_t kMostNamed = 8;
  std::vector<std::string> others;
  for (const EventFormat& format : source.info.formats) {
    if (format.system == kSampleSystem) continue;
    if (format.system.starts_with("kvm")) return source;
    if (format.system == "ftrace" || others.size() > kMostNamed) continue;
    others.push_back(others.size() < kMostNamed ? format.name : "...");
  }
  fail("{} has no KVM events{}. Record them with kvmscope record, or trace-cmd record -e kvm",
       source.info.name, others.empty() ? "" : ", only " + join(others, ", "));
}

Source surveyed(Source source) {
  if (const auto survey = std::exchange(source.survey, nullptr)) survey(source);
  return source;
}

std::vector<std::string> texts_of(const std::vector<Condition>& conditions) {
  std::vector<std::string> texts;
  texts.reserve(conditions.size());
  for (const Condition& condition : conditions) texts.push_back(condition.text);
  return texts;
}

Warning loss_warning(const Losses& losses) {
  const u64 gaps = losses.gaps - losses.damaged - losses.detached;
  const std::string lost = losses.lost_events > 0 ? count_of(losses.lost_events, "event")
                                                  : "an unknown number of events";
  return {"lost_events",
          fmt::format("{} lost{}. Counts are too low, and no latency is taken across a gap. "
                      "Record with a larger buffer (-m) or fewer events",
                      lost, gaps > 0 ? " in " + count_of(gaps, "gap") : "")};
}

}  // namespace

Pipeline::Pipeline(Source source, PipelineOptions options)
    : source_(surveyed(with_kvm_events(std::move(source)))),
      where_(texts_of(options.where)),
      decoder_(source_.info),
      threads_(source_.info),
      devices_(decoder_.architecture(), source_.info, threads_, std::move(options.devices)),
      names_(decoder_, source_.info, threads_, devices_, marks_, std::move(options.symbols)),
      filter_(options.where, names_),
      merge_(skip_to_window(options), decoder_, options.jobs - 1, options.keep_raw),
      tracker_(decoder_, source_.info, threads_, gaps_, marks_) {
  for (const Condition& condition : options.where) prepare_for(*condition.key);
  if (const auto& flight = info().flight; flight && options.complete_part_only && !options.window) {
    // A snapshot took its events out of the ring, so it reports them all: no other file has them.
    if (flight->was_overwritten.value_or(true))
      window_.start = since_start(flight->until ? merge_.first_time() : flight->from);
    return;
  }
  if (options.window) window_ = options.window->in_trace(info(), start());
  if (window_.start == 0 && window_.end == kNever) return;
  if (!info().clock_is_time) fail("--time cannot apply: the {} clock is not time", info().clock);
  if (window_.start > 0) gaps_.count_from(window_start());
}

Source& Pipeline::skip_to_window(const PipelineOptions& options) {
  if (!options.window || !options.shown_keys || !info().clock_is_time) return source_;
  std::vector<const Key*> keys = *options.shown_keys;
  for (const Condition& condition : options.where) keys.push_back(condition.key);
  // A mark or a device's address can have been set at any earlier time.
  const auto needs_history = [this](const Key* key) {
    return key->name == "mark" || needs_devices(*key);
  };
  if (std::ranges::any_of(keys, needs_history)) return source_;
  if (const auto start = start_if_it_can_skip(source_, decoder_)) {
    const Span window = options.window->in_trace(info(), *start);
    skip_towards(source_, decoder_, *start,
                 {saturating_add(*start, window.start), saturating_add(*start, window.end)});
  }
  return source_;
}

bool Pipeline::needs_devices(const Key& key) const {
  return (key.flags & Key::kOfDevice) != 0 ||
         ((key.flags & Key::kShowsAddresses) != 0 && devices_.adds_labels());
}

void Pipeline::prepare_for(const Key& key) {
  if (!needs_devices(key)) return;
  devices_.turn_on([this](u32 vm) { return filter_.passes_vm(vm); });
}

void Pipeline::consume(std::span<const Event* const> events, ExitSink& sink) {
  size_t taken = 0;
  for (size_t i = 0; devices_.is_on() && i < events.size(); ++i) {
    const Event& event = *events[i];
    if (!devices_.needs(event)) continue;
    tracker_.consume(events.subspan(taken, i + 1 - taken), sink);
    taken = i + 1;
    devices_.see(event, tracker_.open_exit(event.thread));
    if (devices_.latest().signal == Signal::none || event.detail.signal != Signal::none) continue;
    Event mapped = event;
    mapped.detail.signal = devices_.latest().signal;
    tracker_.on_signal(mapped);
  }
  tracker_.consume(events.subspan(taken), sink);
}

void Pipeline::run_until(u64 time, ExitSink& sink) {
  for (auto events = merge_.next(time); !events.empty(); events = merge_.next(time))
    consume(events, sink);
  tracker_.close_fatal_exits(std::min(time, merge_.end()), sink);
}

void Pipeline::finish(ExitSink& sink) {
  if (merge_.horizon() == kNever && merge_.end() <= window_end())
    tracker_.finish(merge_.end(), sink);
}

void Pipeline::look_ahead(bool to_the_end, ExitSink& sink) {
  std::vector<u32> behind;
  for (const Vcpu* vcpu : tracker_.vcpus().awake()) behind.push_back(vcpu->exit.vcpu.thread);
  while (to_the_end || !behind.empty()) {
    const Vcpu* vcpu = to_the_end ? nullptr : tracker_.vcpus().find(behind.back());
    if (!to_the_end && (vcpu == nullptr || vcpu->clock.passed_until() >= window_end())) {
      behind.pop_back();
      continue;
    }
    const auto events = merge_.next(kNever);
    if (events.empty()) return tracker_.finish(merge_.end(), sink);
    tracker_.consume(events, sink);
  }
}

bool Pipeline::selects(u32 thread, u16 cpu) {
  if (!filter_.selects_threads()) return true;
  Exit place;
  place.vcpu = threads_.identify(thread);
  place.cpu = cpu;
  return filter_.passes_thread(place);
}

bool Pipeline::shows_gap(const Event& event) const {
  const Gap& gap = event.gap;
  return gap.cause != Gap::Cause::possible && gap.cause != Gap::Cause::recount &&
         gap.cause != Gap::Cause::shortfall && gap.end >= window_start();
}

NamedValues Pipeline::describe_gap(const Gap& gap) const {
  return {{"cause", std::string(gap.is_damage() ? "damaged" : "lost")},
          {"lost_events", gap.lost_events > 0 ? gap.lost_events : Value{}},
          {"end_ns", gap.end != kNever && info().clock_is_time ? since_start(gap.end) : Value{}}};
}

std::set<u32> Pipeline::running_vms() const {
  return threads_.running_vms(tracker_.vms_with_a_vcpu_thread());
}

void Pipeline::forget_ended(u64 time, ExitSink& sink) {
  // A gap may have held a thread's end. One that is gone is ended once its last events are through.
  const LiveHost* host = info().host;
  if (host != nullptr && time >= looked_for_threads_at_) {
    for (const u32 thread : std::exchange(missing_threads_, {})) {
      if (host->has_thread(thread)) continue;
      const Event end{.time = time,
                      .thread = thread,
                      .cpu = kNoCpu,
                      .kind = EventKind::thread_end,
                      .instance = 0,
                      .task = {{}, thread, false, 0}};
      tracker_.consume(std::array{&end}, sink);
    }
    if (gaps_.end() > looked_for_threads_at_) {
      missing_threads_ = threads_.known_threads();
      std::erase_if(missing_threads_, [host](u32 thread) { return host->has_thread(thread); });
      looked_for_threads_at_ = monotonic_now();
    }
  }
  threads_.forget_ended(tracker_.vms_with_a_vcpu_thread());
  devices_.forget_ended_vms();
  tracker_.timelines().forget_before(time);
}

TraceSummary Pipeline::take_summary(Span span, std::vector<Warning>& warnings) {
  const Losses losses = gaps_.take_losses();
  if (losses.lost_events > 0 || losses.gaps > losses.damaged + losses.detached) {
    warnings.push_back(loss_warning(losses));
  } else if (span.start > window_start() && gaps_.lost_until() > span.start) {
    warnings.push_back(
        {"lost_events",
         "a gap that began in an earlier interval reaches into this one. Counts are too low"});
  }
  if (losses.detached > 0) {
    warnings.push_back(
        {"lost_events", fmt::format("the kvm module was unloaded, which left {}. The last events "
                                    "before that and the first ones after it may be missing",
                                    count_of(losses.detached, "gap"))});
  }
  for (Warning warning : merge_.warnings()) {
    if (warning.kind == "damaged") {
      if (losses.damaged == 0) continue;
      const std::set<u16> cpus = gaps_.take_damaged_cpus();
      warning.message = fmt::format(
          "{} skipped{}, first on {}. Counts are too low, and no latency is taken across them",
          count_of(losses.damaged, "damaged part"),
          cpus.size() > 1 ? " on CPUs " + cpu_list(cpus) : "", warning.message);
    }
    if (warning.kind == kMendedDamage) warning.kind = "damaged";
    warnings.push_back(std::move(warning));
  }
  for (const auto* list : {&info().warnings, &decoder_.warnings(), &names_.symbols().warnings()}) {
    warnings.insert(warnings.end(), list->begin(), list->end());
  }
  std::ranges::move(devices_.warnings(), std::back_inserter(warnings));
  if (threads_.has_stray_vcpus() && !is_from_a_pid_namespace(info())) {
    warnings.push_back(
        {"unknown_process",
         "the recorder could not find the process of every vCPU, as when a VM ends moments after "
         "its start. Each such vCPU counts as a VM, though several may be of one"});
  }
  if (tracker_.vcpus().has_dormant_ones()) {
    warnings.push_back(
        {"too_many_threads",
         fmt::format("there are over {} vCPU threads, so an interval shows the time and the open "
                     "exits only of those that logged something in it. Counts are exact",
                     format_count(VcpuTable::kMostAwake))});
  }
  const auto calendar = calendar_of(info(), start(), span);
  if (merge_.end() < window_start()) {
    warnings.push_back(
        {"no_match", fmt::format("--time starts after the trace, which lasts {}{}",
                                 format_duration(since_start(merge_.end())),
                                 calendar ? " from " + format_moment(calendar->at(start())) : "")});
  }
  const Architecture& architecture = decoder_.architecture();
  const bool is_narrow = info().long_size == 4 && !architecture.name_of_32_bit_kernel.empty();
  return {.name = info().name,
          .format = info().format,
          .arch = std::string(is_narrow ? architecture.name_of_32_bit_kernel : architecture.name),
          .kernel = info().kernel,
          .clock = info().clock,
          .duration = info().clock_is_time
                          ? std::optional(span.end - std::min(span.start, span.end))
                          : std::nullopt,
          .losses = losses,
          .complete_from =
              info().flight ? std::optional(since_start(info().flight->from)) : std::nullopt,
          .host = info().host_facts,
          .calendar = calendar,
          .path = info().path,
          .is_part = window_.start > 0 || window_end() < merge_.end()};
}

}  // namespace kvmscope
