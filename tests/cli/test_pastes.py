"""Text as it arrives in mails and bug reports: cut, repeated, garbled, trimmed, or no trace at all."""
import gzip
import itertools
import quopri
import re
import subprocess
import textwrap
import zlib

import pytest

from driver import KVMSCOPE, ROOT, column, kinds

MIB = 1 << 20
EXIT, ENTRY = "kvm_exit: reason HLT rip 0xfff0 info 0 0", "kvm_entry: vcpu 0"
PAIRS = {
    "x86": (EXIT, ENTRY),
    "arm64": ("kvm_exit: TRAP: HSR_EC: 0x0018 (SYS64), PC: 0x40ef00b0", "kvm_entry: PC: 0x40ef00b4"),
    "ppc64": ("kvm_guest_exit: VCPU 8: trap=SYSCALL pc=0xc0 msr=0x80, ceded=0", "kvm_guest_enter: VCPU 8: pc=0xc4"),
    "riscv": ("kvm_exit: SEPC:0x10, SCAUSE:0x17, STVAL:0x0, HTVAL:0x0, HTINST:0x0", "kvm_entry: PC: 0x01680200010"),
}


def line(micros, event, thread=7, cpu=1, flags=""):
    return f"  qemu-{thread} [{cpu:03}] {flags} {500 + micros // 10**6}.{micros % 10**6:06}: {event}"


def paste(*items, pair=PAIRS["x86"]):
    """Numbers are the times of an exit and an entry in turn. Anything else is a line."""
    lines, events = [], 0
    for item in items:
        lines.append(line(item, pair[events % 2]) if isinstance(item, int) else item)
        events += isinstance(item, int)
    return "".join(text + "\n" for text in lines).encode()


def outcome(scope, content):
    """The exits, those timed, their microseconds, and the warnings."""
    report = scope.report(content, "--strict")
    total = report["total"]
    return (total["count"], total["timed"], (total["time_ns"] or {"total": 0})["total"] / 1000,
            [kind for kind in kinds(report["warnings"]) if kind != "coarse_clock"])


def fields(scope, *lines):
    return [item["fields"] for item in scope.lines("events", paste(*lines)) if "fields" in item]


@pytest.mark.parametrize("mark", [
    "...", "…", "[...]", "(...)", "<snip>", "[SNIP]", "--", "-----", ". . .", ":", "[ 300 similar lines ]", "x300",
    "--- 8< ---", "... 0x10 more ...", "and much later:", "later", "stuck at 0xfff0", "Run 2:", "viel später",
    "(repeats 300 times)", "# cat trace", "> ...", "```\n\n```", "lots of kvm_exit and kvm_entry here", "省略"])
def test_nothing_is_timed_across_an_omission(scope, mark):
    assert outcome(scope, paste(100, 103, 105, mark, 90100, 90102, 90107)) == (3, 2, 8, ["elided"])


@pytest.mark.parametrize("arch", PAIRS)
def test_omissions_on_every_architecture(scope, arch):
    content = paste(100, 103, "...", 105, 109, 110, "...", 200, 210, "...", 300, pair=PAIRS[arch])
    assert outcome(scope, content) == (4, 2, 7, ["elided"])


def test_an_omission_within_one_microsecond(scope):
    assert outcome(scope, paste(100, 103, "...", 103, 108, 110, "...", 110)) == (3, 2, 8, ["elided"])


def test_what_follows_an_omission_is_no_detail(scope):
    content = paste(line(1, "kvm_exit: reason MSR_WRITE rip 0x1 info 0 0"), "...",
                    line(2, "kvm_msr: msr_write 6e0 = 0x1"))
    assert scope.counts(content, "reason,detail") == {("MSR_WRITE", None): 1}


def test_a_blank_line_parts_excerpts_only_before_a_long_step(scope):
    assert outcome(scope, paste(100, "", 103, 105, "", 90100, 90102, 90107)) == (3, 2, 8, ["elided"])
    assert outcome(scope, paste(100, "", 103, "", 105, "", 90105)) == (2, 2, 90003, [])


@pytest.mark.parametrize("aside", [
    "\tffffffffc0a01234 vcpu_run+0x34 ([kernel.kallsyms])\n\t          10ab3b ioctl (/usr/lib/libc.so.6)\n",
    line(101, "<stack trace>") + "\n => vcpu_run\n => __x64_sys_ioctl", line(101, "kvm_vcpu_halt <-vcpu_run"),
    "qemu 7 [001] 500.000101: PERF_RECORD_SWITCH OUT", line(101, "tracing_mark_write: kvm_exit: reason HLT soon"),
    line(101, "print:    tracing_mark_write: kvm_exit: reason HLT rip 0x1"), "tracing_mark_write: kvm_exit: not yet",
    line(101, "tracing_mark_write: CPU:1 [LOST 4 EVENTS]")])
def test_the_tracers_other_lines_break_nothing(scope, aside):
    assert outcome(scope, paste(100, aside, 103, 105, 110)) == (2, 2, 8, [])


@pytest.mark.parametrize("wrapped", [
    "my_probe:\nthe queue length is :0, head:0", "my_probe:\nwoke up again", "\nmy_probe: the ring is full",
    "bprint:\nvcpu_run: nothing to do and no request", "kvm_vcpu_block:\nthe wait is over"])
def test_an_event_that_was_wrapped_before_its_body_may_print_anything(scope, wrapped):
    assert outcome(scope, paste(100, line(101, wrapped), 107)) == (1, 1, 7, [])


@pytest.mark.parametrize("wrapped", [
    "my_probe:\n...", "my_probe:\n<snip>", "my_probe:\nmuch later", "my_probe: 1\nand then", "\nand then",
    "my_probe:\nthe ring is full\nand then"])
def test_an_omission_after_another_event_is_still_one(scope, wrapped):
    assert outcome(scope, paste(100, line(101, wrapped), 107)) == (1, 0, 0, ["elided"])


@pytest.mark.parametrize("width", [50, 60, 72, 78])
def test_a_wrapped_recording_has_no_omission(scope, recording, width):
    lines = recording("svm-6.12-known.txt").read_text().splitlines()
    lines = [text for text in lines[::20] if not text.startswith("#")]
    wrapped = [part for text in lines for part in textwrap.wrap(text, width, break_on_hyphens=False)]
    assert outcome(scope, paste(*wrapped)) == outcome(scope, paste(*lines))


@pytest.mark.parametrize("between", [[], [""], ["", "Without:"]])
def test_a_second_paste_within_the_jitter(scope, between):
    first = paste(200, 206, 207, *between)
    assert outcome(scope, first + paste(200, 206)) == (3, 2, 12, ["time_jumps"])


def test_a_second_paste_around_a_long_exit(scope):
    once = paste(100, 103, 105, 5000105)
    assert outcome(scope, once * 2) == (4, 4, 10000006, ["time_jumps"])


def test_a_repeated_line(scope):
    assert outcome(scope, paste(100, line(100, EXIT), 103, 105, 110)) == (3, 2, 8, ["time_jumps"])
    assert outcome(scope, paste(100, *[line(101, "kvm_fpu: load")] * 2, 103)) == (1, 1, 3, [])


def test_only_another_cpus_clock_may_lag(scope):
    assert outcome(scope, paste(100, line(98, ENTRY, thread=8, cpu=2), 103)) == (1, 1, 3, [])
    for thread, cpu in (8, 1), (7, 2):
        assert outcome(scope, paste(100, line(98, ENTRY, thread, cpu), 103)) == (1, 0, 0, ["time_jumps"])


@pytest.mark.parametrize("wild", [9000 * 10**6, 900, -400 * 10**6])
@pytest.mark.parametrize("places, timed", [([2], 3), ([3], 3), ([2, 3], 3), ([2, 3, 4], 2), ([2, 4], 2)])
def test_wild_timestamps(scope, wild, places, timed):
    times = [100, 103, 110, 113, 120, 123, 130, 133]
    content = paste(*(time + wild * (index in places) for index, time in enumerate(times)))
    assert outcome(scope, content) == (4, timed, 3 * timed, ["wild_time"])
    assert scope.report(content)["trace"]["duration_ns"] == 33000


def test_a_long_exit_is_not_wild(scope):
    assert outcome(scope, paste(100, 103, 110, 5000110, 5000120, 5000123)) == (3, 3, 5000006, [])


def test_mail_lines_of_equal_length_are_no_terminals(scope):
    head = "       CPU 1/KVM  512340 [006] 40211.{:06}: {:>31}\n{}"
    events = [(100, "kvm:kvm_exit:", "reason HLT rip 0x1 info 0 0"), (400, "kvm:kvm_entry:", "vcpu 1, rip 0x2"),
              (410, "kvm:kvm_exit:", "reason HLT rip 0x1 info 0 0"), (413, "kvm:kvm_entry:", "vcpu 1, rip 0x2")]
    assert outcome(scope, paste(*(head.format(*event) for event in events))) == (2, 2, 303, [])


@pytest.mark.parametrize("flags", ["d..1.", ".....", "d..1", "d.h."])
def test_flags_glued_to_the_time(scope, flags):
    content = paste(100, 103, 105, 110).replace(b"  500.", f" {flags}402118.".encode())
    assert outcome(scope, content) == (2, 2, 8, [])
    assert outcome(scope, content.replace(b"402118.", b"402118800")) == (2, 0, 0, ["clock"])


@pytest.mark.parametrize("prefix", ["2031-05-06 09:10:11.4000{:02}      ", "May  6 09:10:{:02} host kernel: ",
                                    "[ 5100.0000{:02}] ", "2031-05-06T09:10:{:02}Z "])
@pytest.mark.parametrize("columns", ["qemu {} d... [003]", "qemu {} d..1 [003]", "qemu-{} [003] d..1."])
def test_a_prefix_before_each_line(scope, prefix, columns):
    events = [(10, 7001, EXIT), (12, 7002, EXIT), (30, 7001, ENTRY), (52, 7002, ENTRY)]
    content = paste(*(f"{prefix.format(time)}{columns.format(thread)} 5100.{time:06}: {event}"
                      for time, thread, event in events))
    times = column(scope.report(content, "--by", "vm"), "time_ns")
    assert {vm: time["total"] for vm, time in times.items()} == {"qemu:7001": 20000, "qemu:7002": 40000}


@pytest.mark.parametrize("unknown", ["<...>-7", ":7 7"])
@pytest.mark.parametrize("time, event", [
    (99, "sched_switch: prev_comm=cat prev_pid=8 prev_prio=120 prev_state=S ==> next_comm=a vmm next_pid=7"),
    (99, "sched_switch: cat:8 [120] S ==> a vmm:7 [120]"), (104, "sched_switch: a vmm:7 [120] R ==> cat:8 [120]"),
    (99, "sched_wakeup: comm=a vmm pid=7 prio=120 target_cpu=001"), (99, "sched_waking: a vmm:7 [120] CPU:001")])
def test_the_scheduler_names_a_thread_that_the_first_column_does_not(scope, unknown, time, event):
    naming = line(time, event, thread=9)
    content = paste(naming, 100, 103) if time < 100 else paste(100, 103, naming)
    assert scope.counts(content.replace(b"qemu-7", unknown.encode()), "vm") == {"a vmm:7": 1}
    assert scope.counts(content, "vm") == {"qemu:7": 1}


@pytest.mark.parametrize("body, expected", [
    ("vcpu 1 reason EXTERNAL_INTERRUPT intr_info 0x800000fd",
     {"exit_reason": 1, "isa": 1, "intr_info": 0x800000fd, "info1": None, "guest_rip": 0, "rip_left_out": 1}),
    ("vcpu 1 reason HLT", {"exit_reason": 12, "vcpu_id": 1, "rip_left_out": 1}),
    ("vcpu 1 reason PF excp ...", {"exit_reason": 0x4e, "isa": 2}),
    ("reason IO_INSTRUCTION info 3f80000 0", {"exit_reason": 30, "info1": "0x3f80000", "rip_left_out": 1}),
    ("reason IO_INSTRUCTION intr_info 0x0", {"exit_reason": 30, "info1": None}),
    ("reason EXTERNAL_INTERRUPT rip 0x5 intr_info 0x800000fd", {"intr_info": 0x800000fd, "rip_left_out": None}),
    ("TRAP: HSR_EC: 0x0018 (SYS64)", {"esr_ec": 0x18, "rip_left_out": 1})])
def test_trimmed_exits(scope, body, expected):
    (found,) = fields(scope, line(1, "kvm_exit: " + body))
    assert {name: found.get(name) for name in expected} == expected


@pytest.mark.parametrize("dots", ["", " ..."])
@pytest.mark.parametrize("reason, values, telling, detail", [
    ("EXCEPTION_NMI", (0x40, 0x80000306, 0x80000b0e), "intr_info", "#PF"),
    ("EXTERNAL_INTERRUPT", (0, 0x80000031, 0x800000fd), "intr_info", "host:0xfd"),
    ("IO_INSTRUCTION", (0x3f80008, 0, 0), "info1", "0x3f8:R"), ("io", (0x3f80210, 0x5001, 0), "info1", "0x3f8:W"),
    ("npf", (0x100000006, 0x7000, 0x80000031), "info2", "0x7000")])
def test_any_of_an_exits_fields_may_be_trimmed(scope, dots, reason, values, telling, detail):
    parts = {"rip": "0x5000", "info1": f"{values[0]:#018x}", "info2": f"{values[1]:#018x}",
             "intr_info": f"{values[2]:#010x}", "error_code": "0x00000000"}
    choices = [kept for size in range(len(parts) + 1) for kept in itertools.combinations(parts, size)]
    bodies = ["".join(f" {name} {parts[name]}" if name in kept else dots for name in parts) for kept in choices]
    bodies = [re.sub(r"( \.\.\.)+", " ...", body) for body in bodies]
    content = paste(*(line(n, f"kvm_exit: vcpu 0 reason {reason}{body}", thread=n) for n, body in enumerate(bodies, 1)))
    assert scope.counts(content, "thread,reason,detail", "--strict") == {
        (n, reason, detail if telling in kept else None): 1 for n, kept in enumerate(choices, 1)}


@pytest.mark.parametrize("end, port", [("0x0000000003f8", None), ("0x0000000003f8...", None), ("0x3f80000", "0x3f8:W")])
def test_a_padded_number_that_was_cut_is_not_read(scope, end, port):
    content = paste(line(1, "kvm_exit: vcpu 0 reason IO_INSTRUCTION rip 0x5000 info1 " + end))
    assert scope.counts(content, "reason,detail") == {("IO_INSTRUCTION", port): 1}


@pytest.mark.parametrize("body", ["reason EPT_MISC", "reason HLT rip 0xzz", "reason HLT ri"])
def test_a_cut_exit_is_still_damage(scope, body):
    report = scope.report(paste(100, 103, line(105, "kvm_exit: " + body)))
    assert (report["total"]["count"], report["trace"]["damaged"]) == (1, 1)


ARGUMENTS = {"a0": "0x1", "a1": "0x2", "a2": "0x3", "a3": "0xfd"}
GPAS = {"ingpa": "0x1f000", "outgpa": "0x2000"}
GPRS = {"gpr4": "0x1", "gpr5": "0x2", "gpr6": "0x3", "gpr7": "0xf"}
NISV = {"vcpu_pc": "0x40300018", "esr": "0x92000045", "far": "0x100", "ipa": "0x8010100"}
COMMS = {"prev_comm": "CPU 0/KVM", "prev_pid": 7, "next_comm": "kworker/1:2", "next_pid": 9}


@pytest.mark.parametrize("arch, event, expected", [
    ("x86", "kvm_userspace_exit: reason error (14)", {"errno": -14, "reason": 0}),
    ("x86", "kvm_userspace_exit: reason restart (4)", {"errno": -4, "reason": 0}),
    ("x86", "kvm_userspace_exit: reason=6 errno=-14", {"errno": -14, "reason": 6}),
    ("x86", "kvm_msr: msr_write 400000b0 = 0x30008 (#GP)", {"exception": 1}),
    ("x86", "kvm_msr: msr_read 1a0 = 0x0(#GP)", {"exception": 1}),
    ("x86", "kvm_msr: msr_read 1a0 = 0x0\n(#GP)", {"exception": 1}),
    ("x86", "kvm_msr: msr_read 1a0 = 0x0", {"exception": 0}),
    ("x86", "kvm_hypercall: nr 0xa a0 0x1 a1 0x2 a2 0x3 a3 0xfd", ARGUMENTS),
    ("x86", "kvm_hypercall: nr=0xa a0=0x1 a1=0x2 a2=0x3 a3=0xfd", ARGUMENTS),
    ("x86", "kvm_hypercall: nr 0xa", {"nr": "0xa", "a0": None}),
    ("x86", "kvm_xen_hypercall: cpl 0 nr 0x1d a0 0x1 a1 0x2 a2 0x3 a3 0xfd a4 0x0 a5 0", ARGUMENTS),
    ("x86", "kvm_xen_hypercall: cpl=0 nr=0x1d a0=0x1 a1=0x2 a2=0x3 a3=0xfd a4=0x0 a5=0", ARGUMENTS),
    ("x86", "kvm_hv_hypercall: code 0x2 slow var_cnt 0x0 rep_cnt 0x0 idx 0x0 in 0x1f000 out 0x2000", GPAS),
    ("x86", "kvm_hv_hypercall: code 0x2 fast cnt 0x0 idx 0x0 in 0x1f000 out 0x2000", GPAS),
    ("x86", "kvm_hv_hypercall: rep_cnt=0x0 rep_idx=0x0 ingpa=0x1f000 outgpa=0x2000 code=0x2 fast=0", GPAS),
    ("x86", "kvm_nested_vmexit_inject: reason: CPUID ext_inf1: 0x0 ext_inf2: 0x0", {"exit_code": 10, "isa": 1}),
    ("x86", "kvm_nested_vmexit_inject: reason EXIT_HLT info1 0 info2 0 int_info 0", {"exit_code": 0x78, "isa": 2}),
    ("x86", "kvm_nested_vmexit_inject: reason: 0x4e ext_inf1: 0x0", {"exit_code": 0x4e, "isa": 1}),
    ("x86", "kvm_nested_vmexit_inject: exit_code=2 exit_info1=0x0 exit_int_info=0 isa=1", {"exit_code": 2, "isa": 1}),
    ("x86", "kvm_nested_vmexit_inject: reason UNKNOWN-ISA info1 0 info2 0", {"exit_code": None}),
    ("x86", "kvm_mmu_walker_error: pferr 10 F", {"pferr": 0x10}),
    ("arm64", "kvm_mmio_nisv: ipa 0x8010100, esr 0x92000045, far 0x100, pc 0x40300018", NISV),
    ("arm64", "kvm_mmio_nisv: vcpu_pc=0x40300018 esr=0x92000045 far=0x100 ipa=0x8010100", NISV),
    ("ppc64", "kvm_hcall_enter: VCPU 8: hcall=H_CEDE GPR4-7=0x1,0x2,0x3,0xf", GPRS),
    ("ppc64", "kvm_hcall_enter: vcpu_id=8 req=224 gpr4=0x1 gpr5=0x2 gpr6=0x3 gpr7=0xf", GPRS),
    ("ppc64", "kvm_page_fault_enter: VCPU 8: hpte=0x1:0x2 guest=0x3 ea=0x7f00,42 slot=0x0,0x0", {"ea": "0x7f00"}),
    ("x86", "sched_switch: CPU 0/KVM:7 [120] D ==> kworker/1:2:9 [120]", {**COMMS, "prev_state": 2}),
    ("x86", "sched_switch: prev_comm=CPU 0/KVM prev_pid=7 prev_prio=120 prev_state=2 next_comm=kworker/1:2 next_pid=9",
     {**COMMS, "prev_state": 2}),
    *(("x86", f"sched_switch: prev_comm=CPU 0/KVM prev_pid=7 prev_prio=120 prev_state={name} ==> "
       "next_comm=kworker/1:2 next_pid=9 next_prio=120", {**COMMS, "prev_state": state})
      for name, state in {"R+": 0, "S": 1, "D|K": 2, "T": 4, "X": 0x10, "Z": 0x20, "I": 0x80}.items()),
    ("x86", "sched_waking: comm=a b pid=9 prio=120 target_cpu=012", {"pid": 9, "target_cpu": 12, "common_flags": None}),
    ("x86", "sched_wakeup: a:b:9 [120] success=1 CPU:012", {"pid": 9, "target_cpu": 12})])
def test_fields_that_the_decoders_read(scope, arch, event, expected):
    _, found = fields(scope, line(1, PAIRS[arch][0]), line(2, event))
    assert {name: found.get(name) for name in expected} == expected


@pytest.mark.parametrize("flags, bits", [("d..2.", 0), ("dNh2.", 8), ("d.s3", 0x10), ("d.H1.", 0x18), ("d.z1.", 0x40)])
def test_a_wake_up_has_its_context(scope, flags, bits):
    _, found = fields(scope, 1, line(2, "sched_wakeup: a:9 [120] CPU:001", flags=flags))
    assert found["common_flags"] == bits


def test_reflected_reasons_do_not_elect_the_vendor(scope):
    content = paste(1, *(line(time, "kvm_nested_vmexit_inject: reason: hlt ext_inf1: 0x0") for time in (2, 3, 4)))
    assert scope.counts(content, "reason") == {"HLT": 1}


def test_a_sample_stands_for_its_period(scope):
    content = [f"qemu 7 [001] 500.00000{time}: {period} kvm:{EXIT}" for time, period in ((1, 1), (2, 100))]
    total = scope.report("\n".join(content).encode())["total"]
    assert (total["count"], total["estimated_count"]) == (2, 101)


@pytest.mark.parametrize("header", [b"Content-Transfer-Encoding: quoted-printable\n\n", b""])
def test_quoted_printable_is_refused(scope, header):
    story = (ROOT / "tests" / "text" / "tracefs.txt").read_bytes()
    assert "quoted-printable" in scope.error("report", header + quopri.encodestring(story))
    assert outcome(scope, header + paste(100, 103)) == (1, 1, 3, [])


@pytest.mark.parametrize("body", ["PC: 0x80011040", "HSR_EC: 0x0024, PC: 0x80011040"])
def test_exits_without_a_reason_are_refused(scope, body):
    assert "32-bit Arm" in scope.error("report", paste(1, 2, pair=("kvm_exit: " + body, "kvm_entry: PC: 0x80011044")))


@pytest.mark.parametrize("text, tool", [
    ("Analyze events for all VMs, all VCPUs:\n\n VM-EXIT Samples Samples% Time% Min Time\n", "perf kvm stat"),
    (">  MSR_WRITE  1894  68.75%  4.34%  0.73us  99.10us  4.88us ( +-  1.51% )\n", "perf kvm stat"),
    ("Event name  Samples  Sample%  Time (ns)  Time%  Max Time (ns)\n", "perf kvm stat"),
    ("kvm statistics - summary\n\n Event  Total %Total CurAvg/s\n kvm_exit  1772  50.0  66\n", "kvm_stat"),
    (" kvm_exit(HLT)  1772  66\n", "kvm_stat"), ("kvm_entry: 1200\nkvm_exit: 1200\n", "kvm_stat"),
    ("efer_reload  0  0\nexits  1200  3\n", "kvm_stat"), ("/sys/kernel/debug/kvm/exits:1200\n", "kvm_stat"),
    ("Samples: 9K of event 'kvm:kvm_exit', Event count (approx.): 9100\n", "perf report or perf top"),
    ("# Samples: 9K of event 'kvm:kvm_exit'\n#\n# Overhead  Command\n", "perf report or perf top"),
    ("Overhead  Trace output\n  61.00%  reason HLT rip 0xfff0 info 0 0\n", "perf report or perf top"),
    (">  7,25%  TRAP: HSR_EC: 0x0001 (WFx), PC: 0x4000\n", "perf report or perf top"),
    ("Available samples\n9K kvm:kvm_exit\n812 kvm:kvm_pio\n", "perf report or perf top"),
    ("     12,345      kvm:kvm_exit\n", "perf stat"), ("12345,,kvm:kvm_exit,100,100.00,,\n", "perf stat")])
def test_a_summary_is_told_that_it_is_one(scope, text, tool):
    message = scope.error("report", text.encode())
    assert f"summary from {tool}" in message and "kvmscope record" in message


def test_a_summary_beside_a_trace_is_prose(scope):
    assert outcome(scope, paste("kvm statistics", " kvm_exit 1772 66", 100, 103)) == (1, 1, 3, [])


PROSE = (b"Nothing to see here. " * 50 + b"\n") * 256
TRACE = ROOT / "tests" / "text" / "tracefs.txt"


def endless(form):
    packer = zlib.compressobj(0, wbits=31)
    if form == "utf-16":
        yield b"\xff\xfe"
    while True:
        yield {"text": lambda: PROSE, "utf-16": lambda: PROSE.decode().encode("utf-16-le"),
               "binary": lambda: bytes(range(256)) * 256, "gzip": lambda: packer.compress(PROSE)}[form]()


@pytest.mark.parametrize("command", [["report", "-"], ["diff", "-", TRACE]])
@pytest.mark.parametrize("form", ["text", "utf-16", "binary", "gzip"])
def test_an_endless_pipe_is_refused(command, form):
    with subprocess.Popen([KVMSCOPE, *command], stdin=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0) as process:
        written = 0
        with pytest.raises(BrokenPipeError):
            for block in endless(form):
                written += process.stdin.write(block)
                assert written <= 16 * MIB
        assert b"is not a trace" in process.stderr.read()


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 1)], ids=["plain", "gzip"])
def test_only_the_head_of_a_file_decides(scope, pack):
    assert re.search("not a trace.* near its start", scope.error("report", pack(PROSE * 70 + paste(100, 103))))
    assert outcome(scope, pack(paste(100, 103) + PROSE * 60)) == (1, 1, 3, [])
