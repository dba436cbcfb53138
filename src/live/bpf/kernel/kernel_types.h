// The little that the program must know of the kernel. libbpf looks the members up in the running
// kernel's BTF as it loads the program, so neither their order nor the rest of a struct matters.
#pragma once

#include <stdint.h>

// The reserved names are the kernel's.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

// libbpf's declarations of the helpers are written in these.
typedef uint8_t __u8;
typedef uint16_t __u16, __be16;
typedef uint32_t __u32, __be32, __wsum;
typedef uint64_t __u64;
typedef int16_t __s16;
typedef int32_t __s32;
typedef int64_t __s64;

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;

#define INLINE static __attribute__((always_inline, unused)) inline
// The verifier checks such a function once, and not again for each path that leads to it. It can
// take no pointer into a map, so it takes a thread's slot.
#define SEPARATE __attribute__((noinline))

// The numbers of the bpf system call.
enum { kHashMap = 1, kArrayMap = 2, kArrayOfMaps = 12, kQueueMap = 22, kRingMap = 27 };
enum { kOnlyIfNew = 1, kNoWakeup = 1, kMappable = 1 << 10 };

// The bits of a task's state.
enum { kTaskUninterruptible = 2, kTaskWaking = 0x200, kTaskNoLoad = 0x400 };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct thread_info {
  u32 cpu;
};

struct task_struct {
  struct thread_info thread_info;
  unsigned int __state;
  int pid, tgid, prio;
  struct task_struct* group_leader;
  u64 start_time;
  char comm[16];
};

struct irqaction {
  const char* name;
};

struct gendisk {
  int major, first_minor;
};

struct block_device {
  struct gendisk* bd_disk;
};

struct bio {
  struct block_device* bi_bdev;
};

struct request {
  struct bio* bio;
};

// These are in the kvm module's BTF, on x86.
struct fetch_cache {
  u8 data[15];
  u8* ptr;
};

enum x86emul_mode { kAnyMode };

struct x86_emulate_ctxt {
  enum x86emul_mode mode;
  unsigned long _eip;
  struct fetch_cache fetch;
};

struct kvm_vcpu_arch {
  struct x86_emulate_ctxt* emulate_ctxt;
};

struct kvm_vcpu {
  struct kvm_vcpu_arch arch;
};
#pragma clang attribute pop

// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
