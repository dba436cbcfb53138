#include "history/recordings.hpp"

#include <sys/stat.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "base/time_of_day.hpp"
#include "host/monitor/subprocess.hpp"
#include "host/vms/processes.hpp"
#include "record/session/urgency.hpp"

namespace kvmscope::history {
namespace {

constexpr u64 kBudgetPeriod = 3600 * kSecond;
// Each recording of a VM is followed by a longer rest, so that no VM takes the whole budget.
// Trouble that one has explained is recorded again only after the longest.
constexpr u64 kShortestRest = kSecond;
constexpr u64 kLongestRest = 1200 * kSecond;
constexpr size_t kMostVmsAtOnce = 8;

constexpr const char* kAddRecording =
    "INSERT INTO recordings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";

struct KeptFile {
  u64 time;  // since 1970
  u64 size;
  std::string path;
};

// The newest first. The user's own files in that folder are left alone.
std::vector<KeptFile> recordings_in(const std::string& folder) {
  std::vector<KeptFile> files;
  for (const std::string& name : list_directory(folder)) {
    struct stat status {};
    const std::string path = fmt::format("{}/{}", folder, name);
    if (matches_name("2???????T??????.???Z.dat", name) && stat(path.c_str(), &status) == 0)
      files.push_back(
          {static_cast<u64>(status.st_mtime) * kSecond, static_cast<u64>(status.st_size), path});
  }
  std::ranges::sort(files, std::greater(), &KeptFile::path);
  return files;
}

std::string text_of(const nlohmann::json& value) {
  return value.is_string() ? value.get<std::string>() : "";
}

// From what `why --json` has said of one VM.
void add_verdict(const nlohmann::json& said, Fields lead, Span span, Entry& entry) {
  const nlohmann::json& verdict = said.at("verdict");
  const std::string standing = text_of(verdict.at("standing"));
  u64 rank = 0;
  const auto add = [&](const nlohmann::json& part, u64 lost) {
    const std::string problem = text_of(part.at("problem"));
    Fields row = lead;
    row.insert(row.end(), {rank++, span.start, span.end, standing,
                           problem.empty() && standing == "slow" ? "unexplained" : problem,
                           text_of(part.at("culprit")), lost, text_of(part.at("message")),
                           text_of(part.at("next_step"))});
    entry.changes.push_back({kAddRecording, std::move(row)});
  };
  const double share = verdict.at("lost").is_number() ? verdict.at("lost").get<double>() : 0;
  const bool only_stalled = said.at("episodes").empty() && share * 100 < threshold::kWaitPercent;
  add(verdict,
      only_stalled ? 0 : static_cast<u64>(share * static_cast<double>(span.end - span.start)));
  for (const nlohmann::json& problem : said.at("problems"))
    add(problem, problem.at("ns").get<u64>());
}

}  // namespace

TroubleRecorder::TroubleRecorder(const std::string& history, const RecordingBudget& budget,
                                 Keeper& keeper)
    : folder_(recordings_folder(history)), budget_(budget), keeper_(keeper) {
  // A service that keeps restarting must not get a new budget each time.
  const u64 now = wall_clock_now();
  for (const KeptFile& file : recordings_in(folder_)) {
    if (file.time <= now && file.time + kBudgetPeriod > now)
      counts_until_.push_front(monotonic_now() + kBudgetPeriod - (now - file.time));
  }
  thread_ = std::thread([this] { work(); });
}

TroubleRecorder::~TroubleRecorder() {
  {
    const std::lock_guard lock(mutex_);
    is_over_ = true;
  }
  news_.notify_one();
  thread_.join();
}

void TroubleRecorder::note(const Suspect& suspect, Standing standing, u64 period) {
  const u64 now = monotonic_now();
  std::erase_if(
      vms_, [now](const auto& entry) { return entry.second.troubled_until + kLongestRest < now; });
  Watched& watched = vms_[suspect.pid];
  if (now > watched.troubled_until || now > watched.recorded_at + kLongestRest)
    watched.is_explained = false;
  watched.troubled_until = std::max(watched.troubled_until, now + period + 2 * threshold::kEpisode);
  const bool has_failed = standing <= Standing::stuck;
  const bool is_known = watched.is_explained && watched.problems.contains(suspect.problem);
  if ((is_known || now < watched.recorded_at + watched.rest) && (!has_failed || watched.has_failed))
    return;
  if (!watched.is_explained) watched.problems.clear();
  watched.problems.insert(suspect.problem);
  watched.vm = suspect.vm;
  watched.has_failed = has_failed;
  watched.is_wanted = true;
  news_.notify_one();
}

void TroubleRecorder::see(const std::vector<Suspect>& suspects) {
  const std::lock_guard lock(mutex_);
  for (const Suspect& suspect : suspects) note(suspect, Standing::slow, kSecond);
}

// An episode or a stall that is over would be in no recording.
void TroubleRecorder::see(const Report& report) {
  const std::lock_guard lock(mutex_);
  const u64 end = report.interval->end;
  for (const VmAccount& account : report.accounts) {
    const Verdict& verdict = account.verdict;
    const auto is_recent = [end](const BadMoment& moment) {
      return moment.start + moment.length + threshold::kEpisode >= end;
    };
    const bool goes_on =
        (verdict.basis == Verdict::Basis::total && account.episodes.empty()) ||
        std::ranges::any_of(account.episodes, is_recent) ||
        (verdict.basis == Verdict::Basis::stall && is_recent(account.stalls[verdict.subject]));
    if (account.pid &&
        (verdict.standing < Standing::slow || (verdict.standing == Standing::slow && goes_on)))
      note({account.vm, *account.pid, verdict.cause.problem}, verdict.standing,
           end - report.interval->start);
  }
}

// With the mutex held.
std::map<u32, std::string> TroubleRecorder::take_wanted() {
  const u64 now = monotonic_now();
  while (!counts_until_.empty() && counts_until_.front() <= now) counts_until_.pop_front();
  const u64 length = std::min(budget_.time, RecordingBudget::kLength);
  const bool has_time = (counts_until_.size() + 1) * length <= budget_.time;
  std::map<u32, std::string> wanted;
  for (auto& [pid, watched] : vms_) {
    if (wanted.size() == kMostVmsAtOnce) break;
    if (!std::exchange(watched.is_wanted, false) || !has_time || !process_start_time(pid)) continue;
    wanted[pid] = watched.vm;
    watched.recorded_at = now + kLongestRest;  // until it is over
  }
  if (!wanted.empty()) counts_until_.push_back(now + kBudgetPeriod);
  return wanted;
}

void TroubleRecorder::work() {
  become_ordinary();
  std::unique_lock lock(mutex_);
  while (!is_over_) {
    const std::map<u32, std::string> wanted = take_wanted();
    if (wanted.empty()) {
      news_.wait(lock);
      continue;
    }
    lock.unlock();
    const std::set<u32> explained = record_survivors(wanted);
    lock.lock();
    for (const auto& [pid, vm] : wanted) {
      Watched& watched = vms_[pid];
      watched.is_explained = explained.contains(pid);
      watched.recorded_at = monotonic_now();
      watched.rest = std::clamp(4 * watched.rest, kShortestRest, kLongestRest);
    }
  }
}

// A VM that is in trouble is likely to be ended, and `why` refuses a pid that has gone. That is no
// failure to report, and the other VMs still get their recording.
std::set<u32> TroubleRecorder::record_survivors(std::map<u32, std::string> vms) {
  while (!vms.empty()) {
    try {
      return record(vms);
    } catch (const std::exception& error) {
      if (std::erase_if(vms, [](const auto& vm) { return !process_start_time(vm.first); }) > 0)
        continue;
      keeper_.warn(fmt::format("cannot record a VM that is in trouble: {}", error.what()));
      break;
    }
  }
  return {};
}

// One may take a quarter of the space, and twice that while it is finished.
void TroubleRecorder::make_room() const {
  if (mkdir(folder_.c_str(), 0700) != 0 && errno != EEXIST)
    fail("cannot make {}: {}", folder_, errno_text());
  u64 size = 0;
  for (const KeptFile& file : recordings_in(folder_)) {
    if ((size += file.size) > budget_.size / 2) std::filesystem::remove(file.path);
  }
}

std::set<u32> TroubleRecorder::record(const std::map<u32, std::string>& vms) {
  constexpr u64 kPatience = 60 * kSecond;
  make_room();
  std::string name = format_date(wall_clock_now()) + ".dat";
  std::erase_if(name, [](char letter) { return letter == '-' || letter == ':'; });
  std::vector<std::string> pids;
  pids.reserve(vms.size());
  for (const auto& [pid, vm] : vms) pids.push_back(std::to_string(pid));
  Subprocess why(
      "/proc/self/exe",
      {"kvmscope", "why", "-p", join(pids, ","), "--json", "--jobs", "1", "--for",
       fmt::format("{}ns", std::min(budget_.time, RecordingBudget::kLength)), "--max-size",
       std::to_string(budget_.size / 4), "--save=" + folder_ + "/" + name});
  const std::string printed = why.answer({kPatience, -1}, "kvmscope why");
  const size_t start = std::min(printed.find(R"({"schema")"), printed.size());
  const auto answer =
      nlohmann::json::parse(printed.substr(start, printed.find('\n', start) - start));
  const nlohmann::json& trace = answer.at("trace");
  const u64 began = parse_moment(text_of(trace.at("start_time"))).value().nearest_to({});
  const Span span{began, began + trace.at("duration_ns").get<u64>()};
  Entry entry;
  std::set<u32> explained;
  for (const nlohmann::json& said : answer.at("vms")) {
    const auto vm = said.at("pid").is_number() ? vms.find(said.at("pid").get<u32>()) : vms.end();
    if (vm == vms.end()) continue;
    add_verdict(said, {vm->second, name}, span, entry);
    const std::string standing = text_of(said.at("verdict").at("standing"));
    if (standing != name_of(Standing::healthy) && standing != name_of(Standing::unknown))
      explained.insert(vm->first);
  }
  keeper_.add(std::move(entry));
  return explained;
}

}  // namespace kvmscope::history
