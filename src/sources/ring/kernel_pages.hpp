// Reads whole pages from one CPU's trace_pipe_raw. The recorder, the flight recorder and live mode
// all get their data this way. A page that has been read is gone from the kernel's ring.
#pragma once

#include "base/file.hpp"
#include "sources/ring/renumbering.hpp"

namespace kvmscope {

// A ring's number is that of its CPU. With --capture host and chosen VMs, a second instance takes
// the whole host's events, and the numbers of its rings have this bit too.
constexpr u16 kHostRing = 0x4000;
constexpr u16 cpu_of_ring(u32 ring) {
  return static_cast<u16>(ring == kUnseenCpu ? ring : ring & ~u32{kHostRing});
}
// That of its instance in a trace.dat.
constexpr std::string_view buffer_of_ring(u32 ring) {
  return cpu_of_ring(ring) == ring ? "" : "host";
}

class KernelPages {
 public:
  // `no_buffer` is the state of a CPU that has never been online.
  enum class State : u8 { caught_up, more_to_read, no_buffer };
  struct Taken {
    Bytes pages;
    State state;
  };

  // `renumbering` must outlive this.
  KernelPages(u16 ring, File pipe, const PageLayout& layout, const Renumbering& renumbering)
      : ring_(ring), pipe_(std::move(pipe)), layout_(layout), renumbering_(&renumbering) {}

  // Reads into `room`, whose size is a multiple of the page size, and never blocks. It normally
  // stops once it has nearly caught up with the kernel. `to_the_end` is for when tracing is off,
  // and also fetches the last few events.
  Taken take(std::span<u8> room, bool to_the_end) const;

  u16 ring() const { return ring_; }
  u16 cpu() const { return cpu_of_ring(ring_); }
  int descriptor() const { return pipe_.descriptor(); }
  const PageLayout& layout() const { return layout_; }

 private:
  u16 ring_;
  File pipe_;
  PageLayout layout_;
  const Renumbering* renumbering_;
};

}  // namespace kvmscope
