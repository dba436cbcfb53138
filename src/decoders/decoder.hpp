// Turns one trace's records into Events. When the trace is opened, each of its event formats is
// matched with a rule, and the rule's field names become offsets. Decoding a record then takes one
// array look-up and one call, and no name is compared again.
#pragma once

#include "decoders/architecture.hpp"
#include "decoders/kernel_stacks.hpp"
#include "decoders/mark_texts.hpp"
#include "model/coverage.hpp"

namespace kvmscope {

class Decoder {
 public:
  enum class Result : u8 { nothing, event, damaged };

  explicit Decoder(const TraceInfo& info);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  const Architecture& architecture() const { return architecture_; }
  const DecodeContext& context() const { return context_; }
  const Reasons& reasons() const { return reasons_; }
  const KernelStacks& stacks() const { return stacks_; }
  const MarkTexts& mark_texts() const { return mark_texts_; }
  // What the trace is known to have recorded, even if it never happened.
  Coverage declared() const { return declared_; }
  const std::vector<Warning>& warnings() const { return warnings_; }

  const EventFormat* format_of(const Record& record) const { return binding_of(record).format; }

  // Sets the kind and the payload. The caller has set the time, thread and CPU.
  Result decode(const Record& record, Event& event) const {
    const Binding& binding = binding_of(record);
    event.kind = binding.kind;
    if (record.size < binding.in_place_size) return decode_copy(binding, record, event);
    return binding.decode({record.data, binding.fields}, context_, event) ? Result::event
                                                                          : Result::nothing;
  }

 private:
  // A rule, bound to one of the trace's formats.
  struct Binding {
    decltype(EventRule::decode) decode = nullptr;
    u32 least_size = 0;  // a shorter record is damaged
    // A record of this size can be read where it is. None can if there is no rule, or if its bytes
    // must be swapped.
    u32 in_place_size = ~u32{0};
    EventKind kind = EventKind::raw;
    std::optional<u8> string{};  // the index of the field that holds only a string's place
    BoundFields fields{};
    const EventFormat* format = nullptr;
  };

  const Binding& binding_of(const Record& record) const {
    return *binding_by_id_[std::min<size_t>(record.id, unknown_id_)];
  }
  Result decode_copy(const Binding& binding, const Record& record, Event& event) const;
  void bind(const EventFormat& format, std::span<const EventRule> rules, Binding& binding);

  const Architecture& architecture_;
  Reasons reasons_;
  bool swap_;
  u8 long_size_;
  mutable KernelStacks stacks_;
  mutable MarkTexts mark_texts_;
  DecodeContext context_;
  Coverage declared_;
  std::vector<Warning> warnings_;
  size_t unknown_id_ = 0;  // above all others
  std::vector<const Binding*> binding_by_id_;
  std::vector<Binding> bindings_;  // the first stands for ids that have no format
};

}  // namespace kvmscope
