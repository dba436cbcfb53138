#include "cli/session_flags.hpp"

#include <unistd.h>

#include <filesystem>

#include "base/text.hpp"
#include "host/tracing/capture.hpp"

namespace kvmscope {

u64 positive_size(std::string_view flag, std::string_view value) {
  const u64 size = parse_size(value, static_cast<u64>(getpagesize())).value_or(0);
  if (size == 0) fail_usage("{} needs a size such as 16M, and got '{}'", flag, value);
  return size;
}

bool are_one_file(const std::string& path, const std::string& other) {
  std::error_code ignored;
  const auto resolved = [&ignored](const std::string& name) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(name, ignored), ignored);
  };
  return (!resolved(path).empty() && resolved(path) == resolved(other)) ||
         std::filesystem::equivalent(path, other, ignored);
}

Flag max_size_flag(u64& size) {
  return {"--max-size", "SIZE", "Stop before the file is larger than SIZE, such as 2G",
          [&size](const std::string& text) {
            size = parse_size(text, 1).value_or(0);
            if (size == 0) fail_usage("--max-size needs a size such as 2G, and got '{}'", text);
          }};
}

void add_session_flags(SessionOptions& options, std::vector<Flag>& flags) {
  using Text = const std::string&;
  const std::vector<Flag> own{
      {"-p,--pid", "PID,...", "Trace these processes, with all their threads",
       [&options](Text list) {
         for (const std::string_view pid : split(list, ',')) {
           options.targets.pids.push_back(static_cast<u32>(positive_number("-p", pid, ~u32{0})));
         }
       }},
      {"--vm", "NAME,...", "Trace these VMs: names, UUIDs, VMIDs, PROJECT/NAME or wildcards",
       [&options](Text name) { options.targets.vm_names.push_back(name); }},
      {"--restart-wait", "TIME", "How long --vm waits for a VM that has ended to restart (15s)",
       [&options](Text time) {
         options.targets.restart_wait = time == "0" ? 0 : positive_duration("--restart-wait", time);
       }},
      {"-a,--all-cpus", "", "Trace every VM on the host",
       [&options](Text) { options.targets.whole_host = true; }},
      {"--for", "TIME", "Stop after TIME, such as 10s",
       [&options](Text time) { options.length = positive_duration("--for", time); }},
      {"--mark-on", "REGEX", "Make a mark of each matching line that COMMAND prints",
       [&options](Text pattern) { options.mark_on.add(pattern); }},
      {"-m,--mmap-pages", "SIZE", "Buffer for each CPU, such as 16M; a bare number is pages",
       [&options](Text size) { options.buffers.per_cpu = positive_size("-m", size); }},
      {"--subbuf-size", "SIZE", "The ring's unit, where the kernel can change it",
       [&options](Text size) {
         options.buffers.sub_buffer = positive_size("--subbuf-size", size);
       }},
      {"--capture", "SET,...", "minimal, default, host, mmu, faults, all, input, or SYSTEM:EVENT",
       [&options](Text list) { options.capture += (options.capture.empty() ? "" : ",") + list; },
       names_in(capture_sets())},
      {"--devices", "[SOCKET]", "Fetch maps of devices from this QMP socket, or else from libvirt",
       [&options](Text source) { options.devices.add(source); }},
  };
  flags.insert(flags.end(), own.begin(), own.end());
}

void settle_session(SessionOptions& options, const std::vector<std::string>& command) {
  options.command = command;
  if (options.capture.empty()) options.capture = "default";
  const TargetChoice& targets = options.targets;
  if (targets.is_empty() && command.empty())
    fail_usage("say what to record: -p PID, --vm NAME, -a for all VMs, or -- COMMAND");
  if (!options.mark_on.is_empty() && command.empty())
    fail_usage("--mark-on reads what a command prints, so it needs -- COMMAND");
  if (targets.whole_host && (!targets.pids.empty() || !targets.vm_names.empty())) {
    fail_usage("-a traces every VM, and cannot be combined with -p or --vm");
  }
  options.devices.check(targets.whole_host || !command.empty());
}

}  // namespace kvmscope
