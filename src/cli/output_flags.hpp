// --format, --json and -o. Without the first two, a file that ends in .html, .json or .csv gets
// that format.
#pragma once

#include <algorithm>

#include "cli/command.hpp"

namespace kvmscope {

class OutputFlags {
 public:
  // The flags refer to this object.
  void add_to(const std::vector<std::string>& formats, std::vector<Flag>& flags);

  const std::string& path() const { return path_; }
  const std::string& format() const { return format_; }
  bool format_was_given() const { return format_was_given_; }
  // Says that the file gets text, although its name promises another format.
  void warn_of_text(std::string_view cause) const;
  // `formats` is a table that has the chosen name.
  template <typename Table>
  const auto& format_in(const Table& formats) const {
    return *std::find_if(formats.begin(), formats.end(),
                         [this](const auto& row) { return row.name == format_; });
  }

 private:
  void set_format(const std::string& name, const std::vector<std::string>& formats);
  void follow_file_name(const std::vector<std::string>& formats);

  std::string path_;
  std::string format_ = "text";
  bool format_was_given_ = false;
};

}  // namespace kvmscope
