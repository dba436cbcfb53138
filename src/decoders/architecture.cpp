#include "decoders/architecture.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "decoders/arm64/arm64.hpp"
#include "decoders/common/common.hpp"
#include "decoders/loongarch/loongarch.hpp"
#include "decoders/ppc64/ppc64.hpp"
#include "decoders/riscv/riscv.hpp"
#include "decoders/s390/s390.hpp"
#include "decoders/x86/x86.hpp"

namespace kvmscope {
namespace {

constexpr std::array kArchitectures{
    &x86::kArchitecture,  &arm64::kArchitecture, &riscv::kArchitecture,
    &s390::kArchitecture, &ppc64::kArchitecture, &loongarch::kArchitecture,
};

bool is_listed(std::string_view name, std::string_view names) {
  const auto words = split_words(names);
  return std::any_of(words.begin(), words.end(),
                     [name](std::string_view word) { return equal_ignoring_case(word, name); });
}

const Architecture* find_architecture(std::string_view name) {
  for (const Architecture* architecture : kArchitectures) {
    if (is_listed(name, architecture->name) || is_listed(name, architecture->other_names) ||
        architecture->table_named(name))
      return architecture;
  }
  return nullptr;
}

bool is_exit_of(const Architecture& architecture, const EventFormat& format) {
  return format.field(architecture.telling_field) != nullptr &&
         std::any_of(architecture.rules.begin(), architecture.rules.end(),
                     [&](const EventRule& rule) {
                       return rule.kind == EventKind::exit && rule.name() == format.name;
                     });
}

}  // namespace

std::vector<const DetailKey*> Architecture::all_keys() const {
  std::vector<const DetailKey*> all;
  DetailSet listed = 0;
  for (const auto table : {keys, common::keys()}) {
    for (const DetailKey& key : table) {
      if ((listed & set_of(key.kind)) == 0) all.push_back(&key);
      listed |= set_of(key.kind);
    }
  }
  return all;
}

std::optional<u8> Architecture::table_named(std::string_view vendor) const {
  for (size_t index = 0; index < reason_tables.size(); ++index) {
    if (is_listed(vendor, reason_tables[index].vendor_names)) return static_cast<u8>(index);
  }
  return std::nullopt;
}

std::span<const Architecture* const> all_architectures() { return kArchitectures; }

std::vector<std::string> architecture_names() {
  std::vector<std::string> names;
  for (const Architecture* architecture : kArchitectures) {
    for (const ReasonTable& table : architecture->reason_tables) {
      if (!table.vendor_names.empty()) names.emplace_back(split_words(table.vendor_names).front());
    }
    names.emplace_back(architecture->name);
  }
  return names;
}

const Architecture& architecture_named(std::string_view name) {
  if (const Architecture* architecture = find_architecture(name)) return *architecture;
  fail_usage("there is no architecture '{}'. Give one of: {}", name,
             join(architecture_names(), ", "));
}

const Architecture& architecture_of(const TraceInfo& info) {
  const Architecture* given = find_architecture(info.arch);
  const EventFormat* unknown_exit = nullptr;
  for (const EventFormat& format : info.formats) {
    if (format.name == "kvm_exit") unknown_exit = &format;
    for (const Architecture* architecture : kArchitectures) {
      if (!is_exit_of(*architecture, format)) continue;
      if (given == nullptr || given == architecture) return *architecture;
      fail("{} holds the events of {}, not {}. Leave out --arch", info.name, architecture->name,
           info.arch);
    }
  }
  // The two log the same event with different numbers, and neither logs kvm_entry.
  if (unknown_exit != nullptr && unknown_exit->field("exit_nr") != nullptr) {
    fail(
        "{} holds the exits of KVM PR or Book E on ppc. On ppc64, kvmscope reads only KVM HV, "
        "whose events are kvm_hv:*",
        info.name);
  }
  if (unknown_exit != nullptr) {
    fail("the kvm_exit event of {} is damaged, or of an architecture that kvmscope does not know",
         info.name);
  }
  if (given == nullptr) given = find_architecture(info.machine);
  return given != nullptr ? *given : *kArchitectures.front();
}

std::vector<const EventRule*> all_event_rules() {
  std::vector<const EventRule*> all;
  for (const auto rules : {common::rules(), common::host_rules()}) {
    for (const EventRule& rule : rules) all.push_back(&rule);
  }
  for (const Architecture* architecture : kArchitectures) {
    for (const EventRule& rule : architecture->rules) all.push_back(&rule);
  }
  return all;
}

}  // namespace kvmscope
