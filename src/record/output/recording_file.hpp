// The output of a recording. Its pages are added to a spool, and finish() makes the file of that:
//
//   recording   to                    the spool is       and at the end
//   ordinary    a name                under that name    a trace.dat replaces it in one rename
//   ordinary    a pipe, or no name    there              it stays, since a pipe cannot be rewritten
//   flight      a name or a pipe      in memory          a trace.dat is written there
#pragma once

#include "record/output/destination.hpp"
#include "record/output/spool_writer.hpp"

namespace kvmscope {

class RecordingFile {
 public:
  // For an ordinary recording. An earlier file stays in place until publish().
  explicit RecordingFile(const std::optional<std::string>& path, SpoolWriter::Options options = {});
  // For a flight recording. `stop_request` is as in SpoolWriter::Options.
  RecordingFile(Destination destination, int stop_request);

  SpoolWriter& spool() { return spool_; }
  // Gives an ordinary recording's spool its name.
  void publish();
  // Sets room aside for a flight recording of rings of this size, and warns if there is too little.
  void reserve_room(u64 ring_bytes);
  // Fails if so much would probably not be saved. Reading a ring empties it, so this comes first.
  void check_room(u64 ring_bytes);
  // Call this when the spool has all its pages. If it fails, the spool remains under its name, or
  // else the recording is saved in another folder.
  void finish(const TraceDatMetadata& metadata);

  const Destination& destination() const { return destination_; }
  std::string path() const { return destination_.path(); }
  u64 size() const { return trace_dat_size_.value_or(spool_.size()); }

 private:
  void write_trace_dat(Destination& destination, const TraceDatMetadata& metadata);
  [[noreturn]] void save_elsewhere(const TraceDatMetadata& metadata, const Error& cause);

  Destination destination_;
  SpoolWriter spool_;
  bool is_flight_ = false;
  u64 reserved_ = 0;
  std::optional<u64> trace_dat_size_;
};

}  // namespace kvmscope
