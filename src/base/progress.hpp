// Shows on a terminal that a long read is under way. It counts the bytes that File reads, so no
// format has to report anything.
#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "base/bytes.hpp"

namespace kvmscope {

// Any thread may call these two.
void count_bytes_read(u64 size);
// Says how many bytes are about to be read, so that the line can give a percentage.
void expect_to_read(u64 size);

// While it exists, and from a second after it began, a line on standard error is kept up to date.
class ReadingProgress {
 public:
  explicit ReadingProgress(std::string name);
  ReadingProgress(const ReadingProgress&) = delete;
  ReadingProgress& operator=(const ReadingProgress&) = delete;
  ~ReadingProgress();

 private:
  void run();

  std::string name_;
  std::mutex mutex_;
  std::condition_variable dismissed_;
  bool is_dismissed_ = false;
  std::thread thread_;
};

}  // namespace kvmscope
