#include "analysis/stream/batch_pool.hpp"

namespace kvmscope {

BatchPool::BatchPool(std::vector<Filler> streams, unsigned workers) : feeds_(streams.size()) {
  for (size_t i = 0; i < streams.size(); ++i) {
    feeds_[i].fill = std::move(streams[i].fill);
    feeds_[i].most_ahead = workers > 0 ? streams[i].most_ahead : 0;
    enqueue(feeds_[i]);
  }
  try {
    while (workers_.size() < std::min<size_t>(workers, size()))
      workers_.emplace_back([this] { work(); });
  } catch (const std::system_error&) {
    // At the limit of threads, take() does the work itself.
  }
}

BatchPool::~BatchPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  work_arrived_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void BatchPool::enqueue(Feed& feed) {
  if (feed.is_queued || !can_fill(feed)) return;
  feed.is_queued = true;
  queue_.push_back(&feed);
  // With many streams there is no hurry. Waking a worker for each took a third of the merge's time.
  if (queue_.size() > feeds_.size() / 16) work_arrived_.notify_one();
}

void BatchPool::fill(Feed& feed, std::unique_lock<std::mutex>& lock) {
  if (spare_.empty()) spare_.push_back(std::make_unique<Batch>());
  std::unique_ptr<Batch> batch = std::move(spare_.back());
  spare_.pop_back();
  feed.is_filling = true;
  lock.unlock();
  std::exception_ptr error;
  try {
    feed.fill(*batch);
  } catch (...) {
    error = std::current_exception();
  }
  lock.lock();
  feed.is_filling = false;
  feed.error = error;
  feed.is_finished = error || batch->horizon() == kNever;
  if (!error) feed.filled.push_back(std::move(batch));
  enqueue(feed);
  if (awaited_ == &feed) batch_filled_.notify_one();
}

bool BatchPool::fill_any(std::unique_lock<std::mutex>& lock) {
  if (queue_.empty()) return false;
  Feed& feed = *queue_.front();
  queue_.pop_front();
  feed.is_queued = false;
  if (can_fill(feed)) fill(feed, lock);
  return true;
}

void BatchPool::work() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    if (!fill_any(lock)) work_arrived_.wait(lock);
  }
}

// With several workers this thread only waits, so that it stays free for what no other can do.
void BatchPool::await_batch(Feed& feed, std::unique_lock<std::mutex>& lock) {
  const bool helps = workers_.size() < 2;
  while (feed.filled.empty()) {
    if (feed.error) std::rethrow_exception(feed.error);
    if (!feed.is_filling && (helps || !feed.is_queued)) {
      fill(feed, lock);
    } else if (!helps || !fill_any(lock)) {
      work_arrived_.notify_all();
      awaited_ = &feed;
      batch_filled_.wait(lock);
      awaited_ = nullptr;
    }
  }
}

BatchPool::Loan BatchPool::take(size_t stream) {
  Feed& feed = feeds_[stream];
  std::unique_lock lock(mutex_);
  await_batch(feed, lock);
  Loan batch(feed.filled.front().release(), {this});
  feed.filled.pop_front();
  // Waking a worker is costly, above all inside a VM, so it gets several batches to fill.
  if (feed.filled.size() <= feed.most_ahead - std::min<size_t>(feed.most_ahead / 2, 4))
    enqueue(feed);
  return batch;
}

void BatchPool::GiveBack::operator()(Batch* batch) const {
  std::unique_ptr<Batch> returned(batch);
  const std::lock_guard lock(pool->mutex_);
  pool->spare_.push_back(std::move(returned));
}

}  // namespace kvmscope
