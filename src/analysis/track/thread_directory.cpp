#include "analysis/track/thread_directory.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "model/vcpu_name.hpp"

namespace kvmscope {
namespace {

std::string comm_of(const Event& event) {
  return std::string(until_nul({event.task.comm.data(), event.task.comm.size()}));
}

}  // namespace

ThreadDirectory::ThreadDirectory(const TraceInfo& info)
    : known_(info.identities),
      lives_(info.lives),
      host_(info.host),
      is_live_(info.is_live),
      is_our_recording_(info.start && !info.is_live) {
  for (const auto& [key, life] : lives_) known_.threads.erase(key.first);
  for (const auto& [key, life] : lives_) {
    if (key.second <= info.start.value_or(0)) adopt(key.first, life);
  }
  count_names();
  if (host_ == nullptr) return;
  for (const u32 process : host_->vms_at_start()) {
    vm_processes_.insert(process);
    vm(process);
  }
}

// A file's names are all counted at the start, so that a label is the same in every interval.
void ThreadDirectory::count_names() {
  name_counts_.clear();
  for (const auto& [process, name] : known_.vm_names) {
    if (is_live_ || !knows_lives_of(process)) ++name_counts_[name];
  }
  for (const auto& [key, life] : lives_) {
    if (!is_live_ && !life.vm_name.empty()) ++name_counts_[life.vm_name];
  }
  for (const auto& [number, machine] : vms_) {
    const auto current = vm_by_id_.find(machine.id);
    if (current == vm_by_id_.end() || current->second != number) ++name_counts_[machine.name];
  }
}

bool ThreadDirectory::knows_lives_of(u32 thread) const {
  return is_live_ || life_at(lives_, thread, kNever) != nullptr;
}

void ThreadDirectory::meet_vcpu_thread(u32 thread) {
  ++changes_;
  const bool was_counted = known_.vm_names.contains(pid(thread));
  if (host_ != nullptr) host_->identify(thread, known_);
  if (pid(thread) != 0) vm_processes_.insert(pid(thread));
  if (pid(thread) == 0 && is_our_recording_) has_stray_vcpus_ = true;
  if (const auto named = vcpu_in_thread_name(comm(thread))) known_.vcpus[thread] = *named;
  const u32 number = vm(thread);
  Vm& machine = vms_.at(number);
  machine.facts = facts_of(machine.id);
  if (machine.repeat != 0) return;
  machine.name = guest_name(machine.id);
  machine.repeat = ++repeats_[{machine.id, machine.any_name()}];
  if (machine.name.empty()) return;
  if (is_live_) {
    if (!was_counted) ++name_counts_[machine.name];
  } else if (!knows_lives_of(machine.id)) {
    // Notes without times hold only the name of the last VM that had the pid.
    const auto [holder, is_first] = untimed_name_holders_.try_emplace(machine.id, number);
    if (!is_first) vms_.at(std::exchange(holder->second, number)).name.clear();
  }
}

// On POWER one thread can run several vCPUs, and its name then says nothing about them.
void ThreadDirectory::set_kvm_id(VcpuThread& vcpu, u32 id) {
  const bool is_first = std::exchange(vcpu.kvm_id, id) == kNoVcpu;
  vcpu.number = is_first ? vcpu_in_thread_name(comm(vcpu.thread)).value_or(id) : id;
  known_.vcpus[vcpu.thread] = vcpu.number;
}

void ThreadDirectory::adopt(u32 thread, const ThreadLife& life) {
  known_.threads[thread] = {life.pid, life.comm, life.born_by};
  known_.vcpus.erase(thread);
  known_.vm_names.erase(thread);
  known_.vm_facts.erase(thread);
  if (life.vm_facts != VmFacts()) known_.vm_facts[thread] = life.vm_facts;
  if (life.vcpu) known_.vcpus[thread] = vcpu_in_thread_name(life.comm).value_or(*life.vcpu);
  if (!life.vm_name.empty()) known_.vm_names[thread] = life.vm_name;
}

void ThreadDirectory::add_thread(const Event& event) {
  const u32 child = event.task.thread;
  const auto* noted = life_at(lives_, child, event.time);
  const bool is_noted = noted != nullptr && event.time <= noted->second.born_by;
  // What is known of an earlier life must not pass to this one.
  if (knows_lives_of(child)) adopt(child, is_noted ? noted->second : ThreadLife{});
  if (event.cpu != kUnseenCpu) {
    u32 process = event.task.shares_process ? pid(event.thread) : child;
    if (process == 0 || is_noted) process = pid(child);
    known_.threads[child] = {process, comm_of(event), event.time, process == 0 ? event.thread : 0};
  }
  ended_.erase(child);
  changes_ += vm_processes_.erase(child);
  if (const auto earlier = vm_by_id_.find(child); earlier != vm_by_id_.end()) {
    vms_.at(earlier->second).has_ended = true;
    vm_by_id_.erase(earlier);
  }
}

void ThreadDirectory::apply(const Event& event) {
  const u32 thread = event.task.thread;
  if (thread > limits::kThreads) return;
  if (event.kind == EventKind::thread_start) {
    add_thread(event);
  } else if (event.kind == EventKind::thread_rename) {
    ThreadIdentity& identity = known_.threads[thread];
    identity.comm = comm_of(event);
    if (event.task.pid == 0 || event.task.pid == identity.pid) return;
    identity.pid = event.task.pid;
    known_.vcpus.erase(thread);
    if (is_vm(identity.pid)) ++changes_;
  } else if (!vm_by_id_.contains(thread) && !vm_by_id_.contains(pid(thread))) {
    // A recording of a whole host sees processes without end.
    known_.threads.erase(thread);
  } else if (is_live_) {
    ended_.insert(thread);
    if (vm_by_id_.contains(thread)) vms_.at(vm_by_id_.at(thread)).has_ended = true;
  }
}

std::set<u32> ThreadDirectory::running_vms(const std::set<u32>& busy) const {
  std::set<u32> running;
  for (const auto& [number, machine] : vms_) {
    if (busy.contains(number) || (!machine.has_ended && is_vm(machine.id))) running.insert(number);
  }
  return running;
}

void ThreadDirectory::forget_ended(const std::set<u32>& busy) {
  std::erase_if(vms_, [&](const auto& entry) {
    return entry.second.has_ended && !busy.contains(entry.first);
  });
  std::erase_if(vm_by_id_, [this](const auto& entry) { return !vms_.contains(entry.second); });
  std::erase_if(vm_processes_, [this](u32 process) { return !vm_by_id_.contains(process); });
  const auto is_forgotten = [this](const auto& entry) { return !vm_by_id_.contains(entry.first); };
  std::erase_if(known_.vm_names, is_forgotten);
  std::erase_if(known_.vm_facts, is_forgotten);
  std::erase_if(ended_, [this](u32 thread) {
    if (vm_by_id_.contains(thread)) return false;
    known_.threads.erase(thread);
    known_.vcpus.erase(thread);
    return true;
  });
  std::set<u32> ids;
  for (const auto& [number, machine] : vms_) ids.insert(machine.id);
  std::erase_if(repeats_, [&](const auto& entry) { return !ids.contains(entry.first.first); });
  if (is_live_) count_names();
}

std::vector<u32> ThreadDirectory::known_threads() const {
  std::vector<u32> threads;
  threads.reserve(known_.threads.size());
  for (const auto& [thread, identity] : known_.threads) threads.push_back(thread);
  return threads;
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
  const auto [entry, is_new] = vm_by_id_.try_emplace(id, next_vm_);
  if (is_new) {
    const std::string name = comm(id).empty() ? comm(thread) : comm(id);
    vms_[next_vm_++] = {id, name.empty() ? "unknown" : name, guest_name(id), facts_of(id)};
  }
  return entry->second;
}

std::optional<u32> ThreadDirectory::vm_of_task(u32 thread) {
  const u32 process = pid(thread);
  if (is_vm(process) || known_.vm_names.contains(process) || known_.vcpus.contains(thread))
    return vm(thread);
  return std::nullopt;
}

std::string ThreadDirectory::guest_name(u32 pid) const {
  const auto found = known_.vm_names.find(pid);
  return found == known_.vm_names.end() ? "" : found->second;
}

VmFacts ThreadDirectory::facts_of(u32 pid) const {
  const auto found = known_.vm_facts.find(pid);
  return found == known_.vm_facts.end() ? VmFacts() : found->second;
}

std::string ThreadDirectory::vm_label(u32 vm) const {
  const Vm& machine = vms_.at(vm);
  if (machine.id == kFirstUnknownThread) return machine.comm;
  const auto count = name_counts_.find(machine.name);
  if (!machine.name.empty() && count != name_counts_.end() && count->second == 1)
    return machine.name;
  return fmt::format("{}:{}{}", machine.any_name(), machine.id,
                     machine.repeat > 1 ? fmt::format("#{}", machine.repeat) : "");
}

std::vector<std::string> ThreadDirectory::vm_aliases(u32 vm) const {
  const Vm& machine = vms_.at(vm);
  std::vector<std::string> aliases = machine.facts.platform.spellings();
  drop_borrowed_names(aliases, name_counts_);
  aliases.insert(aliases.end(), {machine.any_name(), machine.facts.uuid,
                                 fmt::format("{}:{}", machine.any_name(), machine.id)});
  std::erase(aliases, "");
  return aliases;
}

}  // namespace kvmscope
