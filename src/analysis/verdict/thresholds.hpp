// All the thresholds of the verdict, with their reasons. docs/verdict.md states the rule.
#pragma once

#include "base/units.hpp"

namespace kvmscope::threshold {

// A vCPU is slow if it waits for the host for this share of the trace, or of an episode.
constexpr u64 kWaitPercent = 10;
// Or if it loses this share in all. Every guest pays something for its own exits.
constexpr u64 kLostPercent = 25;
// Firmware and a booting kernel can spend up to this share on one kind of exit handling, so less
// is reported as a note, which raises no alert.
constexpr u64 kBootPercent = 50;
// The shortest episode. Within less, one time slice of the scheduler would be a large share.
constexpr u64 kEpisode = kSecond;
// For the same reason, no smaller loss makes a VM slow, and no shorter trace shows it healthy. A
// hole of this length could hide such a loss.
constexpr u64 kLeastLoss = kEpisode * kWaitPercent / 100;

// One stall of this length makes a VM slow, unless --stall says otherwise. People notice it.
constexpr u64 kStall = 100 * kMillisecond;
// Stalls are listed from here, which is above a time slice and near a frame of video.
constexpr u64 kListedStall = 10 * kMillisecond;
// So many stalls with one culprit are no accident.
constexpr u64 kRepeatedStalls = 3;

// Waking an idle CPU and handing work from thread to thread are the price of idling. Even the
// deepest idle states are left within this, so only a longer one is a loss.
constexpr u64 kLongStep = kMillisecond;
// A guest that keeps a fast device busy is healthy. A device is slow from about 10 ms a request,
// of which its thread may spend a little on other things.
constexpr u64 kSlowRequest = 8 * kMillisecond;
// So many requests in a device at once are a crowd. With fewer, a slow one is slow by itself.
constexpr u32 kCrowd = 4;
// A device that moves this much in a second, as a hard disk does at its best, is busy and not slow.
constexpr u64 kBusyDiskBytes = 100 * kMiB;
// A limit throttles a thread at most once in each period, while contention comes in short slices.
// So a wait behind a task is put down to a limit only if it is this share of the period.
constexpr u64 kThrottlePercent = kWaitPercent;
// A thread that runs is interrupted by the host's tick at least this often.
constexpr u64 kLongestTick = 10 * kMillisecond;
// So in a trace that is proven to have holes, this long without an event may be another.
constexpr u64 kSilence = 10 * kLongestTick;
// With fewer samples of a vCPU's rip, a share could be off by more than 20 points.
constexpr u64 kLeastSamples = 25;

// A kernel that panics still stops its other CPUs, and takes a last interrupt or two. A guest has
// recovered if it lives this long after its last word.
constexpr u64 kRecovery = kSecond;
// No kernel that works spins at one place for this long while all its other CPUs sleep.
constexpr u64 kStandstill = 2 * kSecond;
// A boot is over this long after its firmware was last seen.
constexpr u64 kBoot = 60 * kSecond;
// Firmware and boot loaders wait and compute in tight loops, but seldom in one for longer.
constexpr u64 kLongestBootLoop = 10 * kSecond;
// A VM is paused, and not slow, if each vCPU was stopped for this share of its time, and none ran.
constexpr u64 kPausedPercent = 99;

// A culprit is named if it has this share of its problem. Smaller ones are named together.
constexpr u64 kCulpritPercent = 30;
// Beside a slow VM's main problem, another is listed from this part of the share that would make it
// slow by itself.
constexpr u64 kListedPercent = 30;

constexpr bool is_at_least(u64 percent, u64 part, u64 whole) {
  return u128{part} * 100 >= u128{whole} * percent;
}

}  // namespace kvmscope::threshold
