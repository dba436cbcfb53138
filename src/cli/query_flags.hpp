// How to group, sort and cut the table.
#pragma once

#include "analysis/report_driver.hpp"
#include "cli/command.hpp"

namespace kvmscope {

// The flags refer to this object.
struct QueryFlags {
  Query query;
  std::optional<size_t> limit;
  bool sort_was_given = false;
  bool has_added_detail = false;  // for a page, whose rows open

  void add_grouping_flags(std::vector<Flag>& flags);
  void add_table_flags(std::vector<Flag>& flags);
  // Unless the user chose some.
  void default_to(std::string_view keys);
  // Text shows the first rows, and the other formats all.
  size_t limit_for(std::string_view format) const;
  // Asks for what that format shows.
  void prepare_for(std::string_view format);
};

std::vector<const Key*> keys_named(std::string_view list);
std::vector<std::string> names_of(const std::vector<const Key*>& keys);
// For the end of --help.
std::string describe_keys_and_columns();

}  // namespace kvmscope
