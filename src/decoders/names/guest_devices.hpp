// The names that label the ports, addresses and pages of every VM in a trace.
#pragma once

#include "decoders/devices/listing.hpp"

namespace kvmscope {

struct GuestDevices {
  NameTable ports;
  NameTable memory;

  void add(Space space, const NamedRange& range) {
    (space == Space::ports ? ports : memory).add(range);
  }
};

}  // namespace kvmscope
