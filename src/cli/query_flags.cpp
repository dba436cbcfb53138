#include "cli/query_flags.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace kvmscope {
namespace {

constexpr size_t kRowsInText = 50;

void add_keys(std::string_view list, std::vector<const Key*>& keys) {
  for (const std::string_view name : split(list, ',')) {
    const Key* key = &key_named(trim(name));
    if (std::find(keys.begin(), keys.end(), key) == keys.end()) keys.push_back(key);
  }
}

std::string_view key_for_perf_event(std::string_view event) {
  if (event == "vmexit") return "reason";
  if (event == "ioport") return "port";
  if (event == "mmio" || event == "msr") return event;
  fail_usage("--event takes vmexit, mmio, ioport or msr, and got '{}'. --by has more keys", event);
}

using Text = const std::string&;

}  // namespace

void QueryFlags::add_grouping_flags(std::vector<Flag>& flags) {
  const std::vector<Flag> own{
      {"--by", "KEY,...", "Group by these keys (reason)",
       [this](Text list) { add_keys(list, query.shape.by); }, names_in(all_keys())},
      {"--by-reason", "", "Short for --by reason",
       [this](Text) { add_keys("reason", query.shape.by); }},
      {"--event",
       "EVENT",
       "As in perf: vmexit, mmio, ioport or msr",
       [this](Text event) { add_keys(key_for_perf_event(event), query.shape.by); },
       {"vmexit", "mmio", "ioport", "msr"}},
      {"-k,--sort,--key", "COLUMN", "Sort by this column",
       [this](Text name) {
         query.order.sort = &sort_column_named(name);
         sort_was_given = true;
       },
       names_in(all_sort_columns())},
      {"--limit", "N", "Show N rows; 0 shows all (50 in text)",
       [this](Text count) { limit = count == "0" ? 0 : positive_number("--limit", count); }},
      {"--max-groups", "N", "Keep at most N groups, and sum the rest (50000)",
       [this](Text count) {
         query.shape.max_groups = positive_number("--max-groups", count, 100'000'000);
       }},
  };
  flags.insert(flags.end(), own.begin(), own.end());
}

void QueryFlags::add_table_flags(std::vector<Flag>& flags) {
  add_grouping_flags(flags);
  flags.push_back(
      {"-I,--interval", "TIME", "One report for each TIME, such as 1s", [this](Text time) {
         query.interval = positive_duration("-I", time);
         if (query.interval < kMicrosecond) fail_usage("-I needs at least 1us");
       }});
  flags.push_back({"--histogram", "", "Add each row's latency distribution",
                   [this](Text) { query.histogram = true; }});
}

void QueryFlags::default_to(std::string_view keys) {
  if (query.shape.by.empty()) query.shape.by = keys_named(keys);
}

size_t QueryFlags::limit_for(std::string_view format) const {
  return limit.value_or(format == "text" ? kRowsInText : 0);
}

void QueryFlags::prepare_for(std::string_view format) {
  const bool is_metrics = format == "prometheus";
  default_to(is_metrics ? "vm,reason" : "reason");
  // Metrics do their own cutting, since a series must not come and go with its rank.
  query.order.limit = is_metrics ? 0 : limit_for(format);
  query.over_time = query.shows_accounts = format == "html";
  if (is_metrics || query.over_time) query.histogram = query.by_vcpu = true;
  const size_t keys = query.shape.by.size();
  if (query.over_time && query.shape.by.back()->name == "reason")
    add_keys("detail", query.shape.by);
  has_added_detail = query.shape.by.size() > keys;
}

std::vector<const Key*> keys_named(std::string_view list) {
  std::vector<const Key*> keys;
  add_keys(list, keys);
  return keys;
}

std::vector<std::string> names_of(const std::vector<const Key*>& keys) {
  std::vector<std::string> names;
  names.reserve(keys.size());
  for (const Key* key : keys) names.emplace_back(key->name);
  return names;
}

std::string describe_keys_and_columns() {
  std::string text = "Keys:\n";
  for (const Key& key : all_keys()) text += fmt::format("  {:<12}{}\n", key.name, key.help);
  return text + "\nColumns:\n  " + join(names_in(all_sort_columns()), " ");
}

}  // namespace kvmscope
