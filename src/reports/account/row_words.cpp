#include "reports/account/row_words.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

namespace kvmscope {
namespace {

std::string waker_delay_in_words(const AccountRow& row) {
  if (std::max(row.waker_blocked, row.waker_runqueue) * 10 < row.time) return "";
  if (row.waker_runqueue > row.waker_blocked) {
    return fmt::format(", which waited for a host CPU for {} of that time",
                       rough_share(row.waker_runqueue, row.time));
  }
  return fmt::format(", which {}was blocked{} for {} of that time",
                     row.blocked_thread == row.name || row.blocked_thread.empty()
                         ? ""
                         : "waited for " + row.blocked_thread + ", which ",
                     row.blocked_where.empty() ? "" : " in " + row.blocked_where,
                     rough_share(row.waker_blocked, row.time));
}

std::string cause_in_words(const AccountRow& row) {
  switch (row.cause) {
    case WaitCause::task:
      return row.name.empty() ? "other tasks" : task_in_words(row.name, row.thread);
    case WaitCause::vm:
      if (row.is_own_vm) return "its own threads";
      return row.name.empty() ? "another VM" : "the VM " + row.name;
    case WaitCause::throttled:
      return "throttled by its cgroup's limit";
    case WaitCause::withheld:
      return "beside an idle CPU";
    case WaitCause::waker:
      return "woken by " + (row.name.empty() ? "a thread" : row.name) + waker_delay_in_words(row);
    case WaitCause::timer:
      return "until a timer";
    case WaitCause::ipi:
      return "until an IPI from another vCPU";
    case WaitCause::interrupt:
      if (row.name.empty()) return "until an interrupt";
      return (row.state == State::runqueue ? "ksoftirqd, serving " : "serving the host's ") +
             row.name;
    case WaitCause::polling:
      return "KVM polled for a wake-up, and kept the CPU";
    case WaitCause::disk:
      return "while a disk request was held up";
    case WaitCause::page:
      return "while the host fetched a page";
    case WaitCause::none:
      break;
  }
  return row.state == State::runqueue ? "until the CPU left its idle state" : "";
}

std::string with_article(const std::string& owner) {
  return owner.starts_with("container ") ? "the " + owner : owner;
}

}  // namespace

std::string vm_in_words(const VmAccount& account) {
  return with_alias(account.vm, account.facts.platform.beside(account.vm));
}

std::string limited_in_words(const Blamed& blamed) {
  return blamed.owner.empty() ? blamed.name : with_article(blamed.owner);
}

std::string rough_share(u64 part, u64 whole) {
  const u64 percent = whole == 0 ? 0 : static_cast<u64>((u128{part} * 200 / whole + 1) / 2);
  return fmt::format("{}%", part < whole ? std::min<u64>(percent, 99) : percent);
}

std::string task_in_words(const std::string& name, std::optional<u32> thread) {
  return thread ? fmt::format("{} (pid {})", name, *thread) : name;
}

std::string exit_in_words(const AccountRow& row) {
  std::string words = row.reason;
  if (row.has_other_details && !row.detail.value.empty()) words += ", mostly";
  for (const std::string& part : {row.detail.value, row.detail.name}) {
    if (!part.empty()) words += " " + part;
  }
  return words;
}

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
    if (!loss.culprit.empty())
      return count_of(loss.names.size(), "task") + " of " + with_article(loss.culprit);
    return loss.names.size() == 1
               ? loss.names.front().first
               : fmt::format("{} tasks, such as {}", loss.names.size(), loss.names.front().first);
  }
  if (blamed.is_own_vm) return "its own threads";
  if (blamed.cause == WaitCause::vm) return "the VM " + with_alias(blamed.name, blamed.owner);
  return (blamed.is_real_time ? "the real-time task " : "") +
         task_in_words(blamed.name, blamed.thread) +
         (blamed.owner.empty() ? "" : " of " + with_article(blamed.owner));
}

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

std::string pressure_in_words(const VmAccount& account, std::optional<u64> HostSample::*counter,
                              std::string_view resource) {
  if (!account.host) return "";
  const u64 start = (account.host->start.*counter).value_or(kNever);
  const u64 end = (account.host->end.*counter).value_or(0);
  if (end <= start || end - start < kMillisecond) return "";
  return fmt::format(", and its cgroup stalled on {} for {}", resource,
                     format_duration(end - start));
}

std::string row_in_words(const AccountRow& row) {
  std::vector<std::string> parts{exit_in_words(row), row.is_paused ? "stopped by the VMM" : "",
                                 row.where.empty() ? "" : "in " + row.where, cause_in_words(row),
                                 row.cpu ? fmt::format("on CPU {}", *row.cpu) : ""};
  if (row.is_silent) {
    parts.emplace_back(row.state == State::unknown ? "it logged nothing"
                                                   : "with no exit logged yet");
  } else if (row.state == State::unknown) {
    parts.emplace_back(row.reason.empty()
                           ? "events are missing here"
                           : "on a CPU or off it: record sched_switch and sched_wakeup");
  }
  std::erase(parts, "");
  return join(parts, ", ");
}

}  // namespace kvmscope
