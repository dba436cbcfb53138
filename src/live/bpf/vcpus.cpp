#include "live/bpf/vcpus.hpp"

#include "host/vms/processes.hpp"
#include "live/bpf/translate.hpp"

namespace kvmscope::bpf {
namespace {

template <typename Number>
Number read_now(const Number& shared) {
  return __atomic_load_n(&shared, __ATOMIC_ACQUIRE);
}

// As Tracker::close_fatal_exits(). After some failures, the VMM gets time to repair things.
bool is_dead(const OpenExit& exit, u64 time) {
  const u32 reason = exit.so_far.return_reason;
  return exit.so_far.was_logged != 0 &&
         (vmm_reason::is_deadly(reason) ||
          (vmm_reason::is_failure(reason) && exit.time + kLongOpen <= time));
}

}  // namespace

Vcpus::Vcpus(Program& program, ThreadDirectory& directory)
    : program_(program), directory_(directory) {
  for (const u32 vm : running_vms()) {
    const u32 pid = directory_.process_of_vm(vm);
    processes_[pid] = {process_start_time(pid)};
  }
}

// The directory learns of threads from events, so it gets those that tracefs would have had.
void Vcpus::tell_directory(EventKind kind, u32 id, u32 parent, const Name& name, u64 time) {
  directory_.apply({.time = time,
                    .thread = parent,
                    .cpu = kNoCpu,
                    .kind = kind,
                    .instance = 0,
                    .task = {comm_from(name), id, id != parent, 0}});
}

void Vcpus::meet(const Thread& thread) {
  const auto [entry, is_new] = processes_.try_emplace(thread.pid);
  Process& process = entry->second;
  if (is_new || (process.start_in_kernel != 0 && process.start_in_kernel != thread.process_start)) {
    tell_directory(EventKind::thread_start, thread.pid, thread.pid, thread.process_name,
                   thread.process_start);
    process.start_in_proc = process_start_time(thread.pid);
  }
  process.start_in_kernel = thread.process_start;
  if (directory_.pid(thread.id) != thread.pid)
    tell_directory(EventKind::thread_start, thread.id, thread.pid, thread.name, thread.born);
  directory_.meet_vcpu_thread(thread.id);
  VcpuThread who = directory_.identify(thread.id);
  who.serial = thread.serial;
  if (free_indexes_.empty()) free_indexes_.push_back(static_cast<u32>(vcpus_.size()));
  who.index = free_indexes_.back();
  free_indexes_.pop_back();
  copy(thread, vcpus_.emplace(who.serial, Vcpu{who, {}}).first->second);
}

void Vcpus::copy(const Thread& thread, Vcpu& vcpu) {
  // Only an end that was there before the copy began makes the copy the last.
  const u64 ended_at = read_now(thread.ended_at);
  vcpu.state = thread;
  vcpu.state.ended_at = ended_at;
  if (vcpu.state.vcpu != vcpu.who.kvm_id) directory_.set_kvm_id(vcpu.who, vcpu.state.vcpu);
  if (vcpu.has_ended()) program_.free_slot(vcpu.state.slot);
}

void Vcpus::attend() {
  const u32 changes = read_now(program_.control().thread_changes);
  if (std::exchange(changes_seen_, changes) == changes) return;
  std::vector<const Thread*> fresh;
  for (const Thread& thread : program_.threads()) {
    const u32 serial = read_now(thread.serial);
    if (serial == 0) continue;
    const auto known = vcpus_.find(serial);
    if (known == vcpus_.end()) {
      fresh.push_back(&thread);
    } else if (read_now(thread.ended_at) != 0) {
      copy(thread, known->second);
    }
  }
  // A pid may have served two of them.
  std::ranges::sort(fresh, {}, &Thread::born);
  for (const Thread* thread : fresh) meet(*thread);
}

void Vcpus::look(u64 time) {
  for (auto& [serial, vcpu] : vcpus_) {
    if (vcpu.has_ended()) continue;
    Thread& thread = program_.threads()[vcpu.state.slot];
    // A death counts in the interval in which it happened, so the program must not count it again.
    const u64 began = thread.exit.time;
    const bool has_died = is_dead(thread.exit, time) && thread.settled != began;
    if (has_died) std::atomic_ref(thread.settled).store(began);
    copy(thread, vcpu);
    vcpu.has_died = has_died && vcpu.state.exit.time == began && is_dead(vcpu.state.exit, time);
  }
}

void Vcpus::drop_ended(u64 time) {
  std::set<u32> ended;
  std::erase_if(vcpus_, [&](const auto& entry) {
    const Vcpu& vcpu = entry.second;
    if (!vcpu.has_ended() || vcpu.state.ended_at > time) return false;
    free_indexes_.push_back(vcpu.who.index);
    ended.insert(vcpu.who.thread);
    return true;
  });
  std::set<u32> busy_processes;
  for (const auto& [serial, vcpu] : vcpus_) {
    ended.erase(vcpu.who.thread);  // a later thread has its id
    busy_processes.insert(vcpu.who.pid);
  }
  std::erase_if(ended, [this](u32 id) { return processes_.contains(id); });
  std::erase_if(processes_, [&](const auto& entry) {
    const auto& [pid, process] = entry;
    if (busy_processes.contains(pid) ||
        (process.start_in_proc && process_start_time(pid) == process.start_in_proc))
      return false;
    ended.insert(pid);
    return true;
  });
  for (const u32 id : ended) tell_directory(EventKind::thread_end, id, id, {}, time);
}

std::set<u32> Vcpus::busy_vms() const {
  std::set<u32> vms;
  for (const auto& [serial, vcpu] : vcpus_) vms.insert(vcpu.who.vm);
  return vms;
}

}  // namespace kvmscope::bpf
