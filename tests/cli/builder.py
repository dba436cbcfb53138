"""Writes trace.dat v6 files from events given by hand. It shares no code with kvmscope, and
test_builder.py checks that trace-cmd reads the same events from its files."""
import struct
from collections import defaultdict

PAGE = 4096
US = 1000
MS = 1000 * US
START = 10**9
VMX, SVM, PVM = 1, 2, 3

SIZES = {"u8": 1, "bool": 1, "u16": 2, "u32": 4, "int": 4, "u64": 8, "char": 1}
EXIT_FIELDS = ("u32 exit_reason, long guest_rip, u32 isa, u64 info1, u64 info2, u32 intr_info, "
               "u32 error_code, u32 vcpu_id")
PAGE_FIELDS = "u8 mmu_valid_gen, u64 gfn, u32 role, u32 root_count, bool unsync"

# The fields of Linux 6.12, in its order.
LINUX_6_12 = {
    "kvm:kvm_exit": EXIT_FIELDS,
    "kvm:kvm_entry": "u32 vcpu_id, long rip, bool immediate_exit",
    "kvm:kvm_pio": "u32 rw, u32 port, u32 size, u32 count, u32 val",
    "kvm:kvm_mmio": "u32 type, u32 len, u64 gpa, u64 val",
    "kvm:kvm_fast_mmio": "u64 gpa",
    "kvm:kvm_msr": "u32 write, u32 ecx, u64 data, u8 exception",
    "kvm:kvm_cpuid": "u32 function, u32 index, long rax, long rbx, long rcx, long rdx",
    "kvm:kvm_cr": "u32 rw, u32 cr, long val",
    "kvm:kvm_apic": "u32 rw, u32 reg, u64 val",
    "kvm:kvm_hypercall": "long nr, long a0, long a1, long a2, long a3",
    "kvm:kvm_hv_hypercall": "u16 rep_cnt, u16 rep_idx, u64 ingpa, u64 outgpa, u16 code",
    "kvm:kvm_xen_hypercall": "u8 cpl, long nr, long a0",
    "kvm:kvm_page_fault": "u32 vcpu_id, long guest_rip, u64 fault_address, u64 error_code",
    "kvm:kvm_inj_virq": "u32 vector, bool soft, bool reinjected",
    "kvm:kvm_inj_exception": "u8 exception, u8 has_error, u32 error_code, bool reinjected",
    "kvm:kvm_emulate_insn": "u64 rip, u32 csbase, u8 len, u8 insn[15], u8 flags, u8 failed",
    "kvm:kvm_userspace_exit": "u32 reason, int errno",
    "kvm:kvm_fpu": "u32 load",
    "kvm:kvm_vcpu_wakeup": "u64 ns, bool waited, bool valid",
    "kvm:kvm_nested_vmexit": EXIT_FIELDS,
    "kvm:kvm_nested_vmexit_inject": "u32 exit_code, u64 exit_info1, u64 exit_info2, "
                                    "u32 exit_int_info, u32 exit_int_info_err, u32 isa",
    "kvmmmu:kvm_mmu_get_page": PAGE_FIELDS + ", bool created",
    "kvmmmu:kvm_mmu_sync_page": PAGE_FIELDS,
    "kvmmmu:kvm_mmu_unsync_page": PAGE_FIELDS,
    "kvmmmu:kvm_mmu_zap_page": PAGE_FIELDS,
    "sched:sched_switch": "char prev_comm[16], int prev_pid, int prev_prio, long prev_state, "
                          "char next_comm[16], int next_pid, int next_prio",
    "sched:sched_wakeup": "char comm[16], int pid, int prio, int target_cpu",
    "sched:sched_process_exit": "char comm[16], int pid, int prio",
    "task:task_newtask": "int pid, char comm[16], long clone_flags",
}


class Layout:
    """An event's fields, aligned as C aligns them."""

    def __init__(self, name, number, declarations, long_size):
        self.system, self.name = name.split(":")
        self.number = number
        self.fields = {}
        offset = 8
        for declaration in declarations.split(", "):
            kind, field = declaration.split()
            field, _, length = field.partition("[")
            unit = long_size if kind == "long" else SIZES[kind]
            offset += -offset % unit
            size = unit * int(length[:-1] or 1)
            self.fields[field] = (declaration, offset, size)
            offset += size
        self.size = offset + -offset % 4

    def text(self, print_format):
        common = [("unsigned short common_type", 0, 2), ("unsigned char common_flags", 2, 1),
                  ("unsigned char common_preempt_count", 3, 1), ("int common_pid", 4, 4)]
        lines = [f"\tfield:{declaration};\toffset:{offset};\tsize:{size};\t"
                 f"signed:{int(declaration.startswith('int '))};\n"
                 for declaration, offset, size in common + list(self.fields.values())]
        lines.insert(len(common), "\n")
        return (f"name: {self.name}\nID: {self.number}\nformat:\n{''.join(lines)}\n"
                f"print fmt: {print_format}\n").encode()

    def pack(self, thread, values, order):
        record = bytearray(self.size)
        record[:2] = self.number.to_bytes(2, order)
        record[4:8] = thread.to_bytes(4, order)
        for field, value in values.items():
            _, offset, size = self.fields[field]
            if isinstance(value, int):
                value = (value % 256**size).to_bytes(size, order)
            record[offset:offset + size] = value.ljust(size, b"\0")
        return bytes(record)


class Trace:
    """Only the events that are used, or named in `recorded`, get a format in the file."""

    def __init__(self, isa=VMX, layouts=None, order="little", long_size=8, recorded=()):
        self.isa, self.order, self.long_size = isa, order, long_size
        self.layouts = {}
        for number, (name, fields) in enumerate({**LINUX_6_12, **(layouts or {})}.items(), 100):
            self.layouts[name.split(":")[1]] = Layout(name, number, fields, long_size)
        self.used = set(recorded)
        self.print_formats = {}
        self.records = defaultdict(list)  # by (instance, cpu)
        self.comms = {}
        self.options = []
        self.clock = "mono"
        self.time, self.thread, self.cpu, self.instance = START, 10, 0, ""

    def on(self, **place):
        """Sets the thread, cpu or instance of the events that follow."""
        vars(self).update(place)
        return self

    def at(self, time):
        return self.on(time=START + time)

    def wait(self, time):
        return self.on(time=self.time + time)

    def event(self, name, /, **values):
        self.used.add(name)
        record = self.layouts[name].pack(self.thread, values, self.order)
        self.records[self.instance, self.cpu].append((self.time, record))
        return self

    def exit(self, reason, rip=0x1000, name="kvm_exit", **values):
        if "isa" in self.layouts[name].fields:
            values.setdefault("isa", self.isa)
        return self.event(name, exit_reason=reason, guest_rip=rip, **values)

    def entry(self, vcpu=0):
        return self.event("kvm_entry", vcpu_id=vcpu)

    def pair(self, reason, duration=10 * US, **values):
        return self.exit(reason, **values).wait(duration).entry().wait(US)

    def emulate(self, code, length=None, flags=9, rip=0x1000, failed=0):
        code = bytes.fromhex(code)
        return self.event("kvm_emulate_insn", rip=rip, insn=code, flags=flags, failed=failed,
                          len=len(code) if length is None else length)

    def to_vmm(self, reason, errno=0):
        return self.event("kvm_fpu", load=0).event("kvm_userspace_exit", reason=reason, errno=errno)

    def switch(self, away, to, state=0):
        return self.event("sched_switch", prev_pid=away, next_pid=to, prev_state=state, prev_prio=120, next_prio=120)

    def mark(self, text):
        """What a write to trace_marker logs: ftrace's event 5, an address and the line."""
        record = self.pack("HHI", 5, 0, self.thread) + bytes(self.long_size) + text.encode() + b"\n\0"
        self.records[self.instance, self.cpu].append((self.time, record + bytes(-len(record) % 4)))
        return self

    def lose(self, count=None):
        """Starts a new page, flagged as following lost events."""
        self.records[self.instance, self.cpu].append((None, count))
        return self

    def stats(self, text):
        self.options.append((2, text.encode() + b"\0"))
        return self

    def pack(self, form, *values):
        return struct.pack(("<" if self.order == "little" else ">") + form, *values)

    def header(self, kind, delta):
        return self.pack("I", delta << 5 | kind if self.order == "little" else kind << 27 | delta)

    def pages(self, records):
        pages, flags, count, last = [], 0, b"", 0
        room = PAGE - 8 - 2 * self.long_size
        for time, record in records:
            if time is None:
                flags = 2**31 if record is None else 2**31 + 2**30
                count = b"" if record is None else record.to_bytes(self.long_size, self.order)
                continue
            if not pages or flags or len(pages[-1][2]) + len(record) + 12 > room or time < last:
                pages.append((time, flags, bytearray(), count))
                flags, count, last = 0, b"", time
            body = pages[-1][2]
            if time - last >= 2**27:
                body += self.header(30, (time - last) % 2**27) + self.pack("I", (time - last) >> 27)
                last = time
            body += self.header(len(record) // 4, time - last) + record
            last = time
        return b"".join(
            (self.pack("Q", time) + (flags + len(body)).to_bytes(self.long_size, self.order)
             + body + count).ljust(PAGE, b"\0") for time, flags, body, count in pages)

    def sized(self, data):
        return self.pack("Q", len(data)) + data

    def tracing_data(self, version):
        page = (f"\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
                f"\tfield: local_t commit;\toffset:8;\tsize:{self.long_size};\tsigned:1;\n"
                f"\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n"
                f"\tfield: char data;\toffset:{8 + self.long_size};\t"
                f"size:{PAGE - 8 - self.long_size};\tsigned:0;\n").encode()
        data = b"\x17\x08Dtracing" + version + b"\0" + bytes([self.order == "big", self.long_size])
        data += self.pack("I", PAGE) + b"header_page\0" + self.sized(page)
        data += b"header_event\0" + self.sized(b"") + self.pack("I", 0)
        systems = defaultdict(list)
        for name in sorted(self.used):
            layout = self.layouts[name]
            systems[layout.system].append(layout.text(self.print_formats.get(name, '"x"')))
        data += self.pack("I", len(systems))
        for system, texts in systems.items():
            data += system.encode() + b"\0" + self.pack("I", len(texts))
            data += b"".join(map(self.sized, texts))
        comms = b"".join(b"%d %s\n" % item for item in self.comms.items())
        return data + self.pack("II", 0, 0) + self.sized(comms)

    def flyrecord(self, instance, offset, cpus):
        blobs = [self.pages(self.records[instance, cpu]) for cpu in range(cpus)]
        clock = self.sized(f"[{self.clock}]\n".encode())
        start = offset + 10 + 16 * cpus + len(clock)
        position = start = start + -start % PAGE
        table = b"flyrecord\0"
        for blob in blobs:
            table += self.pack("QQ", position, len(blob))
            position += len(blob)
        return (table + clock).ljust(start - offset, b"\0") + b"".join(blobs)

    def data(self):
        cpus = max((cpu for _, cpu in self.records), default=0) + 1
        instances = sorted({instance for instance, _ in self.records} - {""})
        offsets = dict.fromkeys(instances, 0)
        for _ in range(2):  # the first pass finds the instances' offsets
            options = self.options + [(4, b"")] + [
                (3, self.pack("Q", offsets[name]) + name.encode() + b"\0") for name in instances]
            data = self.tracing_data(b"6") + self.pack("I", cpus) + b"options  \0"
            data += b"".join(self.pack("HI", kind, len(body)) + body for kind, body in options)
            data += self.pack("H", 0)
            for name in [""] + instances:
                offsets[name] = len(data)
                data += self.flyrecord(name, len(data), cpus)
            if not instances:
                break
        return data
