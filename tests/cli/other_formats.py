"""Writes a builder's trace as perf.data, trace.dat v7 and CTF. test_perf_data.py and test_ctf.py check that
perf and babeltrace2 read the same events from these files."""
import bisect
import json
import struct
import subprocess
import zlib

from builder import PAGE

IP, TID, TIME, ADDR, READ, CALLCHAIN, ID, CPU, PERIOD, STREAM_ID, RAW = (1 << bit for bit in range(11))
IDENTIFIER = 1 << 16
USUAL = IP | TID | TIME | ID | CPU | PERIOD | RAW
PID = 9


def by_cpu(trace):
    """(cpu, time, record) as perf drains its rings. A loss has no time, and its count as record."""
    return [(cpu, time, record) for (_, cpu), records in sorted(trace.records.items())
            for time, record in records]


class Perf:
    def __init__(self, trace, parts=USUAL, period=1, frequency=False, read_format=0, backward=False):
        self.trace, self.pack, self.parts = trace, trace.pack, parts
        self.period, self.frequency, self.read_format = period, frequency, read_format
        self.events = [trace.layouts[name].number for name in sorted(trace.used)]
        self.extra = b""
        self.backward = backward
        self.sample_period = 1
        self.ids_per_event = 1  # in pipe mode
        self.own_ids = {}  # what perf's PID namespace calls the threads
        self.round_ends = []  # the times at which perf empties the rings, before it does so at the end
        self.late = {}  # more records for the end of a round, by that time

    def record(self, kind, body):
        body += bytes(-len(body) % 8)
        return self.pack("IHH", kind, 0, 8 + len(body)) + body

    def some(self, *parts):
        return b"".join(data for part, data in parts if self.parts & part)

    def trailer(self, cpu, time):
        number = self.pack("Q", self.events[0])
        return self.some((TID, self.pack("II", PID, PID)), (TIME, self.pack("Q", time)), (ID, number),
                         (STREAM_ID, number), (CPU, self.pack("II", cpu, 0)), (IDENTIFIER, number))

    def sample(self, cpu, time, raw):
        number = self.pack("Q", int.from_bytes(raw[:2], self.trace.order))
        thread = int.from_bytes(raw[4:8], self.trace.order)
        raw += bytes(-(len(raw) + 4) % 8)
        counts = self.pack("5Q", 2, 1, 100, 1, 101) if self.read_format else self.pack("Q", 1)
        return self.record(9, self.some(
            (IDENTIFIER, number), (IP, bytes(8)), (TID, self.pack("II", PID, self.own_ids.get(thread, thread))),
            (TIME, self.pack("Q", time)), (ADDR, bytes(8)), (ID, number), (STREAM_ID, number),
            (CPU, self.pack("II", cpu, 0)), (PERIOD, self.pack("Q", self.sample_period)), (READ, counts),
            (CALLCHAIN, self.pack("4Q", 3, 1, 2, 3)), (RAW, self.pack("I", len(raw)) + raw)))

    def records(self):
        data = bytearray(self.record(3, self.pack("II", PID, PID) + b"vmm\0\0\0\0\0" + self.trailer(0, 0)))
        data += self.extra
        lost = None
        rounds = [bytearray() for _ in range(len(self.round_ends) + 1)]
        for cpu, time, record in by_cpu(self.trace)[::-1 if self.backward else 1]:
            if time is None:
                lost = record
                continue
            own = rounds[bisect.bisect(self.round_ends, time)]
            if lost:
                own += self.record(2, self.pack("QQ", self.events[0], lost) + self.trailer(cpu, time))
                lost = None
            own += self.sample(cpu, time, record)
        for samples, end in zip(rounds, [*self.round_ends, None]):
            data += samples + self.late.get(end, b"") + self.record(68, b"")
        return bytes(data)

    def attribute(self, event):
        bits = [18] + [10] * self.frequency + [27] * self.backward
        flags = sum(1 << (bit if self.trace.order == "little" else 63 - bit) for bit in bits)
        return self.pack("IIQQQQQ", 2, 128, event, self.period, self.parts, self.read_format,
                         flags).ljust(128, b"\0")

    def magic(self):
        return self.pack("Q", int.from_bytes(b"PERFILE2", "little"))

    def file(self):
        ids_at = 104
        attributes_at = ids_at + 8 * len(self.events)
        attributes = b"".join(self.attribute(event) + self.pack("QQ", ids_at + 8 * index, 8)
                              for index, event in enumerate(self.events))
        records, tracing = self.records(), self.trace.tracing_data(b"0.6")
        data_at = attributes_at + len(attributes)
        header = self.magic() + self.pack("12Q", 104, 144, attributes_at, len(attributes), data_at,
                                          len(records), 0, 0, 2, 0, 0, 0)
        return (header + b"".join(self.pack("Q", event) for event in self.events) + attributes + records
                + self.pack("QQ", data_at + len(records) + 16, len(tracing)) + tracing)

    def pipe(self, compressed=False):
        tracing = self.trace.tracing_data(b"0.6")
        tracing += bytes(-len(tracing) % 8)
        records = self.records()
        if compressed:  # in pieces so small that every record straddles two
            packed = subprocess.check_output(["zstd", "-c"], input=records)
            records = b"".join(self.pack("IHH", 81, 0, 8 + len(packed[at:at + 50])) + packed[at:at + 50]
                               for at in range(0, len(packed), 50))
        return (self.magic() + self.pack("Q", 16)
                + b"".join(self.record(64, self.attribute(event) + self.pack("Q", event) * self.ids_per_event)
                           for event in self.events)
                + self.pack("IHHI", 66, 0, 12, len(tracing)) + tracing + records)


def zlib_trace_dat(trace, notes=None):
    """A trace.dat v7 after trace-cmd.dat.v7(5), with the notes of docs/recording-format.md."""
    pack = trace.pack

    def block(plain):
        packed = zlib.compress(plain)
        return pack("II", len(packed), len(plain)) + packed

    def section(number, content, flags=1):
        return pack("HHIQ", number, flags, 0, len(content)) + content

    v6 = trace.tracing_data(b"6")
    formats_at = v6.index(b"header_event\0") + 13 + 8
    head = b"\x17\x08Dtracing7\0" + v6[12:18] + b"zlib\0" + b"1.2.13\0"
    data = head + bytes(8)
    if notes:
        data += section(0x4b53, block(json.dumps({"version": 1, "threads": [], "vms": [], **notes}).encode()))
    options = list(trace.options)
    for number, content in ((16, v6[18:formats_at]), (18, v6[formats_at + 4:])):
        options.append((number, pack("Q", len(data))))
        data += section(number, block(content))
    table, chunks = b"", b""
    for (_, cpu), records in sorted(trace.records.items()):
        pages = trace.pages(records)
        own = [block(pages[at:at + 3 * PAGE]) for at in range(0, len(pages), 3 * PAGE)]
        table += pack("IQQ", cpu, len(data) + 16 + len(chunks), sum(map(len, own)))
        chunks += pack("I", len(own)) + b"".join(own)
    options += [(3, pack("Q", len(data)) + b"\0mono\0" + pack("II", PAGE, len(trace.records)) + table), (0, bytes(8))]
    data += section(3, chunks)
    listed = b"".join(pack("HI", number, len(body)) + body for number, body in options)
    return head + pack("Q", len(data)) + data[len(head) + 8:] + section(0, listed, flags=0)


METADATA = """/* CTF 1.8 */
typealias integer { size = 8; align = 8; } := u8;
typealias integer { size = 32; align = 8; } := u32;
typealias integer { size = 64; align = 8; } := u64;
trace { major = 1; minor = 8; byte_order = le; packet.header := struct { u32 magic; }; };
env { domain = "kernel"; kernel_release = "%s"; };
clock { name = monotonic; freq = 1000000000; };
typealias integer { size = 64; align = 8; map = clock.monotonic.value; } := stamp;
stream {
  packet.context := struct { stamp timestamp_begin; stamp timestamp_end; u64 content_size;
                             u64 packet_size; u64 events_discarded; u32 cpu_id; };
  event.header := struct { u32 id; stamp timestamp; };
  %s
};
"""


def write_ctf(trace, folder, release="6.1.0", prefix="kvm_x86_", with_tid=True):
    folder.mkdir(parents=True)
    metadata = METADATA % (release, "event.context := struct { u32 _tid; };" if with_tid else "")
    layouts = {trace.layouts[name].number: trace.layouts[name] for name in trace.used}
    for number, layout in layouts.items():
        keeps_name = layout.system != "kvm" or layout.name in ("kvm_mmio", "kvm_userspace_exit", "kvm_fpu")
        name = layout.name if keeps_name else prefix + layout.name[4:]
        fields = "".join(f"u8 _{field}[{size}];" if "[" in declaration else
                         f"integer {{ size = {8 * size}; align = 8; }} _{field.replace('pid', 'tid')};"
                         for field, (declaration, _, size) in layout.fields.items())
        metadata += f'event {{ name = "{name}"; id = {number}; fields := struct {{ {fields} }}; }};\n'
    (folder / "metadata").write_text(metadata)

    for (_, cpu), records in trace.records.items():
        data, discarded = b"", 0
        for time, record in records:  # a packet for each event
            if time is None:
                discarded += record
                continue
            layout = layouts[int.from_bytes(record[:2], "little")]
            event = trace.pack("IQ", layout.number, time) + (record[4:8] if with_tid else b"")
            event += b"".join(record[offset:offset + size] for _, offset, size in layout.fields.values())
            bits = 8 * (48 + len(event))
            data += trace.pack("I5QI", 0xC1FC1FC1, time, time, bits, bits, discarded, cpu) + event
        (folder / f"channel_{cpu}").write_bytes(data)
    return folder


def as_spool(recording):
    """A finished recording, as `record -o -` would have written it."""
    def entry(kind, cpu, content):
        return struct.pack("<III", kind, cpu, len(content)) + content

    table = recording.index(b"\0mono\0") + 6
    (cpus,) = struct.unpack_from("<I", recording, table + 4)
    (options,) = struct.unpack_from("<Q", recording, 29)
    end = table + 8 + 20 * cpus
    head = bytearray(recording[:table + 4] + bytes(4) + recording[end:end + 14] + struct.pack("<HHIQ", 3, 1, 0, 0))
    struct.pack_into("<IQ", head, table - 18, 22, len(head) - 16)
    struct.pack_into("<Q", head, options + 8, len(head) - 32 - options)
    spool = b"\x17\x08kvmscope spool\n\1\0\0\0" + entry(1, 0, head)
    for cpu, offset, size in struct.iter_unpack("<IQQ", recording[table + 8:end]):
        chunks = recording[offset + 4:offset + 4 + size]
        while chunks:
            size = 8 + struct.unpack_from("<I", chunks)[0]
            spool += entry(2, cpu, chunks[:size])
            chunks = chunks[size:]
    notes = subprocess.check_output(["zstd", "-dc"], input=recording[61:][:struct.unpack_from("<I", recording, 53)[0]])
    return spool + entry(4, 0, bytes(8)) + entry(1, 0, head) + entry(3, 0, notes)


def first_records(perf_data, count):
    """A real perf.data with only so many records: as a file, and as perf would have written it to a pipe."""
    entry_size, attributes, attributes_size, start, size, _, _, bits = struct.unpack_from("<8Q", perf_data, 16)
    end = start
    for _ in range(count):
        end += struct.unpack_from("<H", perf_data, end + 6)[0]
    file = bytearray(perf_data[:end] + perf_data[start + size:])
    struct.pack_into("<Q", file, 48, end - start)

    def record(kind, body):
        return struct.pack("<IHH", kind, 0, 8 + len(body)) + body

    def section(entry):
        offset, size = struct.unpack_from("<QQ", perf_data, entry)
        return perf_data[offset:offset + size]

    pipe = b"PERFILE2" + struct.pack("<Q", 16)
    for at in range(attributes, attributes + attributes_size, entry_size):
        pipe += record(64, perf_data[at:at + entry_size - 16] + section(at + entry_size - 16))
    for index, feature in enumerate(bit for bit in range(64) if bits >> bit & 1):
        (offset,) = struct.unpack_from("<Q", file, end + 16 * index)
        struct.pack_into("<Q", file, end + 16 * index, offset - (start + size - end))
        if feature != 1:
            pipe += record(80, struct.pack("<Q", feature) + section(start + size + 16 * index))
    tracing = section(start + size)
    tracing += bytes(-len(tracing) % 8)
    return bytes(file), pipe + record(66, struct.pack("<II", len(tracing), 0)) + tracing + perf_data[start:end]
