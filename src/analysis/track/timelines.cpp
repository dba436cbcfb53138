// The threads and their stretches. timelines_scheduler.cpp has what the scheduler's events do.
#include "analysis/track/timelines.hpp"

#include "base/text.hpp"

namespace kvmscope {
namespace {

// A thread keeps between this many stretches and twice as many.
constexpr std::ptrdiff_t kStretchesOfAVmsThread = 64;
constexpr std::ptrdiff_t kStretchesOfOthers = 8;
constexpr size_t kFewThreads = 4096;
constexpr size_t kMostEnded = 20000;
constexpr size_t kMostPartsOfAThread = 64;

}  // namespace

Timelines::Timelines(const TraceInfo& info, const ThreadDirectory& directory, GapLedger& gaps,
                     Coverage& coverage, Forgetting forgetting)
    : info_(info),
      directory_(directory),
      gaps_(gaps),
      coverage_(coverage),
      forgetting_(std::move(forgetting)) {
  for (const auto& [path, members] : info.cgroups) {
    const auto number = static_cast<u16>(cgroups_.size());
    if (number == 0) break;
    cgroups_.push_back(path);
    for (const u32 thread : members.at_start) first_cgroups_[thread] = number;
    for (const u32 thread : members.at_end) last_cgroups_[thread] = number;
  }
}

// A filter hides the ends of other tasks, so those that have been quiet for long are dropped.
[[gnu::cold, gnu::noinline]] Thread& Timelines::add(u32 id) {
  if (threads_.size() >= next_sweep_) {
    threads_.erase_if([this](const Thread& thread) {
      return !thread.is_vcpu && thread.pid == 0 && thread.now().start < swept_at_;
    });
    swept_at_ = latest_;
    next_sweep_ = threads_.size() + std::max(kFewThreads, threads_.size() / 2);
  }
  Thread& thread = threads_.add(id);
  thread.id = id;
  for (const auto* members : {&last_cgroups_, &first_cgroups_}) {
    if (const auto found = members->find(id); found != members->end())
      thread.cgroup = found->second;
  }
  return thread;
}

// Before Linux 6.4 a vhost worker is a kernel thread, named after the thread that it works for.
[[gnu::noinline]] void Timelines::identify(Thread& thread) const {
  const std::string_view name = until_nul({thread.comm.data(), thread.comm.size()});
  const u32 pid = directory_.pid(number_between(name, "vhost-", "").value_or(thread.id));
  thread.pid = !thread.has_ended && directory_.is_vm(pid) ? pid : 0;
  thread.identified_at = name.empty() ? kNever : directory_.changes();
}

Thread& Timelines::follow(u32 id, const Comm& comm) {
  Thread* found = threads_.find(id);
  Thread& thread = found != nullptr ? *found : add(id);
  if (comm[0] != 0) thread.comm = comm;
  if (thread.identified_at != directory_.changes()) identify(thread);
  return thread;
}

void Timelines::meet(u32 id) {
  if (id == 0) return;
  Comm comm{};
  if (find(id) == nullptr) directory_.comm(id).copy(comm.data(), comm.size() - 1);
  follow(id, comm);
}

Thread& Timelines::follow_vcpu(const Event& event) {
  const u32 id = event.thread;
  if (const Thread* earlier = find(id); earlier != nullptr && earlier->has_ended)
    threads_.erase(id);
  Thread& thread = follow(id, {});
  see_running(thread, event);
  thread.is_vcpu = true;
  thread.parts.clear();
  return thread;
}

// A task begins in its parent's cgroup, unless the recorder saw it in another at the end.
void Timelines::on_birth(const Event& event) {
  const auto noted = last_cgroups_.find(event.task.thread);
  const bool is_known = cgroups_.size() > 1 && event.cpu != kUnseenCpu;
  const u16 inherited = is_known ? follow(event.thread, {}).cgroup : 0;
  threads_.erase(event.task.thread);
  if (!is_known) return;
  follow(event.task.thread, event.task.comm).cgroup =
      noted != last_cgroups_.end() ? noted->second : inherited;
}

// Its stretches stay for now, since a wake-up that it sent may yet be followed back.
void Timelines::end(u32 id, u64 time) {
  Thread* thread = threads_.find(id);
  if (thread == nullptr) return;
  count(*thread, time);
  if (!thread->parts.empty() && ended_.size() < kMostEnded) ended_.push_back(*thread);
  thread->parts.clear();
  thread->pid = 0;
  thread->is_vcpu = false;
  thread->has_ended = true;
}

void Timelines::forget_before(u64 time) {
  cpus_.forget_before(time);
  threads_.erase_if(
      [](const Thread& thread) { return thread.has_ended && thread.now().state != State::vmm; });
  std::erase_if(latest_to_run_,
                [this](const auto& entry) { return find(entry.second) == nullptr; });
}

[[gnu::noinline]] bool Timelines::is_near_a_gap(const Thread& thread, const Stretch& stretch,
                                                u16 last_cpu) const {
  if (stretch.cpu == kNoCpu || gaps_.latest_end_on(stretch.cpu) > stretch.start) return true;
  // To run elsewhere it would have had to leave this CPU, which has lost nothing.
  if (stretch.state == State::vmm || last_cpu == stretch.cpu) return false;
  const auto host = info_.host_evidence.find(thread.pid);
  if (!thread.is_vcpu || host == info_.host_evidence.end() || !host->second.end.is_pinned ||
      host->second.start.allowed_cpus != host->second.end.allowed_cpus)
    return true;
  return std::ranges::any_of(gaps_.cpus(), [&](u16 cpu) {
    return gaps_.end_on(cpu) > stretch.start && is_in_cpu_list(cpu, host->second.end.allowed_cpus);
  });
}

void Timelines::count(Thread& thread, u64 time) const {
  const Stretch& now = thread.now();
  const u64 from = std::max(now.start, std::exchange(thread.counted_until, time));
  if (thread.pid != 0 && !thread.is_vcpu && now.start != 0 && time > from)
    add_part(thread, time - from);
}

[[gnu::noinline]] void Timelines::add_part(Thread& thread, u64 length) const {
  const Stretch& now = thread.now();
  const State state = is_in_doubt(thread, now, now.end_cpu) ? State::unknown : now.state;
  const auto part_at = [&](u64 stack) {
    return std::ranges::find_if(thread.parts, [&](const ThreadTime::Part& part) {
      return part.state == state && part.stack == stack;
    });
  };
  const bool has_room =
      thread.parts.size() < kMostPartsOfAThread || part_at(now.stack) != thread.parts.end();
  const u64 stack = has_room ? now.stack : 0;
  const auto part = part_at(stack);
  if (part == thread.parts.end()) return thread.parts.push_back({state, stack, length});
  part->time += length;
}

void Timelines::change(Thread& thread, u64 time, State state, u16 cpu) {
  std::vector<Stretch>& history = thread.history;
  Stretch& last = history.back();
  time = std::max(time, last.start);
  count(thread, time);
  // A vCPU logs events as it runs, so its clock can tell more closely where a gap lay.
  if (!(thread.is_vcpu && last.state == State::vmm) && is_in_doubt(thread, last, last.end_cpu))
    last.state = State::unknown;
  last.end = time;
  if (thread.id == thread.pid) thread.awake = thread.awake_until(time);
  history.push_back({.start = time, .state = state, .cpu = cpu, .ready_since = time});
  const auto kept = thread.is_vcpu || thread.pid != 0 ? kStretchesOfAVmsThread : kStretchesOfOthers;
  if (std::ssize(history) <= 2 * kept) return;
  if (thread.is_vcpu) forgetting_(thread, history.end()[-kept].start);
  history.erase(history.begin(), history.end() - kept);
}

std::vector<ThreadTime> Timelines::take_times(u64 time) {
  std::vector<ThreadTime> times = std::exchange(ended_, {});
  for (auto& [id, thread] : threads_) {
    count(thread, time);
    if (thread.parts.empty()) continue;
    times.push_back(thread);
    thread.parts.clear();
  }
  std::ranges::stable_sort(times, {}, &ThreadTime::id);
  return times;
}

}  // namespace kvmscope
