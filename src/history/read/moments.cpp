// The verdicts were made when each interval ended. This only chooses among them, and lets a
// recording name the cause of the episode that it lies in.
#include <unistd.h>

#include <filesystem>

#include "history/read/part.hpp"
#include "history/store.hpp"

namespace kvmscope::history {
namespace {

using Cause = std::pair<Problem, std::string>;

Cause cause_of(const Loss& loss) { return {loss.problem, loss.culprit}; }

// Each collector finds the culprit of a wait for a CPU or a disk as a recording would, and has
// watched the whole episode. A recording that says otherwise has caught a few unusual seconds.
bool is_seen_in_full(const Loss& loss) {
  const std::string_view resource = resource_of(loss.problem);
  return !loss.culprit.empty() && (resource == "cpu" || resource == "disk");
}

// A BadMoment takes a kilobyte, so only the worst of the rows become one.
struct KeptMoment {
  u64 vcpu;
  Span time;  // since 1970
  u64 lost;
  Standing standing;
  Cause cause;
  std::string words{};
  std::string next_step{};

  // The worst has the least.
  auto rank() const {
    return std::tuple(standing, ~lost, ~(time.end - time.start), time.start, vcpu);
  }
};

struct Recording {
  std::string file;
  KeptMoment verdict;
  std::vector<Loss> problems{};
};

struct VmMoments {
  std::vector<KeptMoment> episodes;
  std::vector<KeptMoment> stalls;
  std::vector<Recording> recordings;
  u64 episode_count = 0;
  // Of the stalls in the intervals that count: those outside the part, less those that other
  // intervals have inside it.
  i64 stalls_outside = 0;
  i64 stall_time_outside = 0;
};

void keep_worst(std::vector<KeptMoment>& heap, KeptMoment moment, size_t most) {
  heap.push_back(std::move(moment));
  std::ranges::push_heap(heap, {}, &KeptMoment::rank);
  if (heap.size() <= most) return;
  std::ranges::pop_heap(heap, {}, &KeptMoment::rank);
  heap.pop_back();
}

class MomentReader {
 public:
  MomentReader(const Part& part, Accounts& accounts)
      : part_(part),
        accounts_(accounts),
        most_(std::clamp<size_t>(5000 / std::max<size_t>(accounts.size(), 1), 10, 1000)) {}

  void read() {
    read_episodes();
    read_stalls();
    read_recordings();
    for (auto& [vm, account] : accounts_) judge(account, moments_[&account]);
  }

 private:
  VmMoments* moments_of(std::string_view vm) {
    const auto found = accounts_.find(vm);
    return found != accounts_.end() ? &moments_[&found->second] : nullptr;
  }
  static Cause cause_at(const Result& row, int column) {
    return {problem_with_word(row.text(column)), std::string(row.text(column + 1))};
  }

  void read_episodes() {
    part_.database.query(
        "SELECT vm, vcpu, start_ns, end_ns, lost_ns, standing, problem, culprit, words, next_step "
        "FROM episodes WHERE end_ns > ? AND start_ns < ? AND start_ns <= end_ns",
        {part_.asked.start, part_.asked.end}, [this](const Result& row) {
          VmMoments* vm = moments_of(row.text(0));
          if (vm == nullptr) return;
          ++vm->episode_count;
          keep_worst(vm->episodes,
                     {row[1],
                      {row[2], row[3]},
                      std::min(row[4], row[3] - row[2]),
                      named(row.text(5), kStandingNames, Standing::slow),
                      cause_at(row, 6),
                      std::string(row.text(8)),
                      std::string(row.text(9))},
                     most_);
        });
  }

  void read_stalls() {
    for (const KeptInterval& interval : part_.intervals) {
      part_.database.query(
          "SELECT vm, vcpu, start_ns, ns, problem, culprit FROM stalls WHERE interval = ?",
          {interval.id}, [&](const Result& row) {
            VmMoments* vm = moments_of(row.text(0));
            if (vm == nullptr) return;
            const Span time{row[2], saturating_add(row[2], row[3])};
            const bool is_inside = time.end > part_.asked.start && time.start < part_.asked.end;
            const i64 sign = (interval.counts ? 1 : 0) - (is_inside ? 1 : 0);
            vm->stalls_outside += sign;
            vm->stall_time_outside += sign * static_cast<i64>(row[3] % (kNever >> 20));
            if (is_inside && (vm->stalls.size() < most_ || row[3] >= vm->stalls.front().lost))
              keep_worst(vm->stalls, {row[1], time, row[3], Standing::slow, cause_at(row, 4)},
                         most_);
          });
    }
  }

  // One that lies outside the part can still explain an episode that reaches into it.
  void read_recordings() {
    Span reach = part_.asked;
    for (const auto& [account, vm] : moments_) {
      for (const KeptMoment& episode : vm.episodes)
        reach = {std::min(reach.start, episode.time.start), std::max(reach.end, episode.time.end)};
    }
    part_.database.query(
        "SELECT vm, file, rank, start_ns, end_ns, lost_ns, standing, problem, culprit, message, "
        "next_step "
        "FROM recordings WHERE end_ns > ? AND start_ns < ? AND start_ns <= end_ns ORDER BY "
        "start_ns, file, vm, rank",
        {reach.start, reach.end}, [this](const Result& row) {
          VmMoments* vm = moments_of(row.text(0));
          if (vm == nullptr) return;
          const Cause cause = cause_at(row, 7);
          if (row[2] == 0) {
            vm->recordings.push_back({std::string(row.text(1)),
                                      {kNever,
                                       {row[3], row[4]},
                                       std::min(row[5], row[4] - row[3]),
                                       named(row.text(6), kStandingNames, Standing::unknown),
                                       cause,
                                       std::string(row.text(9)),
                                       std::string(row.text(10))}});
          } else if (!vm->recordings.empty()) {
            vm->recordings.back().problems.push_back(kept_loss(cause.first, cause.second, row[5]));
            vm->recordings.back().problems.back().advice = row.text(10);
          }
        });
  }

  static size_t place_of(u64 vcpu, VmAccount& account) {
    if (vcpu >= kNoVcpu) return 0;
    const auto found = std::ranges::find(account.vcpus, vcpu,
                                         [](const VcpuAccountRows& one) { return one.who.vcpu; });
    if (found != account.vcpus.end()) return static_cast<size_t>(found - account.vcpus.begin());
    account.vcpus.push_back(
        {.who = {account.vm, static_cast<u32>(vcpu)}, .observed = account.vcpus[0].observed});
    return account.vcpus.size() - 1;
  }

  BadMoment moment_of(const KeptMoment& kept, VmAccount& account) const {
    const u64 start = std::min(std::max(kept.time.start, part_.start), kept.time.end);
    BadMoment moment{place_of(kept.vcpu, account),
                     part_.since_start(start),
                     kept.time.end - start,
                     std::min(kept.lost, kept.time.end - start),
                     kept_loss(kept.cause.first, kept.cause.second, kept.lost),
                     {},
                     kept.standing};
    moment.cause.words = kept.words;
    moment.cause.advice = kept.next_step;
    return moment;
  }

  bool lies_in(const Recording& recording, const BadMoment& episode) const {
    return part_.since_start(recording.verdict.time.start) <
               episode.start + episode.length + threshold::kEpisode &&
           episode.start < part_.since_start(recording.verdict.time.end);
  }

  TroubleRecording pointer_to(const Recording& recording) const {
    std::error_code ignored;
    const auto path = std::filesystem::path(recordings_folder(
                          std::filesystem::weakly_canonical(part_.path, ignored))) /
                      std::filesystem::path(recording.file).filename();
    return {access(path.c_str(), F_OK) == 0 ? path.string() : "", recording.verdict.words};
  }

  // Returns false if the recording has found trouble of another kind. Of its problems, the one that
  // is most like the episode's own takes that one's place.
  bool explain(BadMoment& episode, const Recording& recording,
               std::map<Cause, Cause>& renamed) const {
    const KeptMoment& verdict = recording.verdict;
    const bool has_failed = episode.standing <= Standing::stuck;
    if (verdict.standing > Standing::slow || has_failed != (verdict.standing <= Standing::stuck)) {
      if (!episode.recording) episode.recording = pointer_to(recording);
      return verdict.standing > Standing::slow;
    }
    episode.recording = pointer_to(recording);
    episode.standing = std::min(episode.standing, verdict.standing);
    if (has_failed || recording.problems.empty()) return true;
    const Loss& like = *std::ranges::max_element(recording.problems, {}, [&](const Loss& loss) {
      // What the collector saw may have been only a small part of the truth.
      const bool is_large = threshold::is_at_least(threshold::kCulpritPercent, loss.row.time,
                                                   recording.problems[0].row.time);
      return std::pair(is_large && cause_of(loss) == cause_of(episode.cause),
                       is_large && resource_of(loss.problem) == resource_of(episode.cause.problem));
    });
    const bool agrees = cause_of(like) == cause_of(episode.cause);
    if (!agrees && is_seen_in_full(episode.cause)) return true;
    episode.cause.advice = like.advice;
    if (agrees) return true;
    renamed[cause_of(episode.cause)] = cause_of(like);
    std::tie(episode.cause.problem, episode.cause.culprit, episode.cause.words) =
        std::tuple(like.problem, like.culprit, "");
    return true;
  }

  void list_problems(VmAccount& account, const VmMoments& vm,
                     const std::map<Cause, Cause>& renamed) const {
    std::map<Cause, Loss> problems;
    for (const Loss& loss : account.problems) {
      const auto better = renamed.find(cause_of(loss));
      const Cause cause = better != renamed.end() ? better->second : cause_of(loss);
      problems.try_emplace(cause, kept_loss(cause.first, cause.second, 0)).first->second.row.time +=
          loss.row.time;
    }
    const auto include = [&problems](const Loss& loss) {
      if (loss.problem == Problem::none) return;
      Loss& listed = problems.try_emplace(cause_of(loss), kept_loss(loss.problem, loss.culprit, 0))
                         .first->second;
      listed.row.time = std::max(listed.row.time, loss.row.time);
      if (listed.advice.empty()) listed.advice = loss.advice;
    };
    include(account.verdict.cause);
    for (const BadMoment& episode : account.episodes) include(episode.cause);
    for (const Recording& recording : vm.recordings) {
      const auto has_it = [&](const BadMoment& episode) { return lies_in(recording, episode); };
      if (std::ranges::any_of(account.episodes, has_it))
        std::ranges::for_each(recording.problems, include);
    }
    account.problems.clear();
    for (auto& [cause, loss] : problems) account.problems.push_back(std::move(loss));
    std::ranges::stable_sort(account.problems, std::greater(),
                             [](const Loss& loss) { return loss.row.time; });
    account.problems.resize(std::min(account.problems.size(), most_));
  }

  void judge(VmAccount& account, VmMoments& vm) const {
    std::ranges::sort(vm.episodes, {}, &KeptMoment::rank);
    std::ranges::sort(vm.stalls, {}, &KeptMoment::rank);
    for (const KeptMoment& episode : vm.episodes)
      account.episodes.push_back(moment_of(episode, account));
    for (const KeptMoment& stall : vm.stalls) account.stalls.push_back(moment_of(stall, account));
    account.episode_count = vm.episode_count;
    account.stall_count =
        std::max<u64>(account.stalls.size(), less(account.stall_count, vm.stalls_outside));
    account.stall_time = less(account.stall_time, vm.stall_time_outside);
    std::map<Cause, Cause> renamed;
    for (const Recording& recording : vm.recordings) {
      const KeptMoment& verdict = recording.verdict;
      bool has_its_episode = verdict.standing > Standing::slow ||
                             (verdict.standing == Standing::slow && verdict.lost == 0);
      for (BadMoment& episode : account.episodes)
        has_its_episode = (lies_in(recording, episode) && explain(episode, recording, renamed)) ||
                          has_its_episode;
      for (BadMoment& stall : account.stalls) {
        if (stall.length >= threshold::kStall && lies_in(recording, stall))
          stall.recording = pointer_to(recording);
      }
      // Trouble that lasted only a few seconds of a long interval may show in nothing else.
      if (has_its_episode || verdict.time.end <= part_.asked.start ||
          verdict.time.start >= part_.asked.end || account.episodes.size() >= most_)
        continue;
      BadMoment& own = account.episodes.emplace_back(moment_of(verdict, account));
      own.recording = pointer_to(recording);
      if (own.standing > Standing::stuck) own.cause.words.clear();
      ++account.episode_count;
    }
    for (BadMoment& stall : account.stalls) {
      if (const auto better = renamed.find(cause_of(stall.cause)); better != renamed.end())
        std::tie(stall.cause.problem, stall.cause.culprit) = better->second;
    }
    std::ranges::stable_sort(account.episodes, {}, &BadMoment::start);
    conclude(account);
    if (account.verdict.standing <= Standing::slow) return list_problems(account, vm, renamed);
    account.problems.clear();
    if (account.verdict.standing == Standing::unknown) account.verdict.lost.reset();
  }

  static u64 less(u64 sum, i64 part) {
    return part < 0 ? saturating_add(sum, static_cast<u64>(-part))
                    : sum - std::min(sum, static_cast<u64>(part));
  }

  void conclude(VmAccount& account) const {
    Verdict& verdict = account.verdict;
    const bool has_long_stall =
        !account.stalls.empty() && account.stalls[0].length >= part_.query.stall;
    if (account.episodes.empty() && !has_long_stall) return;
    const auto worst = std::ranges::min_element(account.episodes, {}, [](const BadMoment& episode) {
      return std::tuple(episode.standing, ~episode.lost, ~episode.length);
    });
    const bool is_episode =
        worst != account.episodes.end() && (!has_long_stall || worst->standing < Standing::slow ||
                                            worst->lost >= account.stalls[0].lost / 2);
    const BadMoment& moment = is_episode ? *worst : account.stalls[0];
    verdict.basis = is_episode ? Verdict::Basis::episode : Verdict::Basis::stall;
    verdict.subject = is_episode ? static_cast<size_t>(worst - account.episodes.begin()) : 0;
    verdict.standing = moment.standing;
    verdict.vcpu = moment.vcpu;
    verdict.cause = moment.cause;
  }

  const Part& part_;
  Accounts& accounts_;
  size_t most_;  // of each kind, for one VM
  std::map<const VmAccount*, VmMoments> moments_;
};

}  // namespace

void read_moments(const Part& part, Accounts& accounts) { MomentReader(part, accounts).read(); }

}  // namespace kvmscope::history
