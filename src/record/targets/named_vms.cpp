#include "record/targets/named_vms.hpp"

#include "base/clocks.hpp"
#include "base/text.hpp"
#include "host/machine/container.hpp"
#include "host/vms/processes.hpp"

namespace kvmscope {
namespace {

bool has_wildcard(const std::string& pattern) {
  return pattern.find_first_of("*?[") != std::string::npos;
}

}  // namespace

NamedVms::Vm::Vm(u32 process)
    : VmNames(vm_names_of(process)),
      pid(process),
      start_time(process_start_time(pid)),
      with_pid(fmt::format("{}:{}", name.empty() ? comm_of(pid) : name, pid)) {}

bool NamedVms::Vm::is_called(const Pattern& pattern) const {
  const std::string& text = pattern.text;
  const auto matches = [&text](const std::string& one) {
    return !one.empty() && matches_name(text, one);
  };
  return matches(name.empty() ? with_pid : name) || (is_uuid(text) && matches(uuid)) ||
         (!pattern.is_own_name && std::ranges::any_of(platform.spellings(), matches));
}

// A tenant chooses an instance's name, and must not be able to take another domain's name or
// UUID with it.
bool NamedVms::is_own_name(const std::string& text, const std::vector<Vm>& running) {
  if (is_uuid(text)) return true;
  return !has_wildcard(text) && std::ranges::any_of(running, [&text](const Vm& vm) {
    return vm.is_called({text, true});
  });
}

NamedVms::NamedVms(const std::vector<std::string>& lists, u64 patience) : patience_(patience) {
  if (lists.empty()) return;
  std::vector<Vm> running;
  for (const u32 pid : search_for_vms()) running.emplace_back(pid);
  for (const std::string& list : lists) {
    // A name can have a comma of its own.
    const bool may_be_instance = !is_own_name(std::string(trim(split(list, ',')[0])), running);
    if (std::ranges::any_of(running, [&](const Vm& vm) {
          return vm.name == list ||
                 (may_be_instance && std::ranges::count(vm.platform.spellings(), list) > 0);
        })) {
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
  const Pattern given{pattern, is_own_name(pattern, running)};
  Pattern followed = given;
  std::vector<std::string> all;
  std::vector<std::string> matches;
  for (const Vm& vm : running) {
    all.push_back(with_alias(vm.with_pid, vm.platform.beside(vm.with_pid)));
    if (!vm.is_called(given)) continue;
    // An instance of the same name in another project is no restart of this one.
    if (!given.is_own_name && !has_wildcard(pattern)) followed.text = vm.platform.qualified();
    traced_.emplace(vm.pid, vm);
    matches.push_back(all.back());
  }
  if (const auto obstacle = what_hides_the_host(); matches.empty() && obstacle)
    fail("there is no VM named '{}' in sight: {}", pattern, obstacle->message());
  if (running.empty()) fail("there is no VM named '{}': no VM is running", pattern);
  if (matches.empty()) fail("there is no VM named '{}'. Give one of: {}", pattern, join(all, ", "));
  if (matches.size() > 1 && !has_wildcard(pattern))
    fail("several VMs are named '{}'. Give one of: {}", pattern, join(matches, ", "));
  followed_.push_back(followed);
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
  std::vector<Pattern> open = followed_;
  std::erase_if(open, [this](const Pattern& pattern) {
    return !has_wildcard(pattern.text) && std::ranges::any_of(traced_, [&](const auto& entry) {
      return entry.second.is_called(pattern);
    });
  });
  if (open.empty()) return;
  // Reading libvirt's file of each VM at every look would make the looks rare on a large host.
  std::erase_if(others_, [](const auto& entry) {
    return !entry.second.start_time || process_start_time(entry.first) != entry.second.start_time;
  });
  for (const u32 pid : running_vms()) {
    if (traced_.contains(pid)) continue;
    const Vm& vm = others_.try_emplace(pid, pid).first->second;
    const auto pattern =
        std::ranges::find_if(open, [&vm](const auto& one) { return vm.is_called(one); });
    if (pattern == open.end() || !vm.start_time) continue;
    traced_.emplace(pid, vm);
    changes.new_pids.push_back(pid);
    changes.news.push_back(
        {"vm_started", fmt::format("{} has {} as process {}, which is traced from now on",
                                   vm.name.empty() ? pattern->text : vm.name,
                                   has_wildcard(pattern->text) ? "started" : "restarted", pid)});
  }
}

}  // namespace kvmscope
