#include "record/output/rescue.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/text.hpp"
#include "host/machine/machine.hpp"
#include "record/output/destination.hpp"

namespace kvmscope {

void save_elsewhere(const SpoolWriter& spool, const TraceDatMetadata& metadata,
                    const Error& cause) {
  // The first two are in memory, and so work when the disk has failed. But a large file there would
  // take the memory from the VMs.
  const std::string on_disk = "/var/tmp";
  std::vector<std::string> folders{"/run", "/dev/shm", on_disk};
  if (spool.size() > available_memory() / 16)
    std::rotate(folders.begin(), folders.end() - 1, folders.end());
  for (const std::string& folder : folders) {
    std::string path;
    try {
      Destination destination(fmt::format("{}/kvmscope-{}.dat", folder, getpid()));
      Destination::Draft draft(destination);
      if (DiskRoom(draft.file()).spare() < spool.size()) continue;
      spool.copy_as_trace_dat(metadata, [&draft](Bytes bytes) { draft.file().write(bytes); });
      draft.file().sync();
      destination.place(draft);
      path = destination.path();
    } catch (const Error&) {
      continue;
    }
    fail("{}. The recording was saved as {} instead{}", cause.what(), path,
         folder == on_disk ? "" : ", which a reboot removes");
  }
  fail("{}. None of {} could take the recording instead", cause.what(), join(folders, ", "));
}

}  // namespace kvmscope
