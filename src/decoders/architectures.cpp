#include "decoders/architectures.hpp"

namespace kvmscope {
namespace {

constexpr auto kArchitectures = std::to_array<Architecture>({
    {"x86_64", "x86 amd64 i386 i686", Isa::vmx, "kvm_exit", "guest_rip", x86_rules},
    {"arm64", "aarch64 aarch64_be", Isa::arm64, "kvm_exit", "vcpu_pc", arm64_rules},
    {"riscv", "riscv64 riscv32", Isa::riscv, "kvm_exit", "scause", riscv_rules},
    {"s390", "s390x", Isa::s390, "kvm_s390_sie_exit", "icptcode", s390_rules},
    {"ppc64", "ppc64le powerpc", Isa::ppc64, "kvm_guest_exit", "trap", ppc64_rules},
    {"loongarch", "loongarch64", Isa::loongarch, "kvm_exit", "reason", loongarch_rules},
});

const Architecture* find_named(std::string_view name) {
  if (isa_named(name)) return kArchitectures.data();
  for (const Architecture& architecture : kArchitectures) {
    auto names = split_words(architecture.other_names);
    names.push_back(architecture.name);
    for (const std::string_view known : names) {
      if (equal_ignoring_case(known, name)) return &architecture;
    }
  }
  return nullptr;
}

}  // namespace

std::optional<Isa> isa_named(std::string_view name) {
  const auto is = [name](std::string_view known) { return equal_ignoring_case(name, known); };
  if (is("vmx") || is("intel")) return Isa::vmx;
  if (is("svm") || is("amd")) return Isa::svm;
  return is("pvm") ? std::optional(Isa::pvm) : std::nullopt;
}

std::vector<std::string> architecture_names() {
  std::vector<std::string> names{"vmx", "svm", "pvm"};
  for (const Architecture& architecture : kArchitectures) names.emplace_back(architecture.name);
  return names;
}

const Architecture& architecture_named(std::string_view name) {
  if (const Architecture* architecture = find_named(name)) return *architecture;
  fail_usage("there is no architecture '{}'. Give one of: {}", name,
             join(architecture_names(), ", "));
}

const Architecture& architecture_of(const TraceInfo& info) {
  const Architecture* given = find_named(info.arch);
  bool has_exit_event = false;
  for (const EventFormat& format : info.formats) {
    has_exit_event = has_exit_event || format.name == "kvm_exit";
    for (const Architecture& architecture : kArchitectures) {
      if (format.name != architecture.exit_event ||
          format.field(architecture.telling_field) == nullptr)
        continue;
      if (given == nullptr || given == &architecture) return architecture;
      fail("{} holds the events of {}, not {}. Leave out --arch", info.name, architecture.name,
           info.arch);
    }
  }
  if (has_exit_event) {
    fail("the kvm_exit event of {} is damaged, or of an architecture that kvmscope does not know",
         info.name);
  }
  if (given == nullptr) given = find_named(info.machine);
  return given != nullptr ? *given : kArchitectures[0];
}

}  // namespace kvmscope
