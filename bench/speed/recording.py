"""Reads and writes kvmscope's own recordings. docs/recording-format.md describes them."""
import itertools
import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import zstandard

from . import ring
from .trace import DEVICE_STEP, THREAD_STEP, Event, Task, Trace

NOTES, METADATA = 0x4b53, range(16, 22)
OPTIONS, BUFFER, UNAME, CPU_COUNT = 0, 3, 5, 8
PAGES_IN_A_CHUNK = 32  # as in the recorder


def pack(plain: bytes) -> bytes:
    frame = zstandard.ZstdCompressor(level=-1, write_checksum=True).compress(plain)
    return struct.pack("<II", len(frame), len(plain)) + frame


def unpack(file: bytes, at: int) -> tuple[bytes, int]:
    """A compressed block, and where it ends."""
    size, plain_size = struct.unpack_from("<II", file, at)
    return zstandard.decompress(file[at + 8:at + 8 + size], plain_size), at + 8 + size


def section(kind: int, content: bytes, is_packed: bool = True) -> bytes:
    return struct.pack("<HHIQ", kind, is_packed, 0, len(content)) + content


class Recording:
    def __init__(self, file: bytes) -> None:
        self.file = file
        self.head = file[:file.index(0, file.index(0, 18) + 1) + 1]  # up to the version of zstd
        self.sections: dict[int, bytes] = {}
        self.options: list[tuple[int, bytes]] = []
        at = len(self.head) + 8
        while (header := struct.unpack_from("<HHIQ", file, at))[0] != OPTIONS:
            if header[0] in (NOTES, *METADATA):
                self.sections[header[0]] = unpack(file, at + 16)[0]
            at += 16 + header[3]
        at += 16
        while (header := struct.unpack_from("<HI", file, at))[0] != OPTIONS:
            self.options.append((header[0], file[at + 6:at + 6 + header[1]]))
            at += 6 + header[1]
        self.notes = json.loads(self.sections[NOTES])

    def events(self) -> Iterator[Event]:
        for buffer in (body for kind, body in self.options if kind == BUFFER):
            name, _, table = buffer[8:].split(b"\0", 2)
            for cpu, at, _ in struct.iter_unpack("<IQQ", table[8:]):
                (chunks,) = struct.unpack_from("<I", self.file, at)
                at += 4
                for _ in range(chunks):
                    pages, at = unpack(self.file, at)
                    for page in range(0, len(pages), ring.PAGE):
                        for time, raw in ring.parse(pages[page:page + ring.PAGE]):
                            yield Event(time, cpu, name != b"", raw)

    def trace(self) -> Trace:
        options = dict(self.options)
        return Trace(b"".join(self.sections[kind] for kind in METADATA), options[UNAME].split()[2],
                     sorted(self.events(), key=lambda event: event.time),
                     {one["thread"]: Task(one["pid"], one["comm"].encode()) for one in self.notes["threads"]},
                     int.from_bytes(options[CPU_COUNT], "little"))

    def notes_for(self, trace: Trace) -> dict[str, Any]:
        copies = [(vm, vm * THREAD_STEP) for vm in range(trace.vms)]
        notes: dict[str, Any] = {**self.notes, "end_ns": trace.events[-1].time + trace.shifts[-1]}
        notes["threads"] = [{**one, "thread": one["thread"] + step, "pid": one["pid"] + step}
                            for _, step in copies for one in notes["threads"]]
        notes["vms"] = [{**one, "name": f"{one['name']}-{vm}", "pid": one["pid"] + step}
                        for vm, step in copies for one in notes["vms"]]
        notes["host"] = [{**one, "pid": one["pid"] + step} for _, step in copies for one in notes["host"]]
        if setup := notes.get("setup"):
            notes["setup"] = {
                **setup, "vms": [[pid + step, facts] for _, step in copies for pid, facts in setup["vms"]],
                "disk_names": [[number + vm * DEVICE_STEP, f"{name}-{vm}"]
                               for vm, _ in copies for number, name in setup["disk_names"]]}
        return notes

    def write(self, trace: Trace, path: Path) -> None:
        """Writes a multiple of this recording's trace."""
        options = [(UNAME, dict(self.options)[UNAME]), (CPU_COUNT, struct.pack("<I", trace.cpus))]
        file = bytearray(self.head + bytes(8) + section(NOTES, pack(json.dumps(self.notes_for(trace)).encode())))
        for kind in METADATA:
            options.append((kind, struct.pack("<Q", len(file))))
            file += section(kind, pack(self.sections[kind]))
        for is_of_host, rings in itertools.groupby(ring.pack(trace.events).items(), lambda item: item[0][0]):
            table, data = [], bytearray()
            for (_, cpu), pages in rings:
                repeated, chunks = ring.repeat(pages, trace.shifts), []
                while plain := b"".join(itertools.islice(repeated, PAGES_IN_A_CHUNK)):
                    chunks.append(pack(plain))
                table.append(struct.pack("<IQQ", cpu, len(file) + 16 + len(data), sum(map(len, chunks))))
                data += struct.pack("<I", len(chunks)) + b"".join(chunks)
            options.append((BUFFER, struct.pack("<Q", len(file)) + (b"host" if is_of_host else b"") + b"\0mono\0"
                            + struct.pack("<II", ring.PAGE, len(table)) + b"".join(table)))
            file += section(BUFFER, bytes(data))
        struct.pack_into("<Q", file, len(self.head), len(file))
        options.append((OPTIONS, bytes(8)))
        listed = b"".join(struct.pack("<HI", kind, len(body)) + body for kind, body in options)
        path.write_bytes(file + section(OPTIONS, listed, is_packed=False))
