"""A trace of a whole host, with the scheduler's events and its tasks' names."""
from builder import START, Trace
from other_formats import zlib_trace_dat

INTERRUPT, HLT, IO, VIOLATION = 1, 12, 30, 48
PID, VCPU, SIBLING, HELPER, OTHER = 9, 10, 11, 12, 99
RUNNING, SLEEPING, BLOCKED = 0, 1, 2
HARD_IRQ, SOFT_IRQ = 0x08, 0x10
COMMS = {0: b"swapper", VCPU: b"vcpu", OTHER: b"backup", HELPER: b"iothread", 20: b"vcpu"}
BIO = "u32 dev, u64 sector, u32 nr_sector, char rwbs[8]"
HOST_EVENTS = {
    "sched:sched_waking": "char comm[16], int pid, int prio, int target_cpu",
    "sched:sched_migrate_task": "char comm[16], int pid, int prio, int orig_cpu, int dest_cpu",
    "task:task_rename": "int pid, char oldcomm[16], char newcomm[16]",
    **{f"block:block_{name}": BIO for name in ("bio_queue", "rq_issue", "rq_complete", "bio_complete")},
    "block:block_bio_remap": "u32 dev, u64 sector, u32 nr_sector, u32 old_dev, u64 old_sector, char rwbs[8]",
    "io_uring:io_uring_submit_req": "u64 ctx, u64 req, u64 user_data, u8 opcode",
    "io_uring:io_uring_complete": "u64 ctx, u64 req, u64 user_data, int res",
    "irq:irq_handler_entry": "int irq, char name[16]", "irq:irq_handler_exit": "int irq, int ret",
    "irq:softirq_entry": "u32 vec", "irq:softirq_exit": "u32 vec",
    "timer:hrtimer_expire_entry": "u64 hrtimer", "timer:hrtimer_expire_exit": "u64 hrtimer",
    "kvm:kvm_msi_set_irq": "u64 address, u64 data",
    "kvm:kvm_try_async_get_page": "u64 gva, u64 gfn", "kvm:kvm_async_pf_ready": "u64 token, u64 gva",
    "kvm:kvm_unmap_hva_range": "long start, long end",
    **{f"vmscan:mm_vmscan_{kind}_reclaim_{end}": "int order" for kind in ("memcg", "direct")
       for end in ("begin", "end")},
    "compaction:mm_compaction_begin": "long zone_start", "compaction:mm_compaction_end": "long zone_start",
}


class Host(Trace):
    def __init__(self):
        super().__init__(layouts=HOST_EVENTS, recorded=["sched_switch", "sched_wakeup", "kvm_userspace_exit"])
        self.comms = dict(COMMS)
        self.real_time = set()

    def priority(self, thread):
        return 49 if thread in self.real_time else 120

    def switch(self, away, to, state=RUNNING):
        self.on(thread=away).event("sched_switch", prev_pid=away, prev_comm=self.comms[away], prev_state=state,
                                   prev_prio=self.priority(away), next_pid=to, next_comm=self.comms[to],
                                   next_prio=self.priority(to))
        return self.on(thread=to)

    def wake(self, thread, flags=0, target=None):
        for name in ("sched_waking", "sched_wakeup"):
            self.event(name, pid=thread, comm=self.comms[thread], target_cpu=self.cpu if target is None else target)
            time, record = self.records[self.instance, self.cpu].pop()
            self.records[self.instance, self.cpu].append((time, record[:2] + bytes([flags]) + record[3:]))
        return self

    def wake_by_timer(self, thread):
        return self.event("hrtimer_expire_entry").wake(thread, HARD_IRQ).event("hrtimer_expire_exit")

    def spawn(self, thread):
        """A thread of the VMM's process."""
        return self.event("task_newtask", pid=thread, comm=self.comms[thread], clone_flags=0x10000)

    def port(self):
        return self.exit(IO, info1=0x512 << 16).to_vmm(2)

    def back(self):
        return self.event("kvm_fpu", load=1)


def host(**tasks):
    """The VM's vCPU is in its guest on CPU 0. The tasks are given as name=id."""
    trace = Host()
    trace.comms.update({PID: b"vmm", SIBLING: b"vcpu", **{thread: name.encode() for name, thread in tasks.items()}})
    trace.on(thread=1).event("task_newtask", pid=PID, comm=b"vmm")
    return trace.on(thread=PID).spawn(VCPU).spawn(SIBLING).spawn(HELPER).on(thread=VCPU).entry()


def noted(trace, **notes):
    return zlib_trace_dat(trace, {"start_ns": START, "end_ns": trace.time, **notes})


def account(scope, trace, *arguments):
    (vm,) = scope.why(trace, *arguments)["vms"]
    return vm


def answer(scope, trace, *arguments):
    verdict = account(scope, trace, *arguments)["verdict"]
    return verdict["standing"], verdict["problem"], verdict["culprit"]
