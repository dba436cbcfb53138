#include "analysis/names.hpp"

#include "base/text.hpp"

namespace kvmscope {
namespace {

// From the release where the trace gives one. Otherwise a field that came with Linux 5.10 tells.
std::pair<u64, u64> least_kernel(const TraceInfo& info) {
  const std::string_view release = info.kernel;
  const auto parts = split(release.substr(0, release.find_first_not_of("0123456789.")), '.');
  if (parts.size() > 1)
    return {parse_number(parts[0]).value_or(0), parse_number(parts[1]).value_or(0)};
  for (const EventFormat& format : info.formats) {
    if (format.name == "kvm_exit" && format.field("intr_info") != nullptr) return {5, 10};
  }
  return {};
}

}  // namespace

Names::Names(const Decoder& decoder, const TraceInfo& info, const ThreadDirectory& threads,
             const DeviceFinder& devices, const MarkLog& marks, Symbols symbols)
    : decoder_(decoder),
      threads_(threads),
      devices_(devices),
      marks_(marks),
      surroundings_{devices.atlas().shared_names(), least_kernel(info)},
      symbols_(std::move(symbols)),
      wait_places_(decoder.stacks(), info.kernel_symbols) {
  for (const DetailKey* key : architecture().all_keys())
    keys_[static_cast<size_t>(key->kind)] = key;
}

Label Names::describe_detail(Detail kind, u64 value) const {
  if (kind == Detail::device) return {device_word(value)};
  if (kind == Detail::device_register) return {register_name(value)};
  if (kind == Detail::pci_function) return {pci_address_text(static_cast<PciAddress>(value))};
  const DetailKey* key = detail_key(kind);
  return key != nullptr ? key->describe(value, surroundings_) : Label{};
}

Label Names::describe_seen(Detail kind, u64 value, std::optional<u32> vm) const {
  if (devices_.is_access(kind))
    return describe_access(kind, value, devices_.agreed(kind, access_address(value), vm));
  Label label = describe_detail(kind, value);
  if (kind == Detail::pci_function) label.name = device_word(devices_.agreed(kind, value, vm).name);
  if (kind != Detail::device) return label;
  if (const Sighting owner = devices_.agreed(kind, value, vm);
      owner.basis == Sighting::Basis::map) {
    const Label function = describe_seen(Detail::pci_function, owner.number, vm);
    label.name = trim(function.value + " " + function.name);
  }
  return label;
}

// A map of one VM labels an address in the same words as a file for all VMs does.
Label Names::describe_access(Detail kind, u64 access, const Sighting& seen) const {
  Label label = describe_detail(kind, access);
  const bool knows_better = seen.basis == Sighting::Basis::map
                                ? devices_.atlas().has_maps_of_single_vms()
                                : label.name.empty() && architecture().labels_by_fixed_devices;
  if (seen.name == DeviceWords::kNone || !knows_better) return label;
  const u64 address = access_address(access);
  Surroundings own{{}, surroundings_.least_kernel};
  own.devices.add(kind == Detail::mmio ? Space::memory : Space::ports,
                  {address, address, device_word(seen.name), "", address - seen.number});
  return detail_key(kind)->describe(access, own);
}

DeviceSummary Names::summarize(const DevicePlace& place) const {
  return {
      device_word(place.device),
      place.device_register ? register_name(*place.device_register) : "",
      {place.function ? pci_address_text(*place.function) : "", device_word(place.function_name)}};
}

DeviceSummary Names::summarize_device(const Exit& exit) const {
  const auto label = [&](Detail kind) {
    return exit.details.has(kind) ? describe_seen(kind, exit.details[kind], exit.vcpu.vm) : Label{};
  };
  return {label(Detail::device).value, label(Detail::device_register).value,
          label(Detail::pci_function)};
}

ExitSummary Names::summarize(const Exit& exit) const {
  return {{},
          {},
          describe_reason(exit.reason).name,
          exit.rip,
          describe_seen(exit.details.cause(), exit.details.cause_value(), exit.vcpu.vm)};
}

VcpuName Names::identify(const VcpuThread& vcpu) const {
  return {threads_.vm_label(vcpu.vm), known_number(vcpu), known_kvm_id(vcpu), known_thread(vcpu)};
}

}  // namespace kvmscope
