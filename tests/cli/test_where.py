"""--where with != and ranges. Each trace is made by hand, so its right rows are plain to see."""
import collections
import re
import subprocess

import pytest

from builder import SVM, Trace
from driver import kinds


def accesses():
    trace = Trace()
    for port, write in ((0x3F7, 1), (0x3F8, 1), (0x3FD, 0), (0x3FF, 1), (0x400, 1)):
        trace.exit(30).event("kvm_pio", rw=write, port=port).entry()
    for address in (0xFDFFFFFF, 0xFE000000, 0xFE001004, 0xFEFFFFFF, 0xFF000000):
        trace.exit(48).event("kvm_page_fault", fault_address=address).event("kvm_mmio", type=2, gpa=address).entry()
    for msr in (0x6E0, 0x80B, 0x830):
        trace.exit(32, rip=0xFFFFFFFF81000000 + msr).event("kvm_msr", write=1, ecx=msr).entry()
    for leaf in (1, 0x40000001):
        trace.exit(10).event("kvm_cpuid", function=leaf).entry()
    trace.exit(1, intr_info=0x800000EC).entry().exit(7).event("kvm_inj_virq", vector=0xEC).entry()
    for number in (1, 2, 3):
        trace.on(thread=10 + number, cpu=number).exit(12, vcpu_id=number).entry(number)
    return trace


@pytest.mark.parametrize("condition, values", [
    ("port=0x3f8-0x3ff", "0x3f8:W 0x3fd:R 0x3ff:W"), ("port=1016 - 1023", "0x3f8:W 0x3fd:R 0x3ff:W"),
    ("port=0X3F8-0X3FF:w", "0x3f8:W 0x3ff:W"), ("port=0x3f8-0x3f8,0x400", "0x3f8:W 0x400:W"),
    ("port!=0x3f8-0x3ff", "0x3f7:W 0x400:W"), ("port != 0x3f7,0x3f8-0x400:W", "0x3fd:R"),
    ("mmio=0xfe000000-0xfeffffff", "0xfe000000:W 0xfe001004:W 0xfeffffff:W"),
    ("page=0xfe000800-0xfe001000", "0xfe000000 0xfe001000"), ("msr=0x800-0x8ff", "0x80b:W 0x830:W"),
    ("msr!=IA32_TSC_DEADLINE", "0x80b:W 0x830:W"), ("cpuid=0x40000000-0x4fffffff", "0x40000001"),
    ("rip=0xffffffff8100080b-0xffffffffffffffff", "0xffffffff8100080b 0xffffffff81000830"),
    ("irq=0xe0-0xff", "host:0xec guest:0xec"), ("irq=host:0xe0-0xff", "host:0xec"),
    ("irq=guest:0xe0-guest:0xff", "guest:0xec"), ("detail=0x3ff-0x6e0", "0x3ff:W 0x400:W 0x6e0:W"),
    ("reason=10-12", "CPUID HLT"), ("cpu=1-2", "1 2"), ("vcpu!=0,2-3", "1"), ("thread=12-99", "12 13")])
def test_the_values_that_pass(scope, condition, values):
    key = re.match(r"\w+", condition)[0]
    assert set(map(str, scope.counts(accesses(), key, "--where", condition))) == set(values.split())


@pytest.mark.parametrize("key, value", [
    ("port", "0x3f8-0x3ff"), ("reason", "io,hlt"), ("vcpu", "0"), ("vm", "CPU 0/KVM:135"), ("insn", "mov"),
    ("page", "0-0xfffff")])
def test_a_condition_and_its_negation_share_out_all_exits(scope, recording, key, value):
    trace = recording("svm-6.1-two-qemus.dat")
    parts = [collections.Counter(scope.counts(trace, "reason", "--where", key + sign + value)) for sign in ("=", "!=")]
    assert parts[0] and parts[0] + parts[1] == scope.counts(trace, "reason")


def test_a_range_of_ports_has_the_accesses_that_trace_cmd_prints(scope, recording):
    trace = recording("svm-6.12-known.dat")
    printed = subprocess.check_output(["trace-cmd", "report", "-N", trace], text=True)
    wanted = sum(int(port, 16) >= 0x511 for port in re.findall(r"pio_\w+ at (\w+)", printed))
    assert scope.report(trace, "--where", "port=0x511-0xffff")["total"]["count"] == wanted == 600


def test_a_name_with_a_dash_stays_a_name(scope):
    trace = Trace(SVM).on(comms={10: b"1-2", 11: b"0x10-"}).pair(0xA6).on(thread=11).pair(0x72)
    assert scope.counts(trace, "reason", "--where", "reason=idle-halt") == {"idle-halt": 1}
    assert scope.counts(trace, "reason", "--where", "vm=1-2:10") == {"idle-halt": 1}
    assert scope.counts(trace, "reason", "--where", "vm!=0x10-:11") == {"idle-halt": 1}
    trace = Trace().exit(30).event("kvm_pio", rw=1, port=0x9000)
    names = scope.save(b"9000-9007 : 8250-uart\n")
    assert scope.counts(trace, "port", "--where", "port=8250-uart", "--names", names) == {"0x9000:W": 1}


@pytest.mark.parametrize("condition, cause", [
    ("mmio=0x2000-0x1000", "reversed: 0x2000 is above 0x1000"), ("cpu=3-1", "is reversed"),
    ("port=0x3f8-", "lacks an end"), ("port!=-0x3f8", "lacks an end"), ("vcpu=-1", "lacks an end"),
    ("msr=0x800-0x8fg", "'0x8fg' is none"), ("mmio=fe000000-feffffff", "hex with 0x"), ("cpu=1-2-3", "'2-3' is none"),
    ("rip=0-0x1ffffffffffffffff", "is none"), ("port!=", "empty value"), ("prot!=1", "no key 'prot'"),
    ("cpu>=2", "Give a range"), ("port!0x3f8", "KEY!=VALUE")])
def test_errors_name_their_cause(scope, condition, cause):
    assert cause in scope.error("report", accesses(), "--where", condition, status=2)


def test_a_trace_without_pids_cannot_leave_one_out(scope):
    assert kinds(scope.report(accesses(), "--where", "pid!=10")["warnings"]) == ["no_match"]


def test_the_other_commands_take_them_too(scope):
    events = scope.lines("events", accesses(), "--where", "msr=0x800-0x8ff", "--where", "event!=kvm_e*")
    assert [event["fields"]["ecx"] for event in events] == [0x80B, 0x830]
    trace = Trace().pair(10).on(thread=11).exit(10, vcpu_id=1).wait(9).entry(1)
    assert [vcpu["vcpu"] for vm in scope.why(trace, "--where", "vcpu!=0")["vms"] for vcpu in vm["vcpus"]] == [1]
