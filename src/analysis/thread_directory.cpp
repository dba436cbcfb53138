#include "analysis/thread_directory.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "base/text.hpp"

namespace kvmscope {
namespace {

std::string comm_of(const Event& event) {
  return std::string(until_nul({event.task.comm.data(), event.task.comm.size()}));
}

}  // namespace

void ThreadDirectory::add_thread(const Event& event) {
  const u32 child = event.task.thread;
  u32 process = event.task.shares_process ? pid(event.thread) : child;
  if (process == 0) process = pid(child);
  known_.threads[child] = {process, comm_of(event)};
  vm_by_id_.erase(child);  // the id is being reused
}

void ThreadDirectory::apply(const Event& event) {
  const u32 thread = event.task.thread;
  if (thread > limits::kThreads) return;
  if (event.kind == EventKind::thread_start) {
    add_thread(event);
  } else if (event.kind == EventKind::thread_rename) {
    known_.threads[thread].comm = comm_of(event);
  } else if (!vm_by_id_.contains(thread) && !vm_by_id_.contains(pid(thread))) {
    // A recording of a whole host sees processes without end.
    known_.threads.erase(thread);
  }
}

u32 ThreadDirectory::pid(u32 thread) const {
  const auto found = known_.threads.find(thread);
  return found == known_.threads.end() ? 0 : found->second.pid;
}

std::string ThreadDirectory::comm(u32 thread) const {
  const auto found = known_.threads.find(thread);
  return found == known_.threads.end() ? "" : found->second.comm;
}

u32 ThreadDirectory::vcpu(u32 thread) const {
  const auto found = known_.vcpus.find(thread);
  return found == known_.vcpus.end() ? kNoVcpu : found->second;
}

u32 ThreadDirectory::vm(u32 thread) {
  const u32 process = pid(thread);
  const u32 id = process != 0 ? process : std::min(thread, kFirstUnknownThread);
  const auto [entry, is_new] = vm_by_id_.try_emplace(id, static_cast<u32>(vms_.size()));
  if (is_new) {
    const std::string name = comm(id).empty() ? comm(thread) : comm(id);
    vms_.push_back({id, name.empty() ? "unknown" : name});
  }
  return entry->second;
}

std::string ThreadDirectory::guest_name(u32 vm) const {
  const auto found = known_.vm_names.find(vms_[vm].id);
  return found == known_.vm_names.end() ? "" : found->second;
}

std::string ThreadDirectory::vm_label(u32 vm) const {
  if (vms_[vm].id == kFirstUnknownThread) return vms_[vm].comm;
  std::string name = guest_name(vm);
  const auto has_name = [&](const auto& entry) { return entry.second == name; };
  if (std::count_if(known_.vm_names.begin(), known_.vm_names.end(), has_name) == 1) return name;
  return fmt::format("{}:{}", name.empty() ? vms_[vm].comm : name, vms_[vm].id);
}

std::vector<std::string> ThreadDirectory::vm_aliases(u32 vm) const {
  const std::string name = guest_name(vm).empty() ? vms_[vm].comm : guest_name(vm);
  return {name, fmt::format("{}:{}", name, vms_[vm].id)};
}

}  // namespace kvmscope
