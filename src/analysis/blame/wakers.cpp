// Follows a sleep back through the threads that ended it.
#include "analysis/blame/blame.hpp"
#include "analysis/blame/in_exit.hpp"

namespace kvmscope {

// What the waker did towards this wake-up. That is all since the VM first asked it for something,
// or else its latest turn. A task from outside the VM counts only if it was asked.
Blame::Work Blame::work_before(const Stretch& sleep, u32 sleeper) const {
  const Thread* waker = sleep.ended_by == WaitCause::waker ? timelines_.find(sleep.waker) : nullptr;
  if (waker == nullptr || waker->history.front().start > sleep.end) return {};
  const u32 pid = exit_->vcpu.pid;
  const auto asks = [&](u32 id) {
    if (id == sleeper || id == exit_->vcpu.thread) return true;
    const Thread* asker = timelines_.find(id);
    return asker != nullptr && pid != 0 && asker->pid == pid &&
           (asker->is_vcpu || waker->pid != pid);
  };
  const std::vector<Stretch>& history = waker->history;
  Work work{waker, 0, waker->index_at(sleep.end - 1)};
  bool has_slept = false;
  for (size_t index = waker->index_at(sleep.end) + 1; index-- > 0;) {
    const Stretch& earlier = history[index];
    if (earlier.state != State::sleeping || earlier.end > sleep.end) continue;
    if (!std::exchange(has_slept, true)) work.first = index;
    if (earlier.waker != 0 && asks(earlier.waker)) {
      work.first = index;
      work.was_asked_for = true;
    }
    if (earlier.end <= sleep.start) break;
  }
  const bool is_own = pid != 0 && waker->pid == pid;
  // A thread of the VMM that never sleeps has a backlog of the guest's requests.
  work.was_asked_for = work.was_asked_for || (is_own && !has_slept);
  return is_own || work.was_asked_for ? work : Work{};
}

// A kernel worker that a thread of the VMM set going is only its messenger.
Culprit Blame::waker_of(const Stretch& sleep) const {
  if (sleep.ended_by != WaitCause::waker) return {sleep.ended_by};
  const Thread* waker = timelines_.find(sleep.waker);
  if (waker == nullptr) return {WaitCause::waker, false, kNoCpu, sleep.waker};
  for (size_t index = waker->index_at(sleep.end) + 1; waker->pid == 0 && index-- > 0;) {
    const Stretch& earlier = waker->history[index];
    if (earlier.state != State::sleeping || earlier.end > sleep.end) continue;
    const Thread* sender = earlier.end >= sleep.start ? timelines_.find(earlier.waker) : nullptr;
    if (sender != nullptr && sender->pid != 0 && sender->pid == exit_->vcpu.pid && !sender->is_vcpu)
      waker = sender;
    break;
  }
  return {WaitCause::waker, false, kNoCpu, waker->id, 0, waker->comm};
}

// `time` lies in the sleep. What no thread's delay explains stays as `line` has it.
void Blame::follow(const Stretch& sleep, u32 sleeper, Span time, const Line& line, Path path,
                   size_t depth) {
  const Work work = depth < path.size() ? work_before(sleep, sleeper) : Work{};
  if (work.thread == nullptr) return emit(time.start, time.end, line, path);
  const Thread& thread = *work.thread;
  const Path before = path;
  path[depth] = {thread.id, thread.comm};
  // A filter shows only some of another task's switches.
  const bool is_whole = !coverage_.is_filtered() || thread.pid != 0 || thread.is_vcpu;
  u64 plain_from = time.start;
  for (size_t index = work.first; index <= work.last; ++index) {
    const Stretch& stretch = thread.history[index];
    const Span part = stretch.span().within(time);
    if (part.is_empty()) continue;
    const bool is_slow = stretch.span().within(sleep.span()).length() >= threshold::kSlowRequest;
    const bool is_busy = stretch.state == State::vmm && is_slow && work.was_asked_for &&
                         line.problem == Problem::none && !thread.is_vcpu;
    const bool waited_in_turn = stretch.state == State::sleeping && stretch.waker != 0 &&
                                stretch.waker != sleeper && stretch.waker != exit_->vcpu.thread;
    const bool was_held = stretch.state == State::runqueue || stretch.state == State::blocked;
    if (!waited_in_turn && !(is_whole && (was_held || is_busy))) continue;
    emit(std::exchange(plain_from, part.end), part.start, line, before);
    if (waited_in_turn) {
      follow(stretch, thread.id, part, line, path, depth + 1);
    } else if (stretch.state == State::runqueue) {
      add_held_for_cpu(thread, stretch, part, line, path);
    } else {
      Line held = line;
      held.held_state = stretch.state;
      held.held_thread = thread.id;
      held.held_comm = thread.comm;
      held.held_stack = stretch.stack;
      if (is_slow) {
        held.problem =
            is_busy ? Problem::vmm_busy
                    : problem_of_block(names_.wait_place(stretch.stack).problem, Problem::vmm_wait);
      }
      emit(part.start, part.end, held, path);
    }
  }
  emit(plain_from, time.end, line, before);
}

// For a halt that no thread ended. A guest's tick cuts one wait for its VMM into many such halts.
void Blame::follow_errands(Span time, const Line& line) {
  u64 plain_from = time.start;
  for (const Errand& errand : requests_.errands_of(exit_->vcpu.pid)) {
    const Span both = errand.time.within({plain_from, time.end});
    if (errand.vcpu != exit_->vcpu.thread || both.is_empty()) continue;
    const Thread* helper = timelines_.find(errand.helper);
    if (helper == nullptr) continue;
    for (const Stretch& wait : std::span(helper->history).subspan(helper->index_at(both.start))) {
      const Span part = wait.span().within(both);
      if (wait.state != State::runqueue || part.is_empty() ||
          std::min(wait.end, end_) - wait.start <= threshold::kLongStep)
        continue;
      emit(std::exchange(plain_from, part.end), part.start, line);
      add_held_for_cpu(*helper, wait, part, line, {Hop{helper->id, helper->comm}});
    }
  }
  emit(plain_from, time.end, line);
}

}  // namespace kvmscope
