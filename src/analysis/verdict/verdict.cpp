#include "analysis/verdict/verdict.hpp"

#include <functional>

#include "analysis/verdict/moments.hpp"
#include "analysis/verdict/problems.hpp"

namespace kvmscope {
namespace {

using threshold::is_at_least;
using Basis = Verdict::Basis;

u64 length_of(Span span) { return span.end - span.start; }
bool overlap(Span left, Span right) { return left.start < right.end && right.start < left.end; }

u64 lost_in(const std::vector<AccountRow>& rows, bool counts_work = true) {
  return time_where(rows, [counts_work](const AccountRow& row) {
    return row.problem != Problem::none && (counts_work || !row.is_work);
  });
}

class Judge {
 public:
  Judge(const std::vector<NamedLosses>& vcpus, const Hearing& hearing, VmAccount& account)
      : vcpus_(vcpus), hearing_(hearing), account_(account), bad_(vcpus.size()) {}

  void judge() {
    const u64 longest = account_.time_of_one_vcpu();
    for (size_t vcpu = 0; vcpu < vcpus_.size(); ++vcpu) weigh(vcpu, longest);
    list_moments();
    list_losses();
    const auto worst = std::ranges::max_element(bad_, {}, [](const Bad& bad) {
      return std::pair(-static_cast<int>(bad.basis), bad.weight);
    });
    Verdict& verdict = account_.verdict;
    verdict.vcpu = static_cast<size_t>(worst - bad_.begin());
    verdict.basis = worst->basis;
    verdict.standing = worst->basis <= Basis::stall         ? Standing::slow
                       : worst->basis == Basis::little_lost ? Standing::healthy
                                                            : Standing::unknown;
    if (verdict.standing == Standing::slow) list_problems();
    if (verdict.standing == Standing::slow && is_paused()) verdict.standing = Standing::paused;
    // That no vCPU did anything is no evidence of health.
    if (verdict.standing > Standing::slow && longest >= threshold::kLeastLoss &&
        std::ranges::all_of(account_.rows, &AccountRow::is_silent)) {
      verdict.standing = Standing::unknown;
      verdict.basis = Basis::silence;
    }
    if (verdict.standing == Standing::unknown) verdict.lost.reset();
  }

 private:
  bool is_paused() const {
    return time_in(State::guest, account_.rows) == 0 &&
           std::ranges::all_of(account_.vcpus, [](const VcpuAccountRows& vcpu) {
             return is_at_least(threshold::kPausedPercent,
                                time_where(vcpu.rows, std::mem_fn(&AccountRow::is_paused)),
                                vcpu.observed);
           });
  }

  // What speaks against one vCPU.
  struct Bad {
    Basis basis = Basis::little_lost;
    double weight = 0;
    std::vector<LostRow> rows;  // of the time in which it was slow
    u64 length = 0;             // of that time
  };
  struct Moment {
    const NamedLosses::Moment* named;
    size_t vcpu;
    Span span;
  };

  static void add_rows(const std::vector<AccountRow>& rows, size_t vcpu, std::vector<LostRow>& to) {
    for (const AccountRow& row : rows) to.push_back({&row, vcpu});
  }

  // A moment that was mostly a silence is void once the trace is proven to have holes.
  static bool is_sound(const NamedLosses::Moment& moment) {
    return std::ranges::none_of(moment.rows, [&moment](const AccountRow& row) {
      return row.problem == Problem::none && 2 * row.time >= moment.lost;
    });
  }

  void weigh_moments(size_t vcpu, Bad& bad) {
    const auto count = [&](const Moment& moment, Basis basis) {
      bad.basis = std::min(bad.basis, basis);
      bad.weight += static_cast<double>(moment.named->lost);
      bad.length += length_of(moment.span);
      add_rows(moment.named->rows, vcpu, bad.rows);
    };
    const size_t first = episodes_.size();
    for (const NamedLosses::Moment& episode : vcpus_[vcpu].episodes) {
      const auto is_all_of_it = [&episode](const NamedLosses::Moment& stall) {
        return overlap(stall.span, episode.span) && stall.lost >= threshold::kLeastLoss &&
               stall.lost + threshold::kLeastLoss > episode.lost;
      };
      Span span = episode.span;
      if (length_of(span) < threshold::kEpisode) {
        // One stall is left to its own threshold. A shorter burst is judged over a whole second.
        if (std::ranges::any_of(vcpus_[vcpu].stalls, is_all_of_it) ||
            length_of(hearing_.span) < threshold::kEpisode)
          continue;
        span.start = std::min(span.start, hearing_.span.end - threshold::kEpisode);
        span.end = span.start + threshold::kEpisode;
      }
      if (is_sound(episode))
        count(episodes_.emplace_back(Moment{&episode, vcpu, span}), Basis::episode);
    }
    for (const NamedLosses::Moment& stall : vcpus_[vcpu].stalls) {
      if (!is_sound(stall)) {
        account_.stall_count -= std::min<u64>(account_.stall_count, 1);
        account_.stall_time -= std::min(account_.stall_time, length_of(stall.span));
        continue;
      }
      stalls_.push_back({&stall, vcpu, stall.span});
      const auto holds_it = [&stall](const Moment& episode) {
        return overlap(episode.span, stall.span);
      };
      if (length_of(stall.span) >= hearing_.stall &&
          std::ranges::none_of(std::span(episodes_).subspan(first), holds_it))
        count(stalls_.back(), Basis::stall);
    }
  }

  void weigh(size_t vcpu, u64 longest) {
    const std::vector<AccountRow>& rows = vcpus_[vcpu].rows;
    VcpuAccountRows& own = account_.vcpus[vcpu];
    own.lost = lost_in(rows);
    const u64 waited = lost_in(rows, false);
    // A vCPU that was seen only for a moment has no share worth stating.
    const u64 observed = std::max(own.observed, std::min(longest, threshold::kEpisode));
    if (observed == 0) {
      bad_[vcpu].basis = Basis::too_short;
      return;
    }
    const double share = static_cast<double>(own.lost) / static_cast<double>(observed);
    account_.verdict.lost = std::max(account_.verdict.lost.value_or(0), share);
    Bad& bad = bad_[vcpu];
    weigh_moments(vcpu, bad);
    const bool waits_much = is_at_least(threshold::kWaitPercent, waited, observed);
    const bool loses_much = is_at_least(threshold::kLostPercent, own.lost, observed);
    // The handling of exits is no accident of one time slice, so a shorter trace shows its share.
    const bool works_much = is_at_least(threshold::kLostPercent, own.lost - waited, observed);
    if ((waits_much && waited >= threshold::kLeastLoss) ||
        (loses_much && own.lost >= threshold::kLeastLoss) ||
        (works_much && observed >= threshold::kLeastLoss)) {
      bad = {Basis::total, share, {}, observed};
      return add_rows(rows, vcpu, bad.rows);
    }
    if (bad.basis != Basis::little_lost) return;
    const u64 unknown = time_missing(rows);
    bad.weight = share;
    if (waits_much || loses_much || longest < threshold::kLeastLoss) bad.basis = Basis::too_short;
    if (unknown >= threshold::kLeastLoss || is_at_least(threshold::kWaitPercent, unknown, observed))
      bad = {Basis::holes, static_cast<double>(unknown), {}, 0};
  }

  BadMoment describe(const Moment& moment) const {
    const NamedLosses::Moment& named = *moment.named;
    std::vector<LostRow> rows;
    add_rows(named.rows, moment.vcpu, rows);
    BadMoment bad{moment.vcpu, moment.span.start, length_of(moment.span), named.lost};
    if (const auto losses = divide_losses(rows); !losses.empty()) bad.cause = losses.front();
    if (named.chains.empty()) return bad;
    const auto main = std::ranges::max_element(named.rows, {}, [&bad](const AccountRow& row) {
      return std::tuple(row.problem == bad.cause.problem, row.blamed.name == bad.cause.culprit,
                        row.time);
    });
    bad.chain = named.chains[static_cast<size_t>(main - named.rows.begin())];
    return bad;
  }

  void list_moments() {
    const auto length = [](const Moment& moment) { return length_of(moment.span); };
    std::ranges::stable_sort(stalls_, std::greater(), length);
    for (const Moment& stall :
         std::span(stalls_).first(std::min(stalls_.size(), hearing_.most_stalls)))
      account_.stalls.push_back(describe(stall));
    // Where several vCPUs lack one resource at the same time, the one that lost most stands for
    // all.
    std::ranges::stable_sort(episodes_, std::greater(),
                             [](const Moment& episode) { return episode.named->lost; });
    for (const Moment& episode : episodes_) {
      if (account_.episodes.size() == kMostMoments) break;
      BadMoment own = describe(episode);
      const auto holds_it = [&](const BadMoment& listed) {
        return listed.vcpu != episode.vcpu &&
               resource_of(listed.cause.problem) == resource_of(own.cause.problem) &&
               overlap({listed.start, listed.start + listed.length}, episode.span);
      };
      if (std::ranges::none_of(account_.episodes, holds_it))
        account_.episodes.push_back(std::move(own));
    }
    std::ranges::stable_sort(account_.episodes, {}, &BadMoment::start);
  }

  void list_losses() {
    std::vector<LostRow> rows;
    for (size_t vcpu = 0; vcpu < vcpus_.size(); ++vcpu) add_rows(vcpus_[vcpu].rows, vcpu, rows);
    const auto worst =
        static_cast<size_t>(std::ranges::max_element(account_.vcpus, {}, &VcpuAccountRows::lost) -
                            account_.vcpus.begin());
    for (const Loss& loss : divide_losses(rows)) {
      const auto part = std::ranges::find(loss.vcpus, worst, &std::pair<size_t, u64>::first);
      account_.losses.push_back(
          {loss.problem, loss.culprit, loss.row.time, part != loss.vcpus.end() ? part->second : 0});
    }
  }

  void list_problems() {
    Verdict& verdict = account_.verdict;
    std::vector<LostRow> rows;
    for (const Bad& bad : bad_) rows.insert(rows.end(), bad.rows.begin(), bad.rows.end());
    verdict.cause = divide_losses(bad_[verdict.vcpu].rows).front();
    account_.problems = divide_losses(rows);
    const u64 largest = account_.problems.front().row.time;
    std::erase_if(account_.problems, [&](const Loss& loss) {
      const u64 percent = loss.row.is_work ? threshold::kLostPercent : threshold::kWaitPercent;
      return loss.row.time < largest && std::ranges::none_of(loss.vcpus, [&](const auto& part) {
               return is_at_least(threshold::kListedPercent, part.second,
                                  bad_[part.first].length * percent / 100);
             });
    });
    if (verdict.basis == Basis::total) return;
    const auto& moments = verdict.basis == Basis::episode ? account_.episodes : account_.stalls;
    verdict.subject = static_cast<size_t>(std::ranges::max_element(moments, {}, &BadMoment::lost) -
                                          moments.begin());
    verdict.vcpu = moments[verdict.subject].vcpu;
    verdict.cause = moments[verdict.subject].cause;
  }

  const std::vector<NamedLosses>& vcpus_;
  const Hearing& hearing_;
  VmAccount& account_;
  std::vector<Bad> bad_;  // by vCPU
  std::vector<Moment> stalls_;
  std::vector<Moment> episodes_;
};

}  // namespace

void judge(const std::vector<NamedLosses>& vcpus, const Hearing& hearing, VmAccount& account) {
  Judge(vcpus, hearing, account).judge();
  const Coverage& coverage = hearing.coverage;
  if (!coverage.shows(Phase::runqueue)) account.unseen.push_back(Unseen::cpu);
  // No thread waits for asynchronous I/O, an asynchronous page fault or a packet.
  const bool sees_mounts =
      account.hidden_mounts.empty() || std::ranges::any_of(account.disks, &DiskUse::is_mount);
  if (!coverage.shows_disks() || !account.pid || !sees_mounts || hearing.has_gaps)
    account.unseen.push_back(Unseen::disk);
  if (!coverage.has(EventKind::page_wait) || hearing.has_gaps)
    account.unseen.push_back(Unseen::memory);
  account.unseen.insert(account.unseen.end(), {Unseen::network, Unseen::guest});
}

}  // namespace kvmscope
