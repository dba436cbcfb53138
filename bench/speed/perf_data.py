"""Reads and writes perf.data as `perf kvm stat record` lays it out."""
import struct
from array import array
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from .trace import Event, Task, Trace

COMM, SAMPLE, FINISHED_ROUND = 3, 9, 68
SOFTWARE, TRACEPOINT, DUMMY = 1, 2, 9
TRACING_DATA, RELEASE, MACHINE, CPU_COUNTS, CPU_ID = 1, 4, 6, 7, 9
IDENTIFIER, SAMPLE_ID_ALL = 1 << 16, 1 << 18
PARTS = 0x587  # IP, TID, TIME, CPU, PERIOD and RAW. An event's id comes first, or after the time.
PREAMBLE = b"\x17\x08Dtracing0.6\0\0\x08" + struct.pack("<I", 4096)
HEADER_SIZE, ATTRIBUTE_SIZE = 104, 128
# perf wakes when one of its rings is half full, and then empties them all. The Linux guest's seed had rings of 8 MiB.
FULL_RING = 4 << 20


def read(file: bytes) -> Trace:
    attributes, _, start, size = struct.unpack_from("<4Q", file, 24)
    (parts,) = struct.unpack_from("<Q", file, attributes + 24)
    if parts not in (PARTS | IDENTIFIER, PARTS | 0x40):
        raise ValueError("it is not a plain `perf kvm stat record` file")
    layout = struct.Struct("<24xIIQI12xI" if parts & IDENTIFIER else "<16xIIQ8xI12xI")
    events, pids, comms = [], {}, {}
    at = start
    while at < start + size:
        kind, _, length = struct.unpack_from("<IHH", file, at)
        if kind == SAMPLE:
            pid, thread, time, cpu, raw_size = layout.unpack_from(file, at)
            events.append(Event(time, cpu, False, file[at + layout.size:at + layout.size + raw_size]))
            pids[thread] = pid
        elif kind == COMM:
            comms[struct.unpack_from("<I", file, at + 12)[0]] = file[at + 16:file.index(0, at + 16)]
        at += length
    present = [bit for bit in range(256) if int.from_bytes(file[72:104], "little") >> bit & 1]
    features = {bit: file[offset:offset + length]
                for bit, (offset, length) in zip(present, struct.iter_unpack("<QQ", file[at:at + 16 * len(present)]))}
    pids.update({pid: pid for pid in pids.values()})
    return Trace(features[TRACING_DATA][len(PREAMBLE):], features[RELEASE][4:].rstrip(b"\0"),
                 sorted(events, key=lambda event: event.time),
                 {thread: Task(pid, comms.get(thread, b"")) for thread, pid in pids.items() if 0 < thread < 1 << 22},
                 max(event.cpu for event in events) + 1)


def record(kind: int, body: bytes) -> bytes:
    return struct.pack("<IHH", kind, 0, 8 + len(body)) + body


def text(value: bytes) -> bytes:
    return struct.pack("<I", 128) + value.ljust(128, b"\0")


def rounds(trace: Trace, kinds: set[int]) -> Iterator[list[bytes]]:
    """The samples of each round, CPU after CPU."""
    rings: dict[int, list[bytes]] = defaultdict(list)
    filled: dict[int, int] = defaultdict(int)
    for event in trace.events:
        if event.kind not in kinds:
            continue
        raw = event.raw + bytes(-(len(event.raw) + 4) % 8)
        pid = trace.tasks[event.thread].pid if event.thread in trace.tasks else event.thread
        sample = record(SAMPLE, struct.pack("<QQIIQQQI", event.kind, 0, pid, event.thread, event.time, event.cpu, 1,
                                            len(raw)) + raw)
        rings[event.cpu].append(sample)
        filled[event.cpu] += len(sample)
        if filled[event.cpu] >= FULL_RING:
            yield [sample for cpu in sorted(rings) for sample in rings.pop(cpu)]
            filled.clear()
    yield [sample for cpu in sorted(rings) for sample in rings[cpu]]


def write(trace: Trace, path: Path) -> None:
    kinds = {number for name, (number, _) in trace.formats().items() if name != b"kernel_stack"}
    kinds &= {event.kind for event in trace.events}
    # With other events than its own, perf adds a dummy one that follows the tasks.
    described = [*((TRACEPOINT, kind, kind) for kind in sorted(kinds)), (SOFTWARE, DUMMY, 1 << 16)]
    ids = b"".join(struct.pack("<Q", number) for _, _, number in described)
    attributes = b"".join(
        struct.pack("<IIQQQQQ", source, ATTRIBUTE_SIZE, config, 1, PARTS | IDENTIFIER, 0, SAMPLE_ID_ALL)
        .ljust(ATTRIBUTE_SIZE, b"\0") + struct.pack("<QQ", HEADER_SIZE + 8 * index, 8)
        for index, (source, config, _) in enumerate(described))
    names = b"".join(record(COMM, struct.pack("<II16s32x", pid, thread, comm))
                     for thread, (pid, comm) in sorted(trace.tasks.items()) if comm)
    words, times = array("Q"), []
    for samples in rounds(trace, kinds):
        for sample in samples:
            times.append(len(words) + 4)
            words.frombytes(sample)
        words.frombytes(record(FINISHED_ROUND, b""))
    features = {TRACING_DATA: PREAMBLE + trace.metadata, RELEASE: text(trace.release), MACHINE: text(b"x86_64"),
                CPU_COUNTS: struct.pack("<II", trace.cpus, trace.cpus), CPU_ID: text(b"AuthenticAMD,15,107,1")}
    start = HEADER_SIZE + len(ids) + len(attributes)
    size = len(names) + 8 * len(words) * len(trace.shifts)
    with path.open("wb") as out:
        out.write(b"PERFILE2" + struct.pack("<9Q24x", HEADER_SIZE, ATTRIBUTE_SIZE + 16, HEADER_SIZE + len(ids),
                                            len(attributes), start, size, 0, 0, sum(1 << bit for bit in features)))
        out.write(ids + attributes + names)
        for _ in trace.shifts:
            out.write(words)
            for index in times:
                words[index] += trace.shifts.step
        offset = start + size + 16 * len(features)
        for feature in features.values():
            out.write(struct.pack("<QQ", offset, len(feature)))
            offset += len(feature)
        out.writelines(features.values())
