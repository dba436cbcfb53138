#include "record/session/session.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "base/clocks.hpp"
#include "base/output.hpp"
#include "base/text.hpp"
#include "decoders/common/interrupt_delivery.hpp"
#include "host/machine/machine.hpp"
#include "host/machine/real_time.hpp"
#include "host/tracing/tracefs.hpp"
#include "record/flight/kept_ring.hpp"
#include "record/notes/metadata.hpp"

namespace kvmscope {
namespace {

std::string find_and_clean_tracefs() {
  std::string tracefs = find_usable_tracefs();
  if (const size_t removed = in_initial_pid_namespace() ? remove_stale_instances(tracefs) : 0) {
    print_message(
        fmt::format("removed {} of a dead recorder", count_of(removed, "tracefs instance")));
  }
  for (const std::string& name : kept_instances(tracefs)) {
    print_message(fmt::format(
        "warning: the kernel still holds a flight recording that could not be written, which rmdir "
        "{}/instances/{} would discard. {}",
        tracefs, name, how_to_recover(name, name + ".dat")));
  }
  return tracefs;
}

Capture capture_for(const SessionOptions& options, const std::string& tracefs) {
  const std::vector<std::string> available = available_events(tracefs);
  const std::vector<std::string> unknown = choose_events(options.capture, available).unknown;
  if (!unknown.empty())
    print_message("warning: skipping what this kernel lacks: " + join(unknown, ", "));
  std::string list = options.capture;
  if (options.follows_host) list += ",host";
  if (options.needs_vmm_reasons) list += ",kvm:kvm_userspace_exit";
  if (options.stacks == Stacks::required) list += ",sched:sched_switch";
  return choose_events(list, available, redundant_events());
}

// Each CPU takes a descriptor.
void raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

Session::Session(const SessionOptions& options)
    : length_(options.length),
      buffers_(options.buffers),
      held_cpus_(cpus_held_by_real_time_tasks()),
      tracefs_(find_and_clean_tracefs()),
      targets_(options.targets),
      capture_(capture_for(options, tracefs_)),
      child_(options.command.empty()
                 ? nullptr
                 : std::make_unique<Child>(
                       options.command, options.records_to_stdout ? STDERR_FILENO : STDOUT_FILENO,
                       options.mark_on, own_instance_folder(tracefs_))),
      ending_(targets_, child_.get(), options.targets.is_empty()),
      instance_(tracefs_, options.buffers, held_cpus_),
      metadata_(describe_tracing(instance_, capture_.events)),
      host_(host_facts()),
      device_maps_(options.devices) {
  if (options.targets.is_empty()) targets_.add_command(child_->pid());
  if (capture_.has_whole_host && !targets_.is_whole_host())
    instance_.add_companion(tracefs_, buffers_, held_cpus_);
  raise_descriptor_limit();
  targets_.watch_births();
  targets_.attach(instance_);
  if (!targets_.is_whole_host() && capture_.names_interrupt_delivery)
    print_message(fmt::format("warning: {}", kUnseenInterrupts));
  if (options.stacks != Stacks::none &&
      std::ranges::count(capture_.events, "sched:sched_switch") > 0)
    set_up_stacks(options.stacks == Stacks::required);
}

void Session::set_up_stacks(bool are_required) {
  if (!in_initial_pid_namespace()) {
    if (!are_required) return;
    fail("inside a PID namespace, stacks cannot be limited to the VMs. Record without --stacks");
  }
  if (!triggers_stay_in_instances()) {
    if (!are_required) return;
    print_message(
        "warning: before Linux 5.17, the stacks may go to the host's top-level trace buffer");
  }
  if (has_all_switches()) targets_.discover_now(instance_);
  auto trigger = std::make_unique<StackTrigger>(instance_, targets_);
  if (!trigger->arm()) {
    if (!are_required) return;
    fail("this kernel cannot take stacks on sched_switch: {}. Record without --stacks",
         errno_text());
  }
  stack_trigger_ = std::move(trigger);
  stack_symbols_ = std::make_unique<StackSymbols>(metadata_, instance_.layout());
}

ThreadLives Session::discover() {
  ThreadLives found = targets_.discover(instance_);
  if (stack_trigger_) stack_trigger_->follow_new_threads();
  device_maps_.follow_new(found, targets_.vms());
  return found;
}

void Session::start() {
  device_maps_.follow_new(targets_.lives(), targets_.vms());
  instance_.filter(capture_.filters);
  instance_.enable(capture_.events);
  modules_.emplace(instance_, capture_.events);
  started_at_ = monotonic_now();
  instance_.start();
  const auto is_time_up = [this] { return ending_.has_timer_ended(); };
  const auto stop_if_possible = [this] {
    try {
      stop();
    } catch (const Error&) {
      // The main thread will meet the same error.
    }
  };
  watchdog_.emplace(
      Watchdog::Duty{deadline(), signals_.stop_descriptor(), is_time_up, stop_if_possible});
  if (child_) child_->release();
}

u64 Session::stop() {
  const std::lock_guard lock(mutex_);
  if (stopped_at_ != kNever) return stopped_at_;
  was_frozen_ = !instance_.is_on();
  instance_.pause();
  stopped_at_ = monotonic_now();
  instance_.stop();
  urgency_.end();
  return stopped_at_;
}

std::vector<Warning> Session::attend() {
  std::unique_lock lock(mutex_);
  if (stopped_at_ != kNever) return {};
  std::vector<Warning> news = modules_->check();
  lock.unlock();
  std::ranges::move(targets_.follow_names(instance_), std::back_inserter(news));
  targets_.attach_vhost_workers(instance_);
  return news;
}

bool Session::is_over() {
  if (stopped_at_ != kNever || monotonic_now() >= deadline() || !modules_->failure().empty())
    return true;
  return ending_.has_come(instance_);
}

void Session::conclude() {
  if (!modules_->failure().empty()) throw Error(modules_->failure());
  ending_.end_command();
}

RecordingNotes Session::notes() const {
  return {.start = started_at_,
          .end = std::nullopt,
          .lives = targets_.lives(),
          .outages = outages(),
          .has_chosen_threads = !targets_.is_whole_host(),
          .host = host_,
          .wall_clock = clock_.clock(),
          .input = input(),
          .is_from_a_pid_namespace = !in_initial_pid_namespace(),
          .has_all_switches = has_all_switches()};
}

}  // namespace kvmscope
