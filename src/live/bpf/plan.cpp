#include "live/bpf/plan.hpp"

#include <bpf/libbpf.h>

#include "base/text.hpp"
#include "host/doctor/checks.hpp"
#include "host/machine/real_time.hpp"
#include "host/tracing/capture.hpp"
#include "host/tracing/tracefs.hpp"
#include "live/proc_host.hpp"
#include "sources/ring/event_format.hpp"

namespace kvmscope::bpf {
namespace {

// Beside these, there are the keys of details.
constexpr auto kKeptKeys = std::to_array<std::string_view>(
    {"reason", "detail", "vm", "pid", "vcpu", "kvm-id", "thread", "cpu", "level", "reflected"});

std::vector<const Key*> keys_of(const PipelineOptions& pipeline, const Query& query) {
  std::vector<const Key*> keys = query.shape.by;
  for (const auto& more : query.shape.more_tables)
    keys.insert(keys.end(), more.begin(), more.end());
  for (const Condition& condition : pipeline.where) keys.push_back(condition.key);
  return keys;
}

void check_query(const SessionOptions& session, const PipelineOptions& pipeline,
                 const std::vector<const Key*>& keys) {
  const auto refuse = [](std::string_view what) {
    fail_usage("{} needs --collector tracefs", what);
  };
  std::set<const Key*> details;
  for (const Key* key : keys) {
    if (key->read == nullptr && (key->flags & Key::kOfDevice) == 0) {
      details.insert(key);
    } else if (std::ranges::count(kKeptKeys, key->name) == 0) {
      refuse(fmt::format("the key {}", key->name));
    }
  }
  if (details.size() > kAskedDetails) refuse("a query with more than two keys of details");
  for (const std::string_view set : split(session.capture, ',')) {
    if (trim(set) != "default" && trim(set) != "minimal") refuse(fmt::format("--capture {}", set));
  }
  if (!session.mark_on.is_empty()) refuse("--mark-on");
  if (session.devices.asks_vmms()) refuse("--devices");
  if (session.buffers.sub_buffer != 0) refuse("--subbuf-size");
  if (!pipeline.devices.empty()) refuse("--names");
  if (pipeline.symbols.were_given()) refuse("--symbols");
}

// Beside the default events. Each costs the host's other tasks something, and an exit nothing.
constexpr std::string_view kHostEvents =
    "block_bio_queue,block_rq_issue,block_rq_complete,kvm_msi_set_irq,kvm_set_irq,"
    "kvm_try_async_get_page,kvm_async_pf_ready,irq_handler_entry,irq_handler_exit,softirq_entry,"
    "softirq_exit,hrtimer_expire_entry,hrtimer_expire_exit";

u8 kind_named(const Architecture& architecture, std::string_view name) {
  for (const DetailKey* key : architecture.all_keys()) {
    if (key->name == name) return static_cast<u8>(key->kind);
  }
  return kNoDetail;
}

void set_keys(const Architecture& architecture, const std::vector<const Key*>& keys,
              Settings& settings) {
  const auto kind = [&](std::string_view name) { return kind_named(architecture, name); };
  settings.port = kind("port");
  settings.msr = kind("msr");
  settings.cpuid = kind("cpuid");
  settings.apic = kind("apic");
  settings.cr = kind("cr");
  settings.exception = kind("exception");
  settings.irq = kind("irq");
  settings.sysreg = kind("sysreg");
  std::set<u8> asked;
  for (const Key* key : keys) {
    if (key->name == "detail") settings.keeps_pages = 1;
    if (key->name == "cpu") settings.keeps_cpu = 1;
    asked.insert(kind(key->name));
  }
  asked.erase(kNoDetail);
  std::ranges::fill(settings.asked, kNoDetail);
  std::ranges::copy(asked, settings.asked);
}

// -m gives the memory for each CPU, as it does for tracefs. Each side of the map has half of it.
u32 most_cells(u64 size_per_cpu, u64 cpus) {
  constexpr u64 kCellSize = sizeof(KeyedCell);
  constexpr u64 kMost = 1 << 21;
  if (size_per_cpu == 0) return static_cast<u32>(std::clamp<u64>(cpus * 2048, 16384, 262144));
  return static_cast<u32>(
      std::clamp<u64>(std::min(size_per_cpu / 2 / kCellSize, kMost) * cpus, 1, kMost));
}

}  // namespace

Plan::Plan(const SessionOptions& session, const PipelineOptions& pipeline, const Query& query) {
  const std::vector<const Key*> keys = keys_of(pipeline, query);
  check_query(session, pipeline, keys);
  if (const Check check = check_ebpf(""); check.status != Check::Status::ok)
    fail("{}. {}", check.message, check.fix);
  tracefs = find_usable_tracefs();
  cpus_held_by_real_time_tasks();  // for its refusal of a host on which detaching would hang
  info = describe_this_host();
  const std::string capture = contains(session.capture, "default")
                                  ? fmt::format("{},{}", session.capture, kHostEvents)
                                  : session.capture;
  for (const std::string& event : choose_events(capture, available_events(tracefs)).events) {
    const auto parts = split(event, ':');
    auto format = read_format(std::string(parts.front()), std::string(parts.back()));
    if (!format) fail("cannot read the format of {} in {}", event, tracefs);
    info.formats.push_back(std::move(*format));
  }
  const int possible_cpus = libbpf_num_possible_cpus();
  if (possible_cpus <= 0) fail("cannot count the CPUs: {}", errno_text(-possible_cpus));
  cpus = static_cast<u32>(possible_cpus);
  const auto online = static_cast<u32>(std::max(sysconf(_SC_NPROCESSORS_ONLN), 1L));
  thread_slots = std::clamp<u32>(online * 32, 1024, kFollowed - 1);
  const Architecture& architecture = architecture_of(info);
  settings.fine_cells = most_cells(session.buffers.per_cpu, online);
  // Most slots are free, and a busy thread needs about a dozen.
  settings.coarse_cells = thread_slots * 4;
  settings.bios = std::clamp<u32>(online * 256, 4096, 65536);
  // With four vCPUs on each CPU, and each of those always waiting, this lasts a fifth of a second.
  settings.ring_size = std::clamp<u32>(std::bit_ceil(online) * 128 * kKiB, 2 * kMiB, 32 * kMiB);
  settings.is_whole_host = session.targets.whole_host ? 1 : 0;
  settings.is_arm64 = architecture.name == "arm64" ? 1 : 0;
  settings.shows_details = format_named("kvm_mmio") != nullptr ? 1 : 0;
  set_keys(architecture, keys, settings);
  // The event got its first argument together with this field.
  const EventFormat* fault = format_named("kvm_page_fault");
  settings.fault_event_has_vcpu = fault != nullptr && fault->field("vcpu_id") != nullptr ? 1 : 0;
  module_types = read_module_types();
}

std::string Plan::read_module_types() { return try_read_file("/sys/kernel/btf/kvm").value_or(""); }

const EventFormat* Plan::format_named(std::string_view name) const {
  const auto found = std::ranges::find(info.formats, name, &EventFormat::name);
  return found != info.formats.end() ? &*found : nullptr;
}

std::optional<EventFormat> Plan::read_format(const std::string& system,
                                             const std::string& name) const {
  const auto text = try_read_file(fmt::format("{}/events/{}/{}/format", tracefs, system, name));
  return text ? parse_event_format(system, *text) : std::nullopt;
}

}  // namespace kvmscope::bpf
