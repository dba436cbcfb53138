#include "analysis/account/vcpu_account.hpp"

namespace kvmscope {
namespace {

constexpr u32 kMostDetails = 1000;

// As a table fills up, a new line keeps less and less. Its culprit is the last to go.
Line coarsened(Line line, u32 lines) {
  for (Culprit* who : {&line.culprit, &line.holder}) {
    const bool is_thread = who->cause == WaitCause::task || who->cause == WaitCause::waker;
    who->cpu = kNoCpu;
    if (is_thread && who->comm[0] != 0) who->id = 0;
    if (is_thread && lines >= 4000) *who = {.cause = who->cause, .cgroup = who->cgroup};
    if (lines >= 5000) *who = {who->cause == WaitCause::vm ? WaitCause::task : who->cause};
  }
  line.held_thread = 0;
  if (lines < 1000) return line;
  line.held_comm = {};
  line.stack = line.held_stack = line.detail = 0;
  line.detail_kind = Detail::none;
  if (lines >= 4000) line.subject = 0;
  if (lines >= 5000) line.reason = Line::kNoReason;
  return line;
}

template <typename Key>
Key key_of(const FlatIndex& index, u32 number) {
  std::array<u64, sizeof(Key) / sizeof(u64)> words{};
  std::ranges::copy(index.key(number), words.begin());
  return std::bit_cast<Key>(words);
}

}  // namespace

// A full table drops the detail of a new key, and then its reason.
u32 VcpuAccount::make_room(WorkKey key) {
  if (work_.size() >= kMostDetails) {
    key.detail = 0;
    if (key.detail_kind != Detail::page) key.detail_kind = Detail::none;
  }
  if (work_.size() >= 2 * kMostDetails) key.reason = ~u32{0};
  const auto words = key.packed();
  if (const u32 number = work_.find(words.data()); number != FlatIndex::kAbsent) return number;
  work_times_.push_back(0);
  return work_.add(words.data());
}

u32 VcpuAccount::make_room(const Line& line) {
  constexpr u32 kMostWholeLines = 250;
  auto key = std::bit_cast<LineKey>(line);
  // A line that has found its place at one coarseness keeps it.
  for (const u32 lines : {kMostWholeLines, 1000U, 4000U, 5000U}) {
    if (lines_.size() < lines) break;
    key = std::bit_cast<LineKey>(coarsened(line, lines));
    if (const u32 number = lines_.find(key); number != FlatIndex::kAbsent) return number;
  }
  line_times_.push_back(0);
  return lines_.add(key.data());
}

[[gnu::noinline]] u32 VcpuAccount::number_of(const Line& line) {
  const u32 number = lines_.find(std::bit_cast<LineKey>(line));
  return number != FlatIndex::kAbsent ? number : make_room(line);
}

u32 VcpuAccount::add(const Line& line, u64 time) {
  const u64 telling = static_cast<u64>(line.state) + (static_cast<u64>(line.culprit.cause) << 8) +
                      (u64{line.culprit.cpu} << 16) +
                      (u64{line.culprit.id + line.holder.id} << 32) +
                      (static_cast<u64>(line.held_state) << 4) + (line.detail << 12);
  u32& number = recent_lines_[telling * FlatIndex::kMixer >> 58];
  if (number >= lines_.size() || std::memcmp(lines_.key(number).data(), &line, sizeof line) != 0)
    number = number_of(line);
  line_times_[number] += time;
  return number;
}

void VcpuAccount::add(Span time, const Line& line, u64 exit_time, const Path& path) {
  const u32 number = add(line, time.end - time.start);
  if (line.problem == Problem::none) return;
  stalls_.add(time, line, exit_time, path);
  if (over_time_) over_time_->add(time, line.problem);
  if (!line.is_work) add_to_episodes(time, number);
}

void VcpuAccount::add_to_episodes(Span time, u32 line) {
  if (!episodes_) episodes_ = std::make_unique<EpisodeWatch>();
  episodes_->add(time, line);
}

void VcpuAccount::add_scattered(const Line& line, u64 time, Span span) {
  const u32 number = add(line, time);
  if (line.problem == Problem::none) return;
  const u64 pieces = time / threshold::kListedStall + 1;
  const u64 step = (span.end - span.start) / pieces;
  for (u64 piece = pieces; piece-- > 0;) {
    const u64 end = span.end - piece * step;
    add_to_episodes({end - time / pieces, end}, number);
  }
}

VcpuLosses VcpuAccount::take() {
  VcpuLosses losses{vcpu, {}, std::exchange(longest_runqueue_, 0), stalls_.take()};
  losses.wakeups = std::exchange(wakeups_, 0);
  losses.timer_wakeups = std::exchange(timer_wakeups_, 0);
  losses.profile = std::exchange(profile, GuestProfile());
  losses.over_time = std::move(over_time_);
  if (episodes_) losses.episodes = std::exchange(episodes_, nullptr)->take();
  for (u32 number = 0; number < lines_.size(); ++number)
    losses.lines.emplace_back(key_of<Line>(lines_, number), line_times_[number]);
  for (u32 number = 0; number < work_.size(); ++number) {
    const auto key = key_of<WorkKey>(work_, number);
    const Line line{
        .state = key.state,
        .problem = key.problem,
        .is_work = true,
        .detail_kind = key.detail_kind,
        .reason = key.reason != ~u32{0} ? Reason{key.table, key.reason}.packed() : Line::kNoReason,
        .detail = key.detail};
    if (work_times_[number] > 0) losses.lines.emplace_back(line, work_times_[number]);
  }
  if (guest_ > 0) losses.lines.emplace_back(Line{State::guest}, std::exchange(guest_, 0));
  work_ = FlatIndex(2);
  lines_ = FlatIndex(std::tuple_size_v<LineKey>);
  work_times_.clear();
  line_times_.clear();
  return losses;
}

VcpuAccount& AccountBook::open(const VcpuThread& vcpu) {
  if (vcpu.index >= by_index_.size()) by_index_.resize(vcpu.index + 1);
  by_index_[vcpu.index] =
      &accounts_.try_emplace({vcpu.vm, vcpu.thread, vcpu.serial}, vcpu, shape_).first->second;
  return *by_index_[vcpu.index];
}

std::vector<VcpuLosses> AccountBook::take() {
  std::vector<VcpuLosses> all;
  by_index_.clear();
  for (auto entry = accounts_.begin(); entry != accounts_.end();) {
    VcpuLosses losses = entry->second.take();
    const bool is_kept = std::exchange(entry->second.is_listed, false) || !losses.lines.empty();
    entry = is_kept ? std::next(entry) : accounts_.erase(entry);
    if (is_kept) all.push_back(std::move(losses));
  }
  return all;
}

}  // namespace kvmscope
