// Binds the rules to one trace's formats, once, and then turns its records into Events.
#pragma once

#include <tuple>
#include <utility>

#include "decoders/event_rule.hpp"
#include "decoders/reasons.hpp"
#include "model/trace_info.hpp"

namespace kvmscope {

class Decoder {
 public:
  enum class Result : u8 { nothing, event, damaged };

  explicit Decoder(const TraceInfo& info);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  const std::string& arch() const { return arch_; }
  bool is_x86() const { return is_x86_; }
  const Reasons& reasons() const { return reasons_; }
  // What the trace is known to have recorded, even if it never happened.
  Coverage declared() const { return declared_; }
  const std::vector<Warning>& warnings() const { return warnings_; }

  const EventFormat* format_of(const Record& record) const { return binding_of(record).format; }

  // Sets the kind and the payload. The caller has set the time, thread and CPU.
  [[gnu::always_inline]] Result decode(const Record& record, Event& event) const {
    const Binding& binding = binding_of(record);
    event.kind = binding.kind;
    if (record.size < binding.plain_size) [[unlikely]] {
      return decode_unusual(binding, record, event);
    }
    return call(binding, record, event, std::make_integer_sequence<u8, kCallSites>())
               ? Result::event
               : Result::nothing;
  }

 private:
  struct Binding {
    decltype(EventRule::decode) decode = nullptr;
    u32 least_size = 0;
    u32 plain_size = ~u32{0};  // from which a record can be read where it is
    EventKind kind = EventKind::raw;
    u8 call_site = 0;
    BoundFields fields{};
    const EventFormat* format = nullptr;
  };

  static constexpr u8 kCallSites = 8;

  // Where an indirect call is predicted by its last target alone, one site for all events would
  // nearly always be wrong. The assembly keeps the compiler from joining the sites.
  template <u8 Site>
  [[gnu::always_inline]] bool call_at(const Binding& binding, const Record& record,
                                      Event& event) const {
    const bool is_event = binding.decode({record.data, binding.fields}, context_, event);
    asm volatile("" : : "i"(Site));
    return is_event;
  }
  template <u8... Sites>
  [[gnu::always_inline]] bool call(const Binding& binding, const Record& record, Event& event,
                                   std::integer_sequence<u8, Sites...> /*sites*/) const {
    bool is_event = false;
    std::ignore = ((binding.call_site == Sites &&
                    (is_event = call_at<Sites>(binding, record, event), true)) ||
                   ...);
    return is_event;
  }

  const Binding& binding_of(const Record& record) const {
    return *binding_by_id_[std::min<size_t>(record.id, unknown_id_)];
  }
  Result decode_unusual(const Binding& binding, const Record& record, Event& event) const;
  void bind(const EventFormat& format, std::span<const EventRule> rules, Binding& binding);

  std::string arch_;
  Reasons reasons_;
  bool swap_;
  bool is_x86_ = true;
  DecodeContext context_{reasons_, false};
  Coverage declared_;
  std::vector<Warning> warnings_;
  size_t unknown_id_ = 0;  // above all others
  std::vector<const Binding*> binding_by_id_;
  std::vector<Binding> bindings_;  // the first stands for ids that have no format
};

}  // namespace kvmscope
