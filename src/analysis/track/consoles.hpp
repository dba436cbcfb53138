// Puts the bytes that guests write to their serial and debug ports together into lines. It is given
// only writes, so it never has what is typed at a guest. The text is a tenant's, and can be any
// bytes.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "model/exit.hpp"

namespace kvmscope {

struct ConsoleLine {
  VcpuThread vcpu;  // that wrote its latest byte
  u64 port = 0;     // the address of the data register
  u64 start = 0;
  u64 end = 0;
  std::string text;  // without terminal colours, and never empty
};

class Consoles {
 public:
  using Reader = std::function<void(const ConsoleLine& line)>;

  explicit Consoles(Reader reader) : reader_(std::move(reader)) {}

  // For a signal that is_of_console().
  void see(const VcpuThread& vcpu, const Event& event);
  // Hands over a VM's lines that have not ended. Its last words may be one.
  void show_unfinished(u32 vm);
  // Hands over those of all VMs, and they are over, as where events are missing.
  void end_lines();
  void keep_vms(const std::set<u32>& running);

 private:
  struct Port {
    ConsoleLine line;
    bool sets_speed = false;  // the data register is the divisor's for now
  };

  void show(ConsoleLine& line);

  Reader reader_;
  std::map<std::pair<u32, u64>, Port> ports_;  // by VM and address
};

}  // namespace kvmscope
