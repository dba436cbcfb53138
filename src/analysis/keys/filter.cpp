#include "analysis/keys/filter.hpp"

#include "base/text.hpp"

namespace kvmscope {
namespace {

constexpr size_t kMostVerdicts = 65536;

bool is_in_range(std::string_view spelling, const NumberRange& range) {
  if (!equal_ignoring_case(spelling.substr(0, range.prefix.size()), range.prefix)) return false;
  const auto number = parse_number(spelling.substr(range.prefix.size()));
  return number && range.has(*number);
}

}  // namespace

Filter::Filter(const std::vector<Condition>& conditions, const Names& names) : names_(names) {
  for (const Condition& condition : conditions) {
    auto& tests = (condition.key->flags & Key::kOfThread) != 0 ? of_thread_ : of_exit_;
    tests.push_back({condition, BoundKey(*condition.key, names)});
    if ((condition.key->flags & Key::kPlainNumber) == 0) continue;
    for (NumberRange& range : tests.back().condition.ranges)
      range = {tests.back().key.masked(range.low), tests.back().key.masked(range.high)};
  }
}

bool Filter::matches_label(const Test& test, u64 value) const {
  const std::vector<std::string>& words = test.condition.words;
  const Label label = test.key.describe(value, names_);
  std::vector<std::string> spellings = test.key.aliases(value, names_);
  if ((test.condition.key->flags & Key::kExactCase) != 0) {
    spellings.push_back(label.value);
    const bool has_wildcards = (test.condition.key->flags & Key::kWildcards) != 0;
    const auto is_meant = [&](const std::string& word, const std::string& spelling) {
      return has_wildcards ? !spelling.empty() && matches_name(word, spelling) : word == spelling;
    };
    return std::ranges::find_first_of(words, spellings, is_meant) != words.end();
  }
  const Directed have = split_direction(label.value);
  spellings.push_back(have.what);
  // Before the name joins the spellings, since a chip's name can be a number too.
  for (const NumberRange& range : test.condition.ranges) {
    const auto is_inside = [&](const std::string& one) { return is_in_range(one, range); };
    if ((range.direction == 0 || range.direction == have.direction) &&
        std::any_of(spellings.begin(), spellings.end(), is_inside)) {
      return true;
    }
  }
  spellings.push_back(label.name);
  return std::any_of(words.begin(), words.end(), [&](const std::string& word) {
    const Directed want = split_direction(word);
    const auto is_wanted = [&](const std::string& spelling) {
      return equal_ignoring_case(spelling, want.what);
    };
    return (want.direction == 0 || want.direction == have.direction) &&
           std::any_of(spellings.begin(), spellings.end(), is_wanted);
  });
}

bool Filter::matches(Test& test, const Exit& exit) const {
  u64 value = 0;
  return test.key.read(exit, value) && matches_value(test, value);
}

bool Filter::selects_marks() const {
  return std::ranges::any_of(of_exit_, [](const Test& test) { return test.is_of_marks(); });
}

bool Filter::passes_mark(u64 mark) {
  return std::ranges::all_of(of_exit_, [&](Test& test) {
    return !test.is_of_marks() || matches_value(test, mark) != test.condition.is_negated;
  });
}

bool Filter::matches_value(Test& test, u64 value) const {
  if ((test.condition.key->flags & Key::kPlainNumber) != 0) {
    return std::ranges::any_of(test.condition.ranges,
                               [value](const NumberRange& range) { return range.has(value); });
  }
  if (const u32 number = test.judged.find(&value); number != FlatIndex::kAbsent)
    return test.verdicts[number];
  if (test.judged.size() == kMostVerdicts) {
    test.judged = FlatIndex();
    test.verdicts.clear();
  }
  test.judged.add(&value);
  test.verdicts.push_back(matches_label(test, value));
  return test.verdicts.back();
}

bool Filter::all_hold(std::vector<Test>& tests, const Exit& exit) const {
  return std::all_of(tests.begin(), tests.end(), [&](Test& test) { return holds(test, exit); });
}

bool Filter::passes_vm(u32 vm) {
  Exit place;
  place.vcpu.vm = vm;
  place.vcpu.pid = names_.threads().process_of_vm(vm);
  return std::all_of(of_thread_.begin(), of_thread_.end(), [&](Test& test) {
    const std::string_view key = test.condition.key->name;
    return (key != "vm" && key != "pid") || holds(test, place);
  });
}

}  // namespace kvmscope
