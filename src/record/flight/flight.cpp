#include "record/flight/flight.hpp"

#include <sched.h>

#include <algorithm>

#include "base/clocks.hpp"
#include "base/output.hpp"
#include "base/text.hpp"
#include "decoders/architecture.hpp"
#include "host/tracing/tracefs.hpp"
#include "model/event.hpp"
#include "record/flight/kept_ring.hpp"
#include "record/flight/ring_copy.hpp"
#include "record/notes/evidence.hpp"
#include "record/notes/metadata.hpp"
#include "record/output/recording_file.hpp"
#include "sources/ring/event_format.hpp"

namespace kvmscope {
namespace {

constexpr u64 kFlightPollPeriod = 250 * kMillisecond;
// The rings go on overwriting themselves until a stall has been noticed.
constexpr u64 kStallPollPeriod = 50 * kMillisecond;

struct NamedReason {
  std::string_view name;
  u32 reason;
};

constexpr auto kReasons = std::to_array<NamedReason>({
    {"shutdown", vmm_reason::kShutdown},
    {"fail-entry", vmm_reason::kFailEntry},
    {"internal-error", vmm_reason::kInternalError},
    {"system-event", vmm_reason::kSystemEvent},
});

template <typename Numbers>
std::string any_equal(std::string_view field, const Numbers& numbers) {
  std::vector<std::string> terms;
  terms.reserve(numbers.size());
  for (const u32 number : numbers) terms.push_back(fmt::format("{} == {}", field, number));
  return "(" + join(terms, " || ") + ")";
}

// A signal and a vCPU that is not yet started make KVM_RUN fail in the normal course of things, and
// so does a request to convert memory between private and shared.
std::string run_error_filter() {
  return fmt::format("(errno < 0 && errno != {} && errno != {} && (reason != {} || errno != {}))",
                     -EINTR, -EAGAIN, vmm_reason::kMemoryFault, -EFAULT);
}

void arm_for_panics(Instance& instance) {
  const std::vector<std::string> available = available_events(find_usable_tracefs());
  for (const Architecture* architecture : all_architectures()) {
    if (architecture->crash_filters == nullptr) continue;
    for (const auto& [name, filter] : architecture->crash_filters()) {
      if (std::ranges::count(available, "kvm:" + name) > 0) instance.stop_on("kvm/" + name, filter);
    }
  }
}

// A trigger with a filter runs after the instance's pid filter, so no other VM can trip it.
void arm(Session& session, const FreezeTriggers& triggers) {
  if (!triggers_stay_in_instances() && (triggers.run_error || triggers.panic ||
                                        triggers.process_end || !triggers.vmm_reasons.empty())) {
    print_message(
        "warning: before Linux 5.17, a freeze may stop the host's top-level tracer instead. To go "
        "without, give --freeze-on none");
  }
  std::vector<std::string> returns;  // an event takes only one `traceoff`
  // When KVM_RUN fails, the reason is left over from an earlier return.
  if (!triggers.vmm_reasons.empty())
    returns.push_back("(errno >= 0 && " + any_equal("reason", triggers.vmm_reasons) + ")");
  if (triggers.run_error) returns.push_back(run_error_filter());
  if (!returns.empty()) session.instance().stop_on("kvm/kvm_userspace_exit", join(returns, " || "));
  if (triggers.panic) arm_for_panics(session.instance());
  if (const std::vector<u32> pids = session.targets().chosen_pids();
      triggers.process_end && !pids.empty()) {
    session.instance().stop_on("sched/sched_process_exit", any_equal("pid", pids));
  }
}

// Gathers the new threads in the pages that are saved. A thread's events can be in two files and
// its task_newtask in only one, so the other file's notes must say whose thread it is.
class NewThreads {
 public:
  explicit NewThreads(const TraceDatMetadata& metadata) {
    if (!metadata.formats.contains("task")) return;
    for (const std::string& text : metadata.formats.at("task")) {
      const auto format = parse_event_format("task", text);
      if (!format || format->name != "task_newtask" || format->field("pid") == nullptr ||
          format->field("clone_flags") == nullptr) {
        continue;
      }
      id_ = format->id;
      thread_ = *format->field("pid");
      flags_ = *format->field("clone_flags");
    }
  }

  void see(std::span<const Record> records) {
    for (const Record& record : records) {
      if (record.id == id_ && (number(record, flags_) & CLONE_THREAD) != 0)
        seen_.emplace_back(record.time, record.thread, static_cast<u32>(number(record, thread_)));
    }
  }

  void tell(Targets& targets) {
    std::sort(seen_.begin(), seen_.end());
    for (const auto& [time, parent, thread] : std::exchange(seen_, {}))
      targets.note_new_thread(time, parent, thread);
  }

 private:
  static u64 number(const Record& record, const FieldFormat& field) {
    if (field.offset + field.size > record.size) return 0;
    return load_sized(record.data + field.offset, field.size, false);
  }

  std::optional<u16> id_;
  FieldFormat thread_;
  FieldFormat flags_;
  std::vector<std::tuple<u64, u32, u32>> seen_;
};

class Flight {
 public:
  explicit Flight(Session& session)
      : session_(session),
        new_threads_(session.metadata()),
        evidence_(session.targets(), session.has_all_switches()) {
    // While they are open, these also keep a recorder in another namespace from removing the
    // instance.
    for (const u16 ring : session.instance().rings())
      rings_.push_back(session.instance().open_pages(ring));
  }

  void attend() {
    session_.discover();
    evidence_.update();
  }

  // The rings are left as they are unless the file is likely to take them.
  FlightFile save(RecordingFile& file, FlightFile::Cause cause) {
    const bool is_snapshot = cause == FlightFile::Cause::snapshot;
    // A VM can end while the rings are read, and another can start.
    Targets& targets = session_.targets();
    try {
      targets.discover_now(session_.instance());
      file.check_room(bytes_in_rings(session_.instance()));
    } catch (const Error& error) {
      if (is_snapshot) throw;
      fail("{}. {}", error.what(), keep_ring(session_.instance(), notes(), file.destination()));
    }
    const u64 now = monotonic_now();
    StackSymbols* symbols = session_.stack_symbols();
    const RingCopy copy(rings_, is_snapshot ? now : kNever, file.spool(),
                        {[this](std::span<const Record> records) { new_threads_.see(records); },
                         [symbols](Bytes pages) {
                           if (symbols != nullptr) symbols->see(pages);
                         }});
    const u64 emptied_at = monotonic_now();
    targets.discover_now(session_.instance());
    new_threads_.tell(targets);
    targets.note_sleeps();
    targets.discover_neighbours();

    RecordingNotes notes = this->notes();
    const u64 end = is_snapshot ? now
                    : cause == FlightFile::Cause::frozen
                        ? std::max(copy.last_time(), start())
                        : std::min(session_.stop(), session_.abandoned_at().value_or(kNever));
    const u64 from = std::min(std::max(complete_from(), copy.overwritten_until().value_or(0)), end);
    notes.end = end;
    evidence_.conclude(notes);
    // A companion goes on for a moment after a trigger.
    const bool goes_on =
        is_snapshot || (cause == FlightFile::Cause::frozen && session_.instance().has_companion());
    notes.flight = {from, goes_on ? std::optional(end) : std::nullopt,
                    copy.overwritten_until().has_value()};
    save_started_at_ = now;
    emptied_at_ = emptied_at;
    TraceDatMetadata metadata = with_the_end(session_.metadata(), session_.instance(), notes);
    if (symbols != nullptr) metadata.kallsyms = symbols->kallsyms();
    file.finish(metadata);
    return {cause, file.path(), file.size(), copy.events(), end - from};
  }

 private:
  // The kernel empties the rings when the kvm module is unloaded, and so does a snapshot.
  u64 last_outage() const {
    return session_.outages().empty() ? 0 : session_.outages().back().start;
  }
  u64 start() const { return std::max({session_.started_at(), save_started_at_, last_outage()}); }
  u64 complete_from() const { return std::max(start(), emptied_at_); }

  RecordingNotes notes() const {
    RecordingNotes notes = session_.notes();
    notes.start = start();
    notes.device_maps = session_.device_maps().conclude();
    notes.flight = {complete_from(), std::nullopt};
    std::erase_if(notes.outages, [this](const Outage& outage) { return outage.end <= start(); });
    return notes;
  }

  Session& session_;
  NewThreads new_threads_;
  Evidence evidence_;
  std::vector<KernelPages> rings_;
  // These two are of the previous snapshot.
  u64 save_started_at_ = 0;
  u64 emptied_at_ = 0;
};

}  // namespace

FreezeTriggers FreezeTriggers::parse(std::string_view list) {
  constexpr std::string_view kStall = "stall=";
  FreezeTriggers triggers;
  if (trim(list) == "none") return triggers;
  for (const std::string_view part : split(list, ',')) {
    const std::string_view word = trim(part);
    const auto* known =
        std::find_if(kReasons.begin(), kReasons.end(),
                     [&](const NamedReason& reason) { return reason.name == word; });
    if (known != kReasons.end()) {
      triggers.vmm_reasons.push_back(known->reason);
    } else if (word == "run-error") {
      triggers.run_error = true;
    } else if (word == "panic") {
      triggers.panic = true;
    } else if (word == "exit") {
      triggers.process_end = true;
    } else if (word.starts_with(kStall)) {
      triggers.stall = parse_duration(word.substr(kStall.size()));
      if (triggers.stall.value_or(0) == 0)
        fail_usage("--freeze-on needs a time such as stall=50ms, and got '{}'", word);
    } else {
      fail_usage("--freeze-on takes none, or any of {},system-event,stall=TIME, and got '{}'",
                 kDefaultFreezeTriggers, word);
    }
  }
  return triggers;
}

void record_flight(Session& session, const std::string& path, const FreezeTriggers& triggers,
                   const FlightObserver& observer) {
  using Cause = FlightFile::Cause;
  // A path that cannot be written should fail now, and not in a week.
  RecordingFile file(Destination(path), session.signals().stop_descriptor());
  Instance& instance = session.instance();
  file.reserve_room(instance.capacity());
  Flight flight(session);
  arm(session, triggers);
  session.start();
  flight.attend();
  observer.armed();
  bool has_stalled = false;
  while (!has_stalled && instance.is_on() && !session.is_over()) {
    const u64 left = session.deadline() - std::min(session.deadline(), monotonic_now());
    const auto requests = session.signals().wait(
        std::min(triggers.stall ? kStallPollPeriod : kFlightPollPeriod, left));
    if (requests.stop || !instance.is_on()) break;
    try {
      for (const Warning& warning : session.attend()) print_message("warning: " + warning.message);
      flight.attend();
      has_stalled = triggers.stall && observer.has_stalled();
    } catch (const Error& error) {
      // What the ring holds is still worth saving.
      print_message(fmt::format("warning: {}. Stopping", error.what()));
      break;
    }
    if (!requests.snapshot) continue;
    try {
      RecordingFile snapshot(file.destination().next_numbered(),
                             session.signals().stop_descriptor());
      observer.saved(flight.save(snapshot, Cause::snapshot));
    } catch (const Error& error) {
      print_message(fmt::format("warning: the snapshot failed: {}. Going on", error.what()));
    }
  }
  session.stop();
  observer.saved(flight.save(file, session.was_frozen() ? Cause::frozen
                                   : has_stalled        ? Cause::stalled
                                                        : Cause::stopped));
}

}  // namespace kvmscope
