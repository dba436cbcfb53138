#include "record/output/recording_file.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "base/messages.hpp"
#include "base/text.hpp"
#include "host/machine/machine.hpp"

namespace kvmscope {
namespace {

// Room for the formats and the notes.
constexpr u64 kMetadataAllowance = 32 * kKiB;

File file_in_memory() {
  File file(memfd_create("rings", MFD_CLOEXEC), "a copy of the rings in memory");
  if (!file) fail("cannot make {}: {}", file.name(), errno_text());
  return file;
}

}  // namespace

RecordingFile::RecordingFile(const std::optional<std::string>& path, SpoolWriter::Options options)
    : destination_(path),
      spool_(destination_.draft().duplicate(), options, destination_.is_in_a_folder()) {}

RecordingFile::RecordingFile(Destination destination, int stop_request)
    : destination_(std::move(destination)),
      spool_(file_in_memory(), {.stop_request = stop_request}, true),
      is_flight_(true) {}

void RecordingFile::publish() {
  if (destination_.is_in_a_folder()) destination_.place_draft();
}

// Pages shrink to a sixth or less, so half their size is ample, and a quarter is likely to do.
void RecordingFile::reserve_room(u64 ring_bytes) {
  if (!destination_.is_in_a_folder()) return;
  const File& file = destination_.draft();
  const u64 wanted = ring_bytes / 2 + kMetadataAllowance;
  const u64 size = std::min(wanted, DiskRoom(file).spare() / 2);
  const bool has_room =
      fallocate(file.descriptor(), FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(size)) == 0;
  if (has_room) reserved_ = size;
  if (reserved_ >= wanted / 2) return;
  print_message(fmt::format(
      "warning: cannot reserve {} for {}: {}. If it does not fit at the end, the ring is kept",
      format_size(wanted), path(), has_room ? "the disk has too little room" : errno_text()));
}

void RecordingFile::check_room(u64 ring_bytes) {
  const u64 needed = ring_bytes / 4 + kMetadataAllowance;
  // This limit holds for the copy in memory and for /run too, so nothing is left to chance.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < 4 * needed)
    fail("cannot write {}: ulimit -f allows only {}", path(), format_size(limit.rlim_cur));
  if (pollfd pipe{destination_.draft().descriptor(), 0, 0}; poll(&pipe, 1, 0) > 0)
    fail("the reader of {} has gone", path());
  if (saturating_add(reserved_, DiskRoom(destination_.draft()).spare()) < needed)
    fail("cannot write {}: the disk has no room for {}", path(), format_size(needed));
  if (destination_.is_in_a_folder()) destination_.link_draft();
}

void RecordingFile::finish(const TraceDatMetadata& metadata) {
  if (!is_flight_ && !destination_.is_in_a_folder()) return spool_.end(metadata);
  try {
    if (!is_flight_) {
      spool_.add_notes(metadata.notes);
      if (spool_.disk().spare() + spool_.disk().reserve() / 2 < spool_.size()) {
        fail("the disk has no room for the {} copy that makes {} a trace.dat",
             format_size(spool_.size()), path());
      }
      destination_.begin_draft();
    }
    write_trace_dat(destination_, metadata);
  } catch (const Error& error) {
    destination_.discard_draft();
    if (destination_.has_placed_file()) throw;
    // The spool is still open, also when it has been removed with its folder.
    save_elsewhere(metadata, error);
  }
}

void RecordingFile::write_trace_dat(Destination& destination, const TraceDatMetadata& metadata) {
  const u64 size = spool_.copy_as_trace_dat(metadata, destination.draft());
  if (destination.is_in_a_folder()) {
    // This gives back the reserved room that was not needed.
    std::ignore = ftruncate(destination.draft().descriptor(), static_cast<off_t>(size));
    destination.draft().sync();
    destination.place_draft();
  }
  trace_dat_size_ = size;
}

void RecordingFile::save_elsewhere(const TraceDatMetadata& metadata, const Error& cause) {
  // The first two are in memory, and so work when the disk has failed. But a large file there would
  // take the memory from the VMs.
  const std::string on_disk = "/var/tmp";
  std::vector<std::string> folders{"/run", "/dev/shm", on_disk};
  if (spool_.size() > available_memory() / 16)
    std::rotate(folders.begin(), folders.end() - 1, folders.end());
  for (const std::string& folder : folders) {
    std::string path;
    try {
      Destination elsewhere(fmt::format("{}/kvmscope-{}.dat", folder, getpid()));
      if (DiskRoom(elsewhere.draft()).spare() < spool_.size()) continue;
      write_trace_dat(elsewhere, metadata);
      path = elsewhere.path();
    } catch (const Error&) {
      continue;
    }
    fail("{}. The recording was saved as {} instead{}", cause.what(), path,
         folder == on_disk ? "" : ", which a reboot removes");
  }
  fail("{}. None of {} could take the recording instead", cause.what(), join(folders, ", "));
}

}  // namespace kvmscope
