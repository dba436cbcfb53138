#include "host/tracing/instance.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/output.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "host/machine/container.hpp"
#include "host/machine/machine.hpp"
#include "host/machine/real_time.hpp"
#include "host/tracing/tracefs.hpp"
#include "host/vms/processes.hpp"
#include "sources/ring/event_format.hpp"

namespace kvmscope {
namespace {

constexpr std::string_view kNamePrefix = "kvmscope";
constexpr std::string_view kCompanion = "-host";

std::string own_instance_name() {
  const auto pid = static_cast<u32>(getpid());
  return fmt::format("{}-{}-{}", kNamePrefix, pid, process_start_time(pid).value_or(0));
}

PageLayout layout_from(const std::string& header_page) {
  PageLayout layout{.size = 0};
  for (const FieldFormat& field : parse_fields(header_page).value_or(std::vector<FieldFormat>{})) {
    if (field.name == "commit") layout.long_size = static_cast<u8>(field.size);
    if (field.name == "data") layout.size = field.offset + field.size;
  }
  if (!std::has_single_bit(layout.size)) fail("cannot understand this kernel's events/header_page");
  return layout;
}

// Whether other tasks than a VM's log this event about it. A request ends, and a timer fires, in an
// interrupt of whichever task is running.
bool is_of_any_task(std::string_view event) {
  return std::ranges::any_of(std::array{"sched/", "task/", "block/", "timer/", "vmscan/",
                                        "compaction/", "kvm/kvm_unmap_hva_range"},
                             [event](std::string_view start) { return event.starts_with(start); });
}

// A recorder sets this option as it starts, and clears it only to mark its instance as kept.
constexpr const char* kFreesOnClose = "options/disable_on_free";

std::vector<std::string> ownerless_instances(const std::string& tracefs, const std::string& root,
                                             bool kept) {
  std::vector<std::string> names;
  for (const std::string& name : list_directory(tracefs + "/instances")) {
    const auto owner = owner_of_instance(name);
    if (!owner || process_start_time(owner->pid, root) == owner->start_time) continue;
    const auto setting = [&](std::string_view file) {
      return try_read_file(fmt::format("{}/instances/{}/{}", tracefs, name, file));
    };
    // A new instance has the option off too, but its tracing on.
    if (kept == (setting(kFreesOnClose) == "0\n" && setting("tracing_on") == "0\n"))
      names.push_back(name);
  }
  return names;
}

}  // namespace

std::optional<InstanceOwner> owner_of_instance(std::string_view name) {
  const auto parts = split(name, '-');
  if ((parts.size() != 3 && parts.size() != 4) || parts[0] != kNamePrefix) return std::nullopt;
  const auto pid = parse_number(parts[1]);
  const auto start_time = parse_number(parts[2]);
  if (!pid || !start_time) return std::nullopt;
  return InstanceOwner{static_cast<u32>(*pid), *start_time};
}

std::string own_instance_folder(const std::string& tracefs) {
  return fmt::format("{}/instances/{}", tracefs, own_instance_name());
}

u64 default_buffer_size(u64 cpus, u64 memory) {
  return std::clamp<u64>(memory / 16 / cpus / kMiB, 1, 16) * kMiB;
}

std::vector<std::string> kept_instances(const std::string& tracefs, const std::string& root) {
  std::vector<std::string> names = ownerless_instances(tracefs, root, true);
  std::erase_if(names, [](const std::string& name) { return name.ends_with(kCompanion); });
  return names;
}

std::vector<std::string> stale_instances(const std::string& tracefs, const std::string& root) {
  return ownerless_instances(tracefs, root, false);
}

size_t remove_stale_instances(const std::string& tracefs) {
  size_t removed = 0;
  for (const std::string& name : stale_instances(tracefs)) {
    // A live recorder in another namespace looks dead, but its open files make this fail.
    if (rmdir(fmt::format("{}/instances/{}", tracefs, name).c_str()) == 0) ++removed;
  }
  return removed;
}

Instance::Folder::Folder(const std::string& tracefs, std::string instance_name, bool is_kept)
    : name(std::move(instance_name)),
      path(fmt::format("{}/instances/{}", tracefs, name)),
      stays(is_kept) {
  if (is_kept || mkdir(path.c_str(), 0750) == 0) return;
  // The folder's mode has been checked, so this is a security module.
  fail("cannot create the tracefs instance {}: {}{}", path, errno_text(),
       errno == EACCES ? fmt::format(". {}", kConfinementAdvice) : "");
}

Instance::Folder::~Folder() {
  if (stays) return;
  // Whoever writes a mark has a file open for a moment.
  for (int tries = 0; tries < 20; ++tries) {
    if (rmdir(path.c_str()) == 0) return;
    if (errno != EBUSY) break;
    usleep(10000);
  }
  print_message(
      fmt::format("warning: cannot remove the tracefs instance {}: {}. The next recording will",
                  name, errno_text()));
}

Instance::Instance(const std::string& tracefs, const BufferSizes& sizes, const std::set<u16>& held,
                   std::string_view role)
    : folder_(tracefs, own_instance_name() + std::string(role), false) {
  death_switch_.emplace(directory_);
  try_write(kFreesOnClose, "1");
  list_cpus();
  if (!held.empty()) refuse_to_hang(tracefs, held);
  // This comes before the rings are sized. Up to Linux 6.6, sizing them first would make the kernel
  // believe that it had sized the top-level buffer too, and later tracers would find that tiny.
  stop();
  // An instance inherits the top-level options. Only an overwriting ring marks where it lost
  // events. record-cmd and record-tgid are left alone, since they act on every instance's events.
  write("options/overwrite", "1");
  for (const char* option : {"stacktrace", "userstacktrace"})
    try_write(fmt::format("options/{}", option), "0");
  write("options/markers", role.empty() ? "1" : "0");
  // This copies what other tools write to the top-level trace_marker.
  if (role.empty() && can_copy_markers_safely(running_kernel().release))
    try_write("options/copy_trace_marker", "1");
  write("trace_clock", "mono");
  try_write("buffer_percent", "25");
  size_sub_buffers(sizes.sub_buffer);
  size_buffers(sizes.per_cpu, held);
  // Before Linux 5.7, which brought this option, a reader of `trace` would stop the tracing.
  if (!held.empty() && try_write("options/pause-on-trace", "0")) death_switch_->never_shrink();
  layout_ = layout_from(read("events/header_page"));
}

Instance::Instance(const std::string& tracefs, const std::string& name)
    : folder_(tracefs, name, true), layout_(layout_from(read("events/header_page"))) {
  list_cpus();
  if (access((folder_.path + std::string(kCompanion)).c_str(), F_OK) == 0)
    companion_ = std::make_unique<Instance>(tracefs, name + std::string(kCompanion));
}

void Instance::add_companion(const std::string& tracefs, const BufferSizes& sizes,
                             const std::set<u16>& held) {
  companion_ = std::make_unique<Instance>(tracefs, sizes, held, kCompanion);
}

void Instance::remove_at_the_end() {
  folder_.stays = false;
  if (companion_) companion_->remove_at_the_end();
}

std::vector<u16> Instance::rings() const {
  std::vector<u16> rings = cpus_;
  for (const u16 cpu : companion_ ? cpus_ : std::vector<u16>()) rings.push_back(cpu | kHostRing);
  return rings;
}

// The scheduler's events enclose KVM's, since a thread that logs one without its switch would prove
// a hole.
void Instance::start() {
  if (companion_) companion_->start();
  write("tracing_on", "1");
}

void Instance::pause() {
  write("tracing_on", "0");
  if (companion_) companion_->pause();
}

void Instance::list_cpus() {
  for (const std::string& cpu : list_directory(directory_ + "per_cpu")) {
    if (const auto number = parse_number(cpu.substr(3))) cpus_.push_back(static_cast<u16>(*number));
  }
  if (cpus_.empty()) fail("{} has no CPU buffers", directory_);
  std::sort(cpus_.begin(), cpus_.end());
}

void Instance::stop() {
  pause();
  try_write("events/enable", "0");
  if (companion_) companion_->stop();
}

void Instance::keep() {
  stop();
  take_no_stacks_on("sched/sched_switch");
  for (const auto& [event, filter] : stop_filters_)
    try_write(fmt::format("events/{}/trigger", event), "!traceoff");
  // Truncating the list ends the filter, and with it the probes on the scheduler.
  std::ignore =
      File(open((directory_ + "set_event_pid").c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC), "");
  try_write("options/event-fork", "0");
  write(kFreesOnClose, "0");
  if (death_switch_ && !death_switch_->close()) fail("cannot keep the ring: {}", errno_text());
  folder_.stays = true;
  if (companion_) companion_->keep();
}

void Instance::size_sub_buffers(u64 size) {
  constexpr const char* kSetting = "buffer_subbuf_size_kb";
  if (size == 0) return;
  if (!try_read_file(directory_ + kSetting)) {
    print_message("warning: this kernel cannot change its sub-buffer size, so that stays one page");
  } else if (!try_write(kSetting, std::to_string((size + kKiB - 1) / kKiB))) {
    fail("cannot use sub-buffers of {}: {}. The kernel takes 1 to 128 pages", format_size(size),
         errno_text());
  }
}

// Up to Linux 6.6, the first event that any instance enables or disables makes the kernel size the
// top-level ring. Until then, an instance's size reads "1408 (expanded: 1408)".
void Instance::refuse_to_hang(const std::string& tracefs, const std::set<u16>& held) const {
  const std::string size = read("buffer_size_kb");
  if (are_real_time_tasks_throttled() || !contains(size, "expanded")) return;
  const auto free_cpu = std::ranges::find_if(cpus_, [&](u16 cpu) { return !held.contains(cpu); });
  fail(
      "a real-time task holds CPU {}, and this kernel's first tracer must wait for every CPU while "
      "the top-level ring is sized, so kvmscope would hang. Use top --collector bpf, or size that "
      "ring for one CPU only, which leaves it tiny on the others: echo {} > "
      "{}/per_cpu/cpu{}/buffer_size_kb",
      cpu_list(held), split_words(size).front(), tracefs, free_cpu != cpus_.end() ? *free_cpu : 0);
}

void Instance::size_buffers(u64 size, const std::set<u16>& held) {
  const auto cpus = static_cast<u64>(std::max(sysconf(_SC_NPROCESSORS_ONLN), 1L));
  const u64 available = available_memory();
  if (size == 0) size = default_buffer_size(cpus, available);
  // The kernel would try to allocate it all, and the OOM killer might then end a VM.
  if (size > available / 2 / cpus) {
    fail(
        "buffers of {} on each of {} need more than half of the {} of available memory. Give a "
        "smaller -m",
        format_size(size), count_of(cpus, "CPU"), format_size(available));
  }
  const auto resize = [&](const std::string& file) {
    if (!try_write(file, std::to_string((size + kKiB - 1) / kKiB)))
      fail("cannot allocate {} for each CPU: {}. Give a smaller -m", format_size(size),
           errno_text());
  };
  capacity_ = size * cpus;
  if (held.empty()) return resize("buffer_size_kb");
  const u64 first_size = parse_number(trim(read("buffer_size_kb"))).value_or(0) * kKiB;
  for (const u16 cpu : cpus_) {
    if (!held.contains(cpu)) resize(fmt::format("per_cpu/cpu{}/buffer_size_kb", cpu));
  }
  capacity_ = std::max(capacity_, first_size * held.size());
  print_message(fmt::format("a real-time task holds CPU {}, so the ring there keeps its size of {}",
                            cpu_list(held), format_size(first_size)));
}

bool Instance::try_write(const std::string& file, std::string_view text) const {
  const File setting(open((directory_ + file).c_str(), O_WRONLY | O_APPEND | O_CLOEXEC), file);
  return setting && ::write(setting.descriptor(), text.data(), text.size()) == std::ssize(text);
}

void Instance::write(const std::string& file, std::string_view text) const {
  if (!try_write(file, text)) fail("cannot write {}{}: {}", directory_, file, errno_text());
}

std::string Instance::read(const std::string& file) const {
  auto text = try_read_file(directory_ + file);
  if (!text) fail("cannot read {}{}: {}", directory_, file, errno_text());
  return std::move(*text);
}

void Instance::enable(const std::vector<std::string>& events) {
  for (std::string event : events) {
    const auto filter = filters_.find(event);
    std::replace(event.begin(), event.end(), ':', '/');
    const Instance& taker = is_of_any_task(event) ? of_scheduler() : *this;
    if (filter != filters_.end())
      taker.write(fmt::format("events/{}/filter", event), filter->second);
    taker.write(fmt::format("events/{}/enable", event), "1");
    // Soft interrupts also take a vCPU's CPU from a thread of their own, and before Linux 6.5
    // mostly so.
    if (companion_ && event.starts_with("irq/softirq_") &&
        companion_->try_write(fmt::format("events/{}/filter", event), R"(comm ~ "ksoftirqd/*")"))
      companion_->write(fmt::format("events/{}/enable", event), "1");
  }
}

void Instance::restore(const std::vector<std::string>& events) {
  for (const auto& [event, filter] : stop_filters_) {
    // The kernel refuses this where the trigger is still there.
    try_write(fmt::format("events/{}/trigger", event), "traceoff if " + filter);
  }
  enable(events);
}

void Instance::stop_on(const std::string& event, const std::string& filter) {
  stop_filters_[event] = filter;
  const std::string file = fmt::format("events/{}/trigger", event);
  if (!try_write(file, "traceoff if " + filter)) {
    fail("cannot set a trigger in {}{}: {}. To go without, give --freeze-on none", directory_, file,
         errno_text());
  }
}

void Instance::follow(const std::vector<u32>& threads) {
  write("options/event-fork", "1");
  std::string list;
  for (const u32 thread : threads) list += fmt::format("{} ", thread);
  write("set_event_pid", list);
}

std::vector<u32> Instance::followed() const {
  std::vector<u32> threads;
  const std::string list = read("set_event_pid");
  for (const std::string_view word : split_words(list)) {
    if (const auto thread = parse_number(word)) threads.push_back(static_cast<u32>(*thread));
  }
  return threads;
}

KernelPages Instance::open_pages(u16 ring) const {
  const std::string path =
      fmt::format("{}per_cpu/cpu{}/trace_pipe_raw", of_ring(ring).directory_, cpu_of_ring(ring));
  File file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC), path);
  if (!file) fail("cannot open {}: {}", path, errno_text());
  return {ring, std::move(file), layout_, renumbering_};
}

std::string Instance::stats(u16 ring) const {
  return try_read_file(
             fmt::format("{}per_cpu/cpu{}/stats", of_ring(ring).directory_, cpu_of_ring(ring)))
      .value_or("");
}

}  // namespace kvmscope
