// The part of the tracker that knows when a vCPU's thread begins and ends.
#include "analysis/track/tracker.hpp"

#include "base/limits.hpp"

namespace kvmscope {
namespace {

// Takes the time that a dormant thread spent in intervals which have been reported.
struct PastIntervals final : ExitSink {
  void on_exit(const Exit& /*exit*/) override {}
  void on_failure(const Exit& /*exit*/, const EmulationFailure& /*failure*/) override {}
  void on_other(const Event& /*event*/) override {}
};

}  // namespace

[[gnu::cold]] Tracker::Thread* Tracker::search(u32 id) {
  if (const auto found = threads_.find(id); found != threads_.end()) return &found->second;
  auto dormant = dormant_.extract(id);
  if (!dormant) return nullptr;
  // Its node moves whole, so the run queues' pointers to it stay good.
  Thread& thread = threads_.insert(std::move(dormant)).position->second;
  PastIntervals past;
  ExitSink* const sink = std::exchange(sink_, &past);
  account(thread, interval_start_);
  sink_ = sink;
  return &thread;
}

void Tracker::let_silent_threads_rest(Span interval) {
  interval_start_ = interval.end;
  if (threads_.size() + dormant_.size() <= kMostAwake) return;
  for (const u32 id : threads_by_exit_time()) {
    const Thread& thread = threads_.at(id);
    const u64 latest = thread.entered_at != kNever ? thread.entered_at : thread.exit.time;
    if (latest >= interval.start || thread.exit.failed_in_vmm()) continue;
    latest_ = recent_[id % kRecentThreads] = {};
    dormant_.insert(threads_.extract(id));
  }
}

void Tracker::wake_all() {
  while (!dormant_.empty()) search(dormant_.begin()->first);
}

[[gnu::cold]] Tracker::Thread& Tracker::add(u32 id, u64 time) {
  end_thread(id, time);  // which the trace may have known as another's helper, or as exiting
  const size_t known = threads_.size() + dormant_.size();
  if (known == limits::kVcpuThreads) {
    fail("the trace has more than {} live vCPU threads; it is probably damaged",
         limits::kVcpuThreads);
  }
  if (free_indexes_.empty()) free_indexes_.push_back(static_cast<u32>(known));
  Thread& thread = threads_[id];
  if (keeps_spans_) thread.clock.keep_spans();
  thread.accounted_until = time;
  directory_.meet_vcpu_thread(id);
  thread.exit.vcpu = directory_.identify(id);
  thread.exit.vcpu.serial = ++latest_serial_;
  thread.exit.vcpu.index = free_indexes_.back();
  free_indexes_.pop_back();
  latest_ = recent_[id % kRecentThreads] = {id, &thread};
  return thread;
}

[[gnu::cold]] void Tracker::learn_kvm_id(Exit& exit, u32 id) {
  if (id != kNoVcpu) directory_.set_kvm_id(exit.vcpu, id);
}

void Tracker::end_vcpu(Thread& thread, u64 time) {
  Exit& exit = thread.exit;
  if (auto open = as_open(thread, time)) {
    exit.open_for = open->exit.open_for;
    open->thread_has_ended = !is_finishing_;
    if (left_open_.size() < limits::kVcpuThreads) left_open_.push_back(*open);
  }
  if (is_in_unbroken_exit(thread) && clock_is_time_ && coverage_.has(EventKind::entry) &&
      exit.has_trait(trait::kHalt)) {
    exit.idle = time - std::min(time, exit.time);
  }
  account(thread, time);
  close_without_entry(thread, time, false);
}

// A thread runs on after sched_process_exit, and the last one of a VMM tears the VM down. That time
// belongs to no exit, and counts only if the thread's last sched_switch shows where it ends.
void Tracker::begin_thread_exit(u32 id, u64 time) {
  Thread* thread = find(id);
  if (thread == nullptr || thread->is_exiting || !coverage_.shows(Phase::runqueue))
    return end_thread(id, time);
  end_vcpu(*thread, time);
  begin_wait_outside_exit(*thread, time);
  thread->is_exiting = true;
}

void Tracker::end_thread(u32 id, u64 time) {
  Thread* thread = find(id);
  if (thread == nullptr) return host_threads_.forget(id, time);
  if (!thread->is_exiting) end_vcpu(*thread, time);
  queues_.forget(thread->clock);
  free_indexes_.push_back(thread->exit.vcpu.index);
  latest_ = recent_[id % kRecentThreads] = {};
  threads_.erase(id);
}

std::vector<u32> Tracker::threads_by_exit_time() const {
  std::vector<u32> ids;
  ids.reserve(threads_.size());
  for (const auto& [id, thread] : threads_) ids.push_back(id);
  std::sort(ids.begin(), ids.end(), [this](u32 left, u32 right) {
    return std::pair(threads_.at(left).exit.time, left) <
           std::pair(threads_.at(right).exit.time, right);
  });
  return ids;
}

void Tracker::close_fatal_exits(u64 time, ExitSink& sink) {
  sink_ = &sink;
  for (const u32 id : threads_by_exit_time()) {
    Thread& thread = threads_.at(id);
    Exit& exit = thread.exit;
    if (!vmm_reason::is_deadly(exit.last_return.reason)) {
      // After other failures, the VMM gets some time to repair things.
      if (!exit.failed_in_vmm() || exit.time + kLongOpen > time) continue;
      // A gap may hide the entry after the repair.
      if (exit.time >= gaps_.end()) exit.open_for = time - exit.time;
    }
    close_without_entry(thread, std::max(exit.time, time), false);
  }
}

std::set<u32> Tracker::vms_with_a_vcpu_thread() const {
  std::set<u32> vms;
  for (const auto& [id, thread] : threads_) vms.insert(thread.exit.vcpu.vm);
  return vms;
}

void Tracker::finish(u64 time, ExitSink& sink) {
  sink_ = &sink;
  is_finishing_ = true;
  wake_all();
  for (const u32 id : threads_by_exit_time()) end_thread(id, time);
}

}  // namespace kvmscope
