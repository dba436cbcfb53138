#include "sources/trace_dat/recording_notes.hpp"

#include <array>
#include <nlohmann/json.hpp>

#include "base/units.hpp"

namespace kvmscope {

// These members have the same names in the notes.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(DiskLimit, device, cgroup, setting)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(VmSetup, memory, memory_cgroup, memory_limit,
                                                disk_limits, vmm_disk_limits, hidden_mounts)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(PlatformName, kind, name, project)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(HostSetup, disk_names, swap_areas, vms)

namespace {

using Node = nlohmann::json;

constexpr int kVersion = 1;

// In the order of Sleep.
constexpr auto kSleepNames =
    std::to_array<std::string_view>({"none", "halted", "stopped", "in_vmm", "blocked"});

constexpr auto kSampleTexts = std::to_array<std::pair<const char*, std::string HostSample::*>>({
    {"cgroup", &HostSample::cgroup},
    {"unit_cgroup", &HostSample::unit_cgroup},
    {"limited_cgroup", &HostSample::limited_cgroup},
    {"allowed_cpus", &HostSample::allowed_cpus},
});
constexpr auto kSampleNumbers =
    std::to_array<std::pair<const char*, std::optional<u64> HostSample::*>>({
        {"cpu_quota_ns", &HostSample::cpu_quota},
        {"cpu_period_ns", &HostSample::cpu_period},
        {"cpu_weight", &HostSample::cpu_weight},
        {"throttled_periods", &HostSample::throttled_periods},
        {"throttled_ns", &HostSample::throttled_time},
        {"cpu_pressure_ns", &HostSample::cpu_pressure},
        {"memory_pressure_ns", &HostSample::memory_pressure},
        {"io_pressure_ns", &HostSample::io_pressure},
        {"swap_bytes", &HostSample::swap_bytes},
    });

// What the host lacked is left out.
Node sample_as_note(const HostSample& sample) {
  Node note{{"pinned", sample.is_pinned}};
  for (const auto& [name, member] : kSampleTexts) {
    if (!(sample.*member).empty()) note[name] = sample.*member;
  }
  for (const auto& [name, member] : kSampleNumbers) {
    if (const std::optional<u64>& number = sample.*member) note[name] = *number;
  }
  return note;
}

HostSample noted_sample(const Node& note) {
  HostSample sample;
  sample.is_pinned = note.value("pinned", false);
  for (const auto& [name, member] : kSampleTexts) sample.*member = note.value(name, "");
  for (const auto& [name, member] : kSampleNumbers) {
    if (note.contains(name)) sample.*member = note[name].get<u64>();
  }
  return sample;
}

Node limit_as_note(u32 number, const CpuLimit& limit) {
  Node readings = Node::array();
  for (const auto& [time, periods, throttled] : limit.readings)
    readings.push_back({time, periods, throttled});
  return {{"id", number},
          {"cgroup", limit.cgroup},
          {"quota_ns", limit.quota},
          {"period_ns", limit.period},
          {"threads", limit.threads},
          {"spared", limit.spared},
          {"readings", readings}};
}

// A spool has a limit's readings in parts, and all of them again at its end.
void add_noted_limit(const Node& note, bool is_whole, CpuLimits& limits) {
  CpuLimit limit{note.at("cgroup"), note.at("quota_ns"), note.at("period_ns"), note.at("threads"),
                 note.at("spared")};
  const auto number = note.at("id").get<u32>();
  if (!is_whole && limits.contains(number)) limit.readings = limits[number].readings;
  for (const auto& [time, periods, throttled] :
       note.at("readings").get<std::vector<std::array<u64, 3>>>()) {
    if (limit.readings.empty() || time > limit.readings.back().time)
      limit.readings.push_back({time, periods, throttled});
  }
  if (!limit.readings.empty()) limits[number] = std::move(limit);
}

// Notes without `limits` have each VM's tightest one, as it was read at their start and their end.
void derive_limits(TraceInfo& info) {
  std::map<std::string, u32> numbers;
  for (const auto& [pid, host] : info.host_evidence) {
    const auto& [start, end] = host;
    if (end.limited_cgroup.empty() || !info.start || !info.end) continue;
    const u32 number = numbers.try_emplace(end.limited_cgroup, numbers.size()).first->second;
    const CpuLimit limit{
        end.limited_cgroup,
        end.cpu_quota.value_or(0),
        end.cpu_period.value_or(0),
        {},
        {},
        {{*info.start, start.throttled_periods.value_or(0), start.throttled_time.value_or(0)},
         {*info.end, end.throttled_periods.value_or(0), end.throttled_time.value_or(0)}}};
    info.cpu_limits.try_emplace(number, limit).first->second.threads.insert(pid);
  }
}

void add_noted_thread(const Node& thread, TraceInfo& info) {
  const auto id = thread.at("thread").get<u32>();
  ThreadLife life{.pid = thread.at("pid").get<u32>(), .comm = thread.at("comm").get<std::string>()};
  if (thread.contains("vcpu")) life.vcpu = thread["vcpu"].get<u32>();
  if (const auto vm = thread.find("vm"); vm != thread.end()) {
    life.vm_facts = {vm->value("uuid", ""), vm->value("vmm", ""), vm->value("vmm_version", ""),
                     vm->value("vcpus", u32{0}), vm->value("platform", PlatformName())};
  }
  if (thread.contains("ended_ns")) life.ended_by = thread["ended_ns"].get<u64>();
  life.is_neighbour = thread.value("neighbour", false);
  life.has_halted = thread.value("has_halted", false);
  const auto* sleep = std::ranges::find(kSleepNames, thread.value("sleep", ""));
  if (sleep != kSleepNames.end())
    life.sleep = {static_cast<Sleep>(sleep - kSleepNames.begin()),
                  thread.at("sleep_ns").get<u64>()};
  if (thread.contains("from_ns")) {
    life.born_by = thread.at("seen_ns").get<u64>();
    info.lives[{id, thread["from_ns"].get<u64>()}] = std::move(life);
    return;
  }
  info.identities.threads[id] = {life.pid, life.comm};
  if (life.vcpu) info.identities.vcpus[id] = *life.vcpu;
}

Node map_as_note(const DeviceMap& map) {
  Node note{{"text", map.text}};
  if (!map.vm.empty()) note["vm"] = map.vm;
  if (map.pid != 0) note.update({{"pid", map.pid}, {"from_ns", map.from}, {"until_ns", map.until}});
  return note;
}

// A spool has each map when it arrives, and all of them again at its end.
void add_noted_maps(const Node& notes, TraceInfo& info) {
  if (notes.contains("end_ns")) info.device_maps.clear();
  for (const Node& map : notes.at("devices")) {
    info.device_maps.push_back({map.at("text").get<std::string>(), map.value("vm", ""),
                                map.value("pid", u32{0}), map.value("from_ns", u64{0}),
                                map.value("until_ns", u64{0})});
  }
}

// The members that are empty are left out.
Node vm_facts_as_note(const VmFacts& facts) {
  Node note{{"vcpus", facts.vcpus}};
  if (!facts.uuid.empty()) note["uuid"] = facts.uuid;
  if (!facts.platform.kind.empty()) note["platform"] = facts.platform;
  if (!facts.vmm.empty()) note["vmm"] = facts.vmm;
  if (!facts.vmm_version.empty()) note["vmm_version"] = facts.vmm_version;
  return note;
}

Node setting_as_note(const ClockSetting& setting) {
  return {{"from_ns", setting.from},
          {"offset_ns", setting.offset},
          {"zone_s", setting.zone.value_or(0)}};
}

ClockSetting noted_setting(const Node& note) {
  constexpr i64 kFarthestZone = 86400;
  return {note.value("from_ns", u64{0}), note.at("offset_ns").get<u64>(),
          std::clamp(note.at("zone_s").get<i64>(), -kFarthestZone, kFarthestZone)};
}

void add_noted_machine(const Node& notes, TraceInfo& info) {
  if (const auto host = notes.find("machine"); host != notes.end()) {
    info.host_facts = {host->value("name", ""), host->value("processor", ""),
                       host->value("kvm_parameters", std::map<std::string, std::string>())};
  }
  if (const auto clock = notes.find("wall_clock"); clock != notes.end()) {
    info.wall_clock = {noted_setting(*clock)};
    for (const Node& step : clock->value("steps", Node::array()))
      info.wall_clock.push_back(noted_setting(step));
  }
}

void add_notes(const Node& notes, TraceInfo& info) {
  if (const int version = notes.at("version").get<int>(); version > kVersion) {
    fail("a newer kvmscope recorded it (format {}). Upgrade to read it", version);
  }
  if (notes.contains("start_ns")) info.start = notes["start_ns"].get<u64>();
  if (notes.contains("end_ns")) info.end = notes["end_ns"].get<u64>();
  if (notes.contains("flight")) {
    const Node& flight = notes["flight"];
    info.flight = FlightWindow{flight.at("from_ns").get<u64>(), {}};
    if (flight.contains("until_ns")) info.flight->until = flight["until_ns"].get<u64>();
    if (flight.contains("overwritten"))
      info.flight->was_overwritten = flight["overwritten"].get<bool>();
  }
  add_noted_machine(notes, info);
  if (notes.contains("cut_ns")) info.cut_at = notes["cut_ns"].get<u64>();
  info.has_chosen_threads = notes.value("chosen_threads", info.has_chosen_threads);
  info.has_all_switches = notes.value("all_switches", info.has_all_switches);
  if (notes.contains("input"))
    info.input = notes["input"].get<bool>() ? InputValues::asked_for : InputValues::left_out;
  if (notes.value("pid_namespace", false) && !is_from_a_pid_namespace(info))
    info.warnings.push_back(pid_namespace_warning());
  if (notes.contains("outages")) {
    info.outages.clear();
    for (const Node& outage : notes["outages"])
      info.outages.push_back({outage.at("from_ns").get<u64>(), outage.value("until_ns", kNever)});
  }
  for (const Node& thread : notes.at("threads")) add_noted_thread(thread, info);
  for (const Node& vm : notes.at("vms")) {
    const auto pid = vm.at("pid").get<u32>();
    std::string& name = vm.contains("from_ns") ? info.lives[{pid, vm["from_ns"].get<u64>()}].vm_name
                                               : info.identities.vm_names[pid];
    name = vm.at("name").get<std::string>();
  }
  for (const Node& vm : notes.value("host", Node::array())) {
    info.host_evidence[vm.at("pid").get<u32>()] = {noted_sample(vm.at("start")),
                                                   noted_sample(vm.at("end"))};
  }
  for (const Node& limit : notes.value("limits", Node::array()))
    add_noted_limit(limit, notes.contains("end_ns"), info.cpu_limits);
  if (notes.contains("host") && !notes.contains("limits")) derive_limits(info);
  for (const Node& cgroup : notes.value("cgroups", Node::array()))
    info.cgroups[cgroup.at("path")] = {cgroup.at("at_start"), cgroup.at("at_end")};
  if (notes.contains("setup")) info.setup = notes["setup"].get<HostSetup>();
  if (notes.contains("devices")) add_noted_maps(notes, info);
}

}  // namespace

std::string write_recording_notes(const RecordingNotes& notes) {
  Node json{{"version", kVersion}, {"threads", Node::array()}, {"vms", Node::array()}};
  if (notes.start) json["start_ns"] = *notes.start;
  if (notes.end) json["end_ns"] = *notes.end;
  if (notes.flight) json["flight"]["from_ns"] = notes.flight->from;
  if (notes.flight && notes.flight->until) json["flight"]["until_ns"] = *notes.flight->until;
  if (notes.flight && notes.flight->was_overwritten)
    json["flight"]["overwritten"] = *notes.flight->was_overwritten;
  if (notes.host) {
    json["machine"] = {{"name", notes.host->name},
                       {"processor", notes.host->processor},
                       {"kvm_parameters", notes.host->kvm_parameters}};
  }
  if (!notes.wall_clock.empty()) {
    Node& clock = json["wall_clock"] = setting_as_note(notes.wall_clock.front());
    for (const ClockSetting& step : std::span(notes.wall_clock).subspan(1))
      clock["steps"].push_back(setting_as_note(step));
  }
  if (notes.input != InputValues::unasked) json["input"] = notes.input == InputValues::asked_for;
  if (notes.is_from_a_pid_namespace) json["pid_namespace"] = true;
  if (notes.cut_at) json["cut_ns"] = *notes.cut_at;
  if (notes.has_chosen_threads) json["chosen_threads"] = true;
  if (notes.has_all_switches) json["all_switches"] = true;
  for (const Outage& outage : notes.outages) {
    Node& note = json["outages"].emplace_back(Node{{"from_ns", outage.start}});
    if (outage.end != kNever) note["until_ns"] = outage.end;
  }
  // An id's lives are in time order, so a reader that ignores the times keeps the last.
  for (const auto& [key, life] : notes.lives) {
    const auto [id, from] = key;
    Node thread{{"thread", id},
                {"pid", life.pid},
                {"comm", life.comm},
                {"from_ns", from},
                {"seen_ns", life.born_by}};
    if (life.vcpu) thread["vcpu"] = *life.vcpu;
    if (life.vm_facts != VmFacts()) thread["vm"] = vm_facts_as_note(life.vm_facts);
    if (life.ended_by) thread["ended_ns"] = *life.ended_by;
    if (life.is_neighbour) thread["neighbour"] = true;
    if (life.has_halted) thread["has_halted"] = true;
    if (life.sleep) {
      thread["sleep"] = kSleepNames[static_cast<u8>(life.sleep->kind)];
      thread["sleep_ns"] = life.sleep->at;
    }
    json["threads"].push_back(thread);
    if (!life.vm_name.empty())
      json["vms"].push_back({{"pid", id}, {"name", life.vm_name}, {"from_ns", from}});
  }
  for (const auto& [pid, evidence] : notes.host_evidence) {
    json["host"].push_back({{"pid", pid},
                            {"start", sample_as_note(evidence.start)},
                            {"end", sample_as_note(evidence.end)}});
  }
  if (!notes.host_evidence.empty()) json["limits"] = Node::array();
  for (const auto& [number, limit] : notes.cpu_limits)
    json["limits"].push_back(limit_as_note(number, limit));
  for (const auto& [path, members] : notes.cgroups)
    json["cgroups"].push_back(
        {{"path", path}, {"at_start", members.at_start}, {"at_end", members.at_end}});
  if (!notes.setup.vms.empty()) json["setup"] = notes.setup;
  for (const DeviceMap& map : notes.device_maps) json["devices"].push_back(map_as_note(map));
  return json.dump(-1, ' ', true, Node::error_handler_t::replace);
}

RecordingNotes notes_in(const TraceInfo& info) {
  return {info.start,
          info.end,
          info.lives,
          info.flight,
          info.host_evidence,
          info.outages,
          info.cut_at,
          info.has_chosen_threads,
          info.device_maps,
          info.host_facts,
          info.wall_clock,
          info.input,
          is_from_a_pid_namespace(info),
          info.has_all_switches,
          info.cpu_limits,
          info.cgroups,
          info.setup};
}

void read_recording_notes(std::string_view text, TraceInfo& info) {
  try {
    add_notes(Node::parse(text), info);
  } catch (const Node::exception&) {
    info.warnings.push_back({"damaged", "the map of threads to VMs is unreadable"});
  }
}

}  // namespace kvmscope
