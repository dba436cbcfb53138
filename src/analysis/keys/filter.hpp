// --where: every condition must hold, and a condition holds if any of its values matches. With
// != it holds if none does.
//
// Conditions on where an exit happened (vm, vcpu, cpu) are kept apart from those on why (reason,
// port). A vCPU's time and its findings need all of its exits, so only the first sort applies
// there.
#pragma once

#include "analysis/keys/condition.hpp"

namespace kvmscope {

class Filter {
 public:
  Filter(const std::vector<Condition>& conditions, const Names& names);

  bool selects_threads() const { return !of_thread_.empty(); }
  bool selects_exits() const { return !of_exit_.empty(); }
  bool passes_thread(const Exit& exit) { return of_thread_.empty() || all_hold(of_thread_, exit); }
  bool passes_exit(const Exit& exit) { return of_exit_.empty() || all_hold(of_exit_, exit); }
  bool passes(const Exit& exit) { return passes_thread(exit) && passes_exit(exit); }
  // Only the conditions on `vm` and `pid` apply.
  bool passes_vm(u32 vm);
  // Only the conditions on `mark` apply.
  bool selects_marks() const;
  bool passes_mark(u64 mark);

 private:
  struct Test {
    Condition condition;
    BoundKey key;
    // Labels are compared only once for each distinct value.
    FlatIndex judged{};
    std::vector<bool> verdicts{};

    bool is_of_marks() const { return condition.key->name == "mark"; }
  };

  bool all_hold(std::vector<Test>& tests, const Exit& exit) const;
  bool holds(Test& test, const Exit& exit) const {
    return matches(test, exit) != test.condition.is_negated;
  }
  bool matches(Test& test, const Exit& exit) const;
  bool matches_value(Test& test, u64 value) const;
  bool matches_label(const Test& test, u64 value) const;

  const Names& names_;
  std::vector<Test> of_thread_;
  std::vector<Test> of_exit_;
};

}  // namespace kvmscope
