// The program's maps, and the way from a thread id to its state. The reader sets the sizes that
// are left out here.
#pragma once

#include "live/bpf/kernel/kernel_types.h"
#include "live/bpf/shared.h"

const volatile struct Settings settings SEC(".rodata.settings");
struct Control control;

#define MAPPED_ARRAY(name, Value)      \
  struct {                             \
    __uint(type, kArrayMap);           \
    __uint(map_flags, kMappable);      \
    __uint(key_size, 4);               \
    __uint(value_size, sizeof(Value)); \
  } name SEC(".maps")

#define HASH(name, Key, Value)         \
  struct {                             \
    __uint(type, kHashMap);            \
    __uint(key_size, sizeof(Key));     \
    __uint(value_size, sizeof(Value)); \
  } name SEC(".maps")

MAPPED_ARRAY(threads, struct Thread);
MAPPED_ARRAY(cpus, struct CpuLog);
// In these three a newcomer takes the place of whoever had it, so they cannot fill up.
MAPPED_ARRAY(helpers, struct Helper);
MAPPED_ARRAY(bios, struct Bio);
MAPPED_ARRAY(devices, struct Device);
// A hash table of our own, since the kernel's takes about 150 instructions more for each exit.
MAPPED_ARRAY(cells, struct KeyedCell);
HASH(rare_reasons, u64, struct ReasonRule);
HASH(incidents0, struct IncidentKey, struct Incident);
HASH(incidents1, struct IncidentKey, struct Incident);

struct {
  __uint(type, kQueueMap);
  __uint(value_size, sizeof(struct Ticket));
} tickets SEC(".maps");

struct {
  __uint(type, kRingMap);
} messages SEC(".maps");

#define READ_ONCE(variable) (*(const volatile __typeof__(variable)*)&(variable))

// The reader looks several times a second, so nothing need wake it.
INLINE void send(void* message, u64 size) {
  if (bpf_ringbuf_output(&messages, message, size, kNoWakeup) != 0)
    __sync_fetch_and_add(&control.lost_messages, 1);
}

static const u64 kMixer = 0x9e3779b97f4a7c15;
INLINE u32 place_of(u64 value, u32 count) { return (u32)((value * kMixer >> 32) * count >> 32); }

// A new entry starts as a copy of this, since the stack is too small for one.
static const struct Incident zeros SEC(".rodata.zeros");

INLINE void* find_or_add(void* map, const void* key) {
  void* value = bpf_map_lookup_elem(map, key);
  if (value) return value;
  bpf_map_update_elem(map, key, &zeros, kOnlyIfNew);
  return bpf_map_lookup_elem(map, key);
}

INLINE u16* slot_of(u32 id) { return &control.slots[id % kThreadIds]; }

INLINE struct Thread* thread_in(u32 slot) { return bpf_map_lookup_elem(&threads, &slot); }
INLINE struct CpuLog* log_of(u32 cpu) { return bpf_map_lookup_elem(&cpus, &cpu); }

// Null unless it runs a vCPU. Both 0 and kFollowed lead past the end of the array.
INLINE struct Thread* thread_with_id(u32 id) {
  if (!control.is_on) return 0;
  return thread_in(*slot_of(id) - 1U);
}

INLINE struct Thread* own_thread(void) { return thread_with_id((u32)bpf_get_current_pid_tgid()); }

INLINE void copy_name(struct Name* name, const struct task_struct* task) {
  const u64* words = (const u64*)task->comm;
  name->words[0] = words[0];
  name->words[1] = words[1];
}

INLINE void describe_task(struct Task* described, const struct task_struct* task) {
  described->id = (u32)task->pid;
  described->pid = (u32)task->tgid;
  copy_name(&described->name, task);
}

// `text` has the first `length` characters, of which the first is its lowest byte.
INLINE int is_named(const struct task_struct* task, u64 text, u32 length) {
  return *(const u64*)task->comm << (64 - 8 * length) == text << (64 - 8 * length);
}
INLINE int is_vhost(const struct task_struct* task) { return is_named(task, 0x2d74736f6876, 6); }
INLINE int is_kworker(const struct task_struct* task) {
  return is_named(task, 0x2f72656b726f776b, 8);
}

// Gives the current thread a slot, if it is one of those that are watched. The reader has cleared
// the slot.
SEPARATE int admit_thread(int is_exit) {
  const struct task_struct* task = bpf_get_current_task_btf();
  u16* slot = slot_of((u32)task->pid);
  if (!control.is_on || *slot != (settings.is_whole_host ? 0 : kFollowed)) return 0;
  struct Ticket ticket = {0, 0};
  struct Thread* thread = bpf_map_pop_elem(&tickets, &ticket) == 0 ? thread_in(ticket.slot) : 0;
  if (!thread) {
    if (is_exit) __sync_fetch_and_add(&control.exits_without_slot, 1);
    return 0;
  }
  thread->slot = ticket.slot;
  thread->id = (u32)task->pid;
  thread->pid = (u32)task->tgid;
  thread->vcpu = ~0U;
  thread->state = kKvm;
  thread->born = thread->since = bpf_ktime_get_ns();
  thread->process_start = task->group_leader->start_time;
  thread->exit.so_far.cause = kNoDetail;
  copy_name(&thread->name, task);
  copy_name(&thread->process_name, task->group_leader);
  // An exchange is a barrier, so the reader finds all of the above once it sees the number.
  __sync_lock_test_and_set(&thread->serial, ticket.serial);
  *slot = (u16)(ticket.slot + 1);
  __sync_fetch_and_add(&control.thread_changes, 1);
  return 1;
}

INLINE struct Thread* own_or_new_thread(int is_exit) {
  struct Thread* thread = own_thread();
  return thread || !admit_thread(is_exit) ? thread : own_thread();
}

// shared.h says how this becomes a load of the field.
#define FIELD(record, number)                                \
  ({                                                         \
    u64 value;                                               \
    asm volatile("%0 = *(u64 *)(%1 + %2)"                    \
                 : "=r"(value)                               \
                 : "r"(record), "i"(kFieldMark + (number))); \
    value;                                                   \
  })
