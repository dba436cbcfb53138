// What the commands that read a trace have in common.
#pragma once

#include <set>

#include "analysis/pipeline.hpp"
#include "cli/command.hpp"

namespace kvmscope {

template <typename Table>
std::vector<std::string> names_in(const Table& table) {
  std::vector<std::string> names;
  names.reserve(table.size());
  for (const auto& row : table) names.emplace_back(row.name);
  return names;
}

class Reader {
 public:
  // The flags refer to this object.
  void add_flags(const std::vector<std::string>& formats, std::vector<Flag>& flags);

  void add_condition(const std::string& text) { where_.push_back(text); }
  // Removes the conditions on `key`, and returns their values.
  std::vector<std::string> take_conditions(std::string_view key);
  // A usage error if the key needs a flag that was not given.
  void check_usable(const Key& key) const;

  // `formats` is the table whose names add_flags() was given.
  template <typename Table>
  const auto& format_in(const Table& formats) const {
    return *std::find_if(formats.begin(), formats.end(),
                         [this](const auto& format) { return format.name == format_; });
  }
  const std::string& output() const { return output_; }
  PipelineOptions pipeline_options() const;
  Source open(bool keep_text) const;

  // Prints each warning once. `shown_in_output` says that those about missing data already are.
  void warn(const std::vector<Warning>& warnings, bool shown_in_output);
  ExitStatus status() const {
    return strict_ && is_missing_data_ ? ExitStatus::check_failed : ExitStatus::done;
  }

 private:
  void set_input(const std::string& path);
  void set_format(const std::string& name, const std::vector<std::string>& formats);

  std::string input_;
  std::string output_;
  std::string arch_;
  std::string format_ = "text";
  bool format_was_given_ = false;
  std::vector<std::string> where_;
  std::vector<std::string> symbol_files_;
  std::vector<std::string> name_files_;
  Span window_{0, kNever};
  unsigned jobs_ = 0;
  bool strict_ = false;

  std::set<std::string> warned_;
  bool is_missing_data_ = false;
};

}  // namespace kvmscope
