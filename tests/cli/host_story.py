"""A trace of a whole host, with the scheduler's events and its tasks' names."""
from builder import Trace

INTERRUPT, HLT, IO, VIOLATION = 1, 12, 30, 48
VCPU, OTHER, HELPER = 10, 99, 12
RUNNING, SLEEPING, BLOCKED = 0, 1, 2
HARD_IRQ, SOFT_IRQ = 0x08, 0x10
COMMS = {0: b"swapper", VCPU: b"vcpu", OTHER: b"backup", HELPER: b"iothread", 20: b"vcpu"}


class Host(Trace):
    def __init__(self):
        super().__init__(layouts={"sched:sched_waking": "char comm[16], int pid, int prio, int target_cpu",
                                  "sched:sched_migrate_task": "char comm[16], int pid, int prio, int orig_cpu, "
                                                              "int dest_cpu",
                                  "task:task_rename": "int pid, char oldcomm[16], char newcomm[16]"},
                         recorded=["sched_switch", "sched_wakeup", "kvm_userspace_exit"])
        self.comms = dict(COMMS)
        self.real_time = set()

    def priority(self, thread):
        return 49 if thread in self.real_time else 120

    def switch(self, away, to, state=RUNNING):
        self.on(thread=away).event("sched_switch", prev_pid=away, prev_comm=self.comms[away], prev_state=state,
                                   prev_prio=self.priority(away), next_pid=to, next_comm=self.comms[to],
                                   next_prio=self.priority(to))
        return self.on(thread=to)

    def wake(self, thread, flags=0):
        for name in ("sched_waking", "sched_wakeup"):
            self.event(name, pid=thread, comm=self.comms[thread], target_cpu=self.cpu)
            time, record = self.records[self.instance, self.cpu].pop()
            self.records[self.instance, self.cpu].append((time, record[:2] + bytes([flags]) + record[3:]))
        return self

    def spawn(self, thread):
        """A thread of the VMM's process."""
        return self.event("task_newtask", pid=thread, comm=self.comms[thread], clone_flags=0x10000)

    def port(self):
        return self.exit(IO, info1=0x512 << 16).to_vmm(2)

    def back(self):
        return self.event("kvm_fpu", load=1)
