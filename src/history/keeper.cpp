#include "history/keeper.hpp"

#include "record/session/urgency.hpp"

namespace kvmscope::history {
namespace {

// That is about 20 minutes of 100 VMs, at one interval in 15 s.
constexpr size_t kMostWaiting = 96 * kMiB;

}  // namespace

// The first intervals after the disk has filled up tell most about it, so it is the later ones that
// are dropped.
void Keeper::add(Entry entry) {
  const size_t size = entry.size();
  const std::lock_guard lock(mutex_);
  if (waiting_size_ > 0 && waiting_size_ + size > kMostWaiting) {
    ++dropped_;
  } else {
    waiting_size_ += size;
    waiting_.push_back(std::move(entry));
  }
  has_news_ = true;
  news_.notify_one();
}

void Keeper::warn(std::string message) {
  const std::lock_guard lock(mutex_);
  warnings_.push_back({"history", std::move(message)});
}

std::vector<Warning> Keeper::take_warnings() {
  const std::lock_guard lock(mutex_);
  return std::exchange(warnings_, {});
}

void Keeper::finish() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    is_over_ = has_news_ = true;
  }
  news_.notify_one();
  thread_.join();
}

void Keeper::work() {
  become_ordinary();
  std::vector<Entry> entries;
  bool has_failed = false;
  for (bool is_last = false; !is_last;) {
    std::unique_lock lock(mutex_);
    news_.wait(lock, [this] { return std::exchange(has_news_, false); });
    std::ranges::move(std::exchange(waiting_, {}), std::back_inserter(entries));
    const size_t size = waiting_size_;
    is_last = is_over_;
    lock.unlock();
    std::string failure;
    try {
      store_.write(entries, is_last);
      entries.clear();
    } catch (const std::exception& error) {
      failure = error.what();
    }
    lock.lock();
    std::ranges::move(store_.take_warnings(), std::back_inserter(warnings_));
    const auto tell = [this](std::string message) {
      warnings_.push_back({"history", std::move(message)});
    };
    const bool had_failed = std::exchange(has_failed, !failure.empty());
    if (has_failed && is_last) {
      tell(fmt::format("cannot write the history: {}. It lacks its last {}", failure,
                       count_of(entries.size() + dropped_, "interval")));
    } else if (has_failed && !had_failed) {
      tell(fmt::format("cannot write the history: {}. Its intervals wait in memory", failure));
    } else if (!has_failed) {
      waiting_size_ -= size;
      if (const u64 dropped = std::exchange(dropped_, 0); had_failed || dropped > 0)
        tell(fmt::format("the history is being written again, and lacks {}",
                         count_of(dropped, "interval")));
    }
  }
}

}  // namespace kvmscope::history
