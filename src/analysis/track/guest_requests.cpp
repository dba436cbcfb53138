#include "analysis/track/guest_requests.hpp"

#include "base/text.hpp"

namespace kvmscope {
namespace {

// From the end of a request to the wake-up of the thread that waits for it.
constexpr u64 kLongestCompletion = kMillisecond;
constexpr size_t kMostAwaitingAnInterrupt = 1024;
constexpr size_t kMostInRings = 1024;
constexpr size_t kMostHandOvers = 4;
constexpr int kMostTrust = 16;

std::optional<u32> limit_on(u32 device, const VmSetup& setup) {
  const auto limit = std::ranges::find(setup.disk_limits, device, &DiskLimit::device);
  if (limit == setup.disk_limits.end()) return std::nullopt;
  return static_cast<u32>(limit - setup.disk_limits.begin());
}

}  // namespace

GuestRequests::Origin GuestRequests::origin_of(const Thread& thread, u64 time,
                                               bool passes_blocks) const {
  const Thread* worker = &thread;
  u64 unblocked_at = 0;
  for (size_t hand_overs = 0; hand_overs < kMostHandOvers; ++hand_overs) {
    const Stretch* sleep = nullptr;
    for (size_t index = worker->index_at(time) + 1; sleep == nullptr && index-- > 0;) {
      const Stretch& stretch = worker->history[index];
      if (!stretch.is_asleep() || stretch.end > time) continue;
      if (stretch.state == State::sleeping || !passes_blocks) sleep = &stretch;
      if (stretch.state == State::blocked && passes_blocks)
        unblocked_at = std::max(unblocked_at, stretch.end);
    }
    if (sleep == nullptr) return {};
    const Origin origin{std::max(sleep->end, unblocked_at), sleep->ended_by, 0, sleep->start};
    worker = sleep->ended_by == WaitCause::waker ? timelines_.find(sleep->waker) : nullptr;
    if (worker == nullptr || (worker->pid != thread.pid && !worker->is_named("kworker/")))
      return origin;
    if (worker->is_vcpu) return {origin.time, origin.cause, worker->id, origin.idle_since};
    time = sleep->end;
  }
  return {time, WaitCause::waker};
}

// A kernel worker that is bound to no CPU has a name such as kworker/u8:2, and writes dirty pages.
Sender GuestRequests::sender_of(u32 id) const {
  const Thread* thread = timelines_.find(id);
  if (thread == nullptr) return {id};
  const bool is_bound_worker = thread->is_named("kworker/") && !thread->is_named("kworker/u");
  return {id, is_bound_worker ? Sender::kWorkers : thread->pid, thread->cgroup, thread->comm};
}

void GuestRequests::begin(DiskRequest& request, Vm& vm) const {
  const Thread& thread = *timelines_.find(request.sender.thread);
  request.pid = thread.pid;
  if (thread.is_vcpu) {
    request.vcpu = thread.id;
    return;
  }
  const Origin origin = origin_of(thread, request.queued_at, true);
  // A turn that also finds another request ended may have sent this one in sequel to that.
  if (origin.vcpu != 0 && (origin.idle_since >= vm.completed_at ||
                           (origin.time >= vm.completed_at && vm.completed.empty()))) {
    request.vcpu = origin.vcpu;
    request.kicked_at = origin.time;
    if (origin.time == vm.latest.time) vm.disk_doorbell = vm.latest.doorbell;
  }
  if (origin.cause == WaitCause::timer && vm.unserved.time < origin.time) {
    request.kicked_at = vm.unserved.time;
    request.held = {vm.unserved.time, origin.time};
  }
}

void GuestRequests::on_block(const Event& event) {
  if (event.block.step != Event::Block::Step::queued) {
    for (const DiskRequest& request : blocks_.advance(event)) complete(request);
    return;
  }
  DiskRequest* request = blocks_.queue(event, sender_of(event.thread));
  const Thread* thread = timelines_.find(event.thread);
  if (request == nullptr || thread == nullptr || thread->pid == 0) return;
  // What a thread sends while it reclaims memory, or a vCPU from inside KVM, is for swap.
  const Vcpu* vcpu = vcpus_.find(event.thread);
  if (thread->housekeeping != Housekeeping::none || (vcpu != nullptr && !vcpu->clock.is_in_vmm()))
    return;
  Vm& vm = vms_[thread->pid];
  begin(*request, vm);
  vm.unserved = {};
  ++vm.under_way;
  if (!vm.rings.empty() && vm.rings.back().second.sender.thread == event.thread &&
      vm.rings.back().second.queued_at >= thread->now().start)
    vm.rings.pop_back();
}

// These matter only where no block event would follow.
void GuestRequests::on_ring(const Event& event) {
  const Thread* thread = timelines_.find(event.thread);
  if (thread == nullptr || setup_.of(thread->pid).hidden_mounts.empty()) return;
  Vm& vm = vms_[thread->pid];
  const auto open =
      std::ranges::find(vm.rings, event.block.sector, &std::pair<u64, DiskRequest>::first);
  if (open != vm.rings.end()) {
    open->second.completed_at = std::max(event.time, open->second.queued_at);
    if (event.block.step != Event::Block::Step::queued) add_completed(vm, open->second);
    vm.rings.erase(open);
  }
  if (event.block.step != Event::Block::Step::queued || vm.rings.size() == kMostInRings) return;
  DiskRequest request{sender_of(event.thread), 0, 0, event.time, event.time, event.time};
  begin(request, vm);
  vm.rings.emplace_back(event.block.sector, request);
}

// On such a mount, a thread that does its own I/O shows a request only by blocking.
void GuestRequests::add_blocked(const Thread& thread, const Stretch& blocked) {
  if (thread.is_vcpu || setup_.of(thread.pid).hidden_mounts.empty()) return;
  Vm& vm = vms_[thread.pid];
  if (!vm.rings.empty() || vm.completed_at + kLongestCompletion >= blocked.end) return;
  DiskRequest request{sender_of(thread.id), 0,          0, blocked.start, blocked.start,
                      blocked.start,        blocked.end};
  begin(request, vm);
  add_completed(vm, request);
}

void GuestRequests::complete(DiskRequest request) {
  if (request.sender.party == Sender::kWorkers) return offer_to_limited_vms(request);
  const auto found = vms_.find(request.pid);
  if (found == vms_.end()) return;
  Vm& vm = found->second;
  vm.under_way -= std::min(vm.under_way, 1U);
  if (const auto limit = limit_on(request.device, setup_.of(request.pid));
      limit && request.released_at > request.queued_at) {
    request.held = {request.queued_at, request.released_at};
    request.limit = limit;
  } else {
    request.released_at = request.queued_at;
  }
  if (request.vcpu == request.sender.thread) return close(request);
  add_completed(vm, request);
}

// The kernel logs a request only once io.max has let it go, and then in a worker. It belongs to
// the VM that it wakes.
void GuestRequests::offer_to_limited_vms(const DiskRequest& request) {
  for (auto& [pid, vm] : vms_) {
    DiskRequest offer = request;
    offer.pid = pid;
    offer.limit = limit_on(request.disk, setup_.of(pid));
    if (offer.limit) add_completed(vm, offer);
  }
}

void GuestRequests::add_completed(Vm& vm, const DiskRequest& request) {
  if (vm.completed.size() == kMostAwaitingAnInterrupt) {
    for (const DiskRequest& earlier : vm.completed) close(earlier);
    vm.completed.clear();
  }
  vm.completed.push_back(request);
  if (request.disk != 0) vm.completed_at = request.completed_at;
}

// Without an interrupt, nothing shows that a limit held it, or that a worker's request was the
// VM's.
void GuestRequests::close(const DiskRequest& request) {
  if (request.answered_at != kNever) return sink_->on_request(request);
  if (request.sender.party != request.pid || request.disk == 0) return;
  if (request.vcpu != 0) return sink_->on_request(request);
  DiskRequest own = request;
  own.kicked_at = kNever;
  if (!own.limit) own.held = {};
  sink_->on_request(own);
}

void GuestRequests::on_wake(const Event& event) {
  const Thread* woken = timelines_.find(event.wake.thread);
  if (woken == nullptr || woken->pid == 0) return;
  const Thread* waker = timelines_.find(event.thread);
  if (event.wake.context != Event::Wake::Context::thread ||
      (waker != nullptr && waker->pid != woken->pid))
    waker = nullptr;
  if (woken->is_vcpu) {
    if (waker != nullptr && vcpus_.find(woken->id)->exit.has_trait(trait::kHalt)) {
      if (const auto vm = vms_.find(woken->pid); vm != vms_.end())
        vm->second.last_woken = woken->id;
      on_interrupt(event);
    }
    return;
  }
  if (woken->now().state != State::runqueue || woken->now().start != event.time) return;
  const Stretch* sleep = woken->history.size() > 1 ? &woken->history.end()[-2] : nullptr;
  if (event.wake.is_first_half && sleep != nullptr && sleep->state == State::blocked)
    add_blocked(*woken, *sleep);
  const bool is_by_vcpu = waker != nullptr && waker->is_vcpu;
  const auto found = is_by_vcpu ? vms_.try_emplace(woken->pid).first : vms_.find(woken->pid);
  if (found == vms_.end()) return;
  Vm& vm = found->second;
  u32 served = 0;
  if (waker == nullptr) {
    served = awaiting_answer(vm, event.time);
  } else if (!is_by_vcpu) {
    served = vm.errands.vcpu_of(waker->id);
  } else if (const Exit& exit = vcpus_.find(waker->id)->exit;
             !exit.has_trait(trait::kAsync | trait::kHalt)) {
    served = waker->id;
    vm.latest = {event.time, served, exit.details.cause_value()};
    if (vm.unserved.time == kNever) vm.unserved = vm.latest;
    if (exit.details.cause() != Detail::none) weigh_latest_kick(vm);
  }
  // A thread whose sleep the trace does not show may have no switches in it at all.
  vm.errands.begin(woken->id, sleep != nullptr && sleep->is_asleep() ? served : 0, event.time);
}

// The vCPU whose request has just ended, or 0.
u32 GuestRequests::awaiting_answer(Vm& vm, u64 time) {
  if (vm.completed.empty() || vm.completed.back().completed_at + kLongestCompletion < time)
    return 0;
  const DiskRequest& request = vm.completed.back();
  if (request.vcpu != 0) return request.vcpu;
  const Disk& disk = vm.disks[request.disk];
  return disk.trust > 0 && request.sender.party == request.pid ? disk.vcpu : 0;
}

// KVM logs the address of a fast kick only after it has woken the VMM.
void GuestRequests::on_doorbell(const Event& event) {
  const Vcpu* vcpu = vcpus_.find(event.thread);
  if (vcpu == nullptr) return;
  const auto found = vms_.find(vcpu->exit.vcpu.pid);
  if (found == vms_.end()) return;
  Vm& vm = found->second;
  if (vm.latest.vcpu != event.thread || vm.latest.time < vcpu->exit.time) return;
  vm.latest.doorbell = event.detail.value;
  weigh_latest_kick(vm);
}

// A kick to another device must not pass for the start of a disk request.
void GuestRequests::weigh_latest_kick(Vm& vm) {
  if (vm.unserved.time != kNever &&
      (vm.unserved.time == vm.latest.time ||
       (vm.unserved.doorbell != vm.latest.doorbell && vm.unserved.doorbell != vm.disk_doorbell)))
    vm.unserved = vm.latest;
}

void GuestRequests::on_interrupt(const Event& event) {
  const Thread* thread = timelines_.find(event.thread);
  if (thread == nullptr || thread->is_vcpu) return;
  const auto found = vms_.find(thread->pid);
  if (found == vms_.end()) return;
  Vm& vm = found->second;
  vm.errands.end(thread->id, event.time);
  const Origin origin = origin_of(*thread, event.time, false);
  // The VMM answered that kick by itself.
  if (origin.vcpu != 0 && origin.time >= vm.unserved.time &&
      vm.unserved.doorbell == vm.latest.doorbell && vm.completed.empty())
    vm.unserved = {};
  // A vhost thread interrupts for its own device, which is mostly a network card.
  if (thread->is_named("vhost-") &&
      (vm.completed.empty() || vm.completed.back().sender.thread != thread->id))
    return;
  const auto is_answered = [&origin](const DiskRequest& request) {
    return request.completed_at + kLongestCompletion >= origin.time;
  };
  const bool has_block_events = std::ranges::any_of(vm.completed, [&](const DiskRequest& request) {
    return request.disk != 0 && is_answered(request);
  });
  if (has_block_events)
    std::erase_if(vm.completed, [](const DiskRequest& request) { return request.disk == 0; });
  // The disks whose requests can account for this interrupt.
  u32 lowest = ~u32{0};
  u32 highest = 0;
  for (const DiskRequest& request : vm.completed) {
    if (!is_answered(request) || (request.vcpu == 0 && vm.disks[request.disk].trust <= 0)) continue;
    lowest = std::min(lowest, request.disk);
    highest = std::max(highest, request.disk);
  }
  for (DiskRequest& request : vm.completed) {
    auto& [trust, last_kicker] = vm.disks[request.disk];
    if (request.vcpu != 0) last_kicker = request.vcpu;
    const bool is_for_another_disk = lowest < request.disk || highest > request.disk;
    if (request.vcpu != 0 || (is_answered(request) && !is_for_another_disk)) {
      trust = std::min(trust + 1, kMostTrust);
    } else if (request.sender.party == request.pid) {
      trust = std::max(trust - 1, -kMostTrust);
    }
    if (is_answered(request) && (request.vcpu != 0 || trust > 0)) {
      if (request.sender.party == Sender::kWorkers && vm.unserved.time < request.queued_at) {
        request.kicked_at = vm.unserved.time;
        request.held = {vm.unserved.time, request.queued_at};
        request.vcpu = vm.unserved.vcpu;
      }
      if (request.vcpu == 0) request.vcpu = last_kicker != 0 ? last_kicker : vm.latest.vcpu;
      // A kick wakes nothing while the VMM's thread is awake, as on a CPU that it shares with the
      // vCPU.
      if (request.vcpu == 0) request.vcpu = vm.last_woken;
      if (vm.unserved.time < request.queued_at) vm.unserved = {};
      request.answered_at = std::max(event.time, request.completed_at);
    }
    close(request);
  }
  vm.completed.clear();
}

void GuestRequests::on_gap() {
  close_completed();
  blocks_.forget();
  vms_.clear();
}

void GuestRequests::close_completed() {
  for (auto& [pid, vm] : vms_) {
    for (const DiskRequest& request : vm.completed) close(request);
    vm.completed.clear();
  }
}

bool GuestRequests::awaits_any(u32 pid) const {
  const auto found = vms_.find(pid);
  if (found == vms_.end()) return false;
  const Vm& vm = found->second;
  return vm.under_way > 0 || vm.unserved.time != kNever || !vm.completed.empty() ||
         !vm.rings.empty();
}

std::vector<DiskRequest> GuestRequests::open_of(u32 pid, u64 time) const {
  const auto found = vms_.find(pid);
  if (found == vms_.end()) return {};
  const Vm& vm = found->second;
  std::vector<DiskRequest> requests =
      vm.under_way > 0 ? blocks_.open_of(pid, time) : std::vector<DiskRequest>();
  requests.insert(requests.end(), vm.completed.begin(), vm.completed.end());
  // One that io.max holds has no block event yet either.
  if (!setup_.of(pid).disk_limits.empty()) return requests;
  for (const auto& [address, request] : vm.rings)
    requests.emplace_back(request).completed_at = std::max(time, request.queued_at);
  return requests;
}

std::span<const Errand> GuestRequests::errands_of(u32 pid) const {
  const auto found = vms_.find(pid);
  return found != vms_.end() ? found->second.errands.all() : std::span<const Errand>();
}

u64 GuestRequests::latest_completion(u32 pid) const {
  const auto found = vms_.find(pid);
  return found != vms_.end() ? found->second.completed_at : 0;
}

}  // namespace kvmscope
