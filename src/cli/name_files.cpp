#include "cli/name_files.hpp"

#include <unistd.h>

#include "base/text_file.hpp"

namespace kvmscope {

NameFile read_name_file(const std::string& argument) {
  NameFile file;
  std::string path = argument;
  // A file's own name may have the sign too.
  if (const size_t equals = argument.find('=');
      equals != std::string::npos && access(argument.c_str(), F_OK) != 0) {
    file.map.vm = argument.substr(0, equals);
    path = argument.substr(equals + 1);
    if (file.map.vm.empty() || path.empty())
      fail_usage("--names needs FILE or VM=FILE, and got '{}'", argument);
  }
  file.map.text = as_utf8(read_whole(File::open_to_read(path)));
  file.listing = parse_device_listing(file.map.text, path);
  return file;
}

}  // namespace kvmscope
