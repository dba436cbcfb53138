#include "decoders/detail_names.hpp"

#include "base/text.hpp"

namespace kvmscope {
namespace {

constexpr u64 kLapicBase = 0xfee00000;
constexpr u64 kPageMask = 0xfff;

std::string with_direction(const std::string& what, u64 access) {
  return what + (access_is_write(access) ? ":W" : ":R");
}

// For the keys whose value is itself a name.
Label named(const NameTable& table, u64 number) {
  const NamedRange* range = table.find(number);
  return range != nullptr ? Label{range->name, range->meaning} : Label{hex(number)};
}

}  // namespace

// The guest's listing knows the device, and the built-in table the register.
std::string DetailNames::port_name(u64 port) const {
  const std::string device = devices_.ports.name(port);
  const std::string usual = ports_.name(port);
  if (device.empty() || usual.empty()) return device + usual;
  return fmt::format("{} ({})", device, usual);
}

std::string DetailNames::mmio_name(u64 address) const {
  if ((address & ~kPageMask) == kLapicBase && !mmio_.empty()) {
    if (const NamedRange* reg = apic_.find(address & 0xff0)) return "LAPIC " + reg->name;
  }
  const NamedRange* device = devices_.memory.find(address);
  const NamedRange* usual = mmio_.find(address);
  if (device == nullptr) return usual != nullptr ? usual->name : "";
  const std::string name =
      fmt::format("{}+{:#x}", device->name, address - device->first + device->offset);
  return usual != nullptr ? fmt::format("{} ({})", name, usual->name) : name;
}

Label DetailNames::hypercall_label(u64 value) const {
  constexpr std::array<std::string_view, 6> kPrefixes{"", "hyperv:", "xen:", "", "", ""};
  const size_t abi = value >> 32;
  const u32 number = static_cast<u32>(value);
  return {fmt::format("{}{:#x}", kPrefixes.at(abi), number), hypercalls_.at(abi).name(number)};
}

Label DetailNames::describe(Detail kind, u64 value) const {
  const u64 address = access_address(value);
  const u64 vector = value & ~kInjected;
  switch (kind) {
    case Detail::port:
      return {with_direction(hex(address), value), port_name(address)};
    case Detail::mmio:
      return {with_direction(hex(address), value), mmio_name(address)};
    case Detail::msr:
      return {with_direction(hex(address), value), msrs_.name(address)};
    case Detail::apic:
      return {with_direction(named(apic_, address).value, value)};
    case Detail::sysreg: {
      const std::string name = sysregs_.name(address);
      const std::string encoding =
          fmt::format("S{}_{}_C{}_C{}_{}", address >> 14, address >> 11 & 7, address >> 7 & 15,
                      address >> 3 & 15, address & 7);
      return {with_direction(name.empty() ? encoding : name, value)};
    }
    case Detail::cr:
      return {with_direction(fmt::format("CR{}", address), value)};
    case Detail::cpuid:
      return {hex(value), cpuid_.name(value)};
    case Detail::hypercall:
      return hypercall_label(value);
    case Detail::page: {
      const std::string device = devices_.memory.name(value);
      return {hex(value & ~kPageMask), device.empty() ? mmio_.name(value | kPageMask) : device};
    }
    case Detail::exception:
      return named(exceptions_, vector);
    case Detail::irq:
      if ((value & kInjected) != 0) return {"guest:" + hex(vector), "injected"};
      return {"host:" + hex(vector), host_vectors_.name(vector)};
    case Detail::vmm_reason:
      if (value == vmm_reason::kFailedCall) return {"error", "KVM_RUN failed"};
      return named(vmm_reasons_, value);
    case Detail::none:
      break;
  }
  return {};
}

std::string describe_fault_code(u64 error_code) {
  const auto has = [error_code](unsigned bit) { return (error_code >> bit & 1) != 0; };
  return fmt::format("{}, {}{}{}",
                     has(4)   ? "fetch"
                     : has(1) ? "write"
                              : "read",
                     has(0) ? "page protected" : "page not present", has(3) ? ", reserved bit" : "",
                     has(5) ? ", protection key" : "");
}

}  // namespace kvmscope
