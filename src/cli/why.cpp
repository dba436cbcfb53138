#include <memory>

#include "base/output.hpp"
#include "base/text.hpp"
#include "cli/query_flags.hpp"
#include "cli/reader.hpp"
#include "cli/session_flags.hpp"
#include "history/read/history.hpp"
#include "record/recorder/recorder.hpp"
#include "reports/account/writers.hpp"

namespace kvmscope {
namespace {

constexpr u64 kDefaultLength = 10 * kSecond;

struct WhyOptions {
  SessionOptions session;
  Reader reader;
  std::string save_as;
  u64 max_size = kNever;
  u64 stall = threshold::kStall;
};

// With a file, -p and --vm choose among its VMs.
void choose_in_file(WhyOptions& options) {
  const SessionOptions& session = options.session;
  const std::vector<std::pair<bool, std::string_view>> for_recording{
      {session.targets.whole_host && !options.reader.looks_back(), "-a"},
      {!session.command.empty(), "-- COMMAND"},
      {session.length != kNever, "--for"},
      {!session.capture.empty(), "--capture"},
      {session.devices.asks_vmms(), "--devices"},
      {!options.save_as.empty(), "--save"},
      {options.max_size != kNever, "--max-size"},
      {!session.mark_on.is_empty(), "--mark-on"},
      {session.buffers.per_cpu != 0, "-m"},
      {session.buffers.sub_buffer != 0, "--subbuf-size"},
      {session.targets.restart_wait != TargetChoice().restart_wait, "--restart-wait"}};
  for (const auto& [is_given, flag] : for_recording) {
    if (!is_given) continue;
    fail_usage(
        "{} is for recording. Give no file, and say what to record: -p PID, --vm NAME, -a for all "
        "VMs, or -- COMMAND",
        flag);
  }
  std::vector<std::string> pids;
  for (const u32 pid : session.targets.pids) pids.push_back(std::to_string(pid));
  if (!pids.empty()) options.reader.add_condition("pid=" + join(pids, ","));
  if (!session.targets.vm_names.empty())
    options.reader.add_condition("vm=" + join(session.targets.vm_names, ","));
}

void check_save_as(WhyOptions& options) {
  const std::string& output = options.reader.output().path();
  if (are_one_file(options.save_as, output)) fail_usage("-o {} would overwrite the trace", output);
}

File record_to_file(WhyOptions& options) {
  SessionOptions& settings = options.session;
  // Another set adds to what a verdict needs. Only `minimal` and `default` ask for less.
  const auto sets = split(settings.capture, ',');
  if (std::ranges::count(sets, "minimal") + std::ranges::count(sets, "default") == 0)
    settings.capture += settings.capture.empty() ? "host" : ",host";
  settle_session(settings, settings.command);
  if (settings.length == kNever && settings.command.empty()) settings.length = kDefaultLength;
  if (options.save_as == kStandardOutput) fail_usage("--save needs a file's name");
  if (!options.save_as.empty()) check_save_as(options);
  settings.stacks = Stacks::if_possible;
  for (const NameFile& file : options.reader.name_files()) settings.devices.keep(file.map);
  Session session(settings);
  bool has_begun = false;
  const auto announce = [&](const RecordProgress& /*progress*/) {
    if (std::exchange(has_begun, true)) return;
    const std::string length = settings.length == kNever
                                   ? "until the command ends"
                                   : "for " + format_duration(settings.length);
    print_message(fmt::format("recording {}; Ctrl-C answers sooner", length));
  };
  RecordingFile file(options.save_as.empty() ? std::nullopt : std::optional(options.save_as),
                     {.max_size = options.max_size});
  const SpoolWriter::Limit limit = record(session, file, announce).limit;
  if (limit == SpoolWriter::Limit::none) {
    try {
      session.conclude();
    } catch (const Error& error) {
      // What was recorded still has an answer.
      print_message(std::string("warning: ") + error.what());
    }
  } else if (limit == SpoolWriter::Limit::disk && options.save_as.empty()) {
    print_message("warning: the temporary folder is nearly full. Set TMPDIR to one with more room");
  }
  if (options.save_as.empty()) return file.destination().draft().duplicate();
  options.save_as = file.path();
  return File::open_to_read(options.save_as);
}

// The first Ctrl-C ends only the recording. Another one ends the analysis too.
Source record_trace(WhyOptions& options) {
  File file = record_to_file(options);
  Signals::allow_stopping();
  Source source = options.reader.open(std::move(file));
  source.info.path = options.save_as;
  return source;
}

void check_conditions(const PipelineOptions& options) {
  for (const auto& condition : options.where) {
    if ((condition.key->flags & Key::kOfThread) == 0 && condition.key->name != "mark") {
      fail_usage(
          "an account has all of a vCPU's time, so --where cannot choose by {}. Use vm, pid, vcpu, "
          "kvm-id, thread or mark",
          condition.key->name);
    }
  }
}

ExitStatus run(WhyOptions& options, const std::vector<std::string>& command) {
  Reader& reader = options.reader;
  const ReportFormat& format = reader.output().format_in(kAccountFormats);
  options.session.command = command;
  const bool records = !reader.has_input() && !reader.looks_back() &&
                       (!options.session.targets.is_empty() || !command.empty());
  QueryFlags flags;
  flags.prepare_for(format.name);
  flags.query.shows_accounts = flags.query.reads_everything = true;
  flags.query.stall = options.stall;
  if (!records) choose_in_file(options);
  // A mistake in the flags should show now, and not after ten seconds of recording.
  PipelineOptions pipeline_options = reader.pipeline_options();
  check_conditions(pipeline_options);
  Source source = records ? record_trace(options) : reader.open(false);
  if (source.history && format.name == "folded") history::refuse("give stacks");
  Output output(reader.output().path());
  const ReportWriter write = format.open(output, std::nullopt);
  reader.drive_reports(std::move(source), std::move(pipeline_options), flags,
                       [&](const Report& report) {
                         write(report);
                         reader.warn(report.warnings, false);
                       });
  return reader.status();
}

}  // namespace

Command why_command() {
  const auto options = std::make_shared<WhyOptions>();
  std::vector<Flag> flags;
  options->reader.add_input_flags(flags);
  options->reader.add_history_flags(flags);
  // The session's -p and --vm serve for a file too.
  std::erase_if(flags,
                [](const Flag& flag) { return flag.names == "-p,--pid" || flag.names == "--vm"; });
  add_session_flags(options->session, flags);
  flags.push_back({"--save", "FILE", "Keep the recording as FILE",
                   [options](const std::string& path) { options->save_as = path; }});
  flags.push_back(max_size_flag(options->max_size));
  flags.push_back({"--stall", "TIME", "One stall of this length makes a VM slow (100ms)",
                   [options](const std::string& time) {
                     options->stall = positive_duration("--stall", time);
                   }});
  options->reader.add_flags(names_in(kAccountFormats), flags);
  return {"why",
          "Say where each VM's time went, and what slows it",
          "With -p, --vm, -a or -- COMMAND and no FILE it records first, for 10s unless --for says "
          "otherwise. With --since and no FILE it reads the service's history.",
          std::move(flags),
          [options](const std::vector<std::string>& command) { return run(*options, command); },
          true};
}

}  // namespace kvmscope
