"""Each finding beside the healthy behaviour that looks most like it."""
import pytest

from builder import MS, SVM, US, Trace
from driver import above_note, kinds

IO, INTERRUPT, HLT = 30, 1, 12


def findings(scope, trace):
    return scope.report(trace)["findings"]


def repeat(count, step, trace=None):
    trace = trace or Trace()
    for index in range(count):
        step(trace, index)
    return trace


def port_read(port):
    return port << 16 | 8


def test_a_loop_is_found_through_stray_interrupts(scope):
    def step(trace, index):
        trace.pair(IO, rip=0x500, info1=port_read(0x1F7))
        if index % 2 == 1:
            trace.pair(INTERRUPT, rip=0x600 + index)
    (finding,) = findings(scope, repeat(3000, step))
    assert (finding["kind"], finding["evidence"]["rip"]) == ("stuck_loop", "0x500")
    assert finding["evidence"]["count"] >= 2900 and "is stuck" in finding["message"]


@pytest.mark.parametrize("duration, expected", [(100 * US, []), (2 * MS, ["stuck_loop"])])
def test_a_loop_that_ended_counts_only_if_it_was_long(scope, duration, expected):
    trace = repeat(1500, lambda trace, _: trace.pair(10, duration, rip=0x500)).pair(HLT)
    assert kinds(above_note(scope.report(trace))) == expected


HEALTHY = {
    "idle": lambda trace, index: trace.pair(HLT, MS, rip=1).pair(32, rip=2),
    "touching new pages": lambda trace, index: trace.pair(0x400, MS, isa=SVM, info2=index << 12),
    "writing new data": lambda trace, index: trace.exit(IO).event(
        "kvm_pio", rw=1, port=0x402, val=index % 90).wait(MS).entry(),
    "computing under a periodic tick": lambda trace, index: trace.pair(
        INTERRUPT, MS, rip=0x8000 + index).pair(45, rip=0x100),
    "faulting on pages that were not recorded": lambda trace, index: trace.pair(48, MS),
    "reading a disk by port": lambda trace, index: trace.exit(IO).event(
        "kvm_pio", port=0x1F0, val=index).wait(MS).entry(),
    "kicking a queue between jobs": lambda trace, index: trace.exit(49).event(
        "kvm_fast_mmio", gpa=0xFE000000).wait(US).entry().wait(MS),
    "confidential": lambda trace, index: trace.pair(0x403, MS, isa=SVM, rip=0),
    "reading the timer now and then": lambda trace, index: trace.pair(
        IO, info1=port_read(0x608)).pair(HLT, 5 * MS),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_guest_raises_no_alarm(scope, name):
    """Some of these spend nearly all their time in exits, and a note says so."""
    report = scope.report(repeat(3000, HEALTHY[name]))
    assert above_note(report) == [] and set(kinds(report["findings"])) <= {"slow_vm"}


@pytest.mark.parametrize("pattern, step", [
    ("acpi_pm_timer", lambda trace, rip: trace.pair(IO, rip=rip, info1=port_read(0xB008))),
    ("serial", lambda trace, rip: trace.pair(IO, rip=rip, info1=port_read(0x3FD))),
    ("hpet", lambda trace, rip: trace.exit(49, rip).event("kvm_mmio", type=1, gpa=0xFED000F0)
     .wait(US).entry())])
def test_costly_patterns(scope, pattern, step):
    (finding,) = findings(scope, repeat(2000, lambda trace, index: step(trace, 1 + index % 5)))
    assert finding["kind"] == "costly_pattern" and finding["next_step"]
    assert (finding["evidence"]["pattern"], finding["evidence"]["count"]) == (pattern, 2000)


@pytest.mark.parametrize("die, cause", [
    (lambda trace: trace.exit(2), "triple_fault"),
    (lambda trace: trace.exit(2).to_vmm(8).wait(MS).entry().pair(IO), "triple_fault"),
    (lambda trace: trace.exit(0x7F, isa=SVM), "triple_fault"),
    (lambda trace: trace.exit(0x80000021).to_vmm(9), "failed_entry"),
    (lambda trace: trace.exit(0xFFFFFFFF, isa=SVM), "failed_entry"),
    (lambda trace: trace.to_vmm(9), "failed_entry"),
    (lambda trace: trace.exit(49).to_vmm(17).wait(5000 * MS).entry(), "internal_error"),
    (lambda trace: trace.exit(49).to_vmm(17).wait(MS).to_vmm(17, errno=-4), "internal_error")])
def test_fatal_exits_come_with_the_exits_before_them(scope, die, cause):
    trace = repeat(20, lambda trace, index: trace.pair(IO, rip=0x100 + index, info1=0x800000))
    (finding,) = findings(scope, die(trace))
    assert (finding["kind"], finding["evidence"]["cause"]) == ("fatal_exit", cause)
    before = [item for item in finding["evidence"]["exits"] if item["detail"] == "0x80:W"]
    assert [item["rip"] for item in before[-3:]] == ["0x111", "0x112", "0x113"]


def test_a_death_is_in_the_window_where_it_happened(scope):
    trace = Trace().pair(IO).at(1000 * MS).exit(2).to_vmm(8).at(9000 * MS).event("kvm_fpu")
    assert kinds(scope.report(trace, "--time", "0,3")["findings"]) == ["fatal_exit"]
    assert scope.report(trace, "--time", "3,")["findings"] == []
    assert scope.lines("events", trace, "--time", "0,3", "--last", "1")[0]["reason"] == "TRIPLE_FAULT"


def test_what_the_vmm_or_an_inner_hypervisor_handles_is_not_fatal(scope):
    trace = Trace().exit(49).to_vmm(17).wait(US).entry()
    trace.exit(2).exit(2, name="kvm_nested_vmexit").event("kvm_nested_vmexit_inject").entry()
    assert findings(scope, trace.exit(49).to_vmm(17)) == []


@pytest.mark.parametrize("wait, expected", [(MS, []), (10 * MS, ["runqueue_wait"])])
def test_waiting_for_a_host_cpu(scope, wait, expected):
    def step(trace, index):
        trace.entry().wait(10 * MS).exit(INTERRUPT, rip=index).switch(10, 99).wait(wait)
        trace.switch(99, 10)
    found = findings(scope, repeat(200, step, Trace(recorded=["sched_wakeup"])).entry())
    assert kinds(found) == expected
    assert all(finding["evidence"]["runqueue_ns"] == 200 * wait for finding in found)
