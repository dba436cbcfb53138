#include "record/flight/kept_ring.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <set>

#include "base/shell_word.hpp"
#include "base/text.hpp"
#include "host/tracing/tracefs.hpp"
#include "record/flight/ring_copy.hpp"
#include "record/notes/metadata.hpp"
#include "record/output/recording_file.hpp"

namespace kvmscope {
namespace {

std::string notes_path(const std::string& instance) {
  return fmt::format("/run/{}.notes", instance);
}

// The instance no longer says which events were on, so these are the ones that happened.
std::vector<std::string> events_with_ids(const Instance& instance, const std::string& tracefs,
                                         const std::set<u64>& ids) {
  std::vector<std::string> events = available_events(tracefs);
  std::erase_if(events, [&](std::string event) {
    std::ranges::replace(event, ':', '/');
    const std::string id = instance.try_read(fmt::format("events/{}/id", event)).value_or("");
    return !ids.contains(parse_number(trim(id)).value_or(0));
  });
  return events;
}

// The same path, unless that is a pipe or its folder is gone.
std::string path_to_retry(const Destination& failed) {
  const std::string path = failed.path();
  const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
  return failed.is_in_a_folder() && access(folder.c_str(), W_OK) == 0 ? path : "recovered.dat";
}

}  // namespace

std::string how_to_recover(const std::string& instance, const std::string& path) {
  return fmt::format("Save it with: kvmscope record --recover {} -o {}", instance,
                     as_shell_word(path));
}

std::string keep_ring(Instance& instance, const RecordingNotes& notes, const Destination& failed) {
  instance.keep();
  const std::string text = write_recording_notes(notes);
  const File file(
      open(notes_path(instance.name()).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600), "");
  // Without the notes, only the VMs' names are lost.
  if (file && write(file.descriptor(), text.data(), text.size()) != std::ssize(text))
    unlink(notes_path(instance.name()).c_str());
  return "The frozen ring is kept in the kernel. " +
         how_to_recover(instance.name(), path_to_retry(failed));
}

FlightFile recover_ring(const std::string& name, const std::string& path) {
  const std::string tracefs = find_usable_tracefs();
  // Reading a ring empties it, so of two readers each would get a part. The lock comes before the
  // check, because the first reader holds it until the instance is gone.
  const File lock(open(fmt::format("{}/instances/{}", tracefs, name).c_str(),
                       O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                  name);
  if (lock && flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0)
    fail("another kvmscope is saving {} at this moment", name);
  if (const auto kept = kept_instances(tracefs); std::ranges::count(kept, name) == 0) {
    fail("no ring is kept as {}{}", name, kept.empty() ? "" : ". There is: " + join(kept, ", "));
  }
  const Signals signals;
  Instance instance(tracefs, name);
  RecordingFile file(Destination(path), signals.stop_descriptor());
  file.check_room(bytes_in_rings(instance));
  TraceInfo noted;
  if (const auto text = try_read_file(notes_path(name))) read_recording_notes(*text, noted);

  std::vector<KernelPages> rings;
  for (const u16 ring : instance.rings()) rings.push_back(instance.open_pages(ring));
  std::set<u64> ids;
  u64 first_time = kNever;
  const RingCopy copy(rings, kNever, file.spool(), {[&](std::span<const Record> records) {
                        first_time = std::min(first_time, records.front().time);
                        for (const Record& record : records) ids.insert(record.id);
                      }});
  instance.remove_at_the_end();
  unlink(notes_path(name).c_str());
  if (copy.events() == 0) fail("the ring of {} was empty, so there was nothing to save", name);

  const u64 end = copy.last_time();
  const u64 start = std::min(noted.start.value_or(first_time), end);
  const u64 from =
      std::max(noted.flight ? noted.flight->from : start, copy.overwritten_until().value_or(start));
  RecordingNotes notes = notes_in(noted);
  notes.start = start;
  notes.end = end;
  notes.flight = {std::min(from, end), instance.has_companion() ? std::optional(end) : std::nullopt,
                  copy.overwritten_until().has_value()};
  const TraceDatMetadata metadata = with_the_end(
      describe_tracing(instance, events_with_ids(instance, tracefs, ids)), instance, notes);
  file.finish(metadata);
  return {FlightFile::Cause::stopped, file.path(), file.size(), copy.events(),
          end - notes.flight->from};
}

}  // namespace kvmscope
