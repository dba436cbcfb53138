"""What healthy guests do that looks like trouble, and what a trace must not invent."""
import pytest

from builder import MS, SVM, US, Trace
from driver import above_note, column, kinds, rows
from stories import ARM64

INTERRUPT, TRIPLE_FAULT, CPUID, HLT, VMCALL, VMRESUME, MSR_WRITE, MISCONFIG = 1, 2, 10, 12, 18, 24, 32, 49
SCHEDULER = ["sched_switch", "sched_wakeup"]
PPC64 = {"kvm_hv:kvm_guest_exit": "int vcpu_id, int trap, long pc, long msr, u8 ceded",
         "kvm_hv:kvm_guest_enter": "int vcpu_id, long pc, long pending_exceptions, u8 ceded"}


def repeat(step, trace, count=3000):
    for index in range(count):
        step(trace, index)
    return trace


HEALTHY = {
    "sends IPIs from one place": lambda trace, index: trace.exit(MSR_WRITE).event(
        "kvm_msr", write=1, ecx=0x830, data=0x1000000FB).wait(4 * US).entry().wait(300 * US),
    "kicks a queue without a tick": lambda trace, index: trace.exit(MISCONFIG).event(
        "kvm_fast_mmio", gpa=0xFE003000).wait(US).entry().wait(200 * US),
    "makes one hypercall with new arguments": lambda trace, index: trace.exit(VMCALL).event(
        "kvm_hypercall", nr=12, a0=index << 21).wait(MS).entry().wait(US),
    "is asked to retry by the TDX module": lambda trace, index: trace.pair(0xFFFFFFFF, US, rip=0).pair(HLT, MS, rip=0),
    "converts memory": lambda trace, index: trace.exit(0x400, isa=SVM, info2=index << 21).to_vmm(
        39, errno=-14).wait(30 * US).entry().wait(MS),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_guest_is_neither_stuck_nor_dead(scope, name):
    report = scope.report(repeat(HEALTHY[name], Trace()))
    assert above_note(report) == [] and not {"stuck_loop", "fatal_exit"} & set(kinds(report["findings"]))


def test_one_instruction_that_touches_new_pages_on_power_is_not_stuck(scope):
    def step(trace, _):
        trace.event("kvm_guest_exit", trap=0xE00, pc=0x2000).wait(MS).event("kvm_guest_enter").wait(US)
    assert above_note(scope.report(repeat(step, Trace(order="big", layouts=PPC64)))) == []


@pytest.mark.parametrize("halts, expected", [(False, ("idle_or_spinning", "note")), (True, ("stuck_loop", "warning"))])
def test_spinning_is_told_from_idling_only_where_halts_exit(scope, halts, expected):
    trace = Trace().pair(HLT if halts else CPUID, rip=0xFFFFFFFF81000000)
    repeat(lambda trace, _: trace.wait(4 * MS).pair(INTERRUPT, rip=0xFFFFFFFF81000040), trace, 1500)
    assert [(item["kind"], item["severity"]) for item in scope.report(trace)["findings"]] == [expected]


def test_a_nested_guests_triple_fault_needs_no_marker(scope):
    trace = Trace().pair(VMRESUME).pair(TRIPLE_FAULT).pair(23).pair(HLT)
    assert scope.report(trace)["findings"] == []


def test_a_vcpu_that_arm64_switched_off_is_halted(scope):
    trace = Trace(layouts={**ARM64, "kvm:kvm_hvc_arm64": "long vcpu_pc, long r0, long imm"})
    trace.event("kvm_exit", ret=2, esr_ec=0x16).event("kvm_hvc_arm64", r0=0x84000002).wait(US)
    trace.switch(10, 0, state=1).wait(900 * MS).event("sched_wakeup", pid=10).wait(US).switch(0, 10)
    report = scope.report(trace.wait(US).event("kvm_entry"))
    assert (report["total"]["split_ns"]["halted"], report["findings"]) == (900 * MS, [])


def test_a_ceded_vcpu_on_power_is_halted(scope):
    trace = Trace(order="big", layouts=PPC64).event("kvm_guest_exit", trap=0, ceded=1).wait(US)
    trace.switch(10, 0, state=1).wait(900 * MS).event("sched_wakeup", pid=10).wait(US).switch(0, 10)
    report = scope.report(trace.wait(US).event("kvm_guest_enter"))
    assert (report["total"]["split_ns"]["halted"], report["findings"]) == (900 * MS, [])


def test_a_halt_that_is_still_open_is_in_the_account(scope):
    trace = Trace(recorded=SCHEDULER).entry().wait(8 * MS).exit(INTERRUPT).switch(10, 99).wait(2 * MS)
    trace.switch(99, 10).entry().exit(HLT).switch(10, 0, state=1).wait(9990 * MS).switch(0, 99)
    (vm,) = scope.why(trace)["vms"]
    assert vm["observed_ns"] == 10_000 * MS and vm["rows"][0]["state"] == "halted"
    assert scope.report(trace)["findings"] == []


def test_an_ipi_that_amd_logs_before_its_exit_belongs_to_that_exit(scope):
    def step(trace, _):
        trace.entry().wait(MS).event("kvm_msr", write=1, ecx=0x830).exit(0x7C, info1=1).wait(US)
        trace.entry().wait(MS).exit(0x7C, info1=1).event("kvm_msr", write=1, ecx=0x6E0).wait(US)
    assert scope.counts(repeat(step, Trace(SVM), 20).entry(), "msr") == {"0x830:W": 20, "0x6e0:W": 20}


def test_a_detail_that_the_reason_cannot_cause_shows_missing_events(scope):
    report = scope.report(Trace().exit(CPUID).event("kvm_hypercall", nr=5).wait(MS).entry(), "--by", "reason,detail")
    assert column(report, "timed") == {("CPUID", None): 0} and "missing_events" in kinds(report["warnings"])


def test_a_thread_that_runs_without_being_woken_is_not_timed(scope):
    trace = Trace().exit(HLT).switch(10, 0, state=1).wait(MS).event("sched_wakeup", pid=10).switch(0, 10).entry()
    report = scope.report(trace.exit(HLT).switch(10, 0, state=1).wait(600 * MS).entry())
    assert (report["total"]["timed"], report["total"]["time_ns"]["total"]) == (1, MS)
    assert report["untimed"]["missing_events"] == 1


@pytest.mark.parametrize("injected, reflected", [(CPUID, 1), (INTERRUPT, 0)])
def test_an_interrupt_for_l1_is_not_the_reflection_of_an_exit(scope, injected, reflected):
    trace = Trace().exit(CPUID).exit(CPUID, name="kvm_nested_vmexit")
    trace.event("kvm_nested_vmexit_inject", exit_code=injected, isa=1).wait(US).entry()
    assert scope.report(trace)["total"]["reflected"] == reflected


def test_a_vector_whose_meaning_depends_on_the_kernel_gets_no_name(scope):
    trace = b"".join(b"vmm-9 [0] 1.00000%d: kvm_exit: reason EXTERNAL_INTERRUPT rip 0x1 info 0 800000%x\n" % pair
                     for pair in enumerate([0xEF, 0xFD]))
    names = {key: row["names"].get("irq") for key, row in rows(scope.report(trace, "--by", "irq")).items()}
    assert names["host:0xef"] is None and "resched" in names["host:0xfd"].lower()
