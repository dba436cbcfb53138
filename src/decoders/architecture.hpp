// All that kvmscope knows about one processor architecture. Each has a folder that fills in one of
// these, and a row in architecture.cpp. All other code asks the descriptor, and names no
// architecture.
//
// The members up to `rules` are enough for counts and times. s390/s390.cpp is the smallest example.
// The others are optional, and default to "this architecture has no such thing".
#pragma once

#include <memory>

#include "decoders/detail_key.hpp"
#include "decoders/event_rule.hpp"
#include "decoders/typed_input.hpp"
#include "model/trace_info.hpp"

namespace kvmscope {

class Reasons;
class TextNames;
struct Vocabulary;

// A file in data/exit_reasons/, whose `class` column says which reasons are halts and deaths.
struct ReasonTable {
  std::string_view file;
  // Where vendors number their reasons differently, these choose a table with --arch.
  std::string_view vendor_names{};
};

struct Disassembly {
  std::string bytes;
  std::string text;  // empty: the bytes are no instruction, or the mode is unknown
  std::string_view mode;
  u32 mnemonic = 0;      // a number for Architecture::mnemonic_name
  bool guessed = false;  // it took bytes that KVM's decoder had not consumed
};

// A device that guests are known to poll, at the price of an exit for each access.
struct CostlyPattern {
  std::string_view name;
  std::string_view what;  // "polls the HPET counter"
  std::string_view advice;
};

// There are only a few of these, so the members are in order of topic and not of size.
// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding)
struct Architecture {
  // The next steps of findings, each without its last full stop.
  struct Advice {
    std::string_view shutdown = "Read the guest's console and the VMM's log";
    std::string_view failed_entry =
        "The processor refused the guest's state. Check what the VMM last set, and read dmesg";
    std::string_view refused_register = "Give the guest the feature that this register belongs to";
  };

  struct EventFilter {
    std::string event;  // one of KVM's
    std::string filter;
  };

  std::string_view name;
  std::string_view other_names;  // for --arch and uname -m, separated by spaces
  // Several architectures have a kvm_exit, so one of the exit event's fields tells them apart.
  std::string_view telling_field;
  std::span<const ReasonTable> reason_tables;
  // The events to record and decode, beside those in common/.
  std::span<const EventRule> rules;

  // The keys of its details, with the one that explains an exit best first. The common keys follow
  // them, unless they are listed here.
  std::span<const DetailKey> keys{};
  // The details that an exit with this reason can have.
  DetailSet (*possible_details)(Reason reason) = nullptr;
  // KVM also logs these for its own work. Any other that an exit cannot have shows missing events.
  DetailSet stray_details = 0;
  // Those that some kernels log just before the exit that they belong to.
  DetailSet (*early_details)(Reason reason) = nullptr;
  // Adds the reasons that the trace's own event formats name and no table has.
  void (*learn_reasons)(const EventFormat& format, Reasons& reasons) = nullptr;
  std::string_view name_of_32_bit_kernel{};
  // The reads that are neither recorded nor shown.
  const TypedInput* typed_input = &kInputThroughMemory;

  // For devices. The table is in data/devices/.
  Detail port_detail = Detail::none;
  std::string_view port_event{};
  std::string_view fixed_devices{};
  // The table is of one VMM's machine. These are how the names of the other VMMs' threads begin.
  std::string_view vmms_with_other_devices{};
  // Its keys have no names of their own for the addresses in that table.
  bool labels_by_fixed_devices = false;

  // For what a guest says of itself. Its own rules set the signals of any other kind of register.
  Signal (*signal_in_memory)(u64 address) = nullptr;
  // What those rules make of a write to a register, for a collector that has no events.
  Signal (*signal_of_write)(Detail kind, u64 address, u64 value) = nullptr;
  // The records in which the kernel can see a guest report its crash.
  std::vector<EventFilter> (*crash_filters)() = nullptr;
  // Whether an exit that ends in a system event is for a crash. The event does not say.
  bool (*is_crash_event)(const Details& details) = nullptr;
  // Needed if a rule makes Signal::stop_code.
  std::string (*stop_code_name)(u64 code) = nullptr;
  // A kernel that has panicked still uses the ports below this one.
  u64 legacy_ports_end = 0;
  // Whether a signal ends a halt, so that the next KVM_RUN enters the guest at once.
  bool signals_end_halts = false;

  // For findings.
  Advice advice{};
  Detail exception_detail = Detail::none;
  Detail interrupt_detail = Detail::none;
  // Whether it sends an interrupt to another vCPU, which a busy guest may do from one place for
  // ever.
  bool (*sends_an_ipi)(Detail kind, u64 value) = nullptr;
  bool (*ends_an_interrupt)(Detail kind, u64 value) = nullptr;
  // For the verdict. `trap_of` gives nesting, shadow paging, dirty logging or a split lock for the
  // exits that show one, and else Problem::none. Without `is_work` the thread slept in the exit.
  Problem (*trap_of)(Reason reason, Detail kind, u64 value, bool is_work) = nullptr;
  // Whether this interrupt of the host's is a device's, and not its tick or an IPI.
  bool (*is_of_a_device)(Detail kind, u64 value) = nullptr;
  std::span<const CostlyPattern> costly_patterns{};
  DetailSet costly_pattern_details = 0;  // an exit with none of these is not asked about
  // Returns an element of costly_patterns, or null.
  const CostlyPattern* (*costly_pattern_of)(const Details& details) = nullptr;

  // Whether this return to the VMM says that KVM could not emulate an access.
  bool (*is_failed_emulation)(Event::Return result) = nullptr;
  // Needed if the trace holds the bytes of emulated instructions.
  Disassembly (*disassemble)(const Instruction& instruction, u64 rip) = nullptr;
  std::string_view (*mnemonic_name)(u32 mnemonic) = nullptr;
  // What an injected detail says about the emulation failure before it.
  EmulationFailure::Outcome (*outcome_of)(Detail kind, u64 value) = nullptr;
  // Needed if a rule makes host_fault events.
  std::string (*describe_host_fault)(u64 error_code) = nullptr;

  // Prints the events that libtraceevent cannot print, or prints wrongly. Nothing for the others.
  std::optional<std::string> (*describe_event)(const RecordView& record,
                                               const Vocabulary& words) = nullptr;
  // For traces as text, which print names where records have numbers.
  std::optional<u64> (*number_named)(std::string_view field, std::string_view name) = nullptr;
  // Only where a name cannot be turned into a number until all lines have been seen.
  std::unique_ptr<TextNames> (*make_text_names)(const Architecture& self) = nullptr;

  // Works without `disassemble` too.
  Disassembly describe(const Instruction& instruction, u64 rip) const {
    return disassemble != nullptr ? disassemble(instruction, rip) : Disassembly{"", "", "unknown"};
  }
  // Its own keys and then the common ones, each kind once.
  std::vector<const DetailKey*> all_keys() const;
  // The index of the reason table that this vendor name chooses.
  std::optional<u8> table_named(std::string_view vendor) const;
};

// The first is assumed for a trace that does not tell.
std::span<const Architecture* const> all_architectures();
// From the trace's events, never from the build. Fails if they contradict `info.arch`.
const Architecture& architecture_of(const TraceInfo& info);
// A usage error if there is none.
const Architecture& architecture_named(std::string_view name);
std::vector<std::string> architecture_names();

// The rules of all architectures and the common ones. A host has only its share of these events.
std::vector<const EventRule*> all_event_rules();

}  // namespace kvmscope
