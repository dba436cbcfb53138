#include "sources/ctf/ctf.hpp"

namespace kvmscope {

Source open_ctf(const std::string& /*folder*/, LttngTranslator /*translate*/) {
  fail(
      "it is a folder, and this kvmscope was built without LTTng's format, CTF. Name a trace file, "
      "or read an LTTng trace with a kvmscope built with libbabeltrace2, such as the Debian "
      "package's");
}

}  // namespace kvmscope
