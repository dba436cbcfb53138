#include "reports/account/verdict_words.hpp"

#include "base/text.hpp"
#include "reports/account/code_words.hpp"
#include "reports/account/disk_words.hpp"
#include "reports/account/history_words.hpp"
#include "reports/account/loss_words.hpp"
#include "reports/account/row_words.hpp"
#include "reports/common/origin.hpp"
#include "reports/common/phrases.hpp"
#include "reports/common/text_layout.hpp"
#include "reports/findings/words.hpp"

namespace kvmscope {
namespace {

using Basis = Verdict::Basis;

std::string subject_of(const VmAccount& account, size_t vcpu) {
  const VcpuName& who = account.vcpus[vcpu].who;
  return who.vcpu ? vcpu_in_words(who) : "A vCPU";
}

std::string slow_in_words(const VmAccount& account, const TraceSummary& trace) {
  const Verdict& verdict = account.verdict;
  const VcpuAccountRows& vcpu = account.vcpus[verdict.vcpu];
  const std::string subject = subject_of(account, verdict.vcpu);
  const std::string cause = loss_in_words(verdict.cause, account);
  if (verdict.basis == Basis::total) {
    const std::string all = rough_share(vcpu.lost, vcpu.observed);
    const std::string main = rough_share(verdict.cause.row.time, vcpu.observed);
    return fmt::format("{} lost {} of its time{} {}.", subject, all, main == all ? "" : ", " + main,
                       cause);
  }
  const bool is_stall = verdict.basis == Basis::stall;
  const BadMoment& moment = (is_stall ? account.stalls : account.episodes)[verdict.subject];
  const std::string when = describe_moment(trace, moment.start);
  if (is_stall)
    return fmt::format("{} stalled for {} at {}, {}.", subject, format_duration(moment.length),
                       when, cause);
  return fmt::format("{} lost {} of {} from {} on, {}.", subject,
                     rough_share(moment.lost, moment.length), format_duration(moment.length), when,
                     cause);
}

VerdictWords holes_in_words(const VmAccount& account, const Report& report) {
  const VcpuAccountRows& vcpu = account.vcpus[account.verdict.vcpu];
  if (vcpu.rows.size() == 1 && vcpu.rows[0].is_silent) {
    return {fmt::format("{} wanted to run, and logged nothing. It either ran without one exit, as "
                        "it can on a nohz_full CPU, or never got a CPU.",
                        subject_of(account, account.verdict.vcpu)),
            fmt::format("see whether its time on a CPU grows, in /proc/{}/schedstat.",
                        vcpu.who.thread.value_or(0))};
  }
  const u64 unknown = time_missing(vcpu.rows);
  return {fmt::format("The trace cannot show {} of the time of {}, which is {}.",
                      format_duration(unknown), vcpu_in_words(vcpu.who),
                      format_share(unknown, vcpu.observed)),
          report.trace.losses.gaps > report.trace.losses.damaged
              ? "record it again with a larger buffer (-m), so that no event is lost."
              : "record it with kvmscope record, which takes all the events that are needed."};
}

VerdictWords silence_in_words(const VmAccount& account) {
  const std::string length = format_duration(account.vcpus[account.verdict.vcpu].observed);
  if (time_in(State::halted, account.rows) == account.observed) {
    return {fmt::format("Its vCPUs were halted, and none woke in {}. A guest that idles wakes for "
                        "its timers every few seconds, and one that has stopped itself never does.",
                        length),
            "watch it for ten seconds or more, and read its console or its screen."};
  }
  return {
      fmt::format("None of its vCPUs logged anything in {}. The trace cannot tell whether it was "
                  "paused, slept deeply or never got a CPU.",
                  length),
      "ask its VMM, as with virsh domstate --reason."};
}

VerdictWords shortness_in_words(const VmAccount& account, const Report& report) {
  if (!report.coverage.has_clock)
    return {"The trace has no clock that tells time.", "record it with kvmscope record."};
  const u64 observed = account.vcpus[account.verdict.vcpu].observed;
  return {observed == 0
              ? "The trace has none of its time."
              : fmt::format("The trace has only {} of its time, which is too little to tell.",
                            format_duration(observed)),
          report.trace.is_part ? "give a longer --time." : "watch it for a second or more."};
}

// The verdict is about the rest, but must not pass over this.
std::string survival_in_words(const Verdict& verdict) {
  if (verdict.has_crashed) return " It ran on after a sign of a crash; see the findings.";
  return verdict.was_reset ? " It was reset meanwhile." : "";
}

std::string link_in_words(const ChainLink& link, bool is_last) {
  const std::string at = link.where.empty() ? "" : " in " + link.where;
  switch (link.state) {
    case State::runqueue:
      return is_last ? "waited for a CPU" : "waited for a CPU behind";
    case State::blocked:
      return "was blocked" + at + (is_last ? "" : ", and waited for");
    case State::halted:
      return is_last ? "was halted" : "was halted, and waited for";
    case State::sleeping:
      return is_last ? "slept" + at : "waited for";
    case State::unknown:
      return "";
    default:
      return is_last ? "ran" : "spun, and waited for";
  }
}

// "vCPU 0 was halted, and waited for iothread (pid 12), which waited for a CPU behind backup".
std::string chain_in_words(const BadMoment& stall, const VmAccount& account) {
  std::string words = vcpu_in_words(account.vcpus[stall.vcpu].who);
  for (const ChainLink& link : stall.chain) {
    const bool is_first = &link == stall.chain.data();
    if (!is_first) words += " " + task_in_words(link.name, link.thread);
    const std::string deed = link_in_words(link, &link == &stall.chain.back());
    if (!deed.empty()) words += (is_first ? " " : ", which ") + deed;
  }
  return words;
}

// A reply from the network, or from a disk behind it, shows only as a halt that the VMM ends.
std::string unseen_wait_in_words(const VmAccount& account) {
  if (!account.disks.empty()) return "";
  const auto awaited = [](const VcpuAccountRows& vcpu) {
    return time_where(vcpu.rows, [](const AccountRow& row) {
      return row.state == State::halted && row.cause == WaitCause::waker;
    });
  };
  const VcpuAccountRows& vcpu = *std::ranges::max_element(account.vcpus, {}, awaited);
  if (10 * awaited(vcpu) <= vcpu.observed) return "";
  return fmt::format(", for which {} may have waited {} of its time", vcpu_in_words(vcpu.who),
                     rough_share(awaited(vcpu), vcpu.observed));
}

std::string unseen_in_words(Unseen unseen, const VmAccount& account) {
  if (unseen == Unseen::disk && !account.hidden_mounts.empty())
    return "asynchronous I/O to " + join(account.hidden_mounts, " and ");
  const std::string words =
      std::array{"waits for a host CPU", "asynchronous disk I/O", "asynchronous page faults",
                 "the network and any disk that the VMM reaches through it",
                 "waits inside the guest"}[static_cast<u8>(unseen)];
  return unseen == Unseen::network ? words + unseen_wait_in_words(account) : words;
}

// For a guest that mostly idles, and still takes a noticeable part of a host CPU. The second
// sentence is what to do about it.
std::pair<std::string, std::string> idle_cost_in_words(const VmAccount& account) {
  constexpr u64 kNoticeablePercent = 5;
  u64 length = 1;
  for (const VcpuAccountRows& vcpu : account.vcpus) {
    length = std::max(length, vcpu.observed);
    if (2 * time_in(State::halted, vcpu.rows) < vcpu.observed) return {};
  }
  if (!account.cpu_use || account.cpu_use->time() * 100 < length * kNoticeablePercent) return {};
  const CpuUse& use = *account.cpu_use;
  const auto of_a_cpu = [length](u64 time) {
    return fmt::format("{:.0f}%", 100.0 * static_cast<double>(time) / static_cast<double>(length));
  };
  const auto a_second = [length](u64 count) {
    return format_count(static_cast<u64>(u128{count} * kSecond / length));
  };
  const std::string cost = fmt::format(" It still takes {} of a host CPU", of_a_cpu(use.time()));
  if (2 * use.polling >= use.time()) {
    return {fmt::format("{}, and {} is halt polling.", cost, of_a_cpu(use.polling)),
            "lower halt_poll_ns of the kvm module, which makes its wake-ups slower."};
  }
  // Each wake-up costs its exits, so a guest that runs for much longer than those has work to do.
  if (use.timer_wakeups && 2 * *use.timer_wakeups > use.wakeups && use.guest < 4 * use.exits &&
      2 * use.other_threads < use.time() && unseen_wait_in_words(account).empty()) {
    return {fmt::format("{}, since its timers wake it {} times a second.", cost,
                        a_second(*use.timer_wakeups)),
            "find what keeps the guest's timers running, with powertop or powercfg /energy, and "
            "give Windows hv-stimer."};
  }
  return {fmt::format("{}: {} in the guest, {} in exits, {} in halt polling and {} in the VMM's "
                      "other threads. It is woken {} times a second.",
                      cost, of_a_cpu(use.guest), of_a_cpu(use.exits), of_a_cpu(use.polling),
                      of_a_cpu(use.other_threads), a_second(use.wakeups)),
          ""};
}

std::vector<std::string> traced_moments_in_words(const VmAccount& account, const Report& report) {
  constexpr size_t kMostEpisodes = 3;
  std::vector<std::string> sentences;
  std::vector<const BadMoment*> episodes;
  for (const BadMoment& episode : account.episodes) {
    // One that fills the trace is the verdict itself.
    if (episode.length < account.vcpus[episode.vcpu].observed / 10 * 9)
      episodes.push_back(&episode);
  }
  std::ranges::stable_sort(episodes, std::greater(), &BadMoment::lost);
  const size_t count = episodes.size();
  episodes.resize(std::min(count, kMostEpisodes));
  std::ranges::stable_sort(episodes, {}, &BadMoment::start);
  for (const BadMoment* episode : episodes) {
    if (count == 1 && account.verdict.basis == Basis::episode) break;
    sentences.push_back(fmt::format(
        "Episode: {} from {} on, in which {} lost {} {}.", format_duration(episode->length),
        describe_moment(report.trace, episode->start),
        vcpu_in_words(account.vcpus[episode->vcpu].who),
        rough_share(episode->lost, episode->length), loss_in_words(episode->cause, account)));
  }
  if (count > kMostEpisodes)
    sentences.push_back(fmt::format("And {}, which --json lists.",
                                    count_of(count - kMostEpisodes, "milder episode")));
  if (!account.stalls.empty() && account.verdict.standing != Standing::dead &&
      account.verdict.standing != Standing::paused) {
    const BadMoment& stall = account.stalls.front();
    sentences.push_back(fmt::format(
        "Worst stall: {} at {}, on {}, {}.", format_duration(stall.length),
        describe_moment(report.trace, stall.start), vcpu_in_words(account.vcpus[stall.vcpu].who),
        loss_in_words(stall.cause, account)));
    if (report.trace.is_part) sentences.push_back("Chain: " + chain_in_words(stall, account) + ".");
  }
  if (const std::string code = code_in_words(account);
      !code.empty() && account.verdict.standing >= Standing::slow)
    sentences.push_back(code);
  return sentences;
}

}  // namespace

std::string vcpu_in_words(const VcpuName& who) {
  return who.vcpu ? fmt::format("vCPU {}", *who.vcpu) : "a vCPU";
}

std::string problem_in_words(const Loss& loss, const VmAccount& account) {
  return fmt::format("{} lost {} {}.",
                     loss.vcpus.empty()       ? "It"
                     : loss.vcpus.size() == 1 ? subject_of(account, loss.vcpus.front().first)
                                              : count_of(loss.vcpus.size(), "vCPU"),
                     format_duration(loss.row.time), loss_in_words(loss, account));
}

VerdictWords verdict_in_words(const VmAccount& account, const Report& report) {
  if (report.trace.is_history()) return kept_verdict_in_words(account, report);
  const Verdict& verdict = account.verdict;
  if (verdict.standing == Standing::slow)
    return {slow_in_words(account, report.trace) + survival_in_words(verdict),
            advice_for(verdict.cause, account, report)};
  if (verdict.standing == Standing::paused) {
    return {fmt::format("For all of {} it was {}.",
                        format_duration(account.vcpus[verdict.vcpu].observed),
                        loss_in_words(verdict.cause, account)),
            advice_for(verdict.cause, account, report)};
  }
  if (verdict.basis == Basis::finding) {
    const FindingWords words = finding_in_words(report.findings[verdict.subject], report);
    return {(verdict.standing == Standing::unknown ? "It lost little time, but it is not healthy. "
                                                   : "") +
                words.message,
            words.next_step};
  }
  if (verdict.basis == Basis::holes) return holes_in_words(account, report);
  if (verdict.basis == Basis::silence) return silence_in_words(account);
  if (verdict.basis == Basis::too_short) return shortness_in_words(account, report);
  const u64 halted = time_in(State::halted, account.rows);
  const u64 guest = time_in(State::guest, account.rows);
  std::string message =
      fmt::format("It {} for {} of its time.", halted > guest ? "was idle" : "ran guest code",
                  rough_share(std::max(halted, guest), account.observed));
  message += own_time_in_words(account) + survival_in_words(verdict);
  if (!account.stalls.empty())
    message +=
        fmt::format(" Its longest stall took {}.", format_duration(account.stalls[0].length));
  if (const std::string bound = bounding_disk_in_words(account); !bound.empty())
    return {message + bound, ""};
  const auto [cost, step] = idle_cost_in_words(account);
  return {message + cost, step};
}

std::vector<std::string> moments_in_words(const VmAccount& account, const Report& report) {
  std::vector<std::string> sentences = report.trace.is_history()
                                           ? kept_moments_in_words(account, report)
                                           : traced_moments_in_words(account, report);
  if (account.verdict.standing == Standing::healthy) {
    std::vector<std::string> unseen;
    for (const Unseen one : account.unseen) unseen.push_back(unseen_in_words(one, account));
    sentences.push_back("Not seen: " + join(unseen, "; ") + ".");
  }
  return sentences;
}

std::vector<std::string> account_lines(const VmAccount& account, const Report& report,
                                       size_t width) {
  constexpr size_t kMostProblems = 5;
  constexpr size_t kMostRows = 10;
  std::vector<std::string> lines;
  const auto add = [&](std::string_view lead, std::string_view text) {
    std::ranges::move(wrap(lead, text, width), std::back_inserter(lines));
  };
  const VerdictWords words = verdict_in_words(account, report);
  add("", fmt::format("{}: {}. {}", vm_in_words(account), name_of(account.verdict.standing),
                      words.message));
  lines.emplace_back();
  if (account.problems.size() > 1) {
    for (const Loss& loss :
         std::span(account.problems).first(std::min(account.problems.size(), kMostProblems))) {
      if (loss.vcpus.empty()) {
        add(fmt::format("  {:>6}  {:<7}", format_duration(loss.row.time),
                        resource_of(loss.problem)),
            loss_in_words(loss, account));
        continue;
      }
      const auto& [vcpu, time] = loss.vcpus.front();
      add(fmt::format("  {:>4}  {:<7}", rough_share(time, account.vcpus[vcpu].observed),
                      resource_of(loss.problem)),
          (account.vcpus.size() > 1 ? vcpu_in_words(account.vcpus[vcpu].who) + " " : "") +
              loss_in_words(loss, account));
    }
    lines.emplace_back();
  }
  for (const std::string& sentence : moments_in_words(account, report)) {
    const size_t lead = sentence.find(": ") + 2;
    // A command gets a line of its own, so that it can be pasted.
    const size_t command =
        sentence.starts_with("Recording: ") ? sentence.rfind(": kvmscope ") : std::string::npos;
    sentence.starts_with("And ") ? add("  ", sentence)
                                 : add("  " + sentence.substr(0, lead),
                                       sentence.substr(lead, saturating_add(command, 1) - lead));
    if (command != std::string::npos)
      lines.push_back(std::string(lead + 2, ' ') + printable(sentence.substr(command + 2)));
  }
  if (!words.next_step.empty())
    std::ranges::move(next_step_lines(words.next_step, width), std::back_inserter(lines));
  lines.emplace_back();
  if (const auto disks = disk_lines(account); !disks.empty()) {
    lines.insert(lines.end(), disks.begin(), disks.end());
    lines.emplace_back();
  }
  if (report.trace.is_history()) {
    lines.pop_back();
    return lines;
  }
  if (account.vcpus.size() > 1 && account.observed > 0)
    lines.push_back(fmt::format("  The time of its {} vCPUs together:", account.vcpus.size()));
  u64 rest = account.observed;
  for (const AccountRow& row :
       std::span(account.rows).first(std::min(account.rows.size(), kMostRows))) {
    if (row.time < account.observed / 200) break;
    add(fmt::format("  {:>5}  {:<11}", format_share(row.time, account.observed),
                    name_of(row.state)),
        row_in_words(row));
    rest -= row.time;
  }
  if (rest > 0)
    lines.push_back(fmt::format("  {:>5}  the rest", format_share(rest, account.observed)));
  return lines;
}

}  // namespace kvmscope
