// The events that follow a VM's waits into the host: to its disks, its memory and its interrupts.
#include "decoders/common/common.hpp"

namespace kvmscope::common {
namespace {

using Step = Event::Block::Step;

// Of the requests without sectors, only a flush is I/O. Its sector is 0 or -1.
template <Step Reached>
bool decode_block(Fields fields, const DecodeContext& /*context*/, Event& event) {
  enum { kDevice, kSector, kSectors, kOperation, kOldDevice, kOldSector, kMinor, kOldMinor };
  // Only text has the minor numbers apart.
  const auto device = [&fields](size_t whole, size_t minor) {
    return fields.has(minor) ? fields.word(whole) << 20 | fields.word(minor) : fields.word(whole);
  };
  const u32 sectors = fields.word(kSectors);
  event.block = {sectors != 0 ? fields[kSector] : 0,
                 sectors != 0 ? fields[kOldSector] : 0,
                 device(kDevice, kMinor),
                 device(kOldDevice, kOldMinor),
                 sectors,
                 Reached};
  std::array<char, 1> operation{};
  fields.copy(kOperation, operation);
  return sectors != 0 || operation[0] == 'F';
}

// QEMU also waits for its descriptors and its timers through a ring.
bool decode_ring_submission(Fields fields, const DecodeContext& /*context*/, Event& event) {
  enum { kReadVector = 1, kWriteFixed = 5, kRead = 22, kWrite = 23 };
  const u64 operation = fields[1];
  event.block = {fields[0], 0, 0, 0, 0, Step::queued};
  return (operation >= kReadVector && operation <= kWriteFixed) || operation == kRead ||
         operation == kWrite;
}

bool decode_ring_completion(Fields fields, const DecodeContext& /*context*/, Event& event) {
  event.block = {fields[0], 0, 0, 0, 0, Step::completed};
  return true;
}

template <bool Begins>
bool decode_hard_interrupt(Fields fields, const DecodeContext& /*context*/, Event& event) {
  event.interrupt = {{}, fields.word(0), false, Begins};
  fields.copy(1, event.interrupt.name);
  return true;
}

template <bool Begins>
bool decode_soft_interrupt(Fields fields, const DecodeContext& /*context*/, Event& event) {
  const u32 number = fields.word(0);
  event.interrupt = {soft_interrupt_name(number), number, true, Begins};
  return true;
}

bool decode_range(Fields fields, const DecodeContext& /*context*/, Event& event) {
  event.range = {fields[0], fields[1]};
  return event.range.end > event.range.start;
}

template <auto Constant>
bool decode_as(Fields /*fields*/, const DecodeContext& /*context*/, Event& event) {
  event.value = static_cast<u64>(Constant);
  return true;
}

constexpr EventRule of_host(std::string_view event, std::string_view fields, EventKind kind,
                            decltype(EventRule::decode) decode) {
  return {event, fields, kind, decode, CaptureSet::host};
}

constexpr std::string_view kBlockFields =
    "dev sector nr_sector rwbs ?old_dev ?old_sector ?minor ?old_minor";

constexpr auto kHostRules = std::to_array<EventRule>({
    of_host("block:block_bio_queue", kBlockFields, EventKind::block, decode_block<Step::queued>),
    of_host("block:block_bio_remap", kBlockFields, EventKind::block, decode_block<Step::remapped>),
    of_host("block:block_rq_issue", kBlockFields, EventKind::block_issue,
            decode_block<Step::issued>),
    of_host("block:block_rq_complete", kBlockFields, EventKind::block_end,
            decode_block<Step::completed>),
    of_host("block:block_bio_complete", kBlockFields, EventKind::block,
            decode_block<Step::completed_on_top>),
    // The first became the second in Linux 6.4.
    of_host("io_uring:io_uring_submit_sqe", "?req ?opcode", EventKind::ring,
            decode_ring_submission),
    of_host("io_uring:io_uring_submit_req", "?req ?opcode", EventKind::ring,
            decode_ring_submission),
    of_host("io_uring:io_uring_complete", "?req", EventKind::ring, decode_ring_completion),
    of_host("kvm:kvm_msi_set_irq", "", EventKind::guest_interrupt, decode_as<1>),
    of_host("kvm:kvm_set_irq", "", EventKind::guest_interrupt, decode_as<1>),

    of_host("irq:irq_handler_entry", "irq ?*name", EventKind::host_interrupt,
            decode_hard_interrupt<true>),
    of_host("irq:irq_handler_exit", "irq", EventKind::host_interrupt, decode_hard_interrupt<false>),
    of_host("irq:softirq_entry", "vec", EventKind::host_interrupt, decode_soft_interrupt<true>),
    of_host("irq:softirq_exit", "vec", EventKind::host_interrupt, decode_soft_interrupt<false>),
    of_host("timer:hrtimer_expire_entry", "", EventKind::host_timer, decode_as<1>),
    of_host("timer:hrtimer_expire_exit", "", EventKind::host_timer, decode_as<0>),

    of_host("kvm:kvm_try_async_get_page", "gva", EventKind::page_wait, first_field_as_value),
    of_host("kvm:kvm_async_pf_ready", "gva", EventKind::page_ready, first_field_as_value),
    of_host("kvm:kvm_unmap_hva_range", "start end", EventKind::unmap, decode_range),
    of_host("vmscan:mm_vmscan_memcg_reclaim_begin", "", EventKind::housekeeping,
            decode_as<Housekeeping::cgroup_reclaim>),
    of_host("vmscan:mm_vmscan_memcg_reclaim_end", "", EventKind::housekeeping,
            decode_as<Housekeeping::none>),
    of_host("vmscan:mm_vmscan_direct_reclaim_begin", "", EventKind::housekeeping,
            decode_as<Housekeeping::reclaim>),
    of_host("vmscan:mm_vmscan_direct_reclaim_end", "", EventKind::housekeeping,
            decode_as<Housekeeping::none>),
    of_host("compaction:mm_compaction_begin", "", EventKind::housekeeping,
            decode_as<Housekeeping::compaction>),
    of_host("compaction:mm_compaction_end", "", EventKind::housekeeping,
            decode_as<Housekeeping::none>),
});

}  // namespace

Comm soft_interrupt_name(u32 number) {
  static constexpr auto kNames = std::to_array<Comm>({{"HI"},
                                                      {"TIMER"},
                                                      {"NET_TX"},
                                                      {"NET_RX"},
                                                      {"BLOCK"},
                                                      {"IRQ_POLL"},
                                                      {"TASKLET"},
                                                      {"SCHED"},
                                                      {"HRTIMER"},
                                                      {"RCU"}});
  return number < kNames.size() ? kNames[number] : Comm{};
}

std::span<const EventRule> host_rules() { return kHostRules; }

}  // namespace kvmscope::common
