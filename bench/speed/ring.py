"""The pages of the kernel's ring buffer, and a plain trace.dat of them."""
import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from .trace import Event, Trace

PAGE, PAGE_HEADER = 4096, 16
LONG_RECORD, PADDING, TIME_EXTEND, TIME_STAMP = 0, 29, 30, 31
DELTA_BITS = 27

Page = tuple[int, bytearray]  # its first time, and its records


def parse(page: bytes) -> Iterator[tuple[int, bytes]]:
    time, commit = struct.unpack_from("<QQ", page)
    at = PAGE_HEADER
    while at < PAGE_HEADER + commit % PAGE:
        header, word = struct.unpack_from("<II", page, at)
        kind, delta = header & 31, header >> 5
        if kind in (TIME_EXTEND, TIME_STAMP):
            time = (time if kind == TIME_EXTEND else 0) + (word << DELTA_BITS | delta)
            at += 8
            continue
        start, end = (at + 8, at + 4 + word) if kind in (LONG_RECORD, PADDING) else (at + 4, at + 4 + 4 * kind)
        time += delta
        if kind != PADDING:
            yield time, page[start:end]
        at = end


def pack(events: list[Event]) -> dict[tuple[bool, int], list[Page]]:
    """The pages of each buffer and CPU."""
    rings: dict[tuple[bool, int], list[Page]] = defaultdict(list)
    last: dict[tuple[bool, int], int] = {}
    for time, cpu, is_of_host, raw in events:
        pages = rings[is_of_host, cpu]
        delta = time - last.get((is_of_host, cpu), 0)
        if not pages or PAGE_HEADER + len(pages[-1][1]) + 8 + len(raw) > PAGE or delta >> DELTA_BITS:
            pages.append((time, bytearray()))
            delta = 0
        words = len(raw) // 4
        header = [delta << 5 | words] if words < PADDING else [delta << 5 | LONG_RECORD, len(raw) + 4]
        pages[-1][1].extend(struct.pack(f"<{len(header)}I", *header) + raw)
        last[is_of_host, cpu] = time
    return dict(sorted(rings.items()))


def repeat(pages: list[Page], shifts: range) -> Iterator[bytes]:
    for shift in shifts:
        for time, records in pages:
            yield (struct.pack("<QQ", time + shift, len(records)) + records).ljust(PAGE, b"\0")


def write_plain(trace: Trace, path: Path) -> None:
    """As trace.dat v6."""
    packed = pack(trace.events)
    rings = [packed.get((False, cpu), []) for cpu in range(trace.cpus)]
    head = b"\x17\x08Dtracing6\0\0\x08" + struct.pack("<I", PAGE) + trace.metadata + struct.pack("<I", len(rings))
    # Without the option for a clock, `trace-cmd convert` refuses the file.
    head += b"options  \0" + struct.pack("<HIH", 4, 0, 0) + b"flyrecord\0"
    clock = struct.pack("<Q", 7) + b"[perf]\n"
    start = offset = -(-(len(head) + 16 * len(rings) + len(clock)) // PAGE) * PAGE
    for pages in rings:
        size = len(pages) * len(trace.shifts) * PAGE
        head += struct.pack("<QQ", offset, size)
        offset += size
    with path.open("wb") as out:
        out.write((head + clock).ljust(start, b"\0"))
        for pages in rings:
            out.writelines(repeat(pages, trace.shifts))
