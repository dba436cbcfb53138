// What `top` gets its reports from. There are two:
//
//   tracefs   every event goes through a ring, and then through the same pipeline as a file's
//   eBPF      the kernel pairs and sums the exits, and sends only the sums and the waits
//
// The second costs the guest far less, but cannot answer every query.
#pragma once

#include <memory>

#include "analysis/report_driver.hpp"
#include "record/session/session.hpp"

namespace kvmscope {

struct Suspect {
  std::string vm;
  u32 pid;
  Problem problem;  // as far as can be told yet
};

class Collector {
 public:
  struct Listener {
    std::function<void(Interval interval)> deliver;
    // Called at every wake-up, which `input` can cause. False ends the run.
    std::function<bool(bool was_resized)> attend = [](bool /*was_resized*/) { return true; };
    int input = -1;
    // Called between two reports with the VMs that are losing much time. That is no verdict, but
    // a reason to look closer. Only eBPF needs it, since it sees less.
    std::function<void(const std::vector<Suspect>& found)> suspects{};
  };

  virtual ~Collector() = default;
  // For `count` intervals at most. Returns false if the user ended it.
  virtual bool run(u64 count, const Listener& listener) = 0;
  virtual const Signals& signals() const = 0;
  // For a run that ends as the user asked, once its results are safe. It ends the command too.
  virtual void conclude() = 0;
};

enum class CollectorChoice : u8 { tracefs, bpf, automatic };

// It is collecting when this returns, and the command runs.
std::unique_ptr<Collector> open_collector(CollectorChoice choice, const SessionOptions& session,
                                          PipelineOptions pipeline, const Query& query);

}  // namespace kvmscope
