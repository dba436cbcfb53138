#include "history/entry.hpp"

#include "history/histogram_blob.hpp"
#include "reports/account/loss_words.hpp"
#include "reports/account/verdict_words.hpp"
#include "reports/findings/words.hpp"

namespace kvmscope::history {
namespace {

constexpr const char* kClearHost =
    "DELETE FROM host WHERE ?1 AND (name, arch, kernel) != (?2, ?3, ?4)";
constexpr const char* kAddHost =
    "INSERT INTO host SELECT ?2, ?3, ?4 WHERE ?1 AND NOT EXISTS (SELECT 1 FROM host)";
constexpr const char* kAddReason = "INSERT OR IGNORE INTO reasons SELECT ?2, ?3 WHERE ?1";
constexpr const char* kAddMark = "INSERT OR IGNORE INTO marks VALUES (?, ?, ?)";
constexpr const char* kAddVm =
    "INSERT OR IGNORE INTO vms VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, "
    "?, ?, ?, ?)";
constexpr const char* kAddExits =
    "INSERT INTO exits VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
constexpr const char* kAddLoss =
    "INSERT INTO losses VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO UPDATE SET "
    "ns = ns + ?5, worst_ns = worst_ns + ?6, slow_ns = slow_ns + ?7";
// A stall that goes on is reported again in each interval.
constexpr const char* kGrowStall =
    "UPDATE OR REPLACE stalls SET interval = ?1, ns = ?5, problem = ?6, culprit = ?7 "
    "WHERE interval = ?1 - 1 AND vm = ?2 AND vcpu = ?3 AND start_ns = ?4";
constexpr const char* kAddStall = "INSERT OR REPLACE INTO stalls VALUES (?, ?, ?, ?, ?, ?, ?)";
// Within one interval, too, it takes a calm second to end an episode.
constexpr const char* kGrowEpisode =
    "UPDATE episodes SET interval = ?1, vcpu = ?3, end_ns = max(end_ns, ?5), lost_ns = lost_ns + "
    "?9, "
    "words = ?10, next_step = ?11, reports = reports + 1 WHERE rowid = (SELECT max(rowid) FROM "
    "episodes "
    "INDEXED BY episodes_by_interval WHERE interval IN (?1 - 1, ?1) AND vm = ?2 AND standing = ?6 "
    "AND problem = ?7 "
    "AND culprit = ?8 AND end_ns BETWEEN ?4 - 1000000000 AND ?5)";
constexpr const char* kAddEpisode =
    "INSERT INTO episodes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 1)";
// Had the interval ended a little later, the guest would have recovered within it.
constexpr const char* kRetractDeath =
    "DELETE FROM episodes WHERE interval = ?1 - 1 AND vm = ?2 AND standing = 'dead' AND reports = "
    "1";
constexpr const char* kGrowFinding =
    "UPDATE findings SET interval = ?1, end_ns = ?6, message = ?7, next_step = ?8 "
    "WHERE interval = ?1 - 1 AND vm = ?2 AND kind = ?3 AND severity = ?4";
constexpr const char* kAddFinding = "INSERT INTO findings VALUES (?, ?, ?, ?, ?, ?, ?, ?)";

class EntryMaker {
 public:
  explicit EntryMaker(const Interval& interval)
      : report_(interval.report), calendar_(*report_.trace.calendar), span_(*report_.interval) {
    // If the clock was set meanwhile, the whole interval goes by its new setting.
    const Moment end = calendar_.at(calendar_.start + span_.end);
    origin_ = end.time - span_.end;
    entry_.times = {
        moment(span_.start),         end.time,
        span_.end - span_.start,     static_cast<u64>(calendar_.clock.back().zone.value_or(0)),
        interval.losses.lost_events, interval.losses.gaps};
    const TraceSummary& trace = report_.trace;
    for (const char* sql : {kClearHost, kAddHost}) add(sql, {trace.name, trace.arch, trace.kernel});
    for (const MarkSummary& mark : report_.marks) {
      if (mark.time >= span_.start) add(kAddMark, {moment(mark.time), mark.text});
    }
    add_exits(interval.exits);
    for (const VmAccount& account : report_.accounts) {
      add_vm(account);
      add_losses(account);
      add_moments(account);
    }
    add_findings();
  }

  Entry take() { return std::move(entry_); }

 private:
  u64 moment(u64 since_start) const { return origin_ + since_start; }
  void add(const char* sql, Fields row, const char* otherwise = nullptr) {
    entry_.changes.push_back({sql, std::move(row), otherwise});
  }
  static std::string word(Problem problem) { return std::string(word_for(problem)); }
  static u64 number_of(const VmAccount& account, size_t vcpu) {
    const auto number = account.vcpus[vcpu].who.vcpu;
    return number ? *number : ~u64{0};
  }

  // Two VMs or two reasons can have one name.
  void add_exits(const std::vector<LabelledCell>& cells) {
    std::map<std::pair<std::string, std::string>, Tally> tallies;
    std::map<std::string, std::string> meanings;
    for (const auto& [key, tally] : cells) {
      tallies[{key[0].value, key[1].value}].merge(tally);
      meanings[key[1].value] = key[1].name;
    }
    for (const auto& [reason, meaning] : meanings) add(kAddReason, {reason, meaning});
    for (const auto& [key, tally] : tallies) {
      for (TallyPart& part : tally.parts()) {
        const auto of_timed = [&part](u64 time) { return part.timed > 0 ? Field(time) : Field(); };
        // A phase that the collector cannot tell apart stays in the kernel's.
        ByPhase<Field> phases;
        for (const Phase phase : {Phase::user, Phase::halted, Phase::runqueue}) {
          if (report_.coverage.shows(phase)) phases[phase] = part.phases[phase];
          if (!report_.coverage.shows(phase)) part.phases[Phase::kernel] += part.phases[phase];
        }
        add(kAddExits,
            {key.first, key.second, u64{part.is_of_halts}, part.count, part.timed,
             of_timed(part.min), of_timed(part.max), part.idle, static_cast<double>(part.squares),
             part.phases[Phase::kernel], phases[Phase::user], phases[Phase::halted],
             phases[Phase::runqueue], as_blob(counts_of(part.steps))});
      }
    }
  }

  void add_vm(const VmAccount& account) {
    const u64 watched = account.time_of_one_vcpu();
    const u64 lost = std::ranges::max_element(account.vcpus, {}, &VcpuAccountRows::lost)->lost;
    Fields row{account.vm,
               or_null(account.pid),
               account.facts.uuid,
               account.vcpus.size(),
               watched,
               account.verdict.standing == Standing::unknown ? watched : 0,
               lost,
               account.stall_count,
               account.stall_time};
    for (const Unseen unseen : {Unseen::cpu, Unseen::disk, Unseen::memory})
      row.emplace_back(u64{std::ranges::count(account.unseen, unseen) == 0});
    for (size_t state = 0; state < kStateNames.size(); ++state)
      row.emplace_back(time_in(static_cast<State>(state), account.rows));
    row.insert(row.end(), {account.facts.platform.kind, account.facts.platform.name,
                           account.facts.platform.project});
    add(kAddVm, std::move(row));
  }

  void add_losses(const VmAccount& account) {
    for (const LostTime& loss : account.losses) {
      const bool is_large = loss.time >= (span_.end - span_.start) / 1000;
      add(kAddLoss, {account.vm, word(loss.problem), is_large ? loss.culprit : "", loss.time,
                     loss.on_worst_vcpu, u64{0}});
    }
    for (const Loss& loss : account.problems)
      add(kAddLoss, {account.vm, word(loss.problem), loss.culprit, u64{0}, u64{0}, loss.row.time});
  }

  void add_episode(const VmAccount& account, const BadMoment& episode, VerdictWords words) {
    add(kGrowEpisode,
        {account.vm, number_of(account, episode.vcpu), moment(episode.start),
         moment(episode.start + episode.length), std::string(name_of(episode.standing)),
         word(episode.cause.problem), episode.cause.culprit, episode.lost, std::move(words.message),
         std::move(words.next_step)},
        kAddEpisode);
  }
  void add_episode(const VmAccount& account, const BadMoment& episode) {
    add_episode(
        account, episode,
        {loss_in_words(episode.cause, account), advice_for(episode.cause, account, report_)});
  }

  // When the guest stopped, where its finding tells.
  u64 onset_of(const Finding& finding) const {
    std::optional<u64> time;
    if (const auto* loop = std::get_if<facts::Loop>(&finding.facts)) time = loop->start;
    if (const auto* hang = std::get_if<facts::Hang>(&finding.facts)) time = hang->exit.time;
    if (const auto* crash = std::get_if<facts::Crash>(&finding.facts)) time = crash->time;
    if (const auto* death = std::get_if<facts::Incident>(&finding.facts)) time = death->time;
    return std::min(time.value_or(span_.start), span_.end);
  }

  void add_moments(const VmAccount& account) {
    const Verdict& verdict = account.verdict;
    for (const BadMoment& stall : account.stalls) {
      add(kGrowStall,
          {account.vm, number_of(account, stall.vcpu), moment(stall.start), stall.length,
           word(stall.cause.problem), stall.cause.culprit},
          kAddStall);
    }
    if (verdict.has_crashed && verdict.standing != Standing::dead) add(kRetractDeath, {account.vm});
    if (verdict.standing <= Standing::stuck) {
      const Finding& finding = report_.findings[verdict.subject];
      const auto vcpu =
          std::ranges::find(account.vcpus, finding.who.thread,
                            [](const VcpuAccountRows& one) { return one.who.thread; });
      BadMoment failure{
          vcpu != account.vcpus.end() ? static_cast<size_t>(vcpu - account.vcpus.begin()) : 0,
          onset_of(finding)};
      const auto* loop = std::get_if<facts::Loop>(&finding.facts);
      failure.length =
          loop != nullptr && !loop->goes_on ? loop->length.value_or(0) : span_.end - failure.start;
      failure.standing = verdict.standing;
      return add_episode(account, failure, verdict_in_words(account, report_));
    }
    if (verdict.standing > Standing::slow) return;
    const bool is_in_an_episode = std::ranges::any_of(account.episodes, [&](const BadMoment& one) {
      return one.cause.problem == verdict.cause.problem;
    });
    for (BadMoment episode : account.episodes) {
      episode.standing = verdict.standing;
      add_episode(account, episode);
    }
    // The handling of exits has no moments, so all of the interval stands for it.
    if (verdict.basis == Verdict::Basis::total && !is_in_an_episode) {
      add_episode(account, {verdict.vcpu,
                            span_.start,
                            span_.end - span_.start,
                            account.vcpus[verdict.vcpu].lost,
                            verdict.cause,
                            {},
                            verdict.standing});
    }
  }

  // One of each kind stands for a VM's others.
  void add_findings() {
    std::set<std::tuple<std::string_view, FindingKind, Severity>> seen;
    for (const Finding& finding : report_.findings) {
      if (!seen.emplace(finding.who.vm, finding.kind, finding.severity).second) continue;
      FindingWords words = finding_in_words(finding, report_);
      add(kGrowFinding,
          {finding.who.vm, std::string(name_of(finding.kind)),
           std::string(name_of(finding.severity)), moment(span_.start), moment(span_.end),
           std::move(words.message), std::move(words.next_step)},
          kAddFinding);
    }
  }

  const Report& report_;
  const Calendar& calendar_;
  Span span_;
  u64 origin_ = 0;
  Entry entry_;
};

}  // namespace

size_t Entry::size() const {
  size_t bytes = sizeof *this;
  for (const Change& change : changes) {
    for (const Field& field : change.row) {
      const auto* text = std::get_if<std::string>(&field);
      const auto* blob = std::get_if<Buffer>(&field);
      bytes += sizeof field + (text != nullptr ? text->size() : blob != nullptr ? blob->size() : 0);
    }
  }
  return bytes;
}

Entry entry_of(const Interval& interval) { return EntryMaker(interval).take(); }

void write_entry(const Entry& entry, Database& database) {
  u64 id = database.number("SELECT max(id) FROM intervals WHERE id < ?", {kIdsOfAGrain});
  if (const auto& times = entry.times) {
    database.run(
        "INSERT INTO intervals SELECT ?1, ?2, ?3, ?4, ?4 + coalesce((SELECT tenure_ns FROM "
        "intervals "
        "WHERE id = ?1 - 1), 0), ?5, ?6, ?7",
        {++id, times->start, times->end, times->watched, times->zone, times->lost_events,
         times->gaps});
  }
  Fields parameters;
  for (const auto& [sql, row, otherwise] : entry.changes) {
    parameters.assign(1, std::max<u64>(id, 1));
    parameters.insert(parameters.end(), row.begin(), row.end());
    if (database.run(sql, parameters) == 0 && otherwise != nullptr)
      database.run(otherwise, parameters);
  }
}

}  // namespace kvmscope::history
