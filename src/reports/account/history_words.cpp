#include "reports/account/history_words.hpp"

#include "base/shell_word.hpp"
#include "base/text.hpp"
#include "reports/account/row_words.hpp"
#include "reports/common/origin.hpp"

namespace kvmscope {
namespace {

struct BriefWords {
  std::string_view problem;
  std::string_view deed;
  std::string_view link;  // leads to the culprit
};
constexpr auto kBriefWords = std::to_array<BriefWords>({
    {"cpu_contention", "waiting for a host CPU", ", behind "},
    {"cpu_quota", "throttled", " by cpu.max of "},
    {"cpu_withheld", "ready to run beside an idle CPU", ": "},
    {"host_interrupts", "to the host's own interrupts", ": "},
    {"disk_slow", "waiting for a slow disk", ", "},
    {"disk_contention", "waiting for its disk", ", behind the requests of "},
    {"disk_limit", "waiting for its disk, under a limit", " of "},
    {"memory_limit", "waiting for pages, under a limit on memory", " of "},
    {"swap", "waiting for pages that the host had swapped out", " to "},
    {"remapped", "on pages that the host had taken away", ", for "},
    {"first_touch", "in the first touch of its memory", ": "},
    {"vmm_busy", "in the VMM", ", for "},
    {"vmm_wait", "waiting in the VMM", ", for "},
    {"paused", "stopped by its VMM", ", "},
    {"migration", "in a live migration", ", for "},
    {"exits", "in the handling of its exits", ", for "},
    {"split_lock", "in the host's penalty for split locks", ", at "},
});

// "10.2m from 2026-12-26 03:02:11.120 on".
std::string span_in_words(const BadMoment& episode, const Report& report) {
  return fmt::format("{} from {} on", format_duration(episode.length),
                     describe_moment(report.trace, episode.start));
}

std::string episode_in_words(const BadMoment& episode, const VmAccount& account,
                             const Report& report) {
  if (episode.standing <= Standing::stuck)
    return fmt::format("{} for {}. {}", name_of(episode.standing), span_in_words(episode, report),
                       episode.cause.words);
  return fmt::format("{} lost {} of {}, {}.", vcpu_in_words(account.vcpus[episode.vcpu].who),
                     rough_share(episode.lost, episode.length), span_in_words(episode, report),
                     kept_loss_in_words(episode.cause));
}

std::string stall_in_words(const BadMoment& stall, const VmAccount& account, const Report& report) {
  return fmt::format("{} at {}, on {}, {}.", format_duration(stall.length),
                     describe_moment(report.trace, stall.start),
                     vcpu_in_words(account.vcpus[stall.vcpu].who), kept_loss_in_words(stall.cause));
}

void add_recording(const BadMoment& moment, std::set<std::string>& told,
                   std::vector<std::string>& sentences) {
  if (!moment.recording || !told.insert(moment.recording->path + moment.recording->message).second)
    return;
  const auto& [path, message] = *moment.recording;
  sentences.push_back("Recording: " + message +
                      (path.empty() ? " Its file is no longer beside the history."
                                    : " For all of it: kvmscope why " + as_shell_word(path)));
}

}  // namespace

std::vector<const BadMoment*> worst_of(const std::vector<BadMoment>& moments, size_t most) {
  std::vector<const BadMoment*> worst;
  worst.reserve(moments.size());
  for (const BadMoment& moment : moments) worst.push_back(&moment);
  std::ranges::stable_sort(
      worst, {}, [](const BadMoment* one) { return std::pair(one->standing, ~one->lost); });
  worst.resize(std::min(worst.size(), most));
  std::ranges::stable_sort(worst, {}, &BadMoment::start);
  return worst;
}

std::string kept_loss_in_words(const Loss& loss) {
  if (!loss.words.empty()) return loss.words;
  const auto* words = std::ranges::find(kBriefWords, name_of(loss.problem), &BriefWords::problem);
  if (words == kBriefWords.end()) return "in its exits, and nothing shows why";
  return fmt::format("{}{}{}", words->deed, loss.culprit.empty() ? "" : words->link, loss.culprit);
}

std::string kept_advice(const Loss& loss) {
  if (!loss.advice.empty()) return loss.advice;
  return "if it happens again, catch it in the act: kvmscope record --flight --freeze-on stall -a";
}

VerdictWords kept_verdict_in_words(const VmAccount& account, const Report& report) {
  const Verdict& verdict = account.verdict;
  const std::string watched = format_duration(account.vcpus[0].observed);
  if (verdict.basis == Verdict::Basis::stall)
    return {"It stalled for " + stall_in_words(account.stalls[0], account, report),
            kept_advice(verdict.cause)};
  if (verdict.basis == Verdict::Basis::episode) {
    const BadMoment& worst = account.episodes[verdict.subject];
    const std::string lead =
        account.episode_count > 1
            ? fmt::format("In the worst of {}, ", count_of(account.episode_count, "episode"))
            : "In one episode, ";
    return {lead + (worst.standing <= Standing::stuck ? "it was " : "") +
                episode_in_words(worst, account, report),
            kept_advice(verdict.cause)};
  }
  if (verdict.basis == Verdict::Basis::too_short)
    return {
        fmt::format("The history has only {} of its time, which is too little to tell.", watched),
        "ask about a longer time."};
  if (verdict.basis == Verdict::Basis::holes) {
    return {fmt::format("It had no episode in the {} for which it was watched, but a tenth or more "
                        "of that could not be judged.",
                        watched),
            "see its findings, and whether the collector lost events."};
  }
  return {fmt::format(
              "It had no episode in the {} for which it was watched, and lost {} of that time.{}",
              watched, rough_share(account.vcpus[0].lost, account.vcpus[0].observed),
              account.stalls.empty() ? ""
                                     : fmt::format(" Its longest stall took {}.",
                                                   format_duration(account.stalls[0].length))),
          ""};
}

std::vector<std::string> kept_moments_in_words(const VmAccount& account, const Report& report) {
  constexpr size_t kMostEpisodes = 20;
  constexpr size_t kMostStalls = 5;
  const std::vector<const BadMoment*> episodes = worst_of(account.episodes, kMostEpisodes);
  std::vector<std::string> sentences;
  std::set<std::string> told;
  for (const BadMoment* episode : episodes) {
    if (account.episode_count > 1 || account.verdict.basis != Verdict::Basis::episode)
      sentences.push_back("Episode: " + episode_in_words(*episode, account, report));
    add_recording(*episode, told, sentences);
  }
  if (account.episode_count > episodes.size())
    sentences.push_back(
        fmt::format("And {}, which a shorter --time lists.",
                    count_of(account.episode_count - episodes.size(), "milder episode")));
  const auto stalls = std::span(account.stalls).first(std::min(account.stalls.size(), kMostStalls));
  for (const BadMoment& stall : stalls) {
    sentences.push_back("Stall: " + stall_in_words(stall, account, report));
    add_recording(stall, told, sentences);
  }
  if (account.stall_count > stalls.size())
    sentences.push_back(fmt::format("And {}, none longer.",
                                    count_of(account.stall_count - stalls.size(), "more stall")));
  return sentences;
}

}  // namespace kvmscope
