// What the commands that analyse events have in common.
#pragma once

#include <set>

#include "analysis/pipeline.hpp"
#include "cli/name_files.hpp"
#include "cli/output_flags.hpp"
#include "cli/query_flags.hpp"

namespace kvmscope {

class Reader {
 public:
  // The flags refer to this object. The first are for live events too.
  void add_flags(const std::vector<std::string>& formats, std::vector<Flag>& flags);
  void add_file_flags(std::vector<Flag>& flags);
  void add_input_flags(std::vector<Flag>& flags);
  void add_history_flags(std::vector<Flag>& flags);

  void add_condition(std::string condition) { where_.push_back(std::move(condition)); }
  void set_window(const std::string& text);
  bool has_input() const { return !input_.empty(); }
  bool looks_back() const { return looks_back_.has_value(); }
  // Removes the conditions on `key`, and returns their values.
  std::vector<std::string> take_conditions(std::string_view key);
  // A usage error if a key needs a flag that was not given.
  void check_usable(const std::vector<const Key*>& keys) const;
  const OutputFlags& output() const { return output_; }
  // Each is read only once, since it may be a pipe.
  const std::vector<NameFile>& name_files() const;
  PipelineOptions pipeline_options() const;
  // The trace that the input flags name.
  Source open(bool keep_text) const;
  Source open(const std::string& path, bool keep_text) const;
  Source open(File file) const;
  // For a trace or a history.
  void drive_reports(Source source, PipelineOptions options, const QueryFlags& flags,
                     const std::function<void(const Report& report)>& deliver) const;
  // open() does this too. The line stays until results appear.
  static void show_progress(const std::string& name);
  const std::vector<std::string>& where() const { return where_; }
  bool has_window() const { return window_ || since_; }
  void check_not_overwritten(const std::string& input) const;

  // Prints each warning once. `shown_in_output` says that those about missing data already are.
  void warn(const std::vector<Warning>& warnings, bool shown_in_output);
  // The same, without printing.
  void note(const std::vector<Warning>& warnings);
  ExitStatus status() const {
    return strict_ && is_missing_data_ ? ExitStatus::check_failed : ExitStatus::done;
  }

 private:
  unsigned jobs() const;
  SourceOptions source_options(bool keep_text) const;
  Source with_arch(Source source) const;
  void add_vms(const std::string& list);
  void set_input(const std::string& path);

  OutputFlags output_;
  std::string input_;
  std::string arch_;
  std::vector<std::string> where_;
  std::vector<std::string> symbol_files_;
  std::vector<std::string> name_arguments_;
  mutable std::vector<NameFile> name_files_;
  std::optional<size_t> vm_condition_;  // in `where_`
  std::optional<TimeWindow> window_;
  // What --since says becomes either the window or a length.
  std::optional<std::string> looks_back_;
  std::optional<u64> since_;
  unsigned jobs_ = 0;
  bool strict_ = false;
  std::set<std::string> warned_;
  bool is_missing_data_ = false;
};

}  // namespace kvmscope
