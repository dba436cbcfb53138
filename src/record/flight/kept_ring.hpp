// A flight recording that could not be written stays in the kernel, until the user saves it with
// `record --recover` or removes its instance. The names of its VMs, which /proc no longer has by
// then, wait in a file in /run, which lasts just as long as the ring.
#pragma once

#include "record/flight/flight.hpp"
#include "record/output/destination.hpp"
#include "sources/trace_dat/recording_notes.hpp"

namespace kvmscope {

// Returns the sentence that says how to save it.
std::string keep_ring(Instance& instance, const RecordingNotes& notes, const Destination& failed);
// The same sentence, for a ring that an earlier recorder kept.
std::string how_to_recover(const std::string& instance, const std::string& path);

// Saves the ring of that instance, and removes the instance.
FlightFile recover_ring(const std::string& name, const std::string& path);

}  // namespace kvmscope
