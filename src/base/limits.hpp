// Bounds on the sizes and counts that a file may claim. Without them one damaged length could use
// up all memory. Each is well above what real hosts produce, and docs/limits.md lists them.
#pragma once

#include "base/bytes.hpp"

namespace kvmscope::limits {

constexpr size_t kCpus = 8192;
constexpr size_t kInstances = 255;
constexpr size_t kStreams = 16384;
constexpr size_t kVcpuThreads = 65536;
constexpr size_t kThreads = 4 * kMiB;   // the kernel's own bound on pid_max
constexpr size_t kPageSize = 8 * kMiB;  // 128 system pages of 64 KiB
constexpr size_t kChunkSize = 128 * kMiB;
constexpr size_t kSectionSize = 256 * kMiB;
constexpr size_t kLineLength = 64 * kKiB;
constexpr size_t kUnsortedEvents = 32 * kMiB;  // of perf.data, waiting for an earlier one
// A compressed file may unpack to this much, plus kUnpackRatio times its own size.
constexpr size_t kUnpackAllowance = 256 * kMiB;
constexpr size_t kUnpackRatio = 500;
constexpr size_t kMarkLength = 1000;  // which every kernel takes whole
constexpr size_t kMarkTexts = 20000;
constexpr size_t kSections = 65536;
constexpr size_t kEventFormats = 65536;
constexpr size_t kFieldsPerEvent = 1024;
constexpr size_t kMapEntries = 100000;  // the ranges in a map of devices, and the names in all
constexpr size_t kLabelledAddresses = 500000;

}  // namespace kvmscope::limits
