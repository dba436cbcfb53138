#include "record/output/recording_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "record/output/rescue.hpp"

namespace kvmscope {

File standard_output_for_recording() {
  if (isatty(STDOUT_FILENO) != 0)
    fail_usage("-o - would write a recording to the terminal. Redirect it, and use ssh without -t");
  File file(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "standard output");
  if (!file) fail("cannot write standard output: {}", errno_text());
  return file;
}

RecordingFile::RecordingFile(const std::optional<std::string>& path, SpoolWriter::Options options) {
  options.will_be_copied = path && *path != kStandardOutput;
  if (options.will_be_copied) {
    spool_.emplace(draft_.emplace(destination_.emplace(*path)).file(), options);
  } else {
    unnamed_ = path ? standard_output_for_recording() : File::temporary("the recording");
    spool_.emplace(unnamed_, options);
  }
}

void RecordingFile::publish() {
  if (destination_) destination_->place(*draft_);
}

bool RecordingFile::has_name() const { return destination_ && destination_->has_placed_file(); }

void RecordingFile::finish(const TraceDatMetadata& metadata) {
  // The symbols and the counters come first, since the notes say that the spool is complete.
  if (!destination_) spool_->add_metadata(metadata);
  try {
    spool_->add_notes(metadata.notes);
    if (destination_) convert(*destination_, metadata);
  } catch (const Error& error) {
    // The spool is still open, also when it has been removed with its folder.
    if (destination_ && !has_name()) save_elsewhere(*spool_, metadata, error);
    throw;
  }
}

void RecordingFile::convert(Destination& destination, const TraceDatMetadata& metadata) {
  if (spool_->disk().spare() + spool_->disk().reserve() / 2 < spool_->size()) {
    fail("the disk has no room for the {} copy that makes {} a trace.dat",
         format_size(spool_->size()), path());
  }
  Destination::Draft copy(destination);
  spool_->copy_as_trace_dat(metadata, [&copy](Bytes bytes) { copy.file().write(bytes); });
  copy.file().sync();
  destination.place(copy);
  converted_size_ = copy.file().size();
}

}  // namespace kvmscope
