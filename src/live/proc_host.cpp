#include "live/proc_host.hpp"

#include <sys/utsname.h>

#include "host/machine.hpp"
#include "host/processes.hpp"
#include "host/vcpu_threads.hpp"

namespace kvmscope {

TraceInfo describe_this_host() {
  utsname host{};
  uname(&host);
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
  if (events_name_vcpus_) return;
  if (const auto vcpu = vcpu_run_by(thread)) known.vcpus[thread] = *vcpu;
}

bool ProcHost::has_thread(u32 thread) const { return thread_exists(thread); }

}  // namespace kvmscope
