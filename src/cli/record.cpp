#include <unistd.h>

#include <cstdio>

#include "base/output.hpp"
#include "base/text.hpp"
#include "cli/command.hpp"
#include "record/recorder.hpp"

namespace kvmscope {
namespace {

// Redraws one line on a terminal. Elsewhere it only says when tracing has begun.
class ProgressLine {
 public:
  explicit ProgressLine(std::string path) : path_(std::move(path)) {}

  void show(const RecordProgress& progress) {
    if (!std::exchange(has_begun_, true)) {
      print_message(fmt::format("recording to {}{}", path_, redraws_ ? "; Ctrl-C stops" : ""));
    }
    if (!redraws_) return;
    // The cursor goes back, so that the next message overwrites the line.
    const std::string line =
        fmt::format("\x1b[K{:.1f}s, {}, {} lost\r", static_cast<double>(progress.elapsed) / 1e9,
                    format_size(progress.file_size), count_of(progress.lost_events, "event"));
    std::ignore = std::fputs(line.c_str(), stderr);
  }

 private:
  std::string path_;
  bool redraws_ = is_fancy_terminal(STDERR_FILENO);
  bool has_begun_ = false;
};

std::string as_shell_word(const std::string& path) {
  constexpr const char* kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:@";
  std::string word = path.starts_with('-') ? "./" + path : path;
  if (word.find_first_not_of(kPlain) == std::string::npos) return word;
  const auto parts = split(word, '\'');
  return "'" + join({parts.begin(), parts.end()}, "'\\''") + "'";
}

ExitStatus run(RecordOptions& options, const std::vector<std::string>& command) {
  options.command = command;
  if (options.capture.empty()) options.capture = "default";
  const TargetChoice& targets = options.targets;
  if (targets.is_empty() && command.empty()) {
    fail_usage("say what to record: -p PID, --vm NAME, -a for all VMs, or -- COMMAND");
  }
  if (targets.whole_host && (!targets.pids.empty() || !targets.vm_names.empty())) {
    fail_usage("-a records every VM, and cannot be combined with -p or --vm");
  }
  ProgressLine line(options.output);
  const RecordProgress result =
      record(options, [&line](const RecordProgress& progress) { line.show(progress); });
  print_message(fmt::format(
      "recorded {} in {} to {} ({}), {}", count_of(result.events, "event"),
      format_duration(result.elapsed), options.output, format_size(result.file_size),
      result.lost_events == 0 ? "none lost"
                              : format_count(result.lost_events) + " lost: use a larger -m"));
  const bool is_default = options.output == RecordOptions().output;
  print_message("next: kvmscope report" + (is_default ? "" : " " + as_shell_word(options.output)));
  return ExitStatus::done;
}

}  // namespace

Command record_command() {
  using Text = const std::string&;
  const auto options = std::make_shared<RecordOptions>();
  return {
      "record",
      "Record KVM's tracepoints to a file",
      "-- COMMAND is traced with its children. With -p, --vm or -a it only sets the length.",
      {
          {"-p,--pid", "PID,...", "Trace these processes, with all their threads",
           [options](Text list) {
             for (const std::string_view pid : split(list, ',')) {
               options->targets.pids.push_back(
                   static_cast<u32>(positive_number("-p", pid, ~u32{0})));
             }
           }},
          {"--vm", "NAME", "Trace the VM with this QEMU -name",
           [options](Text name) { options->targets.vm_names.push_back(name); }},
          {"-a,--all-cpus", "", "Trace every VM on the host",
           [options](Text) { options->targets.whole_host = true; }},
          {"-o,--output", "FILE", "Write to FILE (kvmscope.dat)",
           [options](Text path) { options->output = path; }},
          {"--for", "TIME", "Stop after TIME, such as 10s",
           [options](Text time) { options->length = positive_duration("--for", time); }},
          {"-m,--mmap-pages", "SIZE", "Buffer for each CPU, such as 16M; a bare number is pages",
           [options](Text size) {
             options->buffer_size = parse_size(size, static_cast<u64>(getpagesize())).value_or(0);
             if (options->buffer_size == 0)
               fail_usage("-m needs a size such as 16M, and got '{}'", size);
           }},
          {"--capture", "SET,...", "minimal, default, mmu, faults, all, or SYSTEM:EVENT",
           [options](Text list) {
             options->capture += (options->capture.empty() ? "" : ",") + list;
           }},
      },
      [options](const std::vector<std::string>& command) { return run(*options, command); },
      true};
}

}  // namespace kvmscope
