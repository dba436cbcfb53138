// Binds the rules to one trace's formats, once, and then turns its records into Events.
#pragma once

#include "decoders/event_rule.hpp"
#include "decoders/reasons.hpp"
#include "model/trace_info.hpp"

namespace kvmscope {

class Decoder {
 public:
  enum class Result : u8 { event, nothing, damaged };

  explicit Decoder(const TraceInfo& info);

  const std::string& arch() const { return arch_; }
  bool is_x86() const { return is_x86_; }
  const Reasons& reasons() const { return reasons_; }
  // What the trace is known to have recorded, even if it never happened.
  Coverage declared() const { return declared_; }
  const std::vector<Warning>& warnings() const { return warnings_; }

  const EventFormat* format_of(const Record& record) const { return binding_of(record).format; }

  // Sets the kind and the payload. The caller has set the time, thread and CPU.
  Result decode(const Record& record, Event& event) const {
    const Binding& binding = binding_of(record);
    if (record.size < binding.least_size) return Result::damaged;
    if (binding.decode == nullptr) return Result::nothing;
    event.kind = binding.kind;
    const Fields fields(record.data, binding.fields, swap_);
    return binding.decode(fields, {reasons_, mmio_was_recorded_}, event) ? Result::event
                                                                         : Result::nothing;
  }

 private:
  struct Binding {
    decltype(EventRule::decode) decode = nullptr;
    u32 least_size = 0;
    EventKind kind = EventKind::raw;
    BoundFields fields{};
    const EventFormat* format = nullptr;
  };

  const Binding& binding_of(const Record& record) const {
    return bindings_[binding_by_id_[record.id]];
  }
  void bind(const EventFormat& format, std::span<const EventRule> rules, Binding& binding);

  std::string arch_;
  Reasons reasons_;
  bool swap_;
  bool is_x86_ = true;
  bool mmio_was_recorded_ = false;
  Coverage declared_;
  std::vector<Warning> warnings_;
  std::vector<u32> binding_by_id_;
  std::vector<Binding> bindings_;  // the first stands for ids that have no format
};

}  // namespace kvmscope
