#include "analysis/blame/wait_places.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace kvmscope {
namespace {

// Every stack ends in these, and in the tracer's own functions below them.
bool is_scheduler(std::string_view function) {
  return function == "__schedule" || function == "schedule" ||
         function == "preempt_schedule_common";
}

}  // namespace

const WaitPlace& WaitPlaces::at(u64 stack) {
  const auto [entry, is_new] = places_.try_emplace(stack);
  WaitPlace& place = entry->second;
  if (!is_new || stack == 0) return place;
  if (telling_.empty()) {
    telling_ = data_table("text/host_waits");
    try {
      if (!kallsyms_.empty())
        symbols_.add(parse_symbol_listing(kallsyms_, "kallsyms"), 0, "kallsyms");
    } catch (const Error&) {
      // With a damaged list of symbols, the frames are shown as addresses.
    }
  }
  std::vector<u64> addresses = stacks_.addresses(stack);
  std::reverse(addresses.begin(), addresses.end());
  for (const u64 address : addresses) {
    // A frame is a return address, which can lie just past the end of its function.
    const auto symbol = symbols_.find(address - 1);
    std::string function = symbol ? symbols_.name(*symbol) : hex(address);
    // The module's name, and suffixes such as .constprop.0, differ between builds.
    function.resize(std::min(function.size(), function.find_first_of(" .")));
    if (is_scheduler(function)) break;
    place.frames.push_back(std::move(function));
  }
  for (const DataRow& row : telling_) {
    for (const std::string_view prefix : split_words(row.at(2))) {
      const auto is_it = [prefix](const std::string& frame) { return frame.starts_with(prefix); };
      if (!place.where.empty() || std::ranges::none_of(place.frames, is_it)) continue;
      place.where = row[0];
      place.problem = static_cast<Problem>(
          std::ranges::find(kProblemNames, row[1], &ProblemNames::name) - kProblemNames.begin());
    }
  }
  if (place.where.empty() && !place.frames.empty() && !place.frames.back().starts_with("0x")) {
    place.where = place.frames.back();
    place.problem = Problem::none;
  }
  return place;
}

}  // namespace kvmscope
