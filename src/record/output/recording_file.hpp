// The output of an ordinary recording, which grows as the events come.
//
//   a named file       a spool under that name, which a trace.dat replaces in one rename
//   standard output    a spool that stays one, since a pipe cannot be rewritten
//   no name            a temporary spool that the same process reads
#pragma once

#include "record/output/destination.hpp"
#include "record/output/spool_writer.hpp"

namespace kvmscope {

// "-" as the name of a recording.
constexpr std::string_view kStandardOutput = "-";
// Fails if that is a terminal.
File standard_output_for_recording();

class RecordingFile {
 public:
  // Fails if the path cannot be written. An earlier file stays in place until publish(). No path
  // makes a temporary file that never gets a name, so that not even a kill leaves it behind.
  explicit RecordingFile(const std::optional<std::string>& path, SpoolWriter::Options options = {});

  SpoolWriter& spool() { return *spool_; }
  // Gives the spool its name.
  void publish();
  // Call this when the spool has all its pages. If it fails, the spool remains, or else
  // the recording is saved elsewhere.
  void finish(const TraceDatMetadata& metadata);

  // Whether the file can be found under path().
  bool has_name() const;
  std::string path() const { return destination_ ? destination_->path() : unnamed_.name(); }
  u64 size() const { return converted_size_.value_or(spool_->size()); }
  // The temporary file, after finish().
  File take_nameless() { return std::move(unnamed_); }

 private:
  void convert(Destination& destination, const TraceDatMetadata& metadata);

  std::optional<Destination> destination_;
  std::optional<Destination::Draft> draft_;
  File unnamed_;
  std::optional<SpoolWriter> spool_;
  std::optional<u64> converted_size_;
};

}  // namespace kvmscope
