// The words for the findings about lost time. All but a costly pattern restate a verdict.
#include <cctype>

#include "reports/account/loss_words.hpp"
#include "reports/account/row_words.hpp"
#include "reports/account/verdict_words.hpp"
#include "reports/findings/parts.hpp"

namespace kvmscope::finding_words {
namespace {

// With a capital letter.
std::string advice_as_sentence(const Loss& loss, const VmAccount& account, const Report& report) {
  std::string text = advice_for(loss, account, report);
  if (loss.culprit.empty() || !text.starts_with(loss.culprit))
    text[0] = static_cast<char>(std::toupper(static_cast<u8>(text[0])));
  return text;
}

}  // namespace

FindingWords word(const facts::LostTime& lost, const Finding& finding, const Report& report) {
  const VmAccount& account = report.accounts[lost.account];
  const Loss& loss = account.problems[lost.problem];
  const AccountRow& row = loss.row;
  const VcpuAccountRows& vcpu = account.vcpus[lost.vcpu];
  const u64 time = std::ranges::find(loss.vcpus, lost.vcpu, &std::pair<size_t, u64>::first)->second;
  const Verdict& verdict = account.verdict;
  const std::string cause =
      fmt::format("On {} it lost {}{} {}.", vcpu_in_words(vcpu.who), format_duration(time),
                  verdict.basis == Verdict::Basis::total
                      ? fmt::format(", or {} of the time,", rough_share(time, vcpu.observed))
                      : " in its bad moments,",
                  loss_in_words(loss, account));
  // A share of the whole trace would make a bad moment look harmless.
  const bool is_the_moment = verdict.basis != Verdict::Basis::total && lost.vcpu == verdict.vcpu &&
                             loss.problem == verdict.cause.problem &&
                             loss.culprit == verdict.cause.culprit;
  FindingWords words{
      .message = fmt::format("{} is {}. {}", vm_in_words(account), name_of(verdict.standing),
                             is_the_moment ? verdict_in_words(account, report).message : cause),
      .next_step = advice_as_sentence(loss, account, report)};
  if (finding.kind == FindingKind::runqueue_wait) {
    words.evidence = evidence_about(vcpu.who, {{"runqueue_ns", time_in(State::runqueue, vcpu.rows)},
                                               {"observed_ns", vcpu.observed},
                                               {"max_ns", vcpu.longest_runqueue},
                                               {"cause", text_or_null(name_of(row.cause))},
                                               {"name", text_or_null(row.name)},
                                               {"cause_ns", time}});
  } else {
    words.evidence = {{"vm", account.vm},
                      {"state", std::string(name_of(row.state))},
                      {"cause", text_or_null(name_of(row.cause))},
                      {"name", text_or_null(row.name)},
                      {"reason", text_or_null(row.reason)},
                      {"detail", text_or_null(row.detail.value)},
                      {"ns", row.time},
                      {"observed_ns", account.observed}};
  }
  words.evidence.insert(words.evidence.end(), {{"problem", text_or_null(name_of(loss.problem))},
                                               {"culprit", text_or_null(loss.culprit)}});
  return words;
}

FindingWords word(const facts::Stalls& stalls, const Finding& /*finding*/, const Report& report) {
  const VmAccount& account = report.accounts[stalls.account];
  const BadMoment& longest = account.stalls[stalls.longest];
  return {.message = fmt::format(
              "{} had {} with one cause, of {} in all. The longest took {} at {}, {}.", account.vm,
              count_of(stalls.count, "stall"), format_duration(stalls.time),
              format_duration(longest.length), describe_moment(report.trace, longest.start),
              loss_in_words(longest.cause, account)),
          .next_step = advice_as_sentence(longest.cause, account, report),
          .evidence = {{"vm", account.vm},
                       {"problem", text_or_null(name_of(longest.cause.problem))},
                       {"culprit", longest.cause.culprit},
                       {"count", stalls.count},
                       {"total_ns", stalls.time},
                       {"max_ns", longest.length}}};
}

FindingWords word(const facts::Pattern& pattern, const Finding& finding, const Report& /*report*/) {
  return {.message = fmt::format(
              "{} {}: {}, {} of its exits{}.", finding.who.vm, pattern.what,
              count_of(pattern.count, "exit"), format_share(pattern.count, pattern.all_exits),
              pattern.time > 0 ? ", taking " + format_duration(pattern.time) : ""),
          .next_step = std::string(pattern.advice),
          .evidence = {{"vm", finding.who.vm},
                       {"pattern", std::string(pattern.name)},
                       {"count", pattern.count},
                       {"total_ns", pattern.time > 0 ? pattern.time : Value{}}}};
}

}  // namespace kvmscope::finding_words
