"""What is typed at a guest is not shown, also where another recorder has kept it."""
import pytest

from builder import MS, START, US, Trace
from driver import above_note, kinds
from other_formats import Perf, zlib_trace_dat
from stories import ARM64

IO = 30
SECRET = 0x5a


def port_access(port, size=1, write=0):
    trace = Trace().exit(IO, info1=port << 16 | (0 if write else 8) | size - 1)
    return trace.event("kvm_pio", rw=write, port=port, size=size, count=1, val=SECRET).wait(US).entry()


def memory_access(address, size, kind=1):
    trace = Trace(layouts=ARM64).event("kvm_exit", ret=2, esr_ec=0x24, vcpu_pc=0x1000)
    return trace.event("kvm_mmio", type=kind, len=size, gpa=address, val=SECRET).wait(US).event("kvm_entry")


def values(scope, trace, *flags):
    return [event["fields"]["val"] for event in scope.lines("events", trace, *flags) if "val" in event["fields"]]


@pytest.mark.parametrize("trace", [
    *map(port_access, [0x60, 0x3f8, 0x2f8, 0x3e8, 0x2e8, 0x2a0, 0xc048]), port_access(0x3f8, 2), port_access(0x60, 4),
    # The PL011s of QEMU, then the 16550s of Firecracker, of crosvm and on QEMU's PCI bus.
    memory_access(0x9000000, 2), memory_access(0x9000000, 4), memory_access(0x9040000, 4),
    memory_access(0x40002000, 1), memory_access(0x3f8, 1), memory_access(0x3eff1008, 1)])
def test_input_is_shown_only_on_request(scope, trace):
    assert values(scope, trace) == [None]
    for flags in ([], ["--json"], ["--last", "1"], ["--slowest", "1", "--json"], ["--format", "perfetto"]):
        shown = scope.text("events", trace, *flags)
        assert "0x5a" not in shown and "val=90" not in shown and '"val":90' not in shown
    assert values(scope, trace, "--show-input") in ([SECRET], [hex(SECRET)])
    assert values(scope, zlib_trace_dat(trace, {"input": True})) in ([SECRET], [hex(SECRET)])


@pytest.mark.parametrize("trace", [
    port_access(0x3f8, write=1), *map(port_access, [0x3fd, 0x64, 0x71, 0x40]), port_access(0x608, 4),
    port_access(0xcfc, 4), memory_access(0x9000000, 2, kind=2), memory_access(0x9000018, 2),
    memory_access(0x4010008000, 4)])
def test_other_values_are_shown(scope, trace):
    assert values(scope, trace) in ([SECRET], [hex(SECRET)])


@pytest.mark.parametrize("content", [
    Perf(port_access(0x3f8)).file(),
    b"vmm-9 [002] 1.000001: kvm_pio: pio_read at 0x3f8 size 1 count 1 val 0x5a\n",
    b"vmm-9 [002] 1.000001: kvm_pio: rw=0 port=96 size=1 count=1 val=90\n"], ids=["perf", "text", "raw text"])
def test_input_is_hidden_in_every_format(scope, content):
    shown = scope.text("events", content)
    assert "val hidden" in shown and "0x5a" not in shown and "=90" not in shown


@pytest.mark.parametrize("port, notes, expected", [
    (0x3f8, {"input": False}, "idle_or_spinning"), (0x3f8, {"input": True}, "stuck_loop"),
    (0x511, {"input": False}, "stuck_loop")])
def test_reads_that_were_left_out_prove_no_loop(scope, port, notes, expected):
    trace = Trace().at(MS)
    for _ in range(2000):
        trace.exit(IO, info1=port << 16 | 8)
        if notes["input"] or port != 0x3f8:
            trace.event("kvm_pio", rw=0, port=port, size=1, count=1)
        trace.wait(MS).entry().wait(US)
    report = scope.report(zlib_trace_dat(trace, {"start_ns": START, **notes}))
    assert expected in kinds(report["findings"])
    assert ("stuck_loop" in kinds(above_note(report))) == (expected == "stuck_loop")
