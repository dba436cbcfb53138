// The page that the guest's agent shares with the host, through an ivshmem device. Reading it costs
// the guest no exit, and works while the guest is paused or dead. board.py has the same layout.
#pragma once
#include <stdint.h>

enum { MAX_WORKERS = 32 };

struct Board {
  uint64_t boots;
  // The host writes a command, and then raises `asked`. The agent raises `done` to match.
  uint64_t asked, done;
  // The workers stand still while the host has set this, which saves the emulator's time.
  uint64_t is_resting;
  char command[1000];
  struct Worker {
    uint64_t steps;
    // The longest time between two steps since the host last cleared it. The lab's TSC counts
    // nanoseconds, and unlike kvmclock it runs on while the VM is paused.
    uint64_t longest_pause_ns;
  } workers[MAX_WORKERS];
};
