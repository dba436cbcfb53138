// Writes a history on a thread of its own, so that a slow or full disk holds up neither the
// collector nor its metrics. What cannot be written waits in memory.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "history/store.hpp"

namespace kvmscope::history {

class Keeper {
 public:
  // Make it once the signals are blocked.
  explicit Keeper(Store& store) : store_(store), thread_([this] { work(); }) {}
  Keeper(const Keeper&) = delete;
  Keeper& operator=(const Keeper&) = delete;
  ~Keeper() { finish(); }

  // Any thread may call these three.
  void add(Entry entry);
  void warn(std::string message);
  std::vector<Warning> take_warnings();
  // Writes what is left.
  void finish();

 private:
  void work();

  Store& store_;
  std::mutex mutex_;
  std::condition_variable news_;
  std::vector<Entry> waiting_;
  size_t waiting_size_ = 0;  // with those that are being written
  u64 dropped_ = 0;
  bool has_news_ = true;  // the first round only checks the file
  bool is_over_ = false;
  std::vector<Warning> warnings_;
  std::thread thread_;
};

}  // namespace kvmscope::history
