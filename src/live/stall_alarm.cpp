#include "live/stall_alarm.hpp"

#include "base/clocks.hpp"
#include "host/tracing/tracefs.hpp"
#include "sources/ring/live_stream.hpp"

namespace kvmscope {

StallAlarm::StallAlarm(Session& session, u64 stall)
    : session_(session),
      query_{.shape = {{&key_named("vm")}}, .order = {}, .interval = 1, .stall = stall},
      instance_(session.make_instance("alarm")) {
  constexpr std::string_view kNeeded =
      "minimal,sched_switch,sched_waking,sched_wakeup,kvm_userspace_exit,kvm_vcpu_wakeup";
  const Capture capture = choose_events(kNeeded, available_events(find_usable_tracefs()));
  follow_targets();
  instance_.enable(capture.events);
  modules_.emplace(instance_, capture.events);
  read_until_ = monotonic_now();
  instance_.start();
}

// The kernel follows new threads by itself, but not a VM that has restarted.
void StallAlarm::follow_targets() {
  const std::vector<u32> wanted = session_.instance().followed();
  if (!std::ranges::includes(instance_.followed(), wanted)) instance_.follow(wanted);
}

bool StallAlarm::has_rung() {
  if (!pipeline_) {
    collector_.emplace(pipeline_.emplace(source_.open(read_until_), PipelineOptions{}), query_);
    collector_->enter_window(read_until_);
  }
  modules_->check();
  source_.attend();
  follow_targets();
  const u64 now = std::max(read_until_, monotonic_now() - LiveStream::kCommitMargin);
  pipeline_->run_until(now, *collector_);
  const Report report = collector_->cut({std::exchange(read_until_, now), now}).report;
  return std::ranges::any_of(report.accounts, [this](const VmAccount& account) {
    return !account.stalls.empty() && account.stalls.front().length >= query_.stall;
  });
}

}  // namespace kvmscope
