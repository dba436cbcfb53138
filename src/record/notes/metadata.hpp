// Gathers what a trace.dat says beside its pages, from the tracefs instance and the host.
#pragma once

#include "host/tracing/instance.hpp"
#include "record/output/trace_dat_writer.hpp"
#include "sources/trace_dat/recording_notes.hpp"

namespace kvmscope {

// What is known at the start: the host, and the formats of these events.
TraceDatMetadata describe_tracing(const Instance& instance, const std::vector<std::string>& events);

// Adds the notes and the kernel's counters.
TraceDatMetadata with_the_end(TraceDatMetadata metadata, const Instance& instance,
                              const RecordingNotes& notes);

}  // namespace kvmscope
