// Whether tracefs can be used, and for what.
#include <fcntl.h>
#include <unistd.h>

#include <functional>

#include "base/file.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "decoders/architecture.hpp"
#include "decoders/common/common.hpp"
#include "host/doctor/checks.hpp"
#include "host/machine/container.hpp"
#include "host/tracing/instance.hpp"
#include "host/tracing/tracefs.hpp"

namespace kvmscope {
namespace {

using enum Check::Status;

// The host's architecture is the one of whose events it has the most.
const Architecture& architecture_by_events(const std::function<bool(const EventRule&)>& has) {
  return **std::ranges::max_element(all_architectures(), {}, [&has](const Architecture* candidate) {
    return std::ranges::count_if(candidate->rules, has);
  });
}

// From the list of mounts alone: looking under debugfs would mount it there.
Check check_mount(const std::string& root, std::string& tracefs) {
  if (const auto mounts = mounts_of("tracefs", root); !mounts.empty()) {
    tracefs = root + mounts.front();
    return {"tracefs", ok, "mounted at " + mounts.front(), "", {{"path", mounts.front()}}};
  }
  const std::string fix =
      fmt::format("{}. On the host, as root: {}", kTracefsAdvice, kMountCommand);
  if (!mounts_of("debugfs", root).empty()) {
    return {"tracefs", warning,
            "not mounted; recording would make the kernel mount it under debugfs", fix};
  }
  if (const auto known = try_read_file(root + "/proc/filesystems");
      known && !contains(*known, "tracefs")) {
    return {"tracefs", problem, "this kernel has no tracefs",
            "Use a kernel built with CONFIG_FTRACE."};
  }
  return {"tracefs", problem, "not mounted", fix};
}

Check check_permission(const std::string& root, const std::string& tracefs) {
  if (tracefs.empty()) {
    if (!root.empty() || geteuid() == 0)
      return {"permissions", unknown, "cannot be tried without tracefs"};
    errno = EACCES;
  } else if (faccessat(AT_FDCWD, (tracefs + "/instances").c_str(), W_OK, AT_EACCESS) == 0) {
    return {"permissions", ok, "this user may create a tracefs instance"};
  }
  if (errno == EACCES)
    return {"permissions", problem, "this user may not trace", "Run as root, or with sudo."};
  return {"permissions", problem, "cannot use tracefs' instances folder: " + errno_text(),
          "It must be writable, and not emptied by kernel lockdown."};
}

Check check_lockdown(const std::string& root, const std::string& tracefs) {
  const auto setting = read_setting(root + "/sys/kernel/security/lockdown");
  const bool is_refused =
      !tracefs.empty() && !try_read_file(tracefs + "/trace_clock") && errno == EPERM;
  const std::string mode = setting      ? selected_choice(*setting)
                           : is_refused ? "confidentiality"
                                        : "";
  if (mode.empty()) return {"lockdown", ok, "no sign of it", "", {{"mode", Value{}}}};
  if (mode != "confidentiality")
    return {"lockdown", ok, mode + ", which allows tracing", "", {{"mode", mode}}};
  return {"lockdown",
          problem,
          "confidentiality, which forbids tracing even to root",
          "Boot with lockdown=integrity.",
          {{"mode", mode}}};
}

Check check_namespace(const std::string& root) {
  if (in_initial_pid_namespace(root)) {
    const auto obstacle = root.empty() ? what_hides_the_host() : std::nullopt;
    if (!obstacle) return {"pid_namespace", ok, "the host's own"};
    return {"pid_namespace", warning, "the host's own, but " + obstacle->cause,
            obstacle->advice + "."};
  }
  return {"pid_namespace", warning, "not the host's, so only -a works, and VMs cannot be named",
          std::string(kHostPidAdvice) + "."};
}

Check check_tracepoints(const std::string& tracefs) {
  const std::string events = tracefs + "/events/";
  if (tracefs.empty() || !exists(events)) return {"tracepoints", unknown, "tracefs cannot be read"};
  const auto has = [&events](const EventRule& rule) {
    return exists(fmt::format("{}{}/{}", events, rule.system(), rule.name()));
  };
  std::vector<std::string> missing;
  std::vector<std::string> effects;
  const auto lack = [&](const EventRule& rule, std::string_view purpose) {
    missing.emplace_back(rule.name());
    effects.push_back(fmt::format("{} ({})", rule.name(), purpose));
  };
  const std::span<const EventRule> own = architecture_by_events(has).rules;
  const auto first_of = [own](EventKind kind) -> const EventRule& {
    return *std::ranges::find(own, kind, &EventRule::kind);
  };
  const bool is_essential = !has(first_of(EventKind::exit));
  if (is_essential) lack(first_of(EventKind::exit), "exits");
  if (!has(first_of(EventKind::entry))) lack(first_of(EventKind::entry), "latencies");
  for (const auto rules : {common::rules(), is_essential ? own.first(0) : own}) {
    for (const EventRule& rule : rules) {
      if (!rule.needed_for.empty() && !has(rule)) lack(rule, rule.needed_for);
    }
  }
  const NamedValues facts{{"missing", missing.empty() ? Value{} : Value{join(missing, ",")}}};
  if (missing.empty()) return {"tracepoints", ok, "all that reports use", "", facts};
  if (is_essential)
    return {"tracepoints", problem, "the kernel has no KVM exit event", "Load the KVM module.",
            facts};
  return {"tracepoints", warning, "missing: " + join(effects, ", "),
          "Those figures are left out. A newer kernel has them.", facts};
}

Check check_clock(const std::string& root, const std::string& tracefs) {
  const auto clocks = tracefs.empty() ? std::nullopt : read_setting(tracefs + "/trace_clock");
  if (!clocks) return {"clock", unknown, "tracefs cannot be read"};
  const auto names = split_words(*clocks);
  if (std::count(names.begin(), names.end(), "mono") +
          std::count(names.begin(), names.end(), "[mono]") ==
      0) {
    return {"clock", problem, "tracefs has no mono clock", "Use a newer kernel."};
  }
  const auto source =
      read_setting(root + "/sys/devices/system/clocksource/clocksource0/current_clocksource");
  const NamedValues facts{{"clocksource", source ? Value{*source} : Value{}}};
  if (source == "hpet" || source == "acpi_pm" || source == "jiffies") {
    return {
        "clock", warning,
        fmt::format("mono, from {}, which is slow or coarse and will distort latencies", *source),
        "See in dmesg why the kernel does not use the TSC.", facts};
  }
  return {"clock", ok, "mono" + (source ? ", from " + *source : ""), "", facts};
}

Check check_instances(const std::string& root, const std::string& tracefs) {
  if (tracefs.empty() || !exists(tracefs + "/instances"))
    return {"stale_instances", unknown, "tracefs cannot be read"};
  if (!in_initial_pid_namespace(root))
    return {"stale_instances", unknown, "their owners cannot be seen from this PID namespace"};
  const std::vector<std::string> stale = stale_instances(tracefs, root);
  const NamedValues facts{{"count", u64{stale.size()}}};
  if (const auto kept = kept_instances(tracefs, root); !kept.empty()) {
    return {"stale_instances", warning, "unsaved flight recordings: " + join(kept, ", "),
            fmt::format("Save each with kvmscope record --recover {}, or discard it with rmdir.",
                        kept.front()),
            facts};
  }
  if (stale.empty()) return {"stale_instances", ok, "none", "", facts};
  return {"stale_instances", warning, "left by dead recorders: " + join(stale, ", "),
          "The next record or top removes them, and so does rmdir.", facts};
}

}  // namespace

void check_tracing(const std::string& root, std::vector<Check>& checks) {
  std::string tracefs;
  checks.push_back(check_mount(root, tracefs));
  checks.insert(checks.end(), {check_permission(root, tracefs), check_lockdown(root, tracefs),
                               check_namespace(root), check_tracepoints(tracefs),
                               check_clock(root, tracefs), check_instances(root, tracefs)});
}

}  // namespace kvmscope
