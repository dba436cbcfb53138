// Reads and decodes ahead of the merge on worker threads. A stream's batches are the same
// whoever fills them, so the number of workers changes no output.
#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>

#include "analysis/stream/batch.hpp"

namespace kvmscope {

class BatchPool {
 public:
  struct Filler {
    std::function<void(Batch& batch)> fill;  // with a stream's next events
    size_t most_ahead;                       // in batches
  };

  BatchPool(std::vector<Filler> streams, unsigned workers);
  BatchPool(const BatchPool&) = delete;
  BatchPool& operator=(const BatchPool&) = delete;
  ~BatchPool();

  // A loan gives its batch back when it ends, which must be before the pool does.
  struct GiveBack {
    BatchPool* pool;
    void operator()(Batch* batch) const;
  };
  using Loan = std::unique_ptr<Batch, GiveBack>;

  size_t size() const { return feeds_.size(); }
  // The stream's next batch.
  Loan take(size_t stream);

 private:
  struct Feed : Filler {
    std::deque<std::unique_ptr<Batch>> filled;
    bool is_queued = false;
    bool is_filling = false;
    bool is_finished = false;
    std::exception_ptr error;
  };

  static bool can_fill(const Feed& feed) {
    return !feed.is_filling && !feed.is_finished && feed.filled.size() < feed.most_ahead;
  }
  void await_batch(Feed& feed, std::unique_lock<std::mutex>& lock);
  void work();
  void fill(Feed& feed, std::unique_lock<std::mutex>& lock);
  bool fill_any(std::unique_lock<std::mutex>& lock);
  void enqueue(Feed& feed);

  std::vector<Feed> feeds_;
  std::vector<std::unique_ptr<Batch>> spare_;
  std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::condition_variable batch_filled_;
  std::deque<Feed*> queue_;
  const Feed* awaited_ = nullptr;
  bool stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace kvmscope
