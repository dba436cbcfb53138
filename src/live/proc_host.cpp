#include "live/proc_host.hpp"

#include "host/machine/machine.hpp"
#include "host/resources/storage.hpp"
#include "host/vms/libvirt_status.hpp"
#include "host/vms/processes.hpp"
#include "host/vms/vcpu_threads.hpp"
#include "host/vms/vm_facts.hpp"
#include "record/notes/evidence.hpp"

namespace kvmscope {

TraceInfo describe_this_host() {
  const utsname host = running_kernel();
  TraceInfo info;
  info.name = host.nodename;
  info.format = "live";
  info.is_live = true;
  info.kernel = host.release;
  info.machine = host.machine;
  info.host_facts = host_facts();
  info.clock = "mono";
  return info;
}

ProcHost::ProcHost(const Targets& targets, const TraceInfo& info)
    : targets_(targets),
      started_at_(info.start.value_or(0)),
      follows_disks_(std::ranges::count(info.formats, "block_bio_queue", &EventFormat::name) > 0),
      follows_unmaps_(std::ranges::count(info.formats, "kvm_unmap_hva_range", &EventFormat::name) >
                      0),
      events_name_vcpus_(std::ranges::any_of(info.formats, [](const EventFormat& format) {
        return format.field("vcpu_id") != nullptr;
      })) {
  for (const u32 pid : targets.vms()) limits_.watch(pid);
}

// A live wait is blamed as soon as it is read, so a limit's counters must be as new as the events.
void ProcHost::attend() {
  limits_.update();
  limits_.read_now(LimitWatch::Which::running_out);
  forgetting_pace_.run_if_due([this] { limits_.forget_ended(); });
  looking_pace_.run_if_due([this] {
    for (auto vm = vcpu_threads_.begin(); vm != vcpu_threads_.end();) {
      const bool lives = look_at(vm->first, vm->second);
      if (!lives) {
        evidence_.erase(vm->first);
        setup_.vms.erase(vm->first);
      }
      vm = lives ? std::next(vm) : vcpu_threads_.erase(vm);
    }
  });
  if (!follows_disks_) return;
  naming_pace_.run_if_due([this] {
    setup_.disk_names = disk_names();
    setup_.swap_areas = swap_areas_in_use();
    for (auto& [pid, setup] : setup_.vms) read_vmm_disk_limits(pid, setup);
  });
}

// Returns false if the VM has ended.
bool ProcHost::look_at(u32 pid, std::vector<u32>& vcpu_threads) {
  std::erase_if(vcpu_threads, [](u32 thread) { return !thread_exists(thread); });
  auto sample = sample_of_vm(vcpu_threads, cgroups_);
  if (!sample) return !vcpu_threads.empty();
  if (follows_disks_) {
    const auto [entry, is_new] = setup_.vms.try_emplace(pid);
    VmSetup& setup = entry->second;
    if (is_new) {
      if (follows_unmaps_) setup.memory = large_mappings_of(pid);
      setup.hidden_mounts = hidden_mounts_of(pid);
      naming_pace_ = Pace(kNamingPause);
    }
    cgroups_.read_memory_and_disk_limits(pid, setup);
    sample->memory_limit_hits = cgroups_.memory_limit_hits(setup.memory_cgroup);
  }
  const auto earlier = evidence_.find(pid);
  evidence_[pid] = continued(earlier != evidence_.end() ? &earlier->second : nullptr, *sample);
  return true;
}

void ProcHost::begin_interval() {
  for (auto& [pid, evidence] : evidence_) evidence.start = evidence.end;
}

// The analysis can be so far behind that the VM has ended.
void ProcHost::recall_birth(u32 thread, Identities& known) const {
  ThreadIdentity& own = known.threads[thread];
  const u32 relative = own.pid != 0 ? own.pid : own.parent != 0 ? own.parent : thread;
  // One whose start is not in the trace is older than the trace.
  const auto noted = known.threads.find(relative);
  const u64 born_by = noted != known.threads.end() ? noted->second.born_by : 0;
  const auto birth = targets_.births()->find(relative, born_by != 0 ? born_by : started_at_);
  if (!birth) return;
  own.pid = known.threads[birth->pid].pid = birth->pid;
  known.threads[birth->pid].comm = birth->threads.at(birth->pid).comm;
  known.vm_facts.try_emplace(birth->pid, birth->facts);
  if (!birth->name.empty()) known.vm_names[birth->pid] = birth->name;
}

void ProcHost::identify(u32 thread, Identities& known) const {
  recall_birth(thread, known);
  // The events are read a while after they happened, and by then /proc may show the id's next life.
  const auto status_in_this_life = [&known](u32 id) {
    const u64 born_by = known.threads[id].born_by;
    const auto status = thread_status(id);
    return status && (born_by == 0 || status->born_from <= born_by) ? status : std::nullopt;
  };
  // A pid from the trace is preferred to /proc's, since the thread id may have been reused by now.
  const u32 pid_in_trace = known.threads[thread].pid;
  const u32 pid = pid_in_trace != 0 ? pid_in_trace : process_of(thread);
  if (pid == 0 || (pid_in_trace == 0 && !status_in_this_life(thread))) return;
  std::string name = guest_name_of(pid);
  VmFacts facts = vm_facts_of(pid);
  known.threads[pid].pid = pid;
  const auto process = status_in_this_life(pid);
  if (!process) return;
  limits_.watch(pid);
  known.threads[pid].comm = process->comm;
  if (!facts.vmm.empty() && facts.vcpus >= known.vm_facts[pid].vcpus)
    known.vm_facts[pid] = std::move(facts);
  if (!name.empty()) known.vm_names[pid] = std::move(name);
  const auto own = status_in_this_life(thread);
  if (!own || process_of(thread) != pid) return;
  known.threads[thread].pid = pid;
  known.threads[thread].comm = own->comm;
  std::vector<u32>& vcpu_threads = vcpu_threads_[pid];
  // The main thread stands in until a vCPU's is known.
  if (thread != pid) std::erase(vcpu_threads, pid);
  if (thread != pid ? std::ranges::count(vcpu_threads, thread) == 0 : vcpu_threads.empty())
    vcpu_threads.push_back(thread);
  if (events_name_vcpus_) return;
  if (const auto vcpu = vcpu_run_by(thread)) known.vcpus[thread] = *vcpu;
}

bool ProcHost::has_thread(u32 thread) const { return thread_exists(thread); }

}  // namespace kvmscope
