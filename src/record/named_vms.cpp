#include "record/named_vms.hpp"

#include "base/clocks.hpp"
#include "base/text.hpp"
#include "host/processes.hpp"

namespace kvmscope {
namespace {

bool has_wildcard(const std::string& pattern) {
  return pattern.find_first_of("*?[") != std::string::npos;
}

}  // namespace

NamedVms::Vm::Vm(u32 process)
    : pid(process),
      start_time(process_start_time(pid)),
      name(guest_name_of(pid)),
      uuid(guest_uuid_of(pid)),
      with_pid(fmt::format("{}:{}", name.empty() ? comm_of(pid) : name, pid)) {}

bool NamedVms::Vm::is_called(const std::string& pattern) const {
  return matches_name(pattern, name.empty() ? with_pid : name) ||
         (is_uuid(pattern) && matches_name(pattern, uuid));
}

NamedVms::NamedVms(const std::vector<std::string>& lists, u64 patience) : patience_(patience) {
  if (lists.empty()) return;
  std::vector<Vm> running;
  for (const u32 pid : search_for_vms()) running.emplace_back(pid);
  for (const std::string& list : lists) {
    // A name can have a comma of its own.
    if (std::ranges::count(running, list, &Vm::name) > 0) {
      choose(list, running);
      continue;
    }
    for (const std::string_view pattern : split(list, ','))
      choose(std::string(trim(pattern)), running);
  }
}

void NamedVms::choose(const std::string& pattern, const std::vector<Vm>& running) {
  if (const auto one = std::ranges::find(running, pattern, &Vm::with_pid); one != running.end()) {
    traced_.emplace(one->pid, *one);
    return;
  }
  size_t matches = 0;
  std::vector<std::string> choices;
  for (const Vm& vm : running) {
    choices.push_back(vm.with_pid);
    if (!vm.is_called(pattern)) continue;
    traced_.emplace(vm.pid, vm);
    ++matches;
  }
  if (running.empty()) fail("there is no VM named '{}': no VM is running", pattern);
  if (matches == 0 || (matches > 1 && !has_wildcard(pattern))) {
    fail("{} named '{}'. Give one of: {}", matches == 0 ? "there is no VM" : "several VMs are",
         pattern, join(choices, ", "));
  }
  followed_.push_back(pattern);
}

std::vector<u32> NamedVms::pids() const {
  std::vector<u32> pids;
  pids.reserve(traced_.size());
  for (const auto& [pid, vm] : traced_) pids.push_back(pid);
  return pids;
}

// A VM that is still among the traced has an end that follow() has yet to see.
bool NamedVms::is_waiting() const {
  return patience_ > 0 && !followed_.empty() &&
         (!traced_.empty() || monotonic_now() < saturating_add(last_end_, patience_));
}

NamedVms::Changes NamedVms::follow() {
  Changes changes;
  if (followed_.empty()) return changes;
  pace_.run_if_due([&] {
    note_ended(changes);
    find_new(changes);
  });
  return changes;
}

void NamedVms::note_ended(Changes& changes) {
  std::erase_if(traced_, [&](const auto& entry) {
    const Vm& vm = entry.second;
    if (vm.start_time && process_start_time(vm.pid) == vm.start_time) return false;
    last_end_ = monotonic_now();
    const bool is_awaited =
        patience_ > 0 && std::ranges::any_of(followed_, [&vm](const auto& pattern) {
          return vm.is_called(pattern);
        });
    changes.news.push_back(
        {"vm_ended", fmt::format("{} has ended{}", vm.with_pid,
                                 is_awaited ? ". It is traced again if it restarts" : "")});
    return true;
  });
}

void NamedVms::find_new(Changes& changes) {
  std::vector<std::string> open = followed_;
  std::erase_if(open, [this](const std::string& pattern) {
    return !has_wildcard(pattern) && std::ranges::any_of(traced_, [&](const auto& entry) {
      return entry.second.is_called(pattern);
    });
  });
  if (open.empty()) return;
  for (const u32 pid : running_vms()) {
    if (traced_.contains(pid)) continue;
    const Vm vm(pid);
    const auto pattern =
        std::ranges::find_if(open, [&vm](const auto& one) { return vm.is_called(one); });
    if (pattern == open.end() || !vm.start_time) continue;
    traced_.emplace(pid, vm);
    changes.new_pids.push_back(pid);
    changes.news.push_back(
        {"vm_started", fmt::format("{} has {} as process {}, which is traced from now on",
                                   vm.name.empty() ? *pattern : vm.name,
                                   has_wildcard(*pattern) ? "started" : "restarted", pid)});
  }
}

}  // namespace kvmscope
