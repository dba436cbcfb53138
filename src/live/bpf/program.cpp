#include "live/bpf/program.hpp"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>

#include "base/text.hpp"
#include "host/tracing/redundant_events.hpp"
#include "record/session/module_watch.hpp"

namespace kvmscope::bpf {
namespace {

constexpr u32 kMostIncidents = 1024;

// libbpf reports through a callback, which takes no context.
std::string& libbpf_warnings() {
  static std::string text;
  return text;
}

[[gnu::format(printf, 2, 0)]] int note_warning(libbpf_print_level level, const char* format,
                                               va_list arguments) {
  char* text = nullptr;
  if (level != LIBBPF_WARN || vasprintf(&text, format, arguments) < 0) return 0;
  libbpf_warnings() += std::unique_ptr<char, decltype(&free)>(text, free).get();
  return 0;
}

// The first warning names what failed. If that is a program, the verifier's log ends with the cause
// and then its statistics.
std::string cause_of_refusal(int error) {
  const auto lines = split(libbpf_warnings(), '\n');
  if (lines.empty() || lines.front().empty()) return errno_text(error);
  const auto statistics = std::ranges::find_if(
      lines, [](std::string_view line) { return line.starts_with("processed "); });
  if (statistics == lines.end() || statistics == lines.begin()) return std::string(lines.front());
  return fmt::format("{} ({})", lines.front(), *(statistics - 1));
}

std::string tracepoint_of(const bpf_program* program) {
  return std::string(split(bpf_program__section_name(program), '/').back());
}

bool is_of_kvm(const bpf_program* program) { return tracepoint_of(program).starts_with("kvm_"); }

bool is_needed(const bpf_program* program, const Plan& plan) {
  const std::string_view name = bpf_program__name(program);
  const std::string tracepoint = tracepoint_of(program);
  if (name.starts_with(plan.settings.is_arm64 != 0 ? "x86_" : "arm64_")) return false;
  if (tracepoint == "sched_process_fork") return plan.settings.is_whole_host == 0;
  return plan.format_named(tracepoint) != nullptr;
}

// A program on a perf event runs on every CPU, and whether or not the event is enabled. So it stays
// disabled, and perf's own work is spared.
File attach_to_record(int program, u16 event_id) {
  perf_event_attr attributes{};
  attributes.type = PERF_TYPE_TRACEPOINT;
  attributes.size = sizeof attributes;
  attributes.config = event_id;
  attributes.disabled = 1;
  File event(static_cast<int>(syscall(SYS_perf_event_open, &attributes, -1, sched_getcpu(), -1,
                                      PERF_FLAG_FD_CLOEXEC)),
             "");
  if (!event || ioctl(event.descriptor(), PERF_EVENT_IOC_SET_BPF, program) == 0) return event;
  const int error = errno;
  event = File();
  errno = error;
  return event;
}

// By their numbers in shared.h, as x86 and then as arm64 calls them.
constexpr std::array<std::string_view, kFields> kFieldNames{"exit_reason esr_ec",
                                                            "ret",
                                                            "guest_rip vcpu_pc",
                                                            "isa",
                                                            "info1",
                                                            "info2",
                                                            "intr_info",
                                                            "vcpu_id",
                                                            "nr"};

// Turns the program's marked loads into loads of this kernel's fields.
void bind_fields(bpf_program* program, const EventFormat& format) {
  const std::span original(bpf_program__insns(program), bpf_program__insn_cnt(program));
  std::vector code(original.begin(), original.end());
  for (bpf_insn& load : code) {
    if (load.code != (BPF_LDX | BPF_MEM | BPF_DW) || load.off < kFieldMark) continue;
    const auto names = split_words(kFieldNames.at(static_cast<size_t>(load.off - kFieldMark)));
    const auto field = std::ranges::find_first_of(format.fields, names, {}, &FieldFormat::name);
    if (field == format.fields.end() || (field->size != 4 && field->size != 8))
      fail("this kernel's {} has no field {} that the program can read", format.name,
           names.front());
    load.off = static_cast<short>(field->offset);
    if (field->size == 4) load.code = BPF_LDX | BPF_MEM | BPF_W;
  }
  if (bpf_program__set_insns(program, code.data(), code.size()) != 0)
    fail("libbpf cannot change the program: {}", errno_text());
}

template <typename Key, typename Value>
std::vector<std::pair<Key, Value>> take_all(int map) {
  constexpr u32 kBatch = 64;
  std::vector<Key> keys(kBatch);
  std::vector<Value> values(kBatch);
  std::vector<std::pair<Key, Value>> entries;
  u64 position = 0;
  for (bool is_done = false; !is_done;) {
    u32 count = kBatch;
    const int result = bpf_map_lookup_and_delete_batch(map, &position, &position, keys.data(),
                                                       values.data(), &count, nullptr);
    is_done = result == -ENOENT;
    if (result != 0 && !is_done) fail("cannot read an eBPF map: {}", errno_text(-result));
    for (size_t i = 0; i < count; ++i) entries.emplace_back(keys[i], values[i]);
  }
  return entries;
}

int receive(void* context, void* data, size_t /*size*/) {
  std::vector<Message>& messages = **static_cast<std::vector<Message>**>(context);
  const u32 kind = static_cast<const Heading*>(data)->kind;
  messages.push_back(kind == kWaitMessage      ? Message(*static_cast<const Wait*>(data))
                     : kind == kRequestMessage ? Message(*static_cast<const Request*>(data))
                     : kind == kAnswerMessage  ? Message(*static_cast<const Answer*>(data))
                                               : Message(*static_cast<const Write*>(data)));
  // The program can refill the ring as fast as it is read.
  constexpr size_t kMostAtOnce = 1 << 18;
  return messages.size() < kMostAtOnce ? 0 : -EAGAIN;
}

size_t cells_on_a_side(const Settings& settings) {
  return settings.fine_cells + settings.coarse_cells;
}

}  // namespace

Program::Program(Plan plan)
    : plan_(std::move(plan)),
      object_(nullptr, bpf_object__close),
      ring_(nullptr, ring_buffer__free) {
  load();
  control_ = map_into_memory<Control>(".bss", 1);
  slots_ = control_[0].slots;
  threads_ = map_into_memory<Thread>("threads", plan_.thread_slots);
  cells_ = map_into_memory<KeyedCell>("cells", 2 * cells_on_a_side(plan_.settings));
  cpus_ = map_into_memory<CpuLog>("cpus", plan_.cpus);
  helpers_ = map_into_memory<Helper>("helpers", kHelpers);
  ring_.reset(ring_buffer__new(map_named("messages"), receive, &messages_, nullptr));
  if (!ring_) fail("cannot map the eBPF program's ring: {}", errno_text());
  inner_map_ = File(bpf_map_create(BPF_MAP_TYPE_ARRAY, "kvmscope_inner", 4, 4, 1, nullptr), "");
  bpf_map_create_opts options{};
  options.sz = sizeof options;
  options.inner_map_fd = static_cast<u32>(inner_map_.descriptor());
  outer_map_ =
      File(bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, "kvmscope_outer", 4, 4, 1, &options), "");
  if (!outer_map_) fail("cannot create an eBPF map: {}", errno_text());
  teach_reasons();
  for (u32 slot = 0; slot < plan_.thread_slots; ++slot) free_slot(slot);
  attach(false, host_links_);
  attach_to_kvm();
}

void Program::load() {
  libbpf_set_print(note_warning);
  bpf_object_open_opts options{};
  options.sz = sizeof options;
  options.object_name = "kvmscope";
  object_.reset(bpf_object__open_mem(embedded_object().data(), embedded_object().size(), &options));
  if (!object_) fail("libbpf cannot read the program: {}", cause_of_refusal(errno));
  for (bpf_program* program = bpf_object__next_program(object_.get(), nullptr); program != nullptr;
       program = bpf_object__next_program(object_.get(), program)) {
    bpf_program__set_autoload(program, is_needed(program, plan_));
    if (!bpf_program__autoload(program)) continue;
    loaded_.push_back(program);
    if (bpf_program__type(program) == BPF_PROG_TYPE_TRACEPOINT)
      bind_fields(program, *plan_.format_named(tracepoint_of(program)));
  }
  size_maps();
  bpf_map* settings = bpf_object__find_map_by_name(object_.get(), ".rodata.settings");
  int result = bpf_map__set_initial_value(settings, &plan_.settings, sizeof plan_.settings);
  if (result == 0) result = bpf_object__load(object_.get());
  if (result != 0) fail("the kernel refused the program: {}", cause_of_refusal(-result));
}

void Program::size_maps() {
  const auto resize = [this](const std::string& name, size_t entries) {
    bpf_map* map = bpf_object__find_map_by_name(object_.get(), name.c_str());
    bpf_map__set_max_entries(map, static_cast<u32>(entries));
  };
  resize("threads", plan_.thread_slots);
  resize("tickets", plan_.thread_slots);
  resize("cells", 2 * cells_on_a_side(plan_.settings));
  resize("cpus", plan_.cpus);
  resize("rare_reasons", Decoder(plan_.info).reasons().known().size() + 1);
  resize("helpers", kHelpers);
  resize("bios", plan_.settings.bios);
  resize("devices", kDevices);
  resize("messages", plan_.settings.ring_size);
  for (const std::string side : {"0", "1"}) resize("incidents" + side, kMostIncidents);
}

int Program::map_named(const std::string& name) const {
  return bpf_object__find_map_fd_by_name(object_.get(), name.c_str());
}

template <typename Value>
std::span<Value> Program::map_into_memory(const char* name, size_t count) {
  const size_t size = count * sizeof(Value);
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, map_named(name), 0);
  if (start == MAP_FAILED) fail("cannot map the eBPF map {}: {}", name, errno_text());
  mappings_.emplace_back(start, [size](void* mapped) { munmap(mapped, size); });
  return {static_cast<Value*>(start), count};
}

// So the program has no table of its own, which could differ from the decoders'.
void Program::teach_reasons() {
  const Decoder decoder(plan_.info);
  const Architecture& architecture = decoder.architecture();
  const auto rule_for = [&](Reason reason) {
    const auto early = architecture.early_details;
    return ReasonRule{decoder.reasons().possible_details(reason),
                      early != nullptr ? early(reason) : DetailSet{0},
                      decoder.reasons().traits(reason)};
  };
  Control& control = control_[0];
  const size_t tables = std::min<size_t>(architecture.reason_tables.size(), kReasonTables);
  for (u32 index = 0; index < tables * kCommonReasons; ++index)
    control.rules[index] = rule_for({index / kCommonReasons, index % kCommonReasons});
  for (const auto& [packed, info] : decoder.reasons().known()) {
    const ReasonRule rule = rule_for(Reason::unpack(packed));
    if (Reason::unpack(packed).number >= kCommonReasons &&
        bpf_map_update_elem(map_named("rare_reasons"), &packed, &rule, BPF_ANY) != 0)
      fail("cannot fill an eBPF map: {}", errno_text());
  }
  for (u32 rest = 1; rest < kShortDurations; ++rest)
    control.shifts[rest] = static_cast<u8>(std::bit_width(rest) - 1);
  std::ranges::fill(control.rank, 0xff);
  u8 rank = 0;
  for (const DetailKey* key : architecture.all_keys()) {
    if (key->kind != Detail::vmm_reason) control.rank[static_cast<size_t>(key->kind)] = rank++;
  }
  teach_signals(architecture);
}

// The program sends each write whose address ends like one of these, and the reader sorts them out.
void Program::teach_signals(const Architecture& architecture) {
  if (architecture.signal_of_write == nullptr) return;
  constexpr u64 kHyperVRegisters = 0x40000000;
  const Settings& settings = plan_.settings;
  for (const auto& [kind, base] :
       {std::pair(settings.port, u64{0}), std::pair(settings.apic, u64{0}),
        std::pair(settings.msr, u64{0}), std::pair(settings.msr, kHyperVRegisters)}) {
    for (u64 address = 0; address < kSignalAddresses; ++address) {
      for (const u64 value : {u64{0xfe}, ~u64{0}}) {
        if (architecture.signal_of_write(static_cast<Detail>(kind), base + address, value) !=
            Signal::none)
          control_[0].may_signal[address] = 1;
      }
    }
  }
}

void Program::take_messages(std::vector<Message>& messages) {
  messages_ = &messages;
  ring_buffer__consume(ring_.get());
}

void Program::free_slot(u32 slot) {
  if (threads_[slot].serial != 0) threads_[slot] = {};
  const Ticket ticket{slot, ++latest_serial_};
  if (bpf_map_update_elem(map_named("tickets"), nullptr, &ticket, BPF_ANY) != 0)
    fail("cannot fill an eBPF map: {}", errno_text());
}

void Program::attach(bool to_kvm, std::vector<File>& links) const {
  const std::set<std::string> redundant = redundant_events().whole;
  for (const bpf_program* program : loaded_) {
    if (is_of_kvm(program) != to_kvm) continue;
    const std::string name = tracepoint_of(program);
    if (redundant.contains("kvm:" + name)) continue;
    const int descriptor = bpf_program__fd(program);
    // A module that has been loaded again has other ids, and may be another one.
    std::optional<EventFormat> format;
    if (to_kvm) {
      format = plan_.read_format("kvm", name);
      if (!format) fail("the tracepoint {} has gone", name);
      if (!has_same_fields(*format, *plan_.format_named(name)))
        fail("the kvm module was replaced by one whose {} has other fields. Start kvmscope again",
             name);
    }
    const bpf_prog_type type = bpf_program__type(program);
    File link = type == BPF_PROG_TYPE_TRACEPOINT
                    ? attach_to_record(descriptor, format->id)
                    : File(bpf_raw_tracepoint_open(
                               type == BPF_PROG_TYPE_TRACING ? nullptr : name.c_str(), descriptor),
                           "");
    if (!link) fail("cannot attach to {}: {}", name, errno_text());
    links.push_back(std::move(link));
  }
}

void Program::attach_to_kvm() {
  if (Plan::read_module_types() != plan_.module_types)
    fail("the kvm module was replaced by another build of it. Start kvmscope again");
  std::vector<File> links;
  attach(true, links);
  kvm_links_ = std::move(links);
}

void Program::detach() {
  kvm_links_.clear();
  host_links_.clear();
}

void Program::follow(const std::vector<u32>& threads) {
  for (const u32 thread : threads) {
    u16 unknown = 0;
    if (thread < slots_.size())
      std::atomic_ref(slots_[thread]).compare_exchange_strong(unknown, kFollowed);
  }
}

std::vector<u32> Program::followed() const {
  std::vector<u32> threads;
  // Nearly all are 0, and memcmp passes over those quickly.
  constexpr u32 kBlock = 1024;
  static constexpr std::array<u16, kBlock> kNone{};
  for (u32 first = 0; first < slots_.size(); first += kBlock) {
    if (std::memcmp(&slots_[first], kNone.data(), sizeof kNone) == 0) continue;
    for (u32 thread = first; thread < first + kBlock; ++thread) {
      if (slots_[thread] != 0) threads.push_back(thread);
    }
  }
  return threads;
}

void Program::switch_sides() {
  std::atomic_ref(control_[0].first_cell)
      .fetch_xor(static_cast<u32>(cells_on_a_side(plan_.settings)));
}

Sums Program::take_sums() {
  // The kernel returns from a change to a map of maps only when all running programs have ended.
  const u32 index = 0;
  const int inner = inner_map_.descriptor();
  if (bpf_map_update_elem(outer_map_.descriptor(), &index, &inner, BPF_ANY) != 0)
    fail("cannot wait for the eBPF programs: {}", errno_text());
  const std::string side = control().first_cell == 0 ? "1" : "0";
  Sums sums{{}, take_all<IncidentKey, Incident>(map_named("incidents" + side))};
  const size_t count = cells_.size() / 2;
  for (KeyedCell& cell : control().first_cell == 0 ? cells_.last(count) : cells_.first(count)) {
    if (cell.key.serial != 0) sums.cells.push_back(std::exchange(cell, {}));
  }
  return sums;
}

u64 Program::skipped_runs() const {
  u64 count = 0;
  for (const bpf_program* program : loaded_) {
    bpf_prog_info info{};
    u32 size = sizeof info;
    if (is_of_kvm(program) && bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size) == 0)
      count += info.recursion_misses;
  }
  return count;
}

}  // namespace kvmscope::bpf
