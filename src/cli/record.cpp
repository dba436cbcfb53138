#include <unistd.h>

#include "base/output.hpp"
#include "base/shell_word.hpp"
#include "cli/command.hpp"
#include "cli/name_files.hpp"
#include "cli/session_flags.hpp"
#include "host/tracing/tracefs.hpp"
#include "live/stall_alarm.hpp"
#include "record/flight/flight.hpp"
#include "record/flight/kept_ring.hpp"
#include "record/recorder/recorder.hpp"

namespace kvmscope {
namespace {

constexpr const char* kDefaultOutput = "kvmscope.dat";

struct RecordOptions {
  SessionOptions session;
  std::string output = kDefaultOutput;
  u64 max_size = kNever;
  bool is_flight = false;
  std::string kept_ring;
  std::optional<FreezeTriggers> triggers;
};

// Redraws one line on a terminal. Elsewhere it only says when tracing has begun.
class ProgressLine {
 public:
  explicit ProgressLine(const RecordingFile& file) : file_(file) {}

  void show(const RecordProgress& progress) {
    if (!std::exchange(has_begun_, true))
      print_message(
          fmt::format("recording to {}{}", file_.path(), redraws_ ? "; Ctrl-C stops" : ""));
    if (!redraws_) return;
    print_progress(fmt::format("{:.1f}s, {}, {} lost", static_cast<double>(progress.elapsed) / 1e9,
                               format_size(progress.file_size),
                               count_of(progress.lost_events, "event")));
  }

 private:
  const RecordingFile& file_;
  bool redraws_ = is_fancy_terminal(STDERR_FILENO);
  bool has_begun_ = false;
};

// A file on standard output has its name only at the other end.
void suggest(std::string_view command, const RecordOptions& options, const std::string& path,
             std::string_view flags = "") {
  if (options.output == kStandardOutput) return;
  print_message(fmt::format("next: kvmscope {} {}{}", command, as_shell_word(path), flags));
}

ExitStatus record_everything(Session& session, const RecordOptions& options) {
  RecordingFile file(options.output, {.max_size = options.max_size,
                                      .stop_request = session.signals().stop_descriptor()});
  ProgressLine line(file);
  const Recorded result =
      record(session, file, [&line](const RecordProgress& progress) { line.show(progress); });
  const std::string losses = result.lost_events > 0
                                 ? format_count(result.lost_events) + " lost: use a larger -m"
                             : result.events ? "none lost"
                                             : "with " + count_of(session.outages().size(), "gap");
  if (result.limit == SpoolWriter::Limit::max_size) print_message("stopped at --max-size");
  if (result.limit == SpoolWriter::Limit::disk) {
    print_message(fmt::format("stopped early, because the disk is nearly full. {} stays free",
                              format_size(file.spool().disk().reserve())));
  }
  print_message(fmt::format("recorded {}{} to {} ({}), {}",
                            result.events ? count_of(*result.events, "event") + " in " : "",
                            format_duration(result.elapsed), file.path(),
                            format_size(result.file_size), losses));
  if (result.limit == SpoolWriter::Limit::none) session.conclude();
  suggest("report", options, file.path());
  return result.limit == SpoolWriter::Limit::disk ? ExitStatus::could_not_run : ExitStatus::done;
}

void announce(const FlightFile& file) {
  const char* why = file.cause == FlightFile::Cause::frozen     ? "the ring was frozen: "
                    : file.cause == FlightFile::Cause::stalled  ? "a vCPU stalled: "
                    : file.cause == FlightFile::Cause::snapshot ? "snapshot: "
                                                                : "";
  print_message(fmt::format("{}recorded {} to {} ({}), with all CPUs for the last {}", why,
                            count_of(file.events, "event"), file.path, format_size(file.size),
                            format_duration(file.complete_for)));
}

void record_in_flight(Session& session, const RecordOptions& options) {
  const auto armed = [&options] {
    print_message(options.output == kStandardOutput
                      ? "flight recording to standard output, which is written at the end"
                      : fmt::format("flight recording to {}, which is written at the end. For a "
                                    "snapshot: kill -USR1 {}",
                                    options.output, getpid()));
  };
  FlightFile last{};
  const auto saved = [&last](const FlightFile& file) { announce(last = file); };
  const auto triggers = options.triggers.value_or(FreezeTriggers::parse(kDefaultFreezeTriggers));
  std::optional<StallAlarm> alarm;
  if (triggers.stall) alarm.emplace(session, *triggers.stall);
  record_flight(session, options.output, triggers,
                {armed, saved, [&alarm] { return alarm && alarm->has_rung(); }});
  alarm.reset();
  session.conclude();
  if (last.cause != FlightFile::Cause::stalled)
    return suggest("events", options, last.path, " --last 20");
  suggest("why", options, last.path, " --stall " + format_duration(triggers.stall.value_or(0)));
}

ExitStatus recover(const RecordOptions& options, const std::vector<std::string>& command) {
  if (!options.session.targets.is_empty() || !command.empty() || options.is_flight)
    fail_usage("--recover saves what was recorded before, so it takes only -o");
  const FlightFile file = recover_ring(options.kept_ring, options.output);
  announce(file);
  suggest("events", options, file.path, " --last 20");
  return ExitStatus::done;
}

ExitStatus run(RecordOptions& options, const std::vector<std::string>& command) {
  if (!options.kept_ring.empty()) return recover(options, command);
  settle_session(options.session, command);
  if (options.triggers && !options.is_flight) fail_usage("--freeze-on needs --flight");
  if (options.max_size != kNever && options.is_flight)
    fail_usage("--max-size does not go with --flight, whose size -m sets");
  // The culprit of a stall shows only in the whole host's switches.
  if (options.triggers && options.triggers->stall) options.session.capture += ",host";
  options.session.needs_vmm_reasons = options.is_flight;
  options.session.records_to_stdout = options.output == kStandardOutput;
  Session session(options.session);
  if (!in_initial_pid_namespace()) print_message("warning: " + pid_namespace_warning().message);
  if (!options.is_flight) return record_everything(session, options);
  record_in_flight(session, options);
  return ExitStatus::done;
}

}  // namespace

Command record_command() {
  using Text = const std::string&;
  const auto options = std::make_shared<RecordOptions>();
  std::vector<Flag> flags;
  add_session_flags(options->session, flags);
  flags.push_back({"-o,--output", "FILE", "Write to FILE (kvmscope.dat); - is standard output",
                   [options](Text path) { options->output = path; }});
  flags.push_back(max_size_flag(options->max_size));
  flags.push_back(
      {"--names", "[VM=]FILE", "Keep this map of devices in the recording",
       [options](Text argument) { options->session.devices.keep(read_name_file(argument).map); }});
  flags.push_back({"--stacks", "",
                   "Take the host's kernel stack when a VM's thread sleeps or blocks",
                   [options](Text) { options->session.stacks = Stacks::required; }});
  flags.push_back({"--flight", "", "Keep only the latest events, and save them when the VM dies",
                   [options](Text) { options->is_flight = true; }});
  flags.push_back({"--freeze-on",
                   "CAUSE,...",
                   fmt::format("What ends a flight recording ({})", kDefaultFreezeTriggers),
                   [options](Text list) { options->triggers = FreezeTriggers::parse(list); },
                   {"shutdown", "fail-entry", "internal-error", "run-error", "panic",
                    "system-event", "exit", "stall=50ms", "none"}});
  flags.push_back({"--recover", "INSTANCE", "Save a flight recording that could not be written",
                   [options](Text name) { options->kept_ring = name; }});
  return {"record",
          "Record KVM's tracepoints to a file",
          "-- COMMAND is traced with its children. With -p, --vm or -a it only sets the length.",
          std::move(flags),
          [options](const std::vector<std::string>& command) { return run(*options, command); },
          true};
}

}  // namespace kvmscope
