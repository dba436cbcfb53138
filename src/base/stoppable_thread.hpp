// A thread that sleeps in poll(), and so needs a descriptor to tell it when to end.
#pragma once

#include <functional>
#include <thread>

#include "base/file.hpp"

namespace kvmscope {

// Declare it after the members that it uses, and create it once the signals are blocked.
class StoppableThread {
 public:
  // `work` must return once `dismissal` is readable, and must not throw.
  explicit StoppableThread(const std::function<void(int dismissal)>& work);
  StoppableThread(const StoppableThread&) = delete;
  StoppableThread& operator=(const StoppableThread&) = delete;
  // Dismisses the thread, and waits for it.
  ~StoppableThread();

 private:
  File dismissal_;
  std::thread thread_;
};

// Calls `attend` whenever `source` is readable, and that must read it. It is for what must be noted
// at once, while the main thread may be busy with a backlog of events or blocked on its output.
StoppableThread whenever_readable(const File& source, const std::function<void()>& attend);

}  // namespace kvmscope
