#include "decoders/typed_input.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace kvmscope {
namespace {

constexpr auto kRegistersInMemory = std::to_array<InputRegisters>({
    // A 16550 has eight registers of one byte, and the first is for the data.
    {0, ~u64{0}, 8, 1},
    // A PL011, and a 16550 with wider registers, has a page of its own. So has each function in
    // PCI's configuration space, whose first word names the device, but QEMU keeps that above 4
    // GiB.
    {0, 0xffffffff, 0x1000, InputRegisters::kAnySize},
});

}  // namespace

constinit const TypedInput kInputThroughMemory{.event = "kvm:kvm_mmio",
                                               .detail = Detail::mmio,
                                               .direction_field = "type",
                                               .direction_of_a_read = 1,
                                               .address_field = "gpa",
                                               .size_field = "len",
                                               .registers = kRegistersInMemory};

std::string TypedInput::filter() const {
  std::vector<std::string> rows;
  for (const InputRegisters& row : registers) {
    std::string is_outside = fmt::format("{} & {}", address_field, row.alignment - 1);
    if (row.first != 0) is_outside += fmt::format(" || {} < {}", address_field, row.first);
    if (row.last != ~u64{0}) is_outside += fmt::format(" || {} > {}", address_field, row.last);
    if (row.size != InputRegisters::kAnySize)
      is_outside += fmt::format(" || {} != {}", size_field, row.size);
    rows.push_back("(" + is_outside + ")");
  }
  return fmt::format("{} != {} || ({})", direction_field, direction_of_a_read, join(rows, " && "));
}

bool TypedInput::may_be_in(const RecordView& record) const {
  if (record.format().name != event.substr(event.find(':') + 1) || !record.has("val") ||
      record.number(direction_field) != direction_of_a_read)
    return false;
  return std::ranges::any_of(registers, [&](const InputRegisters& row) {
    return row.has(record.number(address_field)) &&
           (row.size == InputRegisters::kAnySize || row.size == record.number(size_field));
  });
}

bool TypedInput::may_be_read_by(Detail kind, u64 access) const {
  return kind == detail && !access_is_write(access) &&
         std::ranges::any_of(registers, [access](const InputRegisters& row) {
           return row.has(access_address(access));
         });
}

// Every kernel and tool prints the value last.
void hide_input(std::string& text, NamedValues& fields) {
  text = text.substr(0, text.find(" val")) + " val hidden";
  for (auto& [name, value] : fields) {
    if (name == "val") value = {};
  }
}

}  // namespace kvmscope
