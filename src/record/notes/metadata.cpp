#include "record/notes/metadata.hpp"

#include "base/text.hpp"
#include "host/machine/machine.hpp"

namespace kvmscope {

TraceDatMetadata describe_tracing(const Instance& instance,
                                  const std::vector<std::string>& events) {
  TraceDatMetadata metadata;
  metadata.page_size = instance.layout().size;
  metadata.cpu_count = instance.cpus().back() + 1U;
  metadata.header_page = instance.read("events/header_page");
  metadata.header_event = instance.read("events/header_event");
  for (const std::string& event : events) {
    const auto parts = split(event, ':');
    metadata.formats[std::string(parts.front())].push_back(
        instance.read(fmt::format("events/{}/{}/format", parts.front(), parts.back())));
  }
  // These need no enabling: anyone may write to trace_marker, or call trace_printk().
  for (const char* event : {"print", "raw_data", "bprint", "bputs", "kernel_stack", "user_stack"}) {
    if (auto text = instance.try_read(fmt::format("events/ftrace/{}/format", event)))
      metadata.formats["ftrace"].push_back(std::move(*text));
  }
  const utsname host = running_kernel();
  metadata.uname =
      fmt::format("{} {} {} {}", host.sysname, host.nodename, host.release, host.machine);
  metadata.notes = write_recording_notes({});
  return metadata;
}

TraceDatMetadata with_the_end(TraceDatMetadata metadata, const Instance& instance,
                              const RecordingNotes& notes) {
  metadata.notes = write_recording_notes(notes);
  std::string_view buffer;
  for (const u16 ring : instance.rings()) {
    if (std::exchange(buffer, buffer_of_ring(ring)) != buffer_of_ring(ring))
      metadata.cpu_stats.push_back(fmt::format("\nBuffer: {}\n\n", buffer));
    metadata.cpu_stats.push_back(
        fmt::format("CPU: {}\n{}", cpu_of_ring(ring), instance.stats(ring)));
  }
  std::map<u32, std::string> comms;  // trace.dat has room only for the last life of each id
  for (const auto& [key, life] : notes.lives) comms[key.first] = printable(life.comm);
  for (const auto& [thread, comm] : comms)
    metadata.cmdlines += fmt::format("{} {}\n", thread, comm);
  return metadata;
}

}  // namespace kvmscope
