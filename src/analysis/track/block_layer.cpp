#include "analysis/track/block_layer.hpp"

#include "base/majority.hpp"

namespace kvmscope {
namespace {

// No host has so many requests under way. A trace that lacks their ends does.
constexpr size_t kMostOpenRequests = 1 << 15;
constexpr size_t kMostDevices = 1 << 14;
constexpr size_t kMostServed = 256;

// A flush takes the place of one sector, so that it has a range too.
u64 end_of(u64 sector, u32 sectors) { return saturating_add(sector, std::max(sectors, 1U)); }

}  // namespace

// The first part that reaches this sector, or lies after it.
BlockLayer::Parts::iterator BlockLayer::first_from(Parts& parts, u64 sector) {
  auto part = parts.lower_bound(sector);
  while (part != parts.begin() &&
         end_of(std::prev(part)->first, std::prev(part)->second.sectors) > sector)
    --part;
  return part;
}

// The part that has just been passed down to this sector, or the end.
BlockLayer::Parts::iterator BlockLayer::awaiting_queue(Parts& parts, u64 sector) {
  const auto [first, last] = parts.equal_range(sector);
  return first != last && std::prev(last)->second.awaits_queue ? std::prev(last) : parts.end();
}

DiskRequest* BlockLayer::queue(const Event& event, const Sender& sender) {
  if (open_.size() - free_.size() >= kMostOpenRequests || devices_.size() > kMostDevices) forget();
  const Event::Block& step = event.block;
  Parts& parts = device(step.device).parts;
  if (const auto part = awaiting_queue(parts, step.sector); part != parts.end()) {
    part->second.awaits_queue = false;
    DiskRequest& request = open_[part->second.request].request;
    if (sender.party == Sender::kWorkers)
      request.released_at = std::max(request.released_at, event.time);
    return nullptr;
  }
  if (free_.empty()) {
    free_.push_back(static_cast<u32>(open_.size()));
    open_.emplace_back();
  }
  const u32 number = free_.back();
  free_.pop_back();
  open_[number] = {{sender, step.device, step.device, event.time, event.time}, step.sectors, 1};
  parts.emplace(step.sector, Part{number, step.sectors, step.sectors});
  return &open_[number].request;
}

void BlockLayer::remap(const Event::Block& step) {
  Parts& lower = device(step.device).parts;
  // Every other event names the whole disk, but the step out of a partition names the partition.
  if (const auto part = awaiting_queue(lower, step.old_sector);
      part != lower.end() && !devices_.contains(step.old_device)) {
    lower.emplace(step.sector, part->second);
    lower.erase(part);
    return;
  }
  const auto upper = devices_.find(step.old_device);
  if (upper == devices_.end()) return;
  Parts& parts = upper->second.parts;
  // Where two have the same sector, this is the one that was just queued.
  auto part = parts.upper_bound(step.old_sector);
  if (part == parts.begin() || end_of((--part)->first, part->second.sectors) <= step.old_sector ||
      (step.sectors == 0) != (part->second.sectors == 0))
    return;
  Open& open = open_[part->second.request];
  open.request.device = step.device;
  ++open.parts;
  lower.emplace(step.sector, Part{part->second.request, step.sectors, step.sectors, true});
  part->second.left -= std::min(part->second.left, step.sectors);
  // Not every stacked device logs the end of what it has passed down.
  if (part->second.left == 0 && !upper->second.completes_on_top) {
    --open.parts;
    parts.erase(part);
  }
}

void BlockLayer::issue(const Event::Block& step, u64 time) {
  Device& on = device(step.device);
  const u32 before = on.all_issued;
  u64 from = 0;
  for (auto entry = first_from(on.parts, step.sector);
       entry != on.parts.end() && entry->first < end_of(step.sector, step.sectors); ++entry) {
    Part& part = entry->second;
    // Two parts with the same sectors are never merged, but one flush serves all that wait.
    if (part.is_issued || part.awaits_queue || entry->first < from ||
        (step.sectors == 0) != (part.sectors == 0))
      continue;
    from = entry->first + part.sectors;
    part.is_issued = true;
    DiskRequest& request = open_[part.request].request;
    u32& own = on.issued[request.sender.party];
    if (request.issued_at == kNever) {
      request.issued_at = time;
      request.crowd.in_device = {std::min(own, before), before - std::min(own, before)};
    }
    ++own;
    ++on.all_issued;
  }
  on.last_issue = time;
}

BlockLayer::Parts::iterator BlockLayer::end_part(Device& on, Parts::iterator part, u64 time) {
  const u32 number = part->second.request;
  Open& open = open_[number];
  DiskRequest& request = open.request;
  if (part->second.is_issued) {
    --on.issued[request.sender.party];
    const auto [own, others] = request.crowd.in_device;
    if (--on.all_issued + own + others == 0 && on.last_issue == request.issued_at &&
        open.sectors > 0) {
      const u64 alone = time - std::min(time, request.issued_at);
      on.time_alone = on.time_alone == 0 ? alone : (3 * on.time_alone + alone) / 4;
    }
  }
  on.newest_served = std::max(on.newest_served, request.queued_at);
  if (on.served.size() < kMostServed) on.served.emplace_back();
  on.served[on.served_count++ % kMostServed] = {time, part->second.sectors, request.sender};
  if (--open.parts == 0) {
    free_.push_back(number);
    request.completed_at = std::max(time, request.released_at);
    // One that a device refused, because its queue was full, is sent again.
    const bool was_refused = request.issued_at == kNever && device(request.device).last_issue != 0;
    request.issued_at = std::clamp(request.issued_at != kNever ? request.issued_at : 0,
                                   request.released_at, request.completed_at);
    if (request.sender.party != 0 && !was_refused) measure_crowd(ended_.emplace_back(request));
  }
  return on.parts.erase(part);
}

void BlockLayer::complete(const Event::Block& step, u64 time) {
  Device& on = device(step.device);
  const bool is_on_top = step.step == Event::Block::Step::completed_on_top;
  on.completes_on_top = on.completes_on_top || is_on_top;
  const u64 end = end_of(step.sector, step.sectors);
  u64 from = 0;
  for (auto entry = first_from(on.parts, step.sector);
       entry != on.parts.end() && entry->first < end;) {
    Part& part = entry->second;
    if ((!part.is_issued && !is_on_top) || entry->first < from ||
        (step.sectors == 0) != (part.sectors == 0)) {
      ++entry;
      continue;
    }
    from = entry->first + part.sectors;
    const u64 done = std::min(end, from) - std::max(step.sector, entry->first);
    part.left -= static_cast<u32>(std::min<u64>(part.left, done));
    entry = part.left == 0 || is_on_top ? end_part(on, entry, time) : std::next(entry);
    if (is_on_top) return;
  }
}

std::span<const DiskRequest> BlockLayer::advance(const Event& event) {
  using enum Event::Block::Step;
  ended_.clear();
  if (devices_.size() > kMostDevices || open_.size() - free_.size() >= kMostOpenRequests) forget();
  if (event.block.step == remapped) {
    remap(event.block);
  } else if (event.block.step == issued) {
    issue(event.block, event.time);
  } else {
    complete(event.block, event.time);
  }
  return ended_;
}

// The largest of the others is found by a majority vote.
void BlockLayer::measure_crowd(DiskRequest& request) const {
  const Device& on = devices_.at(request.device);
  Crowd& crowd = request.crowd;
  crowd.time_alone = on.time_alone;
  u64 lead = 0;
  for (size_t back = 1; back <= on.served.size(); ++back) {
    const Served& served = on.served[(on.served_count - back) % kMostServed];
    if (served.time <= request.released_at) break;
    const bool is_own = served.sender.party == request.sender.party;
    if (served.time <= request.issued_at) {
      ++(is_own ? crowd.while_queued.own : crowd.while_queued.others);
    } else {
      crowd.sectors += served.sectors;
    }
    if (is_own) continue;
    const bool is_leader =
        served.sender.comm == crowd.largest.comm && served.sender.cgroup == crowd.largest.cgroup;
    if (takes_the_lead(lead, is_leader)) crowd.largest = served.sender;
  }
}

std::vector<DiskRequest> BlockLayer::open_of(u32 pid, u64 time) const {
  std::vector<DiskRequest> requests;
  for (const Open& open : open_) {
    if (open.parts == 0 || open.request.pid != pid || open.request.released_at >= time) continue;
    const Device& on = devices_.at(open.request.device);
    // Only the end of a request that was issued is sure to be logged.
    if (open.request.issued_at == kNever && on.newest_served > open.request.queued_at) continue;
    DiskRequest& request = requests.emplace_back(open.request);
    request.completed_at = time;
    request.issued_at =
        std::clamp(on.last_issue != 0 ? request.issued_at : 0, request.released_at, time);
    measure_crowd(request);
  }
  return requests;
}

void BlockLayer::forget() {
  devices_.clear();
  open_.clear();
  free_.clear();
}

}  // namespace kvmscope
