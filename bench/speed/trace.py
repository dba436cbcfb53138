"""A trace's events, whatever its container, and their copies for more VMs."""
import random
import re
import struct
from dataclasses import dataclass, field, replace
from typing import NamedTuple

THREAD_STEP, DEVICE_STEP = 1000, 16
# Copies that ran in step would make each branch easier to predict than on a real host.
LARGEST_SKEW_NS = 5_000_000
FIELD = re.compile(rb"field:[^;]*?(\w+);\s*offset:(\d+);\s*size:4;")


class Event(NamedTuple):
    time: int
    cpu: int
    is_of_host: bool  # it is in a recording's second buffer
    raw: bytes

    @property
    def kind(self) -> int:
        return int.from_bytes(self.raw[:2], "little")

    @property
    def thread(self) -> int:
        return int.from_bytes(self.raw[4:8], "little")


class Task(NamedTuple):
    pid: int
    comm: bytes


@dataclass
class Trace:
    metadata: bytes  # from the page's header to the threads' names, as perf.data and trace.dat v6 have it
    release: bytes
    events: list[Event]  # in time order
    tasks: dict[int, Task]
    cpus: int
    vms: int = 1
    shifts: range = field(default=range(1))  # the events are repeated this much later

    def formats(self) -> dict[bytes, tuple[int, bytes]]:
        found = re.findall(rb"name: (\w+)\nID: (\d+)\nformat:(.*?)print fmt", self.metadata, re.DOTALL)
        return {name: (int(number), fields) for name, number, fields in found}

    def count(self, name: bytes) -> int:
        number = self.formats()[name][0]
        return sum(event.kind == number for event in self.events) * len(self.shifts)

    def repeated(self, times: int) -> "Trace":
        span = self.events[-1].time - self.events[0].time + 1_000_000
        return replace(self, shifts=range(0, times * span, span))

    def side_by_side(self, vms: int) -> "Trace":
        """Each copy of the host has threads, CPUs and disks of its own."""
        steps = {**dict.fromkeys([b"common_pid", b"pid", b"prev_pid", b"next_pid"], THREAD_STEP),
                 **dict.fromkeys([b"target_cpu", b"orig_cpu", b"dest_cpu"], self.cpus),
                 **dict.fromkeys([b"dev", b"old_dev"], DEVICE_STEP)}
        places = {number: [(int(offset), steps[name], name.endswith(b"pid"))
                           for name, offset in FIELD.findall(fields) if name in steps]
                  for number, fields in self.formats().values()}

        def copy(event: Event, vm: int, skew: int) -> Event:
            raw = bytearray(event.raw)
            for offset, step, is_thread in places[event.kind]:
                (value,) = struct.unpack_from("<I", raw, offset)
                if value != 0 or not is_thread:  # all CPUs have an idle task 0
                    struct.pack_into("<I", raw, offset, value + vm * step)
            return Event(event.time + skew, event.cpu + vm * self.cpus, event.is_of_host, bytes(raw))

        skews = [0, *random.Random(1).sample(range(LARGEST_SKEW_NS), vms - 1)]
        events = [copy(event, vm, skew) for vm, skew in enumerate(skews) for event in self.events]
        events.sort(key=lambda event: event.time)
        tasks = {thread + vm * THREAD_STEP: Task(pid + vm * THREAD_STEP, comm)
                 for vm in range(vms) for thread, (pid, comm) in self.tasks.items()}
        return replace(self, events=events, tasks=tasks, cpus=self.cpus * vms, vms=vms)
