"""Finds the bytes of a file's headers and tables, after the formats' own descriptions. That is every byte but the
events, the compressed data and the texts of the metadata. The files are little-endian."""
import struct

SPOOL = b"\x17\x08kvmscope spool\n"
STATS, BUFFER, UNAME, CHECKSUM = 2, 3, 5, 0x4b43
ATTRIBUTE, TRACING_DATA, FEATURE = 64, 66, 80


class Framing:
    """`offsets` has the bytes. Some of them are also in `host_labels`, which say how the host is called, or in
    `system_names`, which say what part of the kernel an event is from."""

    def __init__(self, data, with_statistics):
        self.data, self.with_statistics, self.has_checksum = data, with_statistics, False
        self.at, self.offsets, self.host_labels, self.system_names = 0, set(), set(), set()
        if data.startswith(SPOOL):
            self.spool()
        elif data.startswith(b"PERFILE2"):
            self.perf()
        elif self.preamble() == b"6":
            self.v6()
        else:
            self.v7(len(data))

    def take(self, size, is_host_label=False):
        self.offsets.update(range(self.at, self.at + size))
        if is_host_label:
            self.host_labels.update(range(self.at, self.at + size))
        self.at += size
        return self.data[self.at - size:self.at]

    def numbers(self, form):
        return struct.unpack("<" + form, self.take(struct.calcsize("<" + form)))

    def number(self, form):
        return self.numbers(form)[0]

    def string(self):
        return self.take(self.data.index(0, self.at) + 1 - self.at)[:-1]

    def skip_sized(self, form):
        size = self.number(form)
        self.at += size

    def preamble(self):
        self.take(10)
        version = self.string()
        self.take(6)
        return version

    def formats(self):
        for _ in range(self.number("I")):
            self.skip_sized("Q")

    def block(self, number):
        if number == 16:
            for _ in range(2):
                self.string()
                self.skip_sized("Q")
        elif number == 17:
            self.formats()
        elif number == 18:
            for _ in range(self.number("I")):
                start = self.at
                self.system_names.update(range(start, start + len(self.string())))
                self.formats()
        else:
            self.skip_sized("Q" if number == 21 else "I")

    def option(self):
        """Returns the option's id and its content."""
        number = self.data[self.at]
        is_host_label = number == UNAME and not self.has_checksum
        self.take(2, is_host_label)
        size = self.number("I")
        if number == STATS and not self.with_statistics:
            self.at += size
            return number, b""
        return number, self.take(size, is_host_label)

    def chunk(self):
        packed, _ = self.numbers("II")
        self.at += packed

    def v6(self):
        for number in range(16, 22):
            self.block(number)
        cpus = self.number("I")
        self.take(10)
        while self.data[self.at]:
            self.option()
        self.take(2 + 10 + 16 * cpus)
        self.take(self.number("Q"))

    def v7(self, end):
        is_compressed = self.string() != b"none"
        self.string()
        self.take(8)
        chunk_lists = []
        while self.at < end:
            number, flags, _, size = self.numbers("HHIQ")
            after = self.at + size
            if flags and number != BUFFER:
                self.take(8)
            elif number == CHECKSUM:
                self.take(size)
                self.has_checksum = True
            elif 16 <= number <= 21:
                self.block(number)
            while number == 0 and not flags and self.at < after:
                option, content = self.option()
                if option == BUFFER and is_compressed:
                    table = content[content.index(0, 9) + 9:]
                    chunk_lists += [offset for _, offset, _ in struct.iter_unpack("<IQQ", table)]
            self.at = after
        for self.at in chunk_lists:
            for _ in range(self.number("I")):
                self.chunk()

    def spool(self):
        self.take(len(SPOOL) + 4)
        while self.at < len(self.data):
            is_first = self.at == len(SPOOL) + 4
            kind, _, size = self.numbers("III")
            after = self.at + size
            if kind == 2:
                self.chunk()
            elif kind == 1 and not is_first:  # the last one counts
                self.preamble()
                self.v7(after)
            self.at = after

    def tracing_data(self):
        self.preamble()
        for number in range(16, 19):
            self.block(number)

    def perf(self):
        if self.numbers("QQ")[1] == 16:
            return self.perf_pipe()
        _, _, _, data, size, _, _, features = self.numbers("8Q")
        self.take(data - self.at)  # the ids and the attributes
        self.at += size
        table = self.numbers("QQ" * bin(features).count("1"))
        self.at = table[0]
        self.tracing_data()

    def perf_pipe(self):
        while (kind := self.data[self.at]) in (ATTRIBUTE, TRACING_DATA, FEATURE):
            start = self.at
            self.take(4, kind == FEATURE)
            after = start + self.numbers("HH")[1]
            if kind == ATTRIBUTE:
                self.take(after - self.at)
            elif kind == FEATURE:
                self.take(8, True)
            else:
                after += self.number("I")
                self.at = start + 16
                self.tracing_data()
            self.at = after
