#include "analysis/blame/disk.hpp"

namespace kvmscope {
namespace {

constexpr size_t kMostHeldBack = 256;
constexpr size_t kMostHolds = 1024;
constexpr u64 kSectorSize = 512;

// A device that works on many requests at once shows no queue, so a crowd in it looks like its own
// slowness. What it takes for a request alone tells them apart.
Problem problem_in_device(const DiskRequest& request) {
  const Crowd& crowd = request.crowd;
  const u64 time = request.completed_at - request.issued_at;
  const bool is_slow = time >= threshold::kSlowRequest;
  const bool is_faster_alone = crowd.time_alone != 0 && 2 * crowd.time_alone < time;
  if (crowd.in_device.others >= std::max(threshold::kCrowd, crowd.in_device.own) &&
      time >= threshold::kLongStep && (crowd.time_alone != 0 ? is_faster_alone : is_slow) &&
      crowd.largest.thread != 0)
    return Problem::disk_contention;
  const bool moves_much =
      u128{crowd.sectors} * kSectorSize * kSecond >= u128{threshold::kBusyDiskBytes} * time;
  const bool is_own_load =
      crowd.in_device.own >= threshold::kCrowd &&
      (moves_much || (is_faster_alone && crowd.time_alone < threshold::kSlowRequest));
  return is_slow && !is_own_load ? Problem::disk_slow : Problem::none;
}

Problem problem_in_queue(const DiskRequest& request, Problem in_device) {
  const auto [own, others] = request.crowd.while_queued;
  const u64 time = request.issued_at - request.released_at;
  if (time >= threshold::kLongStep && others > own) return Problem::disk_contention;
  return own + others == 0 && time >= threshold::kSlowRequest ? Problem::disk_slow : in_device;
}

// A thread that is blocked for long is taken to wait for a slow disk, until a request tells more.
bool may_be_for_a_disk(const Line& line) {
  return line.problem == Problem::disk_slow ||
         (line.problem == Problem::vmm_wait && line.state == State::sleeping) ||
         (line.problem == Problem::none && line.state == State::halted);
}

}  // namespace

std::array<DiskStage, 3> stages_of(const DiskRequest& request) {
  const bool was_held = request.held.end - request.held.start >= threshold::kLongStep;
  const Problem in_device = problem_in_device(request);
  return {{{was_held ? request.held : Span{},
            request.limit ? Problem::disk_limit : Problem::vmm_throttle,
            request.limit ? *request.limit + 1 : request.disk},
           {{request.released_at, request.issued_at},
            problem_in_queue(request, in_device),
            request.device},
           {{request.issued_at, request.completed_at}, in_device, request.device}}};
}

void DiskBlame::add_holds(const DiskRequest& request, std::vector<Hold>& holds) const {
  const u64 length = request.completed_at - request.queued_at;
  const u64 held = request.held.end - request.held.start;
  if (request.vcpu == 0 || std::max(length, held) < threshold::kLongStep) return;
  const auto add = [&](Span time, Problem problem, u32 subject) {
    if (time.end <= time.start || (problem == Problem::none && length < threshold::kSlowRequest))
      return;
    const Sender& ahead = request.crowd.largest;
    const Hold hold{time, request.vcpu, problem, subject,
                    problem == Problem::disk_contention
                        ? tasks_.culprit_for(ahead.thread, ahead.cgroup, ahead.comm)
                        : Culprit{}};
    // Those of a deep queue overlap, and are kept as one.
    for (Hold& earlier : std::span(holds).last(std::min<size_t>(holds.size(), 4))) {
      if (std::tie(earlier.vcpu, earlier.problem, earlier.subject, earlier.culprit) !=
              std::tie(hold.vcpu, problem, subject, hold.culprit) ||
          earlier.time.end < time.start || time.end < earlier.time.start)
        continue;
      earlier.time = {std::min(earlier.time.start, time.start),
                      std::max(earlier.time.end, time.end)};
      return;
    }
    holds.push_back(hold);
  };
  for (const auto& [time, problem, subject] : stages_of(request)) add(time, problem, subject);
}

void DiskBlame::add(const DiskRequest& request) {
  std::vector<Hold>& holds = holds_[request.pid];
  if (holds.size() >= kMostHolds) holds.erase(holds.begin(), holds.begin() + kMostHolds / 2);
  add_holds(request, holds);
  if (request.held.end - request.held.start >= threshold::kLongStep)
    limited_at_[request.vcpu] = request.held.end;
}

void DiskBlame::pass_on(VcpuAccount& account, const VcpuAccount::Entry& entry) const {
  if (!may_be_for_a_disk(entry.line)) return account.add(entry);
  const auto overlaps = [&entry](const Hold& hold) {
    return hold.time.start < entry.time.end && entry.time.start < hold.time.end;
  };
  VcpuAccount::Entry rest = entry;
  if (entry.line.problem == Problem::disk_slow && std::ranges::any_of(relevant_, overlaps))
    rest.line.problem = entry.line.state == State::halted ? Problem::none : Problem::vmm_wait;
  for (const Hold& hold : relevant_) {
    const Span both = hold.time.within({rest.time.start, entry.time.end});
    if (hold.problem == Problem::none || both.is_empty()) continue;
    rest.time.end = both.start;
    if (rest.time.end > rest.time.start) account.add(rest);
    rest.time = {both.end, entry.time.end};
    VcpuAccount::Entry lost{both, entry.line, entry.exit_time, entry.path};
    if (entry.line.state == State::halted && entry.line.held_state == State::unknown)
      lost.line.culprit = {WaitCause::disk};
    lost.line.problem = hold.problem;
    lost.line.subject = hold.subject;
    lost.line.holder = hold.culprit;
    account.add(lost);
  }
  if (rest.time.end > rest.time.start) account.add(rest);
}

void DiskBlame::release(VcpuAccount& account, size_t count) {
  std::vector<VcpuAccount::Entry>& entries = account.held_back;
  if (count == 0) return;
  const u32 pid = account.vcpu.pid;
  const Span time{entries.front().time.start, entries[count - 1].time.end};
  relevant_.clear();
  for (const DiskRequest& request : requests_.open_of(pid, entries.back().time.end))
    add_holds(request, relevant_);
  if (const auto found = holds_.find(pid); found != holds_.end()) {
    // They are nearly in the order of their ends, and most VMs have none that is recent.
    const std::vector<Hold>& holds = found->second;
    for (auto hold = holds.rbegin(); hold != holds.rend() && hold->time.end + kSecond > time.start;
         ++hold) {
      if (hold->time.end > time.start && hold->time.start < time.end) relevant_.push_back(*hold);
    }
  }
  // A limit holds a whole queue back, and with it each vCPU that keeps sending requests.
  const auto limited = limited_at_.find(account.vcpu.thread);
  std::erase_if(relevant_, [&](const Hold& hold) {
    const bool is_limit =
        hold.problem == Problem::disk_limit || hold.problem == Problem::vmm_throttle;
    return hold.vcpu != account.vcpu.thread &&
           !(is_limit && limited != limited_at_.end() &&
             hold.time.start < limited->second + threshold::kEpisode);
  });
  std::ranges::sort(relevant_, {}, [](const Hold& hold) {
    return std::tuple(hold.time.start, hold.time.end, hold.problem);
  });
  for (const VcpuAccount::Entry& entry : std::span(entries).first(count)) pass_on(account, entry);
  entries.erase(entries.begin(), entries.begin() + static_cast<std::ptrdiff_t>(count));
}

// An account takes its losses in time order, so all that follows an entry waits with it.
void DiskBlame::add(VcpuAccount& account, const VcpuAccount::Entry& entry) {
  if (!may_be_for_a_disk(entry.line) &&
      (account.held_back.empty() || entry.line.problem == Problem::none))
    return account.add(entry);
  account.held_back.push_back(entry);
  if (!requests_.awaits_any(account.vcpu.pid)) return release(account, account.held_back.size());
  if (account.held_back.size() >= kMostHeldBack) release(account, kMostHeldBack / 2);
}

void DiskBlame::release(AccountBook& book) {
  book.for_each([this](VcpuAccount& account) { release(account, account.held_back.size()); });
  holds_.clear();
  limited_at_.clear();
}

}  // namespace kvmscope
