#include "record/notes/evidence.hpp"

#include "host/resources/affinity.hpp"
#include "host/resources/storage.hpp"
#include "host/vms/libvirt_status.hpp"
#include "host/vms/processes.hpp"

namespace kvmscope {

std::optional<HostSample> sample_of_vm(const std::vector<u32>& vcpu_threads,
                                       const Cgroups& cgroups) {
  if (vcpu_threads.empty()) return std::nullopt;
  HostSample sample;
  cgroups.read(vcpu_threads, sample);
  Affinity affinity = affinity_of(vcpu_threads);
  sample.allowed_cpus = std::move(affinity.cpus);
  sample.is_pinned = affinity.is_pinned;
  // This is read last, because it also shows that the VM lived through the other reads.
  sample.swap_bytes = swapped_bytes(vcpu_threads.back());
  return sample.swap_bytes ? std::optional(sample) : std::nullopt;
}

HostEvidence continued(const HostEvidence* earlier, const HostSample& sample) {
  const bool continues = earlier != nullptr && earlier->start.cgroup == sample.cgroup &&
                         earlier->start.limited_cgroup == sample.limited_cgroup;
  return {continues ? earlier->start : sample, sample};
}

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
  const auto sample = sample_of_vm(targets_.likely_vcpu_threads(pid), cgroups_);
  if (!sample) return;
  vm.evidence = continued(vm.evidence ? &*vm.evidence : nullptr, *sample);
  if (is_of_whole_host_) note_setup(pid);
}

// Reading a process's mappings takes a lock that its page faults need, so that is done only once.
void Evidence::note_setup(u32 pid) {
  const auto [entry, is_new] = setup_.vms.try_emplace(pid);
  VmSetup& setup = entry->second;
  if (is_new) {
    setup.memory = large_mappings_of(pid);
    setup.hidden_mounts = hidden_mounts_of(pid);
    read_vmm_disk_limits(pid, setup);
  }
  cgroups_.read_memory_and_disk_limits(pid, setup);
}

const HostSetup& Evidence::whole_setup() {
  setup_.disk_names.merge(disk_names());
  setup_.swap_areas = swap_areas_in_use();
  return setup_;
}

void Evidence::begin(RecordingNotes& notes) {
  if (!is_of_whole_host_ || notes.is_from_a_pid_namespace) return;
  for (auto& [cgroup, threads] : cgroups_.members()) members_[cgroup].at_start = std::move(threads);
  notes.cgroups = members_;
  notes.setup = whole_setup();
}

void Evidence::conclude(RecordingNotes& notes) {
  limits_.read_now();
  notes.cpu_limits = limits_.limits();
  look_at_all();
  for (const auto& [pid, vm] : vms_) {
    if (vm.evidence) notes.host_evidence[pid] = *vm.evidence;
  }
  if (!is_of_whole_host_ || notes.is_from_a_pid_namespace) return;
  // A limit that was lifted meanwhile still explains the waits before that.
  for (auto& [pid, setup] : setup_.vms) {
    const std::vector<std::string> earlier = setup.vmm_disk_limits;
    read_vmm_disk_limits(pid, setup);
    if (setup.vmm_disk_limits.empty()) setup.vmm_disk_limits = earlier;
  }
  notes.cgroups = members_;
  notes.setup = whole_setup();
  for (auto& [cgroup, threads] : cgroups_.members())
    notes.cgroups[cgroup].at_end = std::move(threads);
}

}  // namespace kvmscope
