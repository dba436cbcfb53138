#include "history/read/history.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <numeric>

#include "base/clocks.hpp"
#include "base/text.hpp"
#include "history/read/part.hpp"

namespace kvmscope::history {
namespace {

constexpr size_t kMostColumns = 128;
constexpr size_t kMostFindings = 1000;
constexpr size_t kMostMarks = 1000;

void check_query(const PipelineOptions& options, const Query& query) {
  for (const Key* key : query.shape.by) {
    if (key->name != "vm" && key->name != "reason") refuse(fmt::format("group by {}", key->name));
  }
  for (const Condition& condition : options.where) {
    const std::string_view key = condition.key->name;
    if (key != "vm" && key != "pid" && (key != "reason" || !condition.ranges.empty()))
      refuse(fmt::format("choose by {}", condition.text));
  }
  if (options.symbols.were_given()) refuse("use --symbols");
  if (!options.devices.empty()) refuse("use --names");
}

// An interval counts if half of it lies in the part, or half of the part in it.
void choose_intervals(Part& part) {
  for (KeptInterval& interval : part.intervals) {
    const u64 both = interval.time.within(part.asked).length();
    interval.counts = both >= std::min(interval.time.length(), part.asked.length()) / 2;
  }
  if (std::ranges::any_of(part.intervals, &KeptInterval::counts)) return;
  for (KeptInterval& interval : part.intervals) interval.counts = true;
}

void lay_out_columns(Part& part, Span covered) {
  const u64 width = (covered.end - covered.start) / kMostColumns + 1;
  u64 latest = kNever;
  for (KeptInterval& interval : part.intervals) {
    if (!interval.counts) continue;
    const Span time{part.since_start(interval.time.start), part.since_start(interval.time.end)};
    const u64 place = (interval.time.start - covered.start) / width;
    if (std::exchange(latest, place) != place) part.columns.push_back(time);
    part.columns.back().end = std::max(part.columns.back().end, time.end);
    interval.column = part.columns.size() - 1;
  }
}

// A moment between a stop and a start of the collector is no news, and nor is its last interval.
void warn_of_holes(const Part& part, Span expected, const Calendar& calendar, Report& report) {
  constexpr u64 kLeastHole = 2 * kSecond;
  constexpr u64 kLeastAtAnEnd = 60 * kSecond;
  Span longest;
  u64 missing = 0;
  const auto note = [&](Span hole, u64 least) {
    if (hole.end < saturating_add(hole.start, least)) return;
    missing += hole.end - hole.start;
    if (hole.end - hole.start > longest.end - longest.start) longest = hole;
  };
  u64 reached = expected.start;
  for (const KeptInterval& interval : part.intervals) {
    note({reached, interval.time.start},
         &interval == part.intervals.data() ? kLeastAtAnEnd : kLeastHole);
    const u64 length = interval.time.end - interval.time.start;
    if (interval.counts && length >= interval.watched + kLeastHole)
      missing += length - interval.watched;
    reached = std::max(reached, interval.time.end);
  }
  note({reached, expected.end}, kLeastAtAnEnd + 2 * part.intervals.back().watched);
  if (missing == 0) return;
  report.warnings.push_back(
      {"not_watched",
       fmt::format("the history lacks {} of this time{}", format_duration(missing),
                   longest.end == 0 ? ""
                                    : fmt::format(". It has nothing from {} to {}",
                                                  format_moment(calendar.at(longest.start)),
                                                  format_moment(calendar.at(longest.end))))});
}

void read_findings(const Part& part, const Accounts& accounts, Report& report) {
  std::map<std::tuple<Severity, FindingKind, std::string>, facts::Kept> kept;
  part.database.query(
      "SELECT vm, kind, severity, start_ns, end_ns, message, next_step FROM findings "
      "WHERE end_ns > ? AND start_ns < ? ORDER BY end_ns",
      {part.asked.start, part.asked.end}, [&](const Result& row) {
        const auto* kind = std::ranges::find(kFindingNames, row.text(1));
        if (kind == kFindingNames.end() ||
            (!accounts.contains(row.text(0)) && !(row.text(0).empty() && part.where.empty())))
          return;
        // The latest of a VM's findings of one kind stands for the earlier ones.
        kept[{named(row.text(2), kSeverityNames, Severity::note),
              static_cast<FindingKind>(kind - kFindingNames.begin()), std::string(row.text(0))}] = {
            std::string(row.text(5)), std::string(row.text(6)), part.since_start(row[3]),
            part.since_start(row[4])};
      });
  for (auto& [key, facts] : kept) {
    const auto& [severity, kind, vm] = key;
    if (report.findings.size() < kMostFindings)
      report.findings.push_back({kind, severity, {vm}, std::move(facts)});
  }
}

void read_marks(const Part& part, u64 end, Report& report) {
  part.for_each(
      "SELECT time_ns, text FROM marks WHERE interval = ?",
      [&](const KeptInterval& /*interval*/, const Result& row) {
        const u64 time = part.since_start(row[0]);
        if (report.mark_count++ > kMostMarks) return;
        if (!report.marks.empty())
          report.marks.back().duration = time - std::min(time, report.marks.back().time);
        report.marks.push_back({std::string(row.text(1)), time, end - std::min(end, time)});
      });
}

Report report_of(Part& part, const Calendar& held, Span expected) {
  Report report;
  Span covered{kNever, 0};
  TraceSummary& trace = report.trace;
  trace = {.name = part.path,
           .format = "history",
           .arch = "",
           .kernel = "",
           .clock = "",
           .duration = 0,
           .losses = {},
           .calendar = held,
           .path = part.path};
  choose_intervals(part);
  bool is_merged = false;
  for (const KeptInterval& interval : part.intervals) {
    if (!interval.counts) continue;
    covered = {std::min(covered.start, interval.time.start),
               std::max(covered.end, interval.time.end)};
    *trace.duration += interval.watched;
    trace.losses.lost_events += interval.losses.lost_events;
    trace.losses.gaps += interval.losses.gaps;
    is_merged = is_merged || interval.id >= kIdsOfAGrain;
  }
  std::tie(trace.calendar->from, trace.calendar->until) = std::tie(covered.start, covered.end);
  trace.is_part = covered.start > held.from || covered.end < held.until;
  part.database.query("SELECT name, arch, kernel FROM host", {}, [&trace](const Result& row) {
    std::tie(trace.host.name, trace.arch, trace.kernel) =
        std::tuple(row.text(0), row.text(1), row.text(2));
  });
  for (const Condition& condition : part.where) report.where.push_back(condition.text);
  if (part.query.over_time) lay_out_columns(part, covered);

  Accounts accounts = read_accounts(part, report);
  read_moments(part, accounts);
  // `why` shows no exits, but on its page.
  if (!part.query.reads_everything || part.query.over_time) read_exits(part, accounts, report);
  read_findings(part, accounts, report);
  read_marks(part, part.since_start(covered.end), report);
  for (auto& [vm, account] : accounts) report.accounts.push_back(std::move(account));

  if (trace.losses.gaps > 0) {
    report.warnings.push_back(
        {"lost_events",
         fmt::format("the collector lost {} in {}. Counts are too low, and culprits may be missing",
                     count_of(trace.losses.lost_events, "event"),
                     count_of(trace.losses.gaps, "gap"))});
  }
  warn_of_holes(part, expected, held, report);
  if (is_merged && (covered.end - covered.start) / 11 > (part.asked.end - part.asked.start) / 10) {
    report.warnings.push_back(
        {"merged",
         fmt::format("the history has merged the intervals of that time, so the sums are of "
                     "{} from {} on. Episodes and stalls have kept their times",
                     format_duration(covered.end - covered.start),
                     format_moment(held.at(covered.start)))});
  }
  if (accounts.empty() && !part.where.empty())
    report.warnings.push_back(
        {"no_match", fmt::format("no VM of that time matches {}", join(report.where, " and "))});
  return report;
}

}  // namespace

void refuse(std::string_view question) {
  fail_usage("a history cannot {}. It keeps {}. For more, ask one of its recordings", question,
             kWhatAHistoryKeeps);
}

template <typename Read>
auto History::reading(Read read) {
  try {
    return read();
  } catch (const Error& error) {
    if (error.status() != ExitStatus::could_not_run) throw;
    fail("cannot read {}: {}{}", file_->name(),
         database_ && database_->is_damaged() ? "it is damaged: " : "", error.what());
  }
}

History::History(std::shared_ptr<const File> file) : file_(std::move(file)) {
  reading([this] {
    open();
    database_->execute("BEGIN");
    if (!database_->has_known_tables()) fail("it is empty. kvmscope top --history fills it");
    read_calendar();
  });
}

// SQLite needs the file's name to find its log. A file that has come from a pipe or an archive has
// neither, and a copy that lacks its log must not get a new one.
void History::open() {
  constexpr size_t kJournalMode = 18;
  constexpr u8 kWithLog = 2;
  std::error_code ignored;
  const std::string path = std::filesystem::canonical(file_->name(), ignored);
  const Buffer head = file_->read_at(0, 100);
  if (head.size() < 100) fail("it is cut off");
  if (file_->is_at(path) &&
      (head[kJournalMode] != kWithLog || access((path + "-wal").c_str(), F_OK) == 0)) {
    database_.emplace(path, Database::Access::read);
    return;
  }
  const size_t size = file_->size();
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE,
                     file_->descriptor(), 0);
  if (start == MAP_FAILED) throw Error(errno_text());
  mapping_.reset(start, [size](void* mapped) { munmap(mapped, size); });
  const std::span content(static_cast<u8*>(start), size);
  content[kJournalMode] = content[kJournalMode + 1] = 1;
  database_.emplace(content);
}

void History::read_calendar() {
  constexpr u64 kLatest = u64{1} << 63;
  database_->query("SELECT start_ns, end_ns, zone_s FROM intervals ORDER BY start_ns", {},
                   [this](const Result& row) {
                     const auto zone = static_cast<i64>(row[2]);
                     if (row[1] < row[0] || row[1] >= kLatest || zone < -86400 || zone > 86400)
                       fail("it is damaged: an interval has impossible times");
                     if (held_.clock.empty()) held_.start = held_.from = row[0];
                     if (held_.clock.empty() || held_.clock.back().zone != zone)
                       held_.clock.push_back({row[0], 0, zone});
                     held_.until = std::max(held_.until, row[1]);
                   });
  if (held_.clock.empty()) fail("it has no interval yet");
}

void History::drive_reports(const PipelineOptions& options, std::optional<u64> since,
                            const Query& query,
                            const std::function<void(const Report& report)>& deliver) {
  check_query(options, query);
  const u64 now = wall_clock_now();
  Span asked{0, kNever};
  if (since) asked.start = now - std::min(now, *since);
  if (options.window) asked = options.window->in_history(held_);
  const Span expected{asked.start != 0 ? asked.start : held_.from, since ? now
                                                                   : asked.end == kNever
                                                                       ? held_.until
                                                                       : std::min(asked.end, now)};
  asked.end = std::min(asked.end, kNever / 2);
  Part whole{*database_, query, options.where, file_->name(), held_.start, asked};
  reading([&] {
    database_->query(
        "SELECT id, start_ns, end_ns, watched_ns, lost_events, gaps FROM intervals "
        "WHERE end_ns > ? AND start_ns < ? ORDER BY start_ns",
        {asked.start, asked.end}, [&whole](const Result& row) {
          whole.intervals.push_back({row[0], {row[1], row[2]}, row[3], {row[4], row[5]}});
        });
  });
  if (whole.intervals.empty()) {
    fail("{} has nothing of that time. It begins at {}, and ends at {}", file_->name(),
         format_moment(held_.at(held_.from)), format_moment(held_.at(held_.until)));
  }
  if (query.interval == 0)
    return deliver(reading([&] { return report_of(whole, held_, expected); }));
  // A kept interval is never cut, and goes to the report in which its middle lies.
  choose_intervals(whole);
  std::erase_if(whole.intervals, [](const KeptInterval& interval) { return !interval.counts; });
  const auto place = [&,
                      origin = whole.intervals.front().time.start](const KeptInterval& interval) {
    return (std::midpoint(interval.time.start, interval.time.end) - origin) / query.interval;
  };
  for (auto next = whole.intervals.begin(); next != whole.intervals.end();) {
    Part part{*database_, query, options.where, whole.path, held_.start, next->time};
    for (const u64 own = place(*next); next != whole.intervals.end() && place(*next) == own;
         ++next) {
      part.asked.end = std::max(part.asked.end, next->time.end);
      part.intervals.push_back(*next);
    }
    Report report = reading([&] { return report_of(part, held_, part.asked); });
    report.interval = {part.since_start(part.asked.start), part.since_start(part.asked.end)};
    deliver(report);
  }
}

}  // namespace kvmscope::history
