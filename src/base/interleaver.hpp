// Puts several sorted sequences in time order, with a tree of losers: log2(inputs) comparisons for
// each item.
//
//                 [winner]
//                 (loser)
//           (loser)     (loser)
//          cpu0  cpu1  cpu2  cpu3     each offers its next item's time, else its horizon
#pragma once

#include <algorithm>
#include <vector>

#include "base/units.hpp"

namespace kvmscope {

// An Item has a `time`.
template <typename Item>
class Interleaver {
 public:
  // What one input has at hand. Nothing that it brings later is earlier than `horizon`.
  struct Input {
    Input() = default;
    explicit Input(std::span<const Item> items, u64 promise = kNever)
        : next(items.data()), end(next + items.size()), horizon(promise) {}
    u64 time() const { return next == end ? horizon : std::min(next->time, kNever - 1); }

    const Item* next = nullptr;
    const Item* end = nullptr;
    u64 horizon = kNever;
  };

  void start(std::vector<Input> inputs) {
    inputs_ = std::move(inputs);
    inputs_.resize(std::bit_ceil(inputs_.size()));
    tree_.resize(inputs_.size());
    tree_[0] = build(1);
  }

  // No item that is still to come is earlier. kNever at the end.
  u64 horizon() const { return tree_[0].time; }
  std::ptrdiff_t left_of(size_t index) const { return inputs_[index].end - inputs_[index].next; }

  // Fills `room` with the next items that are earlier than `until`, or with pointers to them, and
  // returns that part of it. It is empty only if there are none. `refill(index)` returns the next
  // Input of one that has run out, and is called only while the room is still empty.
  template <typename Out, typename Refill>
  std::span<Out> take(std::span<Out> room, u64 until, Refill refill) {
    Input* const inputs = inputs_.data();
    Contender* const tree = tree_.data();
    const size_t leaves = tree_.size();
    Contender winner = tree[0];
    Out* out = room.data();
    Out* const end = out + room.size();
    while (winner.time < until && out != end) {
      Out* const before = out;
      if (Input& input = inputs[winner.index]; input.next != input.end) {
        out = take_burst(winner.index, std::span(out, end), until);
      } else if (out == room.data()) {
        input = refill(winner.index);
      } else {
        break;
      }
      const std::ptrdiff_t steps = out - before > kShortBurst ? 0 : kStepsBetweenBursts;
      for (Out* const pause = out + std::min(steps, end - out);;) {
        winner = replay({inputs[winner.index].time(), winner.index}, tree, leaves);
        Input& input = inputs[winner.index];
        if (out == pause || winner.time >= until || input.next == input.end) break;
        prefetch_after(input.next);
        put(*out++, *input.next++);
      }
    }
    tree[0] = winner;
    return {room.data(), out};
  }

 private:
  // Where inputs take turns, a look for a burst is in vain, and so it is made only now and then.
  static constexpr std::ptrdiff_t kShortBurst = 3;
  static constexpr std::ptrdiff_t kStepsBetweenBursts = 16;

  struct Contender {
    u64 time;
    u64 index;
  };

  static void put(Item& out, const Item& item) { out = item; }
  static void put(const Item*& out, const Item& item) { out = &item; }

  // The processor's own prefetcher cannot follow so many sequences. The address may lie past the
  // items, which a prefetch does not mind.
  static void prefetch_after(const Item* item) {
    constexpr size_t kAhead = 8 * sizeof(Item);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(item) + kAhead));
  }

  Contender build(size_t node) {
    if (node >= inputs_.size())
      return {inputs_[node - inputs_.size()].time(), node - inputs_.size()};
    const Contender left = build(2 * node);
    const Contender right = build(2 * node + 1);
    tree_[node] = right.time < left.time ? left : right;
    return right.time < left.time ? right : left;
  }

  // Which CPU is next cannot be predicted, so this swaps with a mask and has no branch.
  static Contender replay(Contender winner, Contender* tree, size_t leaves) {
    for (size_t node = (winner.index + leaves) / 2; node > 0; node /= 2) {
      const u64 time = tree[node].time;
      const u64 indexes = (tree[node].index ^ winner.index) & (0 - u64{time < winner.time});
      tree[node].time = std::max(time, winner.time);
      tree[node].index ^= indexes;
      winner = {std::min(time, winner.time), winner.index ^ indexes};
    }
    return winner;
  }

  // Takes the winner's items that come before those of all others, without asking the tree.
  template <typename Out>
  Out* take_burst(u64 index, std::span<Out> room, u64 until) {
    u64 rival = until - 1;
    for (size_t node = (index + tree_.size()) / 2; node > 0; node /= 2)
      rival = std::min(rival, tree_[node].time);
    const Item* item = inputs_[index].next;
    const Item* const last = item + std::min(std::ssize(room), left_of(index));
    Out* out = room.data();
    // An input that has no rival needs no comparisons, which saves 1% of a report's instructions.
    if (rival == kNever - 1) {
#pragma GCC unroll 4
      for (; item != last; ++item) put(*out++, *item);
      inputs_[index].next = item;
      return out;
    }
    do {
      put(*out++, *item++);
    } while (item != last && item->time <= rival);
    inputs_[index].next = item;
    return out;
  }

  std::vector<Input> inputs_;  // a power of two
  std::vector<Contender> tree_{{kNever, 0}};
};

}  // namespace kvmscope
