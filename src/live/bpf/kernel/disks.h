// Times each request of the host on its lowest disk, and counts whose were served meanwhile. It
// sends those that took long, if a helper had sent them in a turn for a vCPU.
#pragma once

#include "live/bpf/kernel/helpers.h"

INLINE struct Bio* bio_at(u64 address) {
  const u32 place = place_of(address, settings.bios);
  return control.is_on && address != 0 ? bpf_map_lookup_elem(&bios, &place) : 0;
}

INLINE struct Device* device_with(u32 number) {
  const u32 place = place_of(number, kDevices);
  return bpf_map_lookup_elem(&devices, &place);
}

INLINE struct Served served_for(const struct Bio* bio) {
  const struct Device* device = device_with(bio->request.device);
  const struct Helper* process = place_for(bio->sender.pid);
  if (!device || !process) return (struct Served){0, 0, 0};
  return (struct Served){device->served, process->served, device->sectors};
}

// A turn that a timer began sends the guest's request only if a kick has been waiting.
INLINE void tie_to_vcpu(struct Bio* bio, struct Helper* helper) {
  struct Thread* vcpu = vcpu_of(helper);
  if (!vcpu || helper->duty == kIsIdle) return;
  struct Request* request = &bio->request;
  struct Stamp from = stamp(vcpu, request->queued_at);
  if (helper->duty == kWasTimed) {
    if (vcpu->asked.unserved.time == 0) return;
    from = vcpu->asked.unserved;
    request->kicked_at = from.time;
  } else {
    vcpu->asked.unserved.time = 0;
  }
  request->heading.serial = vcpu->serial;
  request->turn = helper->wait.turn;
  request->counts_from = from.time;
  request->vcpu.halted = from.halted;
  bio->slot = helper->slot;
  bio->hand_overs = helper->hand_overs;
  helper->has_sent = 1;
}

SEC("tp_btf/block_bio_queue")
int on_queue(const u64* arguments) {
  const struct bio* queued = (const struct bio*)arguments[0];
  // The verifier lets nobody compute with a pointer, but this makes a number of it.
  u64 address = 0;
  bpf_probe_read_kernel(&address, sizeof address, arguments);
  struct Bio* bio = bio_at(address);
  if (!bio) return 0;
  const struct task_struct* task = bpf_get_current_task_btf();
  const struct gendisk* disk = queued->bi_bdev->bd_disk;
  struct Request* request = &bio->request;
  bio->address = address;
  describe_task(&bio->sender, task);
  request->heading = (struct Heading){kRequestMessage, 0};
  request->device = (u32)disk->major << 20 | (u32)disk->first_minor;
  request->kicked_at = 0;
  request->queued_at = request->issued_at = bpf_ktime_get_ns();
  request->when_queued = request->when_issued = served_for(bio);
  // One that is bound to no CPU has a name such as kworker/u8:2, and writes dirty pages.
  request->is_of_worker = is_kworker(task) && task->comm[8] != 'u';
  struct Helper* helper = helper_with_id((u32)task->pid);
  if (helper) tie_to_vcpu(bio, helper);
  return 0;
}

// Null if another has taken its place, or it was queued before the program began.
INLINE struct Bio* first_bio_of(const struct request* request) {
  const u64 address = (u64)BPF_CORE_READ(request, bio);
  struct Bio* bio = bio_at(address);
  return bio && bio->address == address ? bio : 0;
}

SEC("raw_tp/block_rq_issue")
int on_issue(const u64* arguments) {
  struct Bio* bio = first_bio_of((const struct request*)arguments[0]);
  if (!bio) return 0;
  bio->request.issued_at = bpf_ktime_get_ns();
  bio->request.when_issued = served_for(bio);
  struct Thread* vcpu = vcpu_in(bio->slot, bio->request.heading.serial);
  if (!vcpu) return 0;
  vcpu->asked.issued = stamp(vcpu, bio->request.issued_at);
  if (vcpu->asked.device == 0) vcpu->asked.device = bio->request.device;
  return 0;
}

// Time before the guest's last answer was not spent on this request alone.
INLINE void send_request(struct Thread* vcpu, struct Request* request) {
  struct Asked* asked = &vcpu->asked;
  if (asked->device != 0 && asked->device != request->device) asked->has_several_devices = 1;
  asked->device = request->device;
  asked->issued.time = 0;
  if (request->kicked_at != 0) asked->unserved.time = 0;
  if (request->completed_at - request->counts_from < kLongStep) return;
  if (asked->answered.time > request->counts_from) {
    request->counts_from = asked->answered.time;
    request->vcpu.halted = asked->answered.halted;
  }
  request->vcpu = meanwhile(vcpu, request->vcpu.halted, request->completed_at);
  if (request->vcpu.halted == 0) return;
  send(request, sizeof *request);
  asked->awaits_answer = 1;
}

// Only slow requests are counted, so the CPUs of a fast device do not contend for its counts.
INLINE void count_request(struct Bio* bio, u32 bytes) {
  struct Request* request = &bio->request;
  struct Device* device = device_with(request->device);
  struct Helper* process = place_for(bio->sender.pid);
  if (!device || !process) return;
  if (device->number != request->device) {
    device->number = request->device;
    device->time_alone = 0;
  }
  request->when_completed = served_for(bio);
  request->other = device->senders[device->senders[0].pid == bio->sender.pid];
  request->time_alone = device->time_alone;
  const u64 time = request->completed_at - request->issued_at;
  if (request->when_completed.all == request->when_issued.all &&
      (time > 2 * device->time_alone || 2 * time < device->time_alone))
    device->time_alone = time;
  if (request->completed_at - request->queued_at < kLongStep) return;
  __sync_fetch_and_add(&device->sectors, bytes >> 9);
  if (request->is_of_worker) return;
  __sync_fetch_and_add(&device->served, 1);
  __sync_fetch_and_add(&process->served, 1);
  if (device->senders[0].pid != bio->sender.pid) device->senders[1] = device->senders[0];
  device->senders[0] = bio->sender;
}

// Its arguments are the request, an error and the number of bytes.
SEC("raw_tp/block_rq_complete")
int on_completion(const u64* arguments) {
  struct Bio* bio = first_bio_of((const struct request*)arguments[0]);
  struct CpuLog* log = log_of(bpf_get_smp_processor_id());
  if (!bio || !log) return 0;
  bio->request.completed_at = bpf_ktime_get_ns();
  count_request(bio, (u32)arguments[2]);
  struct Thread* vcpu = vcpu_in(bio->slot, bio->request.heading.serial);
  if (vcpu) send_request(vcpu, &bio->request);
  // A write with a flush completes twice: with its data, and when the flush has.
  bio->request.counts_from = bio->request.completed_at;
  if (vcpu) bio->request.vcpu.halted = stamp(vcpu, bio->request.completed_at).halted;
  log->has_just_completed = vcpu || bio->request.is_of_worker;
  if (log->has_just_completed) log->completed = *bio;
  return 0;
}

// The kernel logs a request only once io.max has let it go, and then in a worker. It belongs to the
// VM whose helper its end wakes.
SEPARATE int adopt_request(u32 cpu, u32 id) {
  struct CpuLog* log = log_of(cpu);
  struct Helper* helper = helper_with_id(id);
  struct Thread* vcpu = helper ? vcpu_of(helper) : 0;
  if (!log || !helper || !vcpu || vcpu->asked.unserved.time == 0) return 0;
  struct Bio* bio = &log->completed;
  struct Request* request = &bio->request;
  if (vcpu->asked.unserved.time > request->queued_at) return 0;
  request->heading.serial = vcpu->serial;
  request->turn = request->kicked_at = request->counts_from = vcpu->asked.unserved.time;
  request->vcpu.halted = vcpu->asked.unserved.halted;
  bio->sender.pid = helper->wait.helper.pid;
  bio->slot = helper->slot;
  bio->hand_overs = 0;
  send_request(vcpu, request);
  return 0;
}

// For a thread that an interrupt or a kernel worker wakes. Returns whether a request's end did.
INLINE int resume_errand(struct CpuLog* log, u32 cpu, const struct task_struct* woken) {
  const struct Bio* bio = &log->completed;
  if (log->has_just_completed && bio->request.heading.serial == 0)
    adopt_request(cpu, (u32)woken->pid);
  if (bio->request.heading.serial == 0 || bio->sender.pid != (u32)woken->tgid) return 0;
  const u64 now = bpf_ktime_get_ns();
  if (now > bio->request.completed_at + kLongStep) return 0;
  begin_turn(woken, (struct Turn){now, bio->slot, bio->request.heading.serial, kHasErrand,
                                  bio->hand_overs + 1});
  return 1;
}
