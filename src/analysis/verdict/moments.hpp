// Finds one vCPU's bad moments as its lost time goes by, in bounded memory. A stall is one stretch
// in which it could not run. An episode is made of the seconds in which it lost a tenth or more:
//
//   lost       .   .      || ||| |||| |||      .       ||||||||||        .
//                        |<-- an episode -->|         |<-stall ->|
#pragma once

#include <deque>
#include <map>

#include "analysis/blame/line.hpp"
#include "analysis/verdict/thresholds.hpp"
#include "model/report.hpp"

namespace kvmscope {

// So many of the worst of each are kept, unless a history wants more stalls.
constexpr size_t kMostMoments = 100;

struct Stall {
  struct Part {
    Line line;
    Path path;
    u64 time;
  };

  Span span;
  u64 lost = 0;
  std::vector<Part> parts{};
};

struct Stalls {
  std::vector<Stall> worst;
  // Of all, and of none twice.
  u64 count = 0;
  u64 time = 0;
};

class StallWatch {
 public:
  // `stall` is the length that makes a VM slow.
  StallWatch(u64 stall, size_t most)
      : shortest_(std::min(stall, threshold::kListedStall)), most_(most) {}

  // `exit_time` tells one exit from the next.
  void add(Span time, const Line& line, u64 exit_time, const Path& path);
  // Those since the last call. One that goes on is returned again once it has grown.
  Stalls take();

 private:
  void keep_latest();

  u64 shortest_;
  size_t most_;
  u64 counted_ = 0;  // of the latest one's length
  Stall latest_;
  u64 exit_time_ = 0;
  bool has_grown_ = false;
  Stalls stalls_;
};

struct Episode {
  Span span;
  u64 lost = 0;
  std::map<u32, u64> by_line{};  // by the line's number in its account
};

class EpisodeWatch {
 public:
  void add(Span time, u32 line);
  std::vector<Episode> take();

 private:
  struct Slot {
    Span span;
    u64 lost;
    u32 line;
  };

  u64 add_to_last_second(Span time);
  void begin();
  void end();

  std::deque<Slot> last_second_;  // of all lines together
  u64 lost_in_last_second_ = 0;
  std::deque<Slot> pending_;  // the part of it that is in no episode
  u64 lost_in_pending_ = 0;
  std::optional<Episode> open_;
  std::vector<u64> open_by_line_;
  Slot lead_{};  // the scattered losses with which that began
  std::vector<Episode> episodes_;
};

}  // namespace kvmscope
