"""Traces with very many VMs or threads, for the tests and for bench/run.

usage: crowds.py vms|threads COUNT FILE"""
import sys
from pathlib import Path

from builder import MS, START, Trace
from other_formats import zlib_trace_dat

IO, HLT = 30, 12
CLONE_THREAD = 0x10000


def named_vms(count):
    """One starts each millisecond, makes five exits and ends."""
    trace, notes = Trace(), {"start_ns": START, "threads": [], "vms": []}
    for number in range(count):
        pid = 1000 + 2 * number
        trace.at((number + 1) * MS).on(thread=1).event("task_newtask", pid=pid, comm=b"vmm")
        life = {"from_ns": trace.time - 1, "seen_ns": trace.time + 1}
        trace.on(thread=pid).event("task_newtask", pid=pid + 1, comm=b"vmm", clone_flags=CLONE_THREAD)
        for _ in range(5):
            trace.on(thread=pid + 1).pair(IO)
        trace.event("sched_process_exit", pid=pid + 1).event("sched_process_exit", pid=pid)
        notes["threads"] += [{"thread": thread, "pid": pid, "comm": "vmm", **life} for thread in (pid, pid + 1)]
        notes["vms"].append({"pid": pid, "name": f"vm{number}", "from_ns": life["from_ns"]})
    return zlib_trace_dat(trace, notes)


def halting_threads(count):
    """One starts each millisecond, makes two exits, and halts for good."""
    trace = Trace()
    for number in range(count):
        trace.at(number * MS).on(thread=100 + number).pair(IO).pair(IO).exit(HLT)
    return trace


if __name__ == "__main__":
    kind, size, path = sys.argv[1:]
    Path(path).write_bytes(named_vms(int(size)) if kind == "vms" else halting_threads(int(size)).data())
