#include "record/evidence.hpp"

#include "host/affinity.hpp"
#include "host/processes.hpp"

namespace kvmscope {

void Evidence::update() {
  pace_.run_if_due([this] { look_at_all(); });
  for (const u32 pid : targets_.vms()) {
    if (!vms_.contains(pid)) look_at(pid);
  }
  limits_.update();
}

void Evidence::look_at_all() {
  for (const u32 pid : targets_.vms()) look_at(pid);
}

void Evidence::look_at(u32 pid) {
  const auto start_time = process_start_time(pid);
  Watched& vm = vms_.try_emplace(pid, Watched{start_time, {}}).first->second;
  if (!start_time) return;
  limits_.watch(pid);
  // Evidence is kept by pid, so where two VMs had the same pid it would be wrong for one of them.
  if (start_time != vm.start_time) {
    vm.evidence.reset();
    return;
  }
  const std::vector<u32> threads = targets_.likely_vcpu_threads(pid);
  if (threads.empty()) return;
  HostSample sample;
  cgroups_.read(threads, sample);
  Affinity affinity = affinity_of(threads);
  sample.allowed_cpus = std::move(affinity.cpus);
  sample.is_pinned = affinity.is_pinned;
  // This is read last, because it also shows that the VM lived through the other reads.
  sample.swap_bytes = swapped_bytes(threads.back());
  if (!sample.swap_bytes) return;
  // The counters of two cgroups cannot be compared, so a VM that was moved begins anew.
  const bool continues = vm.evidence && vm.evidence->start.cgroup == sample.cgroup &&
                         vm.evidence->start.limited_cgroup == sample.limited_cgroup;
  vm.evidence = HostEvidence{continues ? vm.evidence->start : sample, sample};
}

void Evidence::begin(RecordingNotes& notes) {
  if (!notes.has_all_switches || notes.is_from_a_pid_namespace) return;
  for (auto& [cgroup, threads] : cgroups_.members()) members_[cgroup].at_start = std::move(threads);
  notes.cgroups = members_;
}

void Evidence::conclude(RecordingNotes& notes) {
  limits_.read_now();
  notes.cpu_limits = limits_.limits();
  look_at_all();
  for (const auto& [pid, vm] : vms_) {
    if (vm.evidence) notes.host_evidence[pid] = *vm.evidence;
  }
  if (!notes.has_all_switches || notes.is_from_a_pid_namespace) return;
  notes.cgroups = members_;
  for (auto& [cgroup, threads] : cgroups_.members())
    notes.cgroups[cgroup].at_end = std::move(threads);
}

}  // namespace kvmscope
