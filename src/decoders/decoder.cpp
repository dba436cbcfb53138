#include "decoders/decoder.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "decoders/common/common.hpp"

namespace kvmscope {
namespace {

bool is_one_of(std::string_view name, std::string_view alternatives) {
  const auto names = split(alternatives, '|');
  return std::find(names.begin(), names.end(), name) != names.end();
}

// Nothing if a needed field is missing.
std::optional<BoundFields> bind_fields(const EventFormat& format, std::string_view wanted,
                                       std::optional<u8>& string) {
  BoundFields bound{};
  size_t index = 0;
  for (std::string_view names : split_words(wanted)) {
    const bool optional = names.starts_with('?');
    names.remove_prefix(optional ? 1 : 0);
    const bool may_be_string = names.starts_with('*');
    names.remove_prefix(may_be_string ? 1 : 0);
    const auto found =
        std::find_if(format.fields.begin(), format.fields.end(), [&](const FieldFormat& field) {
          return (may_be_string || field.shape != FieldFormat::Shape::dynamic_array) &&
                 is_one_of(field.name, names);
        });
    if (found != format.fields.end()) {
      bound.at(index) = BoundField::at(found->offset, found->size);
      if (found->shape == FieldFormat::Shape::dynamic_array) string = static_cast<u8>(index);
    } else if (names == "common_flags" && !format.fields.empty() && format.fields[0].offset >= 8) {
      // Formats leave out the header that every record of the kernel's own begins with.
      bound.at(index) = BoundField::at(2, 1);
    } else if (!optional) {
      return std::nullopt;
    }
    ++index;
  }
  return bound;
}

// The oldest kernels do not say whose numbering an exit follows. The first vendor's is assumed.
u8 assumed_table(const Architecture& architecture, std::string_view given) {
  const auto& tables = architecture.reason_tables;
  const auto first = std::find_if(tables.begin(), tables.end(),
                                  [](const ReasonTable& table) { return !table.file.empty(); });
  return architecture.table_named(given).value_or(static_cast<u8>(first - tables.begin()));
}

}  // namespace

Decoder::Decoder(const TraceInfo& info)
    : architecture_(architecture_of(info)),
      reasons_(architecture_, info.formats),
      swap_(info.swap),
      long_size_(info.long_size),
      context_{reasons_, assumed_table(architecture_, info.arch), false,
               architecture_.signal_in_memory},
      bindings_(1) {
  bindings_[0].least_size = ~u32{0};
  bindings_.reserve(info.formats.size() + 1);
  for (const EventFormat& format : info.formats)
    unknown_id_ = std::max(unknown_id_, format.id + size_t{1});
  binding_by_id_.assign(unknown_id_ + 1, bindings_.data());
  for (const EventFormat& format : info.formats) {
    Binding& binding = bindings_.emplace_back();
    binding_by_id_[format.id] = &binding;
    binding.format = &format;
    for (const auto rules : {architecture_.rules, common::rules(), common::host_rules()}) {
      if (binding.decode == nullptr) bind(format, rules, binding);
    }
    if (binding.decode != nullptr && info.formats_were_recorded) declared_.add(binding.kind);
    if (format.system == "ftrace" && format.name == "kernel_stack" &&
        format.field("caller") != nullptr) {
      binding.kind = EventKind::stack;
      binding.least_size = format.field("caller")->offset;
    }
    if (format.system == "ftrace" && format.name == "print" && format.field("buf") != nullptr) {
      binding.kind = EventKind::mark;
      binding.least_size = format.field("buf")->offset;
    }
    context_.mmio_was_recorded = context_.mmio_was_recorded || format.name == "kvm_mmio";
  }
  declared_.has_clock = info.clock_is_time;
  declared_.has_all_wakeups = info.has_all_wakeups;
  if (info.has_chosen_threads) declared_.switches = Coverage::Switches::chosen_threads;
  if (info.has_all_switches) declared_.switches = Coverage::Switches::whole_host;
}

void Decoder::bind(const EventFormat& format, std::span<const EventRule> rules, Binding& binding) {
  const auto rule = std::find_if(rules.begin(), rules.end(), [&](const EventRule& candidate) {
    return candidate.system() == format.system && candidate.name() == format.name;
  });
  if (rule == rules.end()) return;
  const auto fields = bind_fields(format, rule->fields, binding.string);
  if (!fields) {
    warnings_.push_back({"unknown_layout", fmt::format("{} is ignored: it lacks a field among: {}",
                                                       format.name, rule->fields)});
    return;
  }
  binding.decode = rule->decode;
  binding.kind = rule->kind;
  binding.fields = *fields;
  for (const BoundField& field : *fields) {
    binding.least_size = std::max(binding.least_size, field.offset + field.size);
  }
  if (!swap_ && !binding.string)
    binding.in_place_size = std::max(binding.least_size, u32{sizeof(u64)});
}

Decoder::Result Decoder::decode_copy(const Binding& binding, const Record& record,
                                     Event& event) const {
  if (record.size < binding.least_size) return Result::damaged;
  // These two have no fixed length, so they have no rule.
  if (binding.kind == EventKind::mark) {
    event.value =
        mark_texts_.add(as_text(Bytes(record.data, record.size).subspan(binding.least_size)));
    return event.value != 0 ? Result::event : Result::nothing;
  }
  if (binding.kind == EventKind::stack) {
    event.value =
        stacks_.add(Bytes(record.data, record.size).subspan(binding.least_size), long_size_, swap_);
    return Result::event;
  }
  if (binding.decode == nullptr) return Result::nothing;
  thread_local Buffer copy;
  copy.resize(std::max(copy.size(), binding.least_size + sizeof(Comm)));
  std::copy_n(record.data, binding.least_size, copy.data());
  for (const BoundField& field : binding.fields) {
    const u8* from = record.data + field.offset;
    if (swap_ && field.mask != 0) std::reverse_copy(from, from + field.size, &copy[field.offset]);
  }
  BoundFields fields = binding.fields;
  if (binding.string) {
    // The field has the string's offset in its low half, and its length above that.
    const u32 place = Fields(copy.data(), fields).word(*binding.string);
    const u32 offset = std::min(place & 0xffff, record.size);
    const u32 length = std::min({place >> 16, record.size - offset, u32{sizeof(Comm)}});
    std::copy_n(record.data + offset, length, &copy[binding.least_size]);
    fields.at(*binding.string) = {binding.least_size, length};
  }
  return binding.decode({copy.data(), fields}, context_, event) ? Result::event : Result::nothing;
}

}  // namespace kvmscope
