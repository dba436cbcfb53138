#include "reports/account/loss_words.hpp"

#include <cctype>

#include "base/text.hpp"
#include "reports/account/disk_words.hpp"
#include "reports/account/history_words.hpp"
#include "reports/account/limit_words.hpp"
#include "reports/account/memory_words.hpp"
#include "reports/account/row_words.hpp"
#include "reports/common/suggested_command.hpp"

namespace kvmscope {
namespace {

constexpr std::string_view kRecordTheHost = "kvmscope record -a --capture host --for 10s";

bool knows_cgroup(const VmAccount& account) {
  return account.host && !account.host->end.cgroup.empty();
}

std::string against_interrupts(const Loss& loss) {
  const Blamed& blamed = loss.row.blamed;
  const std::string cpu = blamed.cpu ? fmt::format("CPU {}", *blamed.cpu) : "the VM's CPUs";
  if (!is_one_culprit(loss))
    return fmt::format(
        "see in /proc/interrupts and /proc/softirqs what runs on {}, and steer that away", cpu);
  if (loss.culprit.starts_with("NET_"))
    return fmt::format(
        "steer the host's packets away from {}, with the card's rps_cpus and the smp_affinity of "
        "its interrupts",
        cpu);
  return fmt::format(
      "steer {} away from {}, with smp_affinity in /proc/irq or with irqbalance's banned CPUs",
      loss.culprit.starts_with("irq ") ? loss.culprit : "the interrupts behind " + loss.culprit,
      cpu);
}

std::string against_costly_exits(const Loss& loss, const Report& report) {
  const AccountRow& row = loss.row;
  if (is_one_culprit(loss) && !row.blamed.advice.empty()) {
    std::string step(row.blamed.advice.substr(0, row.blamed.advice.size() - 1));
    step[0] = static_cast<char>(std::tolower(static_cast<u8>(step[0])));
    return step;
  }
  if (loss.problem == Problem::vmm_busy)
    return "profile the VMM with perf, or give the guest a device that needs fewer exits";
  return fmt::format(
      "see where the guest causes them: {} {}--by reason,detail,rip",
      suggested_command("report", report.trace),
      row.reason.empty() ? "" : "--where " + as_shell_word("reason=" + row.reason) + " ");
}

// "exits for npf", or "the exits of its e1000".
std::string costly_exits_in_words(const Loss& loss) {
  const bool is_device = is_one_culprit(loss) && !loss.culprit.starts_with(loss.row.blamed.group);
  return in_exits(loss.row) +
         (is_device ? fmt::format(", which are of its {} device", loss.culprit) : "");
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
  const std::string way = way_to_limit_culprit(loss);
  return fmt::format("move {} off {}, or {}{}", loss.culprit, cpu,
                     blamed.is_real_time ? "take its real-time priority away with chrt"
                     : way.empty()       ? "lower its cpu.weight"
                                         : "limit it with " + way,
                     pinning);
}

std::string quota_in_words(const Loss& loss, const VmAccount& account) {
  const Blamed& blamed = loss.row.blamed;
  std::string words = own_or_held(loss.row, "throttled", "was throttled");
  if (!is_one_culprit(loss)) return words;
  if (const std::string setting = setting_of(loss, account); !setting.empty())
    words += " by libvirt's " + setting;
  return fmt::format("{}: cpu.max allows {:g} ms in {:g} for {}, and it ran out {}", words,
                     static_cast<double>(blamed.quota) / 1e6,
                     static_cast<double>(blamed.period) / 1e6, limited_in_words(blamed),
                     count_of(blamed.throttled_periods, "time"));
}

std::string step_against(const Loss& loss, const VmAccount& account, const Report& report) {
  const AccountRow& row = loss.row;
  if (resource_of(loss.problem) == "disk") return step_against_disk_loss(loss, account);
  if (resource_of(loss.problem) == "memory") return step_against_memory_loss(loss, account);
  const std::string stacks = row.where.empty() && row.blocked_where.empty()
                                 ? "; kvmscope record --stacks shows where it waits"
                                 : "";
  switch (loss.problem) {
    case Problem::cpu_contention:
      return against_contention(loss, account, report);
    case Problem::cpu_quota:
      return "raise cpu.max of " +
             (loss.culprit.empty() ? "its cgroups" : "the cgroup " + loss.culprit) +
             way_to_raise(loss, account);
    case Problem::cpu_withheld:
      return fmt::format(
          "check {}core scheduling, and the C-states from which the host's CPUs wake",
          knows_cgroup(account)
              ? ""
              : "its cgroup's cpu.max, of which this trace has no figures; then ");
    case Problem::host_interrupts:
      return against_interrupts(loss);
    case Problem::vmm_busy:
    case Problem::exits:
      return against_costly_exits(loss, report);
    case Problem::vmm_wait:
      if (row.blamed.cause != WaitCause::waker)
        return "find out why the VMM waits when it handles this exit, or make the guest avoid it" +
               stacks;
      return fmt::format(
          "see what {} does meanwhile: it holds a lock or does work that the guest needs{}",
          row.blamed.name, stacks);
    case Problem::paused:
      return "see who paused it, or whether it met an I/O error; virsh resume lets it go on, "
             "unless a signal or a frozen cgroup has stopped its whole process";
    case Problem::snapshot:
      return "take its snapshots without its memory, or with virsh snapshot-create --live";
    case Problem::migration:
    case Problem::auto_converge:
      return "give the migration more bandwidth or downtime, switch it to post-copy, or cancel it";
    case Problem::nesting:
      return "run the nested guests on the host itself, or turn off what starts them, such as "
             "Windows' virtualization-based security";
    case Problem::shadow_paging:
      return "turn on the processor's own paging for guests, with ept=1 of kvm_intel or npt=1 of "
             "kvm_amd";
    case Problem::split_lock:
      return "set the host's kernel.split_lock_mitigate to 0 or boot it with "
             "split_lock_detect=off, or mend the guest's unaligned atomic access";
    default:
      break;
  }
  return fmt::format("record it with the scheduler's events: {}", kRecordTheHost);
}

}  // namespace

std::string loss_in_words(const Loss& loss, const VmAccount& account) {
  if (loss.is_from_history) return kept_loss_in_words(loss);
  const AccountRow& row = loss.row;
  const Blamed& blamed = row.blamed;
  if (resource_of(loss.problem) == "disk") return disk_loss_in_words(loss, account);
  if (resource_of(loss.problem) == "memory") return memory_loss_in_words(loss, account);
  switch (loss.problem) {
    case Problem::cpu_contention:
      return own_or_held(row, "waiting for a host CPU", "waited for a host CPU") + ", behind " +
             holder_of(loss);
    case Problem::cpu_quota:
      return quota_in_words(loss, account);
    case Problem::cpu_withheld:
      return own_or_held(row, "ready to run beside an idle CPU", "was ready beside an idle CPU") +
             (knows_cgroup(account) ? ", and no quota ran out" : "");
    case Problem::host_interrupts:
      return is_one_culprit(loss) ? "to the host's own interrupts: " + loss.culprit
                                  : "in the host's kernel, in exits for the host's own interrupts";
    case Problem::vmm_busy:
      return row.is_work
                 ? "in the VMM, handling " + costly_exits_in_words(loss)
                 : fmt::format("waiting for {}, which was busy with its requests", blamed.name);
    case Problem::vmm_wait:
      if (row.state == State::halted)
        return fmt::format("waiting for {}, which was blocked", blamed.name);
      return blocked_in_words(row) + (row.cause == WaitCause::waker && !row.name.empty()
                                          ? ", until " + row.name + " woke it"
                                          : "");
    case Problem::paused:
      return "stopped by its VMM";
    case Problem::snapshot:
      return "stopped by its VMM, which was at work meanwhile, as for a snapshot or a dump";
    case Problem::migration:
      return row.is_paused ? "stopped by its VMM during a live migration"
                           : "in the dirty logging of a live migration";
    case Problem::auto_converge:
      return "put to sleep by its VMM again and again, as auto-converge does during a live "
             "migration";
    case Problem::nesting:
      return "in the exits of nested virtualization: the guest runs a hypervisor";
    case Problem::shadow_paging:
      return "in page faults for shadow paging, which KVM needs without EPT or NPT";
    case Problem::split_lock:
      return "in the host's penalty for split locks" +
             (loss.culprit.empty() ? "" : ", at " + loss.culprit);
    case Problem::exits:
      if (row.state == State::unknown) return "in " + in_exits(row);
      return row.is_work ? "in the host's kernel, handling " + costly_exits_in_words(loss)
                         : blocked_in_words(row);
    default:
      break;
  }
  return fmt::format("in {}, and the trace cannot show why", in_exits(row));
}

std::string advice_for(const Loss& loss, const VmAccount& account, const Report& report) {
  if (loss.is_from_history) return kept_advice(loss);
  const std::string step = step_against(loss, account, report);
  return contains(step, ": kvmscope ") ? step : step + ".";
}

}  // namespace kvmscope
