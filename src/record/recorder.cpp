#include "record/recorder.hpp"

#include <sys/resource.h>
#include <sys/utsname.h>

#include <algorithm>

#include "base/output.hpp"
#include "base/text.hpp"
#include "record/capture.hpp"
#include "record/child.hpp"
#include "record/drain.hpp"
#include "record/tracefs.hpp"
#include "sources/page_stream.hpp"
#include "sources/recording_notes.hpp"

namespace kvmscope {
namespace {

constexpr u64 kTick = 50 * kMillisecond;
constexpr u64 kProgressPeriod = 500 * kMillisecond;

// From here on these signals wait to be asked for, so none can cut the clean-up short.
class StopSignals {
 public:
  StopSignals() {
    sigemptyset(&signals_);
    for (const int signal : {SIGINT, SIGTERM, SIGQUIT, SIGCHLD}) sigaddset(&signals_, signal);
    // Under nohup, a lost terminal is no reason to stop.
    if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) sigaddset(&signals_, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
    for (const int signal : {SIGPIPE, SIGXFSZ}) std::ignore = std::signal(signal, SIG_IGN);
  }

  // True if we were asked to stop.
  bool wait(u64 nanoseconds) const {
    const timespec timeout{0, static_cast<long>(nanoseconds)};
    const int signal = sigtimedwait(&signals_, nullptr, &timeout);
    return signal > 0 && signal != SIGCHLD;
  }

 private:
  sigset_t signals_{};
};

// Each CPU takes a descriptor.
void raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

TraceDatMetadata describe_host(const Instance& instance, const std::vector<std::string>& events) {
  TraceDatMetadata metadata;
  metadata.page_size = instance.layout().size;
  metadata.cpu_count = instance.cpus().back() + 1U;
  metadata.header_page = instance.read("events/header_page");
  metadata.header_event = instance.read("events/header_event");
  for (const std::string& event : events) {
    const auto parts = split(event, ':');
    metadata.formats[std::string(parts.front())].push_back(
        instance.read(fmt::format("events/{}/{}/format", parts.front(), parts.back())));
  }
  utsname host{};
  uname(&host);
  metadata.uname =
      fmt::format("{} {} {} {}", host.sysname, host.nodename, host.release, host.machine);
  metadata.notes = write_recording_notes({});
  return metadata;
}

// The order of the members is the order of setting up. Each undoes itself if a later one fails.
class Recording {
 public:
  Recording(const RecordOptions& options, const std::string& tracefs,
            const std::vector<std::string>& events, Targets& targets, Child* child)
      : options_(options),
        targets_(targets),
        child_(child),
        file_(options.output),
        instance_(tracefs, options.buffer_size),
        metadata_(describe_host(instance_, events)),
        drain_(instance_, file_) {
    targets_.attach(instance_);
    instance_.enable(events);
    file_.begin(metadata_);
    start_ = monotonic_now();
    instance_.start();
    if (child_ != nullptr) child_->release();
    file_.add_notes(write_recording_notes({start_, {}, targets_.discover(instance_)}));
    file_.publish();
  }

  RecordProgress run(const std::function<void(const RecordProgress&)>& show) {
    try {
      wait_for_the_end(show);
      return finish();
    } catch (const Error& error) {
      fail("{}. What was captured is safe, and kvmscope report {} reads it", error.what(),
           options_.output);
    }
  }

 private:
  bool is_over() const {
    const bool command_has_ended = child_ != nullptr && child_->has_ended();
    if (drain_.has_failed()) return true;
    if (options_.targets.is_empty()) return command_has_ended && !targets_.have_live_vms(instance_);
    return command_has_ended || targets_.have_all_ended();
  }

  void wait_for_the_end(const std::function<void(const RecordProgress&)>& show) {
    const u64 deadline = saturating_add(start_, options_.length);
    u64 next_progress = 0;
    for (u64 now = monotonic_now(); now < deadline && !is_over(); now = monotonic_now()) {
      if (const Identities news = targets_.discover(instance_); news != Identities{}) {
        file_.add_notes(write_recording_notes({{}, {}, news}));
      }
      if (now >= next_progress) {
        next_progress = now + kProgressPeriod;
        file_.add_checkpoint(drain_.complete_until());
        show(take_stock(now));
      }
      if (signals_.wait(std::min(kTick, deadline - now))) break;
    }
  }

  RecordProgress take_stock(u64 now) {
    RecordProgress progress{now - start_, file_.size()};
    metadata_.cpu_stats.clear();
    for (const u16 cpu : instance_.cpus()) {
      const std::string stats = instance_.stats(cpu);
      const LossCounters losses = LossCounters::parse(stats);
      progress.events += labelled_number(stats, "read events").value_or(0);
      progress.lost_events += losses.overwritten + losses.dropped;
      metadata_.cpu_stats.push_back(fmt::format("CPU: {}\n{}", cpu, stats));
    }
    return progress;
  }

  RecordProgress finish() {
    instance_.stop();
    const u64 end = monotonic_now();
    drain_.finish();
    RecordProgress progress = take_stock(end);
    targets_.discover(instance_);
    metadata_.notes = write_recording_notes({start_, end, targets_.identities()});
    for (const auto& [thread, identity] : targets_.identities().threads) {
      metadata_.cmdlines += fmt::format("{} {}\n", thread, printable(identity.comm));
    }
    file_.add_notes(metadata_.notes);
    file_.convert(metadata_);
    progress.file_size = file_.size();
    return progress;
  }

  const RecordOptions& options_;
  Targets& targets_;
  Child* child_;
  StopSignals signals_;
  RecordingFile file_;
  Instance instance_;
  TraceDatMetadata metadata_;
  Drain drain_;
  u64 start_ = 0;
};

}  // namespace

RecordProgress record(const RecordOptions& options,
                      const std::function<void(const RecordProgress&)>& show) {
  const std::string tracefs = find_usable_tracefs();
  if (const size_t removed = in_initial_pid_namespace() ? remove_stale_instances(tracefs) : 0) {
    print_message(
        fmt::format("removed {} of a dead recorder", count_of(removed, "tracefs instance")));
  }
  Targets targets(options.targets);
  const Capture capture = choose_events(options.capture, available_events(tracefs));
  if (!capture.unknown.empty()) {
    print_message("warning: skipping what this kernel lacks: " + join(capture.unknown, ", "));
  }
  // Forked before signals and limits change, which it should not inherit.
  std::optional<Child> child;
  if (!options.command.empty()) child.emplace(options.command);
  if (child && options.targets.is_empty()) targets.add_command(child->pid());
  raise_descriptor_limit();

  Recording recording(options, tracefs, capture.events, targets, child ? &*child : nullptr);
  const RecordProgress result = recording.run(show);
  if (child && !child->failure().empty()) print_message("warning: " + child->failure());
  return result;
}

}  // namespace kvmscope
