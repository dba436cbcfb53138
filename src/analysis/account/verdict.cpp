#include "analysis/account/verdict.hpp"

#include <algorithm>
#include <map>

#include "analysis/account/rows.hpp"
#include "analysis/suggested_command.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace kvmscope {
namespace {

constexpr u64 kLeastLossPercent = 10;
// Every guest pays for the host's interrupts and for its own halts, and on a slow host that can
// pass a tenth. So can the waits for a CPU that many short tasks cause together.
constexpr u64 kLeastOverheadPercent = 30;

bool is_at_least(u64 percent, u64 part, u64 whole) {
  return u128{part} * 100 >= u128{whole} * percent;
}

// Rows with the same group are one cause. A row with none can be no loss.
std::string cause_group(const AccountRow& row) {
  std::string culprit = fmt::format("{} {}", name_of(row.cause), row.name);
  switch (row.state) {
    case State::runqueue:
      return row.cause == WaitCause::none ? "" : culprit;
    case State::sleeping:
      return row.reason.empty()              ? ""
             : row.is_paused                 ? "paused"
             : row.cause == WaitCause::waker ? culprit
                                             : "in " + row.reason;
    case State::halted:
      return row.cause == WaitCause::waker ? culprit : "";
    case State::guest:
      return "";
    default:
      return row.reason;
  }
}

bool is_loss(const AccountRow& row, u64 observed) {
  const bool is_overhead =
      row.is_hosts_doing && row.state != State::sleeping && row.state != State::blocked;
  // An idle guest is woken by its devices too. It waits for one only if that was held up.
  if (row.state == State::halted && (row.waker_blocked + row.waker_runqueue) * 2 < row.time)
    return false;
  return is_at_least(is_overhead ? kLeastOverheadPercent : kLeastLossPercent, row.time, observed);
}

std::string in_exits(const AccountRow& row) {
  return row.reason.empty() ? "its exits" : fmt::format("exits for {}", exit_in_words(row));
}

class Explainer {
 public:
  Explainer(const VmAccount& account, const AccountRow& row, const TraceInfo& info)
      : account_(account),
        row_(row),
        info_(info),
        share_(rough_share(row.time, account.observed)) {}

  Loss explain() const {
    switch (row_.state) {
      case State::runqueue:
        return row_.cause == WaitCause::throttled ? throttled() : waited_for_cpu();
      case State::sleeping:
        return slept();
      case State::blocked:
        return blocked();
      case State::halted:
        return waited_for_device();
      case State::unknown:
        return loss(fmt::format("It spent {} of its time in {}, and the trace cannot show why",
                                share_, in_exits(row_)),
                    "record it with kvmscope record, which adds the scheduler's events");
      default:
        return computed();
    }
  }

 private:
  Loss loss(const std::string& message, const std::string& next_step) const {
    // A command is pasted, so it gets no full stop.
    return {row_, message + ".", next_step + (contains(next_step, ": kvmscope ") ? "" : ".")};
  }
  const HostSample* host() const { return account_.host ? &account_.host->end : nullptr; }

  // How much a counter grew during the recording.
  std::optional<u64> growth(std::optional<u64> HostSample::*counter) const {
    if (!account_.host) return std::nullopt;
    const auto start = account_.host->start.*counter;
    const auto end = account_.host->end.*counter;
    return start && end && *end >= *start ? std::optional(*end - *start) : std::nullopt;
  }

  u64 time_behind_nobody() const {
    u64 time = 0;
    for (const AccountRow& row : account_.rows)
      time += row.state == State::runqueue && row.cause == WaitCause::none ? row.time : 0;
    return time;
  }

  std::string in_place() const { return row_.where.empty() ? "" : " in " + row_.where; }
  std::string ask_for_stacks() const {
    return row_.where.empty() && row_.blocked_where.empty()
               ? "; kvmscope record --stacks shows where it waits"
               : "";
  }

  Loss throttled() const {
    const std::string waited = fmt::format("It was throttled for {} of its time: ", share_);
    if (host() == nullptr || !host()->cpu_quota || !host()->cpu_period) {
      return loss(waited + "it was ready to run, and its CPU was idle",
                  "raise the CPU limit of its cgroup, which is cpu.max, or libvirt's quota");
    }
    const auto periods = growth(&HostSample::throttled_periods);
    return loss(
        waited + fmt::format("cpu.max allows {:g} ms in {:g}{}",
                             static_cast<double>(*host()->cpu_quota) / 1e6,
                             static_cast<double>(*host()->cpu_period) / 1e6,
                             periods ? ", and it ran out " + count_of(*periods, "time") : ""),
        fmt::format("raise cpu.max of the cgroup {}", host()->limited_cgroup));
  }

  Loss waited_for_cpu() const {
    const std::string waited = fmt::format("It waited for a host CPU for {} of its time", share_);
    const bool is_pinned = host() != nullptr && host()->is_pinned;
    const std::string pinning =
        is_pinned ? fmt::format("{} may run only on CPU {}", account_.vm, host()->allowed_cpus)
                  : "";
    if (row_.cause == WaitCause::none && 2 * time_behind_nobody() > row_.time) {
      return loss(
          waited + ", and for most of that no other task was seen to have one",
          "idle CPUs may be slow to wake up. Check the host's C-states, or raise halt_poll_ns");
    }
    if (row_.name.empty()) {
      return loss(waited + ", behind many tasks",
                  "give the host less to run, or raise the VM's cpu.weight" +
                      (is_pinned ? "; " + pinning : ""));
    }
    if (row_.is_own_vm) {
      return loss(
          waited + ", and its own threads had that CPU",
          "give it a CPU for each vCPU and one for its I/O" + (is_pinned ? "; " + pinning : ""));
    }
    const std::string cpu = row_.cpu ? fmt::format("CPU {}", *row_.cpu) : "its CPUs";
    return loss(fmt::format("{}, and {} had that CPU", waited, holder_in_words(row_)),
                fmt::format("move {} off {}{}, or lower its cpu.weight", row_.name, cpu,
                            is_pinned ? fmt::format(", to which {} is pinned", account_.vm) : ""));
  }

  Loss slept() const {
    if (row_.is_paused) {
      return loss(fmt::format("Its VMM kept it stopped for {} of its time", share_),
                  "see whether it was paused, migrated or snapshotted, or met an I/O error");
    }
    const std::string message =
        fmt::format("It slept{} for {} of its time, in {}", in_place(), share_, in_exits(row_));
    if (row_.cause != WaitCause::waker) {
      return loss(
          message,
          "find out why the VMM waits when it handles this exit, or make the guest avoid it" +
              ask_for_stacks());
    }
    return loss(
        fmt::format("{}, until {} woke it{}", message, row_.name, waker_delay_in_words(row_)),
        fmt::format(
            "see what {} does meanwhile: it holds a lock or does work that this exit needs{}",
            row_.name, ask_for_stacks()));
  }

  Loss blocked() const {
    std::string message = fmt::format("It was blocked{} for {} of its time, in {}", in_place(),
                                      share_, in_exits(row_));
    const bool is_memory = row_.where.empty()
                               ? row_.is_page_fault
                               : contains(row_.where, "swap") || contains(row_.where, "memory");
    if (const u64 swapped = host() != nullptr ? host()->swap_bytes.value_or(0) : 0;
        is_memory && swapped > 0) {
      return loss(
          fmt::format("{}, and {} of its memory is swapped out", message, format_size(swapped)),
          "give the host or the VM's cgroup more memory, or lock the guest's memory in");
    }
    const auto pressure =
        growth(is_memory ? &HostSample::memory_pressure : &HostSample::io_pressure);
    if (pressure.value_or(0) >= kMillisecond) {
      message += fmt::format(", and its cgroup stalled on {} for {}", is_memory ? "memory" : "I/O",
                             format_duration(*pressure));
    }
    return loss(
        message,
        (is_memory
             ? "check whether the host swaps or reclaims this VM's memory, and then its disk"
             : "check the latency of its disk on the host, and let an I/O thread do that I/O") +
            ask_for_stacks());
  }

  Loss waited_for_device() const {
    return loss(fmt::format("It was halted for {} of its time until {} woke it{}", share_,
                            row_.name, waker_delay_in_words(row_)),
                row_.waker_runqueue > row_.waker_blocked
                    ? fmt::format("give {} a CPU of its own: the guest only looks idle", row_.name)
                    : "check the latency of its disk on the host: the guest only looks idle" +
                          ask_for_stacks());
  }

  Loss computed() const {
    const bool in_vmm = row_.state == State::vmm;
    const std::string message =
        fmt::format("It spent {} of its time in {}, handling {}", share_,
                    in_vmm ? "the VMM" : "the host's kernel", in_exits(row_));
    if (in_vmm)
      return loss(message,
                  "profile the VMM with perf, or give the guest a device that needs fewer exits, "
                  "such as virtio");
    if (row_.is_page_fault) {
      return loss(message + ", most likely for the first touch of its memory",
                  "back the guest with huge pages, or allocate its memory beforehand");
    }
    return loss(
        message,
        fmt::format("see where the guest causes them: {} --where 'reason={}' --by detail,rip",
                    suggested_command("report", info_), row_.reason));
  }

  const VmAccount& account_;
  const AccountRow& row_;
  const TraceInfo& info_;
  std::string share_;
};

}  // namespace

std::optional<AccountRow> main_holder(const std::vector<AccountRow>& rows) {
  const auto holders = summed_rows(rows, [](const AccountRow& row) {
    return row.state == State::runqueue ? cause_group(row) : "";
  });
  return holders.empty() ? std::nullopt : std::optional(holders.front());
}

void judge_troubled_vms(const std::vector<Finding>& findings, std::vector<VmAccount>& accounts) {
  const std::map<std::string_view, std::string> standings{{"fatal_exit", "dead"},
                                                          {"double_fault", "dead"},
                                                          {"hung_exit", "stuck"},
                                                          {"stuck_loop", "stuck"}};
  std::map<Value, const Finding*> gravest;
  for (const Finding& finding : findings) {
    if (finding.severity == Severity::note || !standings.contains(finding.kind)) continue;
    for (const auto& [name, value] : finding.evidence) {
      if (name == "vm") gravest.emplace(value, &finding);
    }
  }
  for (VmAccount& account : accounts) {
    const auto found = gravest.find(account.vm);
    if (found == gravest.end()) continue;
    // A vCPU that is starved of CPU time can look stuck, and the starving is the news.
    if (!account.losses.empty() && found->second->kind == "stuck_loop") continue;
    account.standing = standings.at(found->second->kind);
    // The time after a death passes in its last exit, and is no loss of its own.
    if (account.standing == "dead") account.losses.clear();
    account.message = found->second->message;
    account.next_step = found->second->next_step;
  }
}

void judge_account(VmAccount& account, Coverage coverage, const TraceInfo& info) {
  const u64 observed = account.observed;
  std::vector<AccountRow> causes = summed_rows(account.rows, cause_group);
  std::erase_if(causes, [observed](const AccountRow& row) { return !is_loss(row, observed); });
  const u64 waited = time_in(State::runqueue, account.rows);
  if (time_in(State::runqueue, causes) == 0 &&
      is_at_least(kLeastOverheadPercent, waited, observed)) {
    causes.push_back({.state = State::runqueue, .time = waited});
    std::ranges::stable_sort(causes, std::greater(), &AccountRow::time);
  }
  for (const AccountRow& row : causes) {
    Loss loss = Explainer(account, row, info).explain();
    loss.plain_row = row;
    if (row.state == State::kvm || row.state == State::vmm) loss.plain_row.detail = {};
    loss.plain_message = Explainer(account, loss.plain_row, info).explain().message;
    account.losses.push_back(std::move(loss));
  }
  const u64 unknown = time_in(State::unknown, account.rows);
  const u64 halted = time_in(State::halted, account.rows);
  const u64 guest = time_in(State::guest, account.rows);
  if (!account.losses.empty()) {
    account.standing = "slow";
    account.message = account.losses.front().message;
    account.next_step = account.losses.front().next_step;
  } else if (is_at_least(kLeastOverheadPercent, unknown, observed)) {
    account.standing = "unknown";
    account.message =
        fmt::format("The trace cannot show {} of its time.", rough_share(unknown, observed));
    account.next_step =
        coverage.shows(Phase::runqueue) && coverage.has(EventKind::entry)
            ? "record it again with a larger buffer (-m), so that no event is lost."
            : "record it with kvmscope record, which takes all the events that are needed.";
  } else {
    account.standing = "healthy";
    account.message =
        halted > guest
            ? fmt::format("It was idle for {} of its time.", rough_share(halted, observed))
            : fmt::format("It ran guest code for {} of its time.", rough_share(guest, observed));
  }
}

}  // namespace kvmscope
