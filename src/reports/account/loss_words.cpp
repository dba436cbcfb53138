#include "reports/account/loss_words.hpp"

#include "base/text.hpp"
#include "reports/account/row_words.hpp"
#include "reports/common/suggested_command.hpp"

namespace kvmscope {
namespace {

constexpr std::string_view kRecordTheHost = "kvmscope record -a --capture host --for 10s";

bool is_one_culprit(const Loss& loss) {
  return !loss.culprit.empty() && loss.culprit == loss.row.blamed.name;
}

bool is_mostly_named(const Loss& loss) {
  u64 named = 0;
  for (const auto& [name, time] : loss.names) named += time;
  return 2 * named > loss.row.time;
}

std::string holder_of(const Loss& loss) {
  const Blamed& blamed = loss.row.blamed;
  if (!is_mostly_named(loss)) return "tasks that the trace cannot name";
  if (!is_one_culprit(loss)) {
    if (!loss.culprit.empty()) return count_of(loss.names.size(), "task") + " of " + loss.culprit;
    return loss.names.size() == 1
               ? loss.names.front().first
               : fmt::format("{} tasks, such as {}", loss.names.size(), loss.names.front().first);
  }
  if (blamed.is_own_vm) return "its own threads";
  if (blamed.cause == WaitCause::vm) return "the VM " + blamed.name;
  return (blamed.is_real_time ? "the real-time task " : "") +
         task_in_words(blamed.name, blamed.thread);
}

// For a wait that may have been another thread's: `own` goes on from "lost its time", and `others`
// from that thread's name.
std::string own_or_held(const AccountRow& row, std::string_view own, std::string_view others) {
  const std::string& held = row.blamed.held_thread;
  if (held.empty()) return std::string(own);
  if (row.state <= State::vmm) return fmt::format("spinning on a lock while {} {}", held, others);
  return fmt::format("waiting for {}, which {}", held, others);
}

std::string in_exits(const AccountRow& row) {
  return row.reason.empty() ? "its exits" : "exits for " + exit_in_words(row);
}

std::string blocked_in_words(const AccountRow& row) {
  const auto at = [](const std::string& where) { return where.empty() ? "" : " in " + where; };
  return own_or_held(row,
                     fmt::format("{}{}, in {}", row.state == State::sleeping ? "asleep" : "blocked",
                                 at(row.where), in_exits(row)),
                     "was blocked" + at(row.blocked_where));
}

// How much a figure of the host's grew during the recording.
std::string pressure_in_words(const VmAccount& account, std::optional<u64> HostSample::*counter,
                              std::string_view resource) {
  if (!account.host) return "";
  const u64 start = (account.host->start.*counter).value_or(kNever);
  const u64 end = (account.host->end.*counter).value_or(0);
  if (end <= start || end - start < kMillisecond) return "";
  return fmt::format(", and its cgroup stalled on {} for {}", resource,
                     format_duration(end - start));
}

std::string memory_in_words(const AccountRow& row, const VmAccount& account) {
  const u64 swapped = account.host ? account.host->end.swap_bytes.value_or(0) : 0;
  return blocked_in_words(row) +
         (swapped > 0 ? fmt::format(", and {} of its memory is swapped out", format_size(swapped))
                      : pressure_in_words(account, &HostSample::memory_pressure, "memory"));
}

// These run where the kernel needs them, and are in no cgroup that has a weight.
bool is_kernel_thread(std::string_view name) {
  return std::ranges::any_of(std::array{"ksoftirqd/", "kworker/", "irq/", "migration/", "rcu_"},
                             [name](std::string_view start) { return name.starts_with(start); });
}

std::string against_contention(const Loss& loss, const VmAccount& account, const Report& report) {
  const Blamed& blamed = loss.row.blamed;
  const bool is_pinned = account.host && account.host->end.is_pinned && blamed.held_thread.empty();
  const std::string pinning = is_pinned ? fmt::format("; {} may run only on CPU {}", account.vm,
                                                      account.host->end.allowed_cpus)
                                        : "";
  if (!is_mostly_named(loss) && report.coverage.is_filtered())
    return fmt::format("record the whole host's switches, which name them: {}", kRecordTheHost);
  if (loss.culprit.empty()) {
    return fmt::format("give the host less to run{}{}",
                       blamed.is_real_time ? "" : ", or raise the VM's cpu.weight", pinning);
  }
  if (blamed.is_own_vm) return "give it a CPU for each vCPU and one for its I/O" + pinning;
  const std::string cpu = blamed.cpu ? fmt::format("CPU {}", *blamed.cpu) : "the VM's CPUs";
  if (is_kernel_thread(loss.culprit)) {
    return fmt::format(
        "{} does the host kernel's own work. Steer interrupts and work queues away from {}, or "
        "move "
        "the VM{}",
        loss.culprit, cpu, pinning);
  }
  return fmt::format(
      "move {} off {}, or {}{}", loss.culprit, cpu,
      blamed.is_real_time ? "take its real-time priority away with chrt" : "lower its cpu.weight",
      pinning);
}

std::string step_against(const Loss& loss, const VmAccount& account, const Report& report) {
  const AccountRow& row = loss.row;
  const std::string stacks = row.where.empty() && row.blocked_where.empty()
                                 ? "; kvmscope record --stacks shows where it waits"
                                 : "";
  switch (loss.problem) {
    case Problem::cpu_contention:
      return against_contention(loss, account, report);
    case Problem::cpu_quota:
      return "raise cpu.max of " +
             (loss.culprit.empty() ? "its cgroups" : "the cgroup " + loss.culprit);
    case Problem::cpu_withheld:
      return fmt::format(
          "check {}core scheduling, and the C-states from which the host's CPUs wake",
          account.host ? "" : "its cgroup's cpu.max, of which this trace has no figures; then ");
    case Problem::host_interrupts:
      return "see in /proc/interrupts and /proc/softirqs what runs on its CPUs, and steer that "
             "away";
    case Problem::disk_slow:
      return fmt::format("check the latency of its disk on the host{}{}",
                         row.state == State::halted ? ": the guest only looks idle"
                                                    : ", and let an I/O thread do that I/O",
                         stacks);
    case Problem::memory_limit:
      return "raise memory.high or memory.max of its cgroup";
    case Problem::swap:
      return "give the host or the VM's cgroup more memory, or lock the guest's memory in" + stacks;
    case Problem::remapped:
      return "see whether it is being migrated, or whether KSM, compaction or NUMA balancing works "
             "on "
             "its memory";
    case Problem::first_touch:
      return "back the guest with huge pages, or allocate its memory beforehand";
    case Problem::vmm_busy:
      return "profile the VMM with perf, or give the guest a device that needs fewer exits";
    case Problem::vmm_wait:
      if (row.blamed.cause != WaitCause::waker)
        return "find out why the VMM waits when it handles this exit, or make the guest avoid it" +
               stacks;
      return fmt::format(
          "see what {} does meanwhile: it holds a lock or does work that the guest needs{}",
          row.blamed.name, stacks);
    case Problem::paused:
      return "see whether it was paused, migrated or snapshotted, or met an I/O error";
    case Problem::exits:
      return fmt::format(
          "see where the guest causes them: {} {}--by reason,detail,rip",
          suggested_command("report", report.trace),
          row.reason.empty() ? "" : "--where " + as_shell_word("reason=" + row.reason) + " ");
    case Problem::unexplained:
    case Problem::none:
      break;
  }
  return fmt::format("record it with the scheduler's events: {}", kRecordTheHost);
}

}  // namespace

std::string loss_in_words(const Loss& loss, const VmAccount& account) {
  const AccountRow& row = loss.row;
  const Blamed& blamed = row.blamed;
  switch (loss.problem) {
    case Problem::cpu_contention:
      return own_or_held(row, "waiting for a host CPU", "waited for a host CPU") + ", behind " +
             holder_of(loss);
    case Problem::cpu_quota:
      if (!is_one_culprit(loss)) return own_or_held(row, "throttled", "was throttled");
      return fmt::format("{}: cpu.max allows {:g} ms in {:g} for {}, and it ran out {}",
                         own_or_held(row, "throttled", "was throttled"),
                         static_cast<double>(blamed.quota) / 1e6,
                         static_cast<double>(blamed.period) / 1e6, blamed.name,
                         count_of(blamed.throttled_periods, "time"));
    case Problem::cpu_withheld:
      return own_or_held(row, "ready to run beside an idle CPU", "was ready beside an idle CPU") +
             (account.host ? ", and no quota ran out" : "");
    case Problem::host_interrupts:
      return "in the host's kernel, in exits for the host's own interrupts";
    case Problem::disk_slow:
      return blocked_in_words(row) + pressure_in_words(account, &HostSample::io_pressure, "I/O");
    case Problem::memory_limit:
    case Problem::swap:
      return memory_in_words(row, account);
    case Problem::remapped:
      return row.is_work ? "in faults on pages that the host had write-protected"
                         : blocked_in_words(row);
    case Problem::first_touch:
      return fmt::format("in {}, most likely for the first touch of its memory", in_exits(row));
    case Problem::vmm_busy:
      return row.is_work
                 ? "in the VMM, handling " + in_exits(row)
                 : fmt::format("waiting for {}, which was busy with its requests", blamed.name);
    case Problem::vmm_wait:
      if (row.state == State::halted)
        return fmt::format("waiting for {}, which was blocked", blamed.name);
      return blocked_in_words(row) + (row.cause == WaitCause::waker && !row.name.empty()
                                          ? ", until " + row.name + " woke it"
                                          : "");
    case Problem::paused:
      return "stopped by its VMM";
    case Problem::exits:
      if (row.state == State::unknown) return "in " + in_exits(row);
      return row.is_work ? "in the host's kernel, handling " + in_exits(row)
                         : blocked_in_words(row);
    case Problem::unexplained:
    case Problem::none:
      break;
  }
  return fmt::format("in {}, and the trace cannot show why", in_exits(row));
}

std::string advice_for(const Loss& loss, const VmAccount& account, const Report& report) {
  const std::string step = step_against(loss, account, report);
  return contains(step, ": kvmscope ") ? step : step + ".";
}

}  // namespace kvmscope
