// Text prints an exit's reason by name, and does not say whose numbering that follows. So the
// vendor is elected by the names that appear, and only then do they become numbers.
#include "decoders/text/text_names.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "decoders/x86/parts.hpp"

namespace kvmscope::x86 {
namespace {

constexpr std::string_view kExitReason = "exit_reason";
constexpr std::string_view kReflectedReason = "exit_code";
constexpr u32 kFirstMadeUpCode = 0xf000;  // within VMX's 16 bits, and far from any real code
constexpr u32 kFailedEntry = 1U << 31;
constexpr std::array kVendors{kSvm, kVmx, kPvm};

struct Spelling {
  std::string_view name;
  u32 flags;
  std::optional<u64> number;
};

// "INVALID_STATE FAILED_VMENTRY", "EPT_VIOLATION 0x4000000", "0x4e" or "UNKNOWN (2147483681)".
Spelling split_spelling(std::string_view text) {
  u32 flags = 0;
  for (size_t space = text.rfind(' '); space != std::string_view::npos; space = text.rfind(' ')) {
    const std::string_view last = text.substr(space + 1);
    if (last.starts_with('(') && last.ends_with(')')) {
      return {text, 0, parse_number(last.substr(1, last.size() - 2))};
    }
    if (last != "FAILED_VMENTRY" && !last.starts_with("0x")) break;
    flags |= static_cast<u32>(parse_number(last).value_or(kFailedEntry));
    text = trim(text.substr(0, space));
  }
  return {text, flags, parse_number(text)};
}

class X86TextNames final : public TextNames {
 public:
  using TextNames::TextNames;

  bool survey(const TextPattern& pattern, std::string_view name) override {
    const std::string_view field = pattern.name_field_name();
    if (field != kExitReason)
      return field == kReflectedReason ? survey_reflected(name) : TextNames::survey(pattern, name);
    auto entry = exits_.find(name);
    if (entry == exits_.end()) {
      if (!has_room_for(name, exits_.size())) return false;
      // With no rip after it, only a known name shows that the line was not cut or garbled.
      if ((pattern.index_of("rip_left_out") || pattern.ends_with_name()) && !is_known(name))
        return false;
      entry = exits_.try_emplace(std::string(name)).first;
    }
    const bool is_modern =
        pattern.index_of("info1") || pattern.index_of("vcpu_id") || pattern.index_of("intr_info");
    ++(is_modern ? entry->second.modern_lines : entry->second.old_lines);
    return true;
  }

  // A trace-cmd that prints these fields in decimal prints every field so.
  bool shows_decimal_fields(std::string_view event, std::string_view body) const override {
    using Telltale = std::pair<std::string_view, std::string_view>;
    for (const auto& [name, field] :
         {Telltale{"kvm_pio", " port="}, {"kvm_msr", " data="}, {"kvm_exit", " intr_info="}}) {
      if (name == event && is_decimal_after(field, body)) return true;
    }
    return false;
  }

  // Returns a print format that names the reasons that no table has.
  std::string conclude(std::string_view given_arch, TraceInfo& info) override {
    const std::optional<u8> given = architecture().table_named(given_arch);
    if (exits_.empty()) {
      resolve_reflected(given);
      return "";
    }
    const u8 vendor = given ? *given : elect_vendor(info);
    resolve_reflected(vendor);
    std::vector<std::string_view> texts;
    texts.reserve(exits_.size());
    for (const auto& [text, entry] : exits_) texts.emplace_back(text);
    std::sort(texts.begin(), texts.end());
    std::map<std::string_view, u32> made_up;
    for (const std::string_view text : texts) {
      const Spelling spelling = split_spelling(text);
      std::optional<Reason> reason = find_reason(spelling, vendor, given.has_value());
      if (!reason) {
        const auto code = kFirstMadeUpCode + static_cast<u32>(made_up.size());
        reason = {vendor, made_up.try_emplace(spelling.name, code).first->second};
      }
      if (reason->table == kVmx) reason->number |= spelling.flags;
      exits_.find(text)->second.reason = *reason;
    }
    std::string format;
    for (u8 table = kVmx; table <= vendor; ++table) format += "__print_symbolic(reason, {}) ";
    format.resize(format.size() - 2);
    for (const auto& [name, code] : made_up) format += fmt::format(", {{{}, \"{}\"}}", code, name);
    return format + ")";
  }

  bool complete(const TextPattern& pattern, TextPattern::Match& match) const override {
    if (pattern.name_field_name() != kExitReason) {
      if (pattern.name_field_name() == kReflectedReason) return complete_reflected(pattern, match);
      deduce_mode(pattern, match);
      return TextNames::complete(pattern, match);
    }
    const auto entry = exits_.find(match.name);
    if (entry == exits_.end()) return false;
    set_reason(pattern, entry->second.reason, match);
    return true;
  }

 private:
  struct ExitName {
    Reason reason;
    u64 modern_lines = 0;
    u64 old_lines = 0;  // without info fields; those kernels printed VMX's names in lower case
  };

  // In the patterns that name a reason, isa comes last.
  static void set_reason(const TextPattern& pattern, Reason reason, TextPattern::Match& match) {
    match.numbers[*pattern.name_field()] = reason.number;
    match.numbers[pattern.layout().fields.size() - 1] = reason.table;
  }

  bool is_known(std::string_view text) const {
    const Spelling spelling = split_spelling(text);
    return spelling.number || std::any_of(kVendors.begin(), kVendors.end(), [&](Vendor vendor) {
             return reasons().number_named(vendor, spelling.name, false).has_value();
           });
  }

  // The reasons that KVM passes to a nested hypervisor take no part in the election, and none is
  // made up for them. A line with an unknown one falls through to a pattern without the reason.
  bool survey_reflected(std::string_view text) {
    auto entry = reflected_.find(text);
    if (entry == reflected_.end()) {
      if (!has_room_for(text, reflected_.size())) return false;
      entry = reflected_.try_emplace(std::string(text), find_reflected(text, std::nullopt)).first;
    }
    return entry->second.has_value();
  }

  // A bare number from an unknown vendor gets isa 0.
  std::optional<Reason> find_reflected(std::string_view text, std::optional<u8> vendor) const {
    const Spelling spelling = split_spelling(text);
    if (spelling.number) return Reason{vendor.value_or(0), static_cast<u32>(*spelling.number)};
    for (const u8 table : {vendor.value_or(kVmx), u8{kVmx}, u8{kSvm}}) {
      if (const auto code = reasons().number_named(table, spelling.name, true))
        return Reason{table, *code | (table == kVmx ? spelling.flags : 0)};
    }
    return std::nullopt;
  }

  void resolve_reflected(std::optional<u8> vendor) {
    for (auto& [text, reason] : reflected_) {
      if (reason) reason = find_reflected(text, vendor);
    }
  }

  bool complete_reflected(const TextPattern& pattern, TextPattern::Match& match) const {
    const auto entry = reflected_.find(match.name);
    if (entry == reflected_.end() || !entry->second) return false;
    set_reason(pattern, *entry->second, match);
    return true;
  }

  // libtraceevent's plugin leaves out the processor's mode, but only one has such addresses.
  static void deduce_mode(const TextPattern& pattern, TextPattern::Match& match) {
    constexpr u64 kModeLeftOut = 255;
    constexpr u64 kLongModeFlags = 9;
    if (pattern.name_field() || !pattern.has_bytes()) return;
    const size_t flags = pattern.index_of("flags").value_or(0);
    if (match.numbers[flags] == kModeLeftOut &&
        match.numbers[pattern.index_of("rip").value_or(0)] >> 32 != 0)
      match.numbers[flags] = kLongModeFlags;
  }

  // A paste can mix hosts, so a name that only another vendor has is that vendor's.
  std::optional<Reason> find_reason(const Spelling& spelling, u8 vendor, bool is_given) const {
    if (spelling.number) return Reason{vendor, static_cast<u32>(*spelling.number)};
    for (const u8 table : {vendor, u8{kVmx}, u8{kSvm}}) {
      if (is_given && table != vendor) continue;
      if (const auto code = reasons().number_named(table, spelling.name, table != vendor))
        return Reason{table, *code};
    }
    return std::nullopt;
  }

  // trace-cmd prints these as bare numbers, such as "UNKNOWN (2147483681)", which AMD does not
  // have.
  bool is_failed_vmx_entry(u64 code) const {
    return (code & ~u64{0xffff}) == kFailedEntry &&
           reasons().traits({kVmx, reason_in(kVmx, static_cast<u32>(code))}) == trait::kFatal;
  }

  u8 elect_vendor(TraceInfo& info) const {
    std::map<u8, u64> votes;
    for (const auto& [text, entry] : exits_) {
      const Spelling spelling = split_spelling(text);
      const std::string_view name = spelling.name;
      if (is_failed_vmx_entry(spelling.number.value_or(0)))
        votes[kVmx] += entry.modern_lines + entry.old_lines;
      for (const Vendor vendor : kVendors) {
        if (reasons().number_named(vendor, name, true)) votes[vendor] += entry.modern_lines;
        if (reasons().number_named(vendor, name, vendor != kVmx)) votes[vendor] += entry.old_lines;
      }
    }
    const Vendor winner =
        *std::max_element(kVendors.begin(), kVendors.end(),
                          [&](Vendor left, Vendor right) { return votes[left] < votes[right]; });
    if (winner == kSvm && votes[kSvm] == votes[kVmx]) {
      info.warnings.push_back({"ambiguous_arch",
                               "the exit reasons could be Intel's or AMD's, and are read as AMD's. "
                               "Settle it with --arch vmx or --arch svm"});
    }
    return winner;
  }

  TextMap<ExitName> exits_;
  TextMap<std::optional<Reason>> reflected_;
};

}  // namespace

std::unique_ptr<TextNames> make_text_names(const Architecture& self) {
  return std::make_unique<X86TextNames>(self);
}

}  // namespace kvmscope::x86
