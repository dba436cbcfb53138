#include "record/targets/targets.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "base/clocks.hpp"
#include "base/output.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "host/machine/container.hpp"
#include "host/tracing/tracefs.hpp"
#include "host/vms/processes.hpp"
#include "host/vms/vcpu_threads.hpp"
#include "host/vms/vm_facts.hpp"
#include "model/vcpu_name.hpp"

namespace kvmscope {
namespace {

constexpr size_t kMostThreads = 200000;

}  // namespace

Targets::Targets(const TargetChoice& choice)
    : whole_host_(choice.whole_host), ids_are_global_(in_initial_pid_namespace()) {
  if (!ids_are_global_ && !whole_host_) {
    fail(
        "this is a PID namespace, and the kernel's trace filter knows only the host's pids, so "
        "it would trace the wrong process. {}. Without that, only -a works",
        kHostPidAdvice);
  }
  for (const u32 pid : named_.emplace(choice.vm_names, choice.restart_wait).pids()) add(pid);
  if (const auto obstacle = what_hides_the_host(); ids_are_global_ && obstacle)
    print_message("warning: " + obstacle->message());
  for (const u32 id : choice.pids) {
    const u32 pid = process_of(id);
    if (pid == 0 || !process_start_time(pid)) fail("there is no process {}", id);
    if (pid != id) print_message(fmt::format("{} is a thread; tracing all of process {}", id, pid));
    add(pid);
    if (has_vm(pid)) continue;
    print_message(
        fmt::format("warning: process {} ({}) has no VM yet. Going on, in case it creates one", pid,
                    comm_of(pid)));
  }
  for (const auto& [pid, start_time] : start_times_) chosen_pids_.push_back(pid);
}

void Targets::add(u32 pid) { start_times_[pid] = process_start_time(pid).value_or(0); }

std::vector<Warning> Targets::follow_names(ThreadFilter& filter) {
  NamedVms::Changes changes = named_->follow();
  for (const u32 pid : changes.new_pids) add(pid);
  if (!changes.new_pids.empty()) {
    std::erase_if(start_times_,
                  [](auto target) { return process_start_time(target.first) != target.second; });
    attach(filter);
  }
  return std::move(changes.news);
}

void Targets::watch_births() {
  if (ids_are_global_) births_ = std::make_unique<VmBirths>();
}

void Targets::attach(ThreadFilter& filter) {
  if (whole_host_) return;
  // A thread that is not yet in the filter can start another just after the listing, and the kernel
  // would not add that one. So the listing is repeated until it shows nothing new.
  std::set<u32> attached;
  for (int round = 0; round < 10; ++round) {
    std::vector<u32> fresh;
    for (const auto& [pid, start_time] : start_times_) {
      std::vector<u32> threads = threads_of(pid);
      threads.push_back(pid);  // even if it has just ended: an empty filter passes everything
      std::copy_if(threads.begin(), threads.end(), std::back_inserter(fresh),
                   [&](u32 thread) { return attached.insert(thread).second; });
    }
    if (fresh.empty()) break;
    filter.follow(fresh);
  }
  attach_vhost_workers(filter);
}

void Targets::attach_vhost_workers(ThreadFilter& filter) {
  if (whole_host_) return;
  vhost_pace_.run_if_due([&filter] {
    const std::map<u32, u32> workers = vhost_kernel_threads();
    if (workers.empty()) return;
    const std::vector<u32> listed = filter.followed();
    const std::set<u32> followed(listed.begin(), listed.end());
    std::vector<u32> fresh;
    for (const auto& [worker, owner] : workers) {
      if (followed.contains(owner) && !followed.contains(worker)) fresh.push_back(worker);
    }
    if (!fresh.empty()) filter.follow(fresh);
  });
}

bool Targets::have_all_ended() const {
  return !whole_host_ && std::none_of(start_times_.begin(), start_times_.end(), [](auto target) {
    return process_start_time(target.first) == target.second;
  });
}

bool Targets::have_live_vms(const ThreadFilter& filter) const {
  const std::vector<u32> threads = filter.followed();
  return std::any_of(threads.begin(), threads.end(), [](u32 thread) { return has_vm(thread); });
}

Targets::Latest* Targets::note_thread(u32 thread, u32 pid, ThreadLives& found) {
  const auto status = pid != 0 ? thread_status(thread) : std::nullopt;
  return status ? &note_thread(thread, pid, *status, monotonic_now(), found) : nullptr;
}

Targets::Latest& Targets::note_thread(u32 thread, u32 pid, const ThreadStatus& status, u64 seen_at,
                                      ThreadLives& found) {
  const auto [entry, is_new_id] = latest_.try_emplace(thread);
  Latest& latest = entry->second;
  if (is_new_id || latest.start_time != status.start_time) {
    // The earlier life was still there when it was last noted.
    const u64 earliest = is_new_id ? 0 : lives_.at({thread, latest.from}).born_by + 1;
    latest = {status.start_time, std::max(status.born_from, earliest)};
  }
  ThreadLife& life = lives_[{thread, latest.from}];
  if (life.pid != pid || life.comm != status.comm) {
    life.pid = pid;
    life.comm = status.comm;
    life.born_by = seen_at;
    found[{thread, latest.from}] = life;
  }
  return latest;
}

ThreadLives Targets::note_births() {
  ThreadLives found;
  for (const VmBirth& birth : births_ ? births_->take() : std::vector<VmBirth>()) {
    for (const auto& [thread, status] : birth.threads) {
      // A search may have seen the id since.
      const auto* known = life_at(lives_, thread, kNever);
      if (known == nullptr || known->second.born_by < birth.seen_at)
        note_thread(thread, birth.pid, status, birth.seen_at, found);
    }
    const auto latest = latest_.find(birth.pid);
    if (latest == latest_.end() ||
        latest->second.start_time != birth.threads.at(birth.pid).start_time ||
        std::exchange(latest->second.is_vm, true))
      continue;
    // The next search tells whether it is traced.
    traced_vms_.erase(birth.pid);
    starting_vms_.insert(birth.pid);
    ThreadLife& life = lives_.at({birth.pid, latest->second.from});
    life.vm_name = birth.name;
    life.vm_facts = birth.facts;
    found[{birth.pid, latest->second.from}] = life;
  }
  return found;
}

// A VM that dies as it boots can get its vCPUs and end between two searches of a large host. If a
// ring has lost their task_newtask by then, only this look can tell whose threads they were.
void Targets::note_starting_vms(ThreadLives& found) {
  std::erase_if(starting_vms_, [this](u32 pid) {
    const auto latest = latest_.find(pid);
    return latest == latest_.end() || process_start_time(pid) != latest->second.start_time;
  });
  for (const u32 pid : starting_vms_) note_threads(pid, found);
}

void Targets::note_threads(u32 pid, ThreadLives& found) {
  const size_t found_before = found.size();
  for (const u32 thread : threads_of(pid)) note_thread(thread, pid, found);
  Latest& latest = latest_.at(pid);
  if (found.size() > found_before || latest.changed_at == 0) latest.changed_at = monotonic_now();
}

// Returns false for a process that has no VM. One that has only just got the pid of a VM may not
// have called exec yet, and its command line is still its parent's.
bool Targets::note_vm(u32 pid, ThreadLives& found) {
  const auto known = latest_.find(pid);
  const auto status = thread_status(pid);
  if (!status) return false;
  if (known == latest_.end() || !known->second.is_vm ||
      known->second.start_time != status->start_time) {
    // Once the main thread has ended, only the others show the process's descriptors.
    const std::vector<u32> threads = threads_of(pid);
    if (!has_vm(pid) && (threads.size() < 2 || !has_vm(threads.back()))) return false;
    const std::string name = guest_name_of(pid);
    Latest* latest = note_thread(pid, pid, found);
    if (latest == nullptr || latest->start_time != status->start_time) return false;
    latest->is_vm = true;
    ThreadLife& life = lives_.at({pid, latest->from});
    life.vm_name = name;
    life.born_by = monotonic_now();
    found[{pid, latest->from}] = life;
  }
  note_threads(pid, found);
  // A new vCPU has a new thread, and its descriptor follows soon after.
  Latest& latest = latest_.at(pid);
  ThreadLife& life = lives_.at({pid, latest.from});
  if (latest.asked_at < latest.changed_at + kSecond) {
    latest.asked_at = monotonic_now();
    VmFacts facts = vm_facts_of(pid);
    // A VM that is ending closes its descriptors.
    if (facts.vcpus >= life.vm_facts.vcpus && !facts.vmm.empty() && facts != life.vm_facts) {
      life.vm_facts = std::move(facts);
      found[{pid, latest.from}] = life;
    }
  }
  return true;
}

// debugfs goes on showing the id of a vCPU's thread after that has ended and another VM has it.
void Targets::note_vcpus(u32 pid, const std::map<u32, u32>& vcpus, ThreadLives& found) {
  for (const auto& [thread, vcpu] : vcpus) {
    const auto latest = latest_.find(thread);
    if (latest == latest_.end()) continue;
    ThreadLife& life = lives_.at({thread, latest->second.from});
    if (life.pid != pid || life.vcpu) continue;
    life.vcpu = vcpu;
    running_vcpus_.emplace(thread, latest->second.from);
    found[{thread, latest->second.from}] = life;
  }
}

// Where debugfs does not say, each search asks /proc about the threads that are not yet known.
void Targets::ask_for_vcpus(u32 pid, ThreadLives& found) {
  std::map<u32, u32> vcpus;
  for (const u32 thread : threads_of(pid)) {
    const auto* life = life_at(lives_, thread, kNever);
    if (life == nullptr || life->second.vcpu) continue;
    if (const auto vcpu = vcpu_run_by(thread)) vcpus[thread] = *vcpu;
  }
  note_vcpus(pid, vcpus, found);
}

void Targets::note_ended_vcpus() {
  std::erase_if(running_vcpus_, [this](const std::pair<u32, u64>& key) {
    if (thread_exists(key.first)) return false;
    if (const auto life = lives_.find(key); life != lives_.end())
      life->second.ended_by = monotonic_now();
    return true;
  });
}

void Targets::set_neighbour(u32 pid, bool is_neighbour) {
  for (const u32 thread : threads_of(pid)) {
    if (const auto latest = latest_.find(thread); latest != latest_.end())
      lives_.at({thread, latest->second.from}).is_neighbour = is_neighbour;
  }
}

void Targets::note_new_thread(u64 time, u32 parent, u32 thread) {
  const auto* own = life_at(lives_, thread, time);
  const auto* parents = life_at(lives_, parent, time);
  if (parents == nullptr || (own != nullptr && time <= own->second.born_by)) return;
  lives_[{thread, time}] = {time, parents->second.pid, parents->second.comm};
}

std::vector<u32> Targets::vm_threads() const {
  std::set<u32> threads;
  for (const u32 pid : traced_vms_) {
    for (const u32 thread : threads_of(pid)) threads.insert(thread);
  }
  for (const auto& [worker, owner] : vhost_kernel_threads()) {
    if (threads.contains(owner)) threads.insert(worker);
  }
  return {threads.begin(), threads.end()};
}

std::vector<u32> Targets::known_vcpu_threads(u32 pid) const {
  std::vector<u32> threads = threads_of(pid);
  std::erase_if(threads, [&](u32 thread) {
    const auto* life = life_at(lives_, thread, kNever);
    return life == nullptr || life->second.pid != pid ||
           !(life->second.vcpu || vcpu_in_thread_name(life->second.comm));
  });
  return threads;
}

std::vector<u32> Targets::likely_vcpu_threads(u32 pid) const {
  const std::vector<u32> vcpus = known_vcpu_threads(pid);
  return vcpus.empty() ? threads_of(pid) : vcpus;
}

void Targets::note_sleeps() {
  const std::set<u32> have_halted = vms_that_have_halted();
  const Cgroups cgroups;
  for (const u32 pid : traced_vms_) {
    const std::vector<u32> threads = known_vcpu_threads(pid);
    const auto sleeps = sleeps_of(threads, cgroups);
    for (size_t vcpu = 0; vcpu < threads.size(); ++vcpu) {
      ThreadLife& life = lives_.at(life_at(lives_, threads[vcpu], kNever)->first);
      life.sleep = sleeps[vcpu];
      life.has_halted = have_halted.contains(pid);
    }
  }
}

// Over weeks, a VMM's worker threads come and go without end. The threads that ran vCPUs are few,
// and where the kernel tells which they are, they stay. If even those are too many, the older go.
void Targets::forget_ended_threads() {
  const auto forget = [this](auto is_dispensable) {
    std::erase_if(lives_, [&](const auto& entry) {
      const auto [thread, from] = entry.first;
      if (!is_dispensable(thread, entry.second)) return false;
      const auto latest = latest_.find(thread);
      if (latest == latest_.end() || latest->second.from != from) return true;
      if (thread_exists(thread)) return false;
      latest_.erase(latest);
      return true;
    });
  };
  forget([](u32 thread, const ThreadLife& life) { return thread != life.pid && !life.vcpu; });
  if (lives_.size() <= kMostThreads / 4 * 3) return;
  std::vector<u64> times;
  times.reserve(lives_.size());
  for (const auto& [key, life] : lives_) times.push_back(life.born_by);
  const auto middle = times.begin() + std::ssize(times) / 2;
  std::nth_element(times.begin(), middle, times.end());
  forget([&](u32 /*thread*/, const ThreadLife& life) { return life.born_by < *middle; });
}

ThreadLives Targets::discover(const ThreadFilter& filter) {
  std::optional<ThreadLives> found;
  search_pace_.run_if_due([&] { found = discover_now(filter); });
  if (found) return std::move(*found);
  found = note_births();
  starting_pace_.run_if_due([&] { note_starting_vms(*found); });
  return std::move(*found);
}

ThreadLives Targets::discover_now(const ThreadFilter& filter) {
  ThreadLives found = note_births();
  if (!ids_are_global_) return found;
  const auto listed = vms_in_debugfs();
  std::set<u32> pids;
  if (!whole_host_) {
    for (const u32 thread : filter.followed()) {
      const u32 pid = process_of(thread);
      note_thread(thread, pid, found);
      pids.insert(pid);
    }
  } else if (listed) {
    for (const auto& [pid, vcpus] : *listed) pids.insert(pid);
  }
  // debugfs loses sight of a VM whose creating thread has ended.
  if (whole_host_ && (!listed || !has_searched_)) {
    for (const u32 pid : search_for_vms()) pids.insert(pid);
  }
  starting_vms_.clear();
  for (const u32 pid : pids) {
    if (!note_vm(pid, found)) continue;
    if (lives_.at({pid, latest_.at(pid).from}).vm_facts.vcpus == 0) starting_vms_.insert(pid);
    if (traced_vms_.insert(pid).second) set_neighbour(pid, false);
    if (listed && listed->contains(pid) && !listed->at(pid).empty()) {
      note_vcpus(pid, listed->at(pid), found);
    } else {
      ask_for_vcpus(pid, found);
    }
  }
  // An id may have passed to a process that has no VM.
  std::erase_if(traced_vms_, [this](u32 pid) {
    const auto latest = latest_.find(pid);
    return latest == latest_.end() || !latest->second.is_vm;
  });
  note_ended_vcpus();
  if (lives_.size() > kMostThreads) forget_ended_threads();
  has_searched_ = true;
  return found;
}

void Targets::discover_neighbours() {
  if (whole_host_) return;
  ThreadLives found;
  if (const auto listed = vms_in_debugfs()) {
    for (const auto& [pid, vcpus] : *listed) {
      if (traced_vms_.contains(pid) || !note_vm(pid, found)) continue;
      note_vcpus(pid, vcpus, found);
      set_neighbour(pid, true);
    }
  } else {
    for (const u32 pid : search_for_vms()) {
      if (!traced_vms_.contains(pid) && note_vm(pid, found)) set_neighbour(pid, true);
    }
  }
}

}  // namespace kvmscope
