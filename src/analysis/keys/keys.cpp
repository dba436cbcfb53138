#include "analysis/keys/keys.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace kvmscope {
namespace {

// `Unknown` is the value that stands for "not known".
template <auto Member, u64 Unknown = ~u64{0}>
bool read_exit(const Exit& exit, CodeLookup& /*code*/, u64& value) {
  value = static_cast<u64>(exit.*Member);
  return value != Unknown;
}
template <auto Member, u64 Unknown = ~u64{0}>
bool read_vcpu(const Exit& exit, CodeLookup& /*code*/, u64& value) {
  value = exit.vcpu.*Member;
  return value != Unknown;
}
bool read_thread(const Exit& exit, CodeLookup& /*code*/, u64& value) {
  value = exit.vcpu.thread;
  return known_thread(exit.vcpu).has_value();
}
Label as_number(u64 value, const Names& /*names*/) { return {std::to_string(value), "", true}; }
Label as_thread(u64 value, const Names& names) {
  return {std::to_string(value), names.threads().comm(static_cast<u32>(value)), true};
}
Label as_rip(u64 value, const Names& names) { return {hex(value), names.symbols().locate(value)}; }
Label as_level(u64 value, const Names& /*names*/) { return {fmt::format("L{}", value)}; }

Label as_vm(u64 value, const Names& names) {
  return {names.threads().vm_label(static_cast<u32>(value))};
}
std::vector<std::string> vm_aliases(u64 value, const Names& names) {
  return names.threads().vm_aliases(static_cast<u32>(value));
}

bool read_reason(const Exit& exit, CodeLookup& /*code*/, u64& value) {
  value = exit.reason.packed();
  return exit.was_logged;
}
Label as_reason(u64 value, const Names& names) {
  ReasonInfo info = names.describe_reason(Reason::unpack(value));
  return {std::move(info.name), std::move(info.meaning)};
}
std::vector<std::string> reason_aliases(u64 value, const Names& names) {
  std::vector<std::string> aliases = names.describe_reason(Reason::unpack(value)).other_names;
  aliases.push_back(hex(Reason::unpack(value).number));
  return aliases;
}

// The kind goes into the top four bits. Only a virtual address uses those, so a page is stored as
// its number.
constexpr unsigned kCauseKindShift = 60;
constexpr u64 kCauseValueMask = (u64{1} << kCauseKindShift) - 1;

bool read_cause(const Exit& exit, CodeLookup& /*code*/, u64& value) {
  const Detail kind = exit.details.cause();
  const u64 rest = exit.details.cause_value() >> (kind == Detail::page ? 12 : 0);
  value = u64{static_cast<u8>(kind)} << kCauseKindShift | (rest & kCauseValueMask);
  return kind != Detail::none;
}
Detail kind_of_cause(u64 value) { return static_cast<Detail>(value >> kCauseKindShift); }
Label as_cause(u64 value, const Names& names) {
  const Detail kind = kind_of_cause(value);
  const u64 rest = value & kCauseValueMask;
  Label label = names.describe_detail(kind, kind == Detail::page ? rest << 12 : rest);
  if (kind == Detail::page) label.name = label.name.empty() ? "page" : "page of " + label.name;
  return label;
}

// 0 stands for a rip that has no symbol.
bool read_symbol(const Exit& exit, CodeLookup& code, u64& value) {
  const auto index = code.symbol_at(exit.rip);
  value = index ? *index + u64{1} : 0;
  return true;
}
Label as_symbol(u64 value, const Names& names) {
  return {value == 0 ? "[unknown]" : names.symbols().name(static_cast<u32>(value - 1))};
}

bool read_mnemonic(const Exit& exit, CodeLookup& code, u64& value) {
  if (exit.emulations > 0) value = code.mnemonic_of(exit.instruction);
  return exit.emulations > 0;
}
Label as_mnemonic(u64 value, const Names& names) {
  return {std::string(names.architecture().mnemonic_name(static_cast<u32>(value)))};
}

bool read_reflected(const Exit& exit, CodeLookup& /*code*/, u64& value) {
  value = exit.was_reflected ? 1 : 0;
  return exit.level == Level::l2;
}
Label as_yes_or_no(u64 value, const Names& /*names*/) { return {value != 0 ? "yes" : "no"}; }

// An exit before the first mark has a row too, so that the parts add up to the whole.
bool read_mark(const Exit& exit, CodeLookup& code, u64& value) {
  value = code.mark_before(exit.time);
  return true;
}
Label as_mark(u64 value, const Names& names) {
  return {names.mark_text(value), value == MarkLog::kNoMark ? "before the first mark" : ""};
}

constexpr u8 kThreadNumber = Key::kOfThread | Key::kPlainNumber;

constexpr auto kExitKeys = std::to_array<Key>({
    {"reason", "the exit reason", 0, read_reason, as_reason, reason_aliases},
    {"detail", "whichever key below explains the exit", Key::kShowsAddresses, read_cause, as_cause},
    {"vm", "the guest's name, else comm:pid", Key::kOfThread | Key::kExactCase | Key::kWildcards,
     read_vcpu<&VcpuThread::vm>, as_vm, vm_aliases},
    {"pid", "the VMM's process", kThreadNumber, read_vcpu<&VcpuThread::pid, 0>, as_thread},
    {"vcpu", "the vCPU's number, as its VMM counts", kThreadNumber,
     read_vcpu<&VcpuThread::number, kNoVcpu>, as_number},
    {"kvm-id", "KVM's id for the vCPU; on x86 its APIC id", kThreadNumber,
     read_vcpu<&VcpuThread::kvm_id, kNoVcpu>, as_number},
    {"thread", "the vCPU's host thread", kThreadNumber, read_thread, as_thread},
    {"cpu", "the host CPU on which the exit happened", kThreadNumber, read_exit<&Exit::cpu, kNoCpu>,
     as_number},
    {"mark", "the last mark before the exit", Key::kExactCase | Key::kWildcards, read_mark,
     as_mark},
    {"rip", "the guest's instruction pointer", Key::kPlainNumber, read_exit<&Exit::rip>, as_rip},
    {"symbol", "the guest function at rip; needs --symbols", Key::kExactCase, read_symbol,
     as_symbol},
    {"insn", "mnemonic of the instruction that KVM emulated", 0, read_mnemonic, as_mnemonic},
    {"level", "L1, or L2 for a nested guest", 0, read_exit<&Exit::level, 0>, as_level},
    {"reflected", "whether an L2 exit was passed on to L1", 0, read_reflected, as_yes_or_no},
});

struct DeviceKey {
  Detail kind;
  std::string_view name;
  std::string_view help;
};

constexpr auto kDeviceKeys = std::to_array<DeviceKey>({
    {Detail::device, "device", "the device that a port or MMIO access reached"},
    {Detail::device_register, "register", "its virtio queue or register, or PCI register"},
    {Detail::pci_function, "pci", "the PCI function that the access reached or configured"},
});

u8 flags_of(const DetailKey& detail, const Architecture& architecture) {
  if (detail.kind == Detail::page) return Key::kPlainNumber;
  const bool is_address = detail.kind == Detail::mmio || detail.kind == architecture.port_detail;
  return is_address ? Key::kShowsAddresses : 0;
}

std::vector<Key> list_keys() {
  std::vector<Key> keys(kExitKeys.begin(), kExitKeys.end());
  for (const Architecture* architecture : all_architectures()) {
    for (const DetailKey* detail : architecture->all_keys()) {
      const auto is_it = [detail](const Key& key) { return key.name == detail->name; };
      if (std::any_of(keys.begin(), keys.end(), is_it)) continue;
      keys.push_back({detail->name, detail->help, flags_of(*detail, *architecture)});
    }
  }
  for (const DeviceKey& key : kDeviceKeys) keys.push_back({key.name, key.help, Key::kOfDevice});
  return keys;
}

}  // namespace

std::span<const Key> all_keys() {
  static const std::vector<Key> keys = list_keys();
  return keys;
}

const Key& key_named(std::string_view name) {
  std::vector<std::string> known;
  for (const Key& key : all_keys()) {
    if (equal_ignoring_case(key.name, name)) return key;
    known.emplace_back(key.name);
  }
  fail_usage("there is no key '{}'. The keys are: {}", name, join(known, ", "));
}

BoundKey::BoundKey(const Key& key, const Names& names) : key_(&key), code_(names) {
  for (const DetailKey* detail : names.architecture().all_keys()) {
    if (detail->name != key.name) continue;
    kind_ = detail->kind;
    mask_ = detail->mask;
  }
  for (const DeviceKey& device : kDeviceKeys) {
    if (device.name == key.name) kind_ = device.kind;
  }
}

Label BoundKey::describe(u64 value, const Names& names) const {
  return key_->describe != nullptr ? key_->describe(value, names)
                                   : names.describe_detail(kind_, value);
}

Label BoundKey::describe_row(u64 value, const Names& names, std::optional<u32> vm) const {
  if (key_->describe == nullptr) return names.describe_seen(kind_, value, vm);
  if (key_->describe == as_cause && names.devices().is_access(kind_of_cause(value)))
    return names.describe_seen(kind_of_cause(value), value & kCauseValueMask, vm);
  return key_->describe(value, names);
}

std::vector<std::string> BoundKey::aliases(u64 value, const Names& names) const {
  if (key_->aliases != nullptr) return key_->aliases(value, names);
  const DetailKey* detail = names.detail_key(kind_);
  if (detail == nullptr || detail->aliases == nullptr) return {};
  return detail->aliases(value);
}

}  // namespace kvmscope
