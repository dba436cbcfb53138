#include "decoders/lttng/lttng_events.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace kvmscope {
namespace {

// An unknown kernel counts as new, whose fields are trusted less.
bool is_kernel_at_least(std::string_view release, const char* least) {
  return release.empty() || is_release_at_least(std::string(release), least);
}

// The decoders read only two of LTTng's arrays.
LttngField lttng_field_named(std::string name) {
  // kvm_mmio's value is a sequence of bytes on newer kernels.
  if (name == "val") return {.name = std::move(name), .bytes_to_keep = 8, .bytes_are_number = true};
  // kvm_emulate_insn's instruction has at most 15 bytes.
  if (name == "insn") return {.name = std::move(name), .bytes_to_keep = 15};
  return {.name = std::move(name)};
}

}  // namespace

LttngEvent translate_lttng_event(std::string_view name, const std::vector<std::string>& field_names,
                                 std::string_view release) {
  LttngEvent event{std::string(name.substr(0, name.find('_'))), std::string(name), {}};
  if (constexpr std::string_view kPrefix = "kvm_x86_"; name.starts_with(kPrefix))
    event.name = fmt::format("kvm_{}", name.substr(kPrefix.size()));
  if (constexpr std::string_view kPrefix = "x86_exceptions_"; name.starts_with(kPrefix)) {
    event.system = "exceptions";
    event.name = name.substr(kPrefix.size());
  }
  if (name.starts_with("kvm_mmu_")) event.system = "kvmmmu";

  // These probes still expect the arguments of older kernels.
  const bool has_vcpu = std::count(field_names.begin(), field_names.end(), "vcpu_id") > 0;
  const bool is_new = is_kernel_at_least(release, "5.10");
  const bool is_shifted_fault =
      event.name == "kvm_page_fault" && is_kernel_at_least(release, "6.1") && !has_vcpu;
  const bool is_garbage =
      is_shifted_fault ||
      (is_new && (event.name == "kvm_entry" || event.name == "kvm_nested_vmexit"));
  for (std::string field : field_names) {
    if (event.system == "sched" && (field == "tid" || field.ends_with("_tid")) &&
        name != "sched_process_fork")
      field[field.size() - 3] = 'p';
    if (is_garbage || (is_new && event.name == "kvm_cpuid" && field != "function")) field.clear();
    event.fields.push_back(lttng_field_named(std::move(field)));
  }
  if (is_shifted_fault) event.name = name;  // so that no decoder asks for its address
  return event;
}

}  // namespace kvmscope
