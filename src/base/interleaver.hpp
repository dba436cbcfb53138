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
    std::span<const Item> items{};
    u64 horizon = kNever;

    u64 time() const { return items.empty() ? horizon : std::min(items.front().time, kNever - 1); }
  };

  void start(std::vector<Input> inputs) {
    inputs_ = std::move(inputs);
    inputs_.resize(std::bit_ceil(inputs_.size()));
    tree_.resize(inputs_.size());
    tree_[0] = build(1);
  }

  // No item that is still to come is earlier. kNever at the end.
  u64 horizon() const { return tree_[0].time; }
  const Input& input(size_t index) const { return inputs_[index]; }

  // Fills `out` with the next items that are earlier than `until`, and returns that part of it. It
  // is empty only if there are none. `refill(index)` returns the next Input of one that has run
  // out, and is never called while `out` points into the last.
  template <typename Refill>
  std::span<const Item*> take(std::span<const Item*> out, u64 until, Refill refill) {
    Contender winner = tree_[0];
    size_t count = 0;
    u64 wins_in_a_row = 0;
    while (winner.time < until && count < out.size()) {
      const u64 index = winner.index;
      Input& input = inputs_[index];
      if (input.items.empty()) {
        if (count > 0) break;
        input = refill(index);
      } else {
        const size_t most = out.size() - count;
        const size_t taken = wins_in_a_row < kBurst ? 1 : burst_of(index, most, until);
        for (const Item& item : input.items.first(taken)) out[count++] = prefetched(&item);
        input.items = input.items.subspan(taken);
      }
      winner = replay({input.time(), index});
      wins_in_a_row = (wins_in_a_row + 1) * (winner.index == index ? 1 : 0);
    }
    tree_[0] = winner;
    return out.first(count);
  }

 private:
  // After so many wins of one input, the tree is no longer asked for each of its items.
  static constexpr u64 kBurst = 3;

  struct Contender {
    u64 time;
    u64 index;
  };

  // The processor's own prefetcher cannot follow so many sequences. The address may lie past the
  // items, which a prefetch does not mind.
  static const Item* prefetched(const Item* item) {
    constexpr size_t kAhead = 8 * sizeof(Item);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(item) + kAhead));
    return item;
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
  Contender replay(Contender winner) {
    Contender* const tree = tree_.data();
    for (size_t node = (winner.index + tree_.size()) / 2; node > 0; node /= 2) {
      const Contender rival = tree[node];
      const u64 swaps = 0 - static_cast<u64>(rival.time < winner.time);
      const u64 times = (rival.time ^ winner.time) & swaps;
      const u64 indexes = (rival.index ^ winner.index) & swaps;
      tree[node] = {rival.time ^ times, rival.index ^ indexes};
      winner = {winner.time ^ times, winner.index ^ indexes};
    }
    return winner;
  }

  // How many of the winner's items come before those of all others.
  size_t burst_of(u64 index, size_t most, u64 until) const {
    u64 rival = until - 1;
    for (size_t node = (index + tree_.size()) / 2; node > 0; node /= 2)
      rival = std::min(rival, tree_[node].time);
    const std::span<const Item> items = inputs_[index].items;
    most = std::min(most, items.size());
    size_t count = 1;
    while (count < most && items[count].time <= rival) ++count;
    return count;
  }

  std::vector<Input> inputs_;  // a power of two
  std::vector<Contender> tree_{{kNever, 0}};
};

}  // namespace kvmscope
