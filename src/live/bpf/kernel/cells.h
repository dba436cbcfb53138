// Adds a closed exit to its cell, and a rare one to the incidents too.
#pragma once

#include "live/bpf/kernel/clock.h"

// The values of kvm_run.exit_reason that matter here, as in model/detail.hpp.
enum { kShutdown = 8, kFailEntry = 9, kSignal = 10, kInternalError = 17, kMemoryFault = 39 };
static const u32 kFailedCall = ~0U;
static const u64 kLongOpen = 1000000000;

INLINE int ends_vcpu(u32 reason) {
  return reason == kShutdown || reason == kFailEntry || reason == kFailedCall;
}
INLINE int is_failure(u32 reason) { return ends_vcpu(reason) || reason == kInternalError; }

INLINE int has_detail(const struct OpenExit* exit, u32 kind) {
  return exit->so_far.present >> kind & 1;
}

// How far a duration must be shifted to leave 5 or 6 bits, as Histogram::add() has it. eBPF cannot
// count leading zeros. The search has no branches, so the verifier has only one path to follow.
INLINE u64 shift_for(u64 duration) {
  u64 rest = duration / kSteps;
  asm volatile("" : "+r"(rest));
  if (rest < kShortDurations) return control.shifts[rest];
  u64 shift = 0;
#pragma unroll
  for (u64 power = 6; power-- > 0;) {
    u64 below = (1ULL << (1 << power)) - 1 - rest;
    asm volatile("" : "+r"(below));
    const u64 step = below >> 63 << power;
    rest >>= step;
    shift += step;
  }
  return shift;
}

INLINE void add_to_squares(struct Cell* cell, u64 low, u64 high) {
  cell->squares_low += low;
  cell->squares_high += high + (cell->squares_low < low);
}

INLINE void add_times(struct Cell* cell, const struct OpenExit* exit) {
  const u64 duration = exit->duration;
  if (cell->total == 0 || duration < cell->shortest) cell->shortest = duration;
  if (duration > cell->longest) cell->longest = duration;
  cell->total += duration;
  const u64 low = (u32)duration;
  const u64 high = duration >> 32;
  add_to_squares(cell, low * low, 0);
  if (high != 0) add_to_squares(cell, high * low << 33, high * high + (high * low >> 31));
  cell->guest += exit->guest_time;
  cell->kvm += exit->so_far.kvm;
  cell->vmm += exit->so_far.vmm;
  if ((exit->so_far.slept_in_vmm | exit->so_far.halted | exit->so_far.runqueue) == 0) return;
  cell->slept_in_vmm += exit->so_far.slept_in_vmm;
  cell->halted += exit->so_far.halted;
  cell->runqueue += exit->so_far.runqueue;
  if (exit->so_far.runqueue > cell->longest_runqueue)
    cell->longest_runqueue = exit->so_far.runqueue;
}

enum { kProbes = 32 };
// Where CellKey's small members lie in its third word.
enum { kTableAt = 16, kCauseAt = 24, kTraitsAt = 32, kOctaveAt = 40, kFlagsAt = 48 };
enum { kFaultAt = 56 };

struct KeyWords {
  u64 who, detail, rest, asked[kAskedDetails];
};

INLINE u32 place_among(u32 count, const struct KeyWords* key) {
  u64 hash = (key->who * kMixer ^ key->detail) * kMixer ^ key->rest;
  if (settings.asked[0] != kNoDetail)
    hash = (hash * kMixer ^ key->asked[0]) * kMixer ^ key->asked[1];
  return place_of(hash ^ hash >> 32, count);
}

INLINE struct KeyWords* key_at(u32 index) { return bpf_map_lookup_elem(&cells, &index); }

INLINE int is_same_key(const struct KeyWords* one, const struct KeyWords* other) {
  return one->who == other->who && one->detail == other->detail && one->rest == other->rest &&
         (settings.asked[0] == kNoDetail ||
          (one->asked[0] == other->asked[0] && one->asked[1] == other->asked[1]));
}

// Returns the index of the key's cell, which may be new, or -1. It is among `count` from `first`
// on.
SEPARATE int find_cell(const struct KeyWords* key, u32 first, u32 count) {
  if (!key) return -1;
  const u32 place = place_among(count, key);
  for (u32 probe = 0; probe < kProbes; ++probe) {
    const u32 index = first + (place + probe) % count;
    struct KeyWords* held = key_at(index);
    if (!held) break;
    // No other thread has the same first word, so none will look at the rest before it is written.
    if (held->who == 0 && __sync_val_compare_and_swap(&held->who, 0, key->who) == 0) *held = *key;
    if (is_same_key(held, key)) return (int)index;
  }
  return -1;
}

// If the fine cells are full, there are coarse ones, which tell only the thread and the octave.
INLINE struct Cell* cell_for(const struct KeyWords* key) {
  const u32 first = control.first_cell;
  struct KeyWords* held = key_at(first + place_among(settings.fine_cells, key));
  if (!held || !is_same_key(held, key)) {
    struct KeyWords sought = *key;
    held = key_at((u32)find_cell(&sought, first, settings.fine_cells));
    if (!held) {
      const u64 kept = (u64)kHalt << kTraitsAt | 0xffULL << kOctaveAt |
                       (u64)(kIdles | kWasReflected) << kFlagsAt;
      sought = (struct KeyWords){
          .who = (u32)sought.who,
          .rest = (sought.rest & kept) | (u64)kNoDetail << kCauseAt | (u64)kIsCoarse << kFlagsAt};
      held = key_at((u32)find_cell(&sought, first + settings.fine_cells, settings.coarse_cells));
    }
  }
  if (!held) return 0;
  asm volatile("" : "+r"(held));  // the verifier wants it checked before it is moved
  return &((struct KeyedCell*)held)->sums;
}

INLINE void count_exit(struct Thread* thread) {
  const struct OpenExit* exit = &thread->exit;
  const struct Gathered* so_far = &exit->so_far;
  const u64 shift = shift_for(exit->duration);
  const u64 index = shift * kSteps + (exit->duration >> shift);
  const u64 octave = exit->duration != 0 ? index / kSteps : kUntimed;
  u64 flags = so_far->nesting | (so_far->halted != 0 ? kIdles : 0);
  struct KeyWords key = {.who = thread->serial | (u64)exit->reason << 32,
                         .detail = cause_value(exit)};
  if (so_far->cause == kPage) {
    key.detail = settings.keeps_pages ? key.detail & ~0xfffULL : 0;
    flags |= (u64)(so_far->fault & (kWriteFault | kPresentFault)) << (kFaultAt - kFlagsAt);
  }
#pragma unroll
  for (u32 i = 0; i < kAskedDetails; ++i) {
    const u32 kind = settings.asked[i];
    if (kind >= kNoDetail) break;
    if (!has_detail(exit, kind)) continue;
    key.asked[i] =
        kind == kPage ? exit->details[kPage] & ~0xfffULL : exit->details[kind % kDetailKinds];
    flags |= kHasFirstAsked << i;
  }
  key.rest = exit->cpu | (u64)exit->table << kTableAt | (u64)so_far->cause << kCauseAt |
             (u64)so_far->traits << kTraitsAt | octave << kOctaveAt | flags << kFlagsAt;
  struct Cell* cell = cell_for(&key);
  if (!cell) {
    ++thread->uncounted;
    return;
  }
  ++cell->steps[index % kSteps];
  cell->emulations += so_far->emulations;
  if (exit->duration != 0) add_times(cell, exit);
}

SEPARATE int note_incident(u32 slot, u32 kind) {
  struct Thread* thread = thread_in(slot);
  if (!thread) return 0;
  struct OpenExit* exit = &thread->exit;
  struct IncidentKey key = {.serial = thread->serial, .kind = (u8)kind};
  if (kind == kFailedEmulation) {
    exit->so_far.has_failure = 0;
    key.rip = exit->failure.rip;
    key.outcome = exit->failure.outcome;
  } else {
    key.reason = exit->reason;
    key.rip = exit->rip;
    key.detail = exit->so_far.signs & kRefused ? cause_value(exit) : 0;
    key.return_reason = exit->so_far.return_reason;
    key.signs = exit->so_far.signs;
    key.was_prompt = exit->guest_ran_again && exit->duration < kLongOpen;
  }
  struct Incident* incident =
      find_or_add(control.first_cell ? (void*)&incidents1 : (void*)&incidents0, &key);
  if (!incident) {
    __sync_fetch_and_add(&control.lost_incidents, 1);
    return 0;
  }
  incident->last_time = exit->time;
  if (incident->count++ > 0) return 0;
  bpf_probe_read_kernel(&incident->first, sizeof *exit, exit);
  bpf_probe_read_kernel(&incident->history, sizeof thread->history, &thread->history);
  return 0;
}
