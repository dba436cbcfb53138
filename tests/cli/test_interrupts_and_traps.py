"""The host's interrupts, the traps that one setting cures, and what an idle guest costs."""
import subprocess

import pytest

from accuracy.saved import SAVED
from builder import MS, US
from host_story import HLT, INTERRUPT, IO, SLEEPING, VCPU, account, answer, host

EXCEPTION, VMREAD, VMRESUME, MSR_WRITE, MISCONFIG = 0, 23, 24, 32, 49
TIMER, NET_RX = 1, 3
VALID = 0x80000000


def rounds(one_round, guest=800 * US):
    trace = host()
    for _ in range(1000):
        one_round(trace.wait(guest), trace.time)
        trace.entry()
    return trace


def test_a_hard_interrupt_inside_a_soft_one_is_counted_once(scope):
    def interrupted(trace, rip):
        trace.exit(INTERRUPT, rip).event("softirq_entry", vec=NET_RX).wait(50 * US)
        trace.event("irq_handler_entry", irq=134, name=b"nvme0q3").wait(80 * US).event("irq_handler_exit", irq=134)
        trace.wait(70 * US).event("softirq_exit", vec=NET_RX)

    problems = account(scope, rounds(interrupted))["problems"]
    assert [(problem["problem"], problem["culprit"], problem["ns"]) for problem in problems] == [
        ("host_interrupts", "NET_RX", 120 * MS), ("host_interrupts", "irq 134 nvme0q3", 80 * MS)]


def test_an_interrupt_before_its_exit_is_logged_is_not_the_guests_time(scope):
    def interrupted(trace, rip):
        trace.event("softirq_entry", vec=NET_RX).wait(200 * US).event("softirq_exit", vec=NET_RX).exit(INTERRUPT, rip)

    verdict = account(scope, rounds(interrupted))["verdict"]
    assert (verdict["culprit"], verdict["lost"]) == ("NET_RX", 0.2)


@pytest.mark.parametrize("is_logged, wanted", [(True, ("host_interrupts", "NET_RX")),
                                               (False, ("cpu_contention", "ksoftirqd/0"))])
def test_a_wait_behind_ksoftirqd_is_for_the_softirq_that_it_serves(scope, is_logged, wanted):
    trace = host(**{"ksoftirqd/0": 15})
    for _ in range(100):
        trace.wait(4 * MS).exit(INTERRUPT, trace.time).wake(15).switch(VCPU, 15)
        for vector, length in ((NET_RX, 3 * MS), (TIMER, 10 * US), (TIMER, 10 * US)):
            if is_logged:
                trace.event("softirq_entry", vec=vector)
            trace.wait(length).event("softirq_exit", vec=vector)
        trace.switch(15, VCPU, SLEEPING).entry()
    assert answer(scope, trace) == ("slow", *wanted)


@pytest.mark.parametrize("vector, standing", [(0x23, "slow"), (0xec, "healthy")])
def test_a_devices_interrupt_is_the_hosts_doing_and_the_tick_is_not(scope, vector, standing):
    trace = rounds(lambda trace, rip: trace.exit(INTERRUPT, rip, intr_info=VALID | vector).wait(200 * US))
    assert answer(scope, trace)[0] == standing


def split_lock(trace, _):
    trace.exit(EXCEPTION, 0x401234, intr_info=VALID | 17).switch(VCPU, 0, SLEEPING).wait(10 * MS)
    trace.wake_by_timer(VCPU).switch(0, VCPU).entry().wait(US).exit(INTERRUPT, trace.time)


def accesses(*addresses):
    def access(trace, rip):
        for address in addresses:
            trace.entry().exit(MISCONFIG, rip + address).event("kvm_mmio", type=2, gpa=address, val=rip).wait(150 * US)
    return access


@pytest.mark.parametrize("one_round, wanted, advice", [
    (split_lock, ("split_lock", "0x401234"), "split_lock_mitigate"),
    (lambda trace, rip: trace.exit(EXCEPTION, rip, intr_info=VALID | 14)
     .event("kvm_page_fault", fault_address=rip << 12).wait(500 * US), ("exits", "shadow paging"), "ept=1"),
    (lambda trace, rip: trace.exit(VMREAD, rip).wait(200 * US).entry().exit(VMRESUME, rip + 1).wait(100 * US).entry()
     .exit(MSR_WRITE, rip + 2).exit(MSR_WRITE, rip + 2, name="kvm_nested_vmexit").wait(200 * US),
     ("exits", "nesting"), "nested"),
    (accesses(0xfeb800c0, 0xfeb800d0, 0xfeb800d8, 0xfeb82818, 0xfeb83818), ("exits", "e1000"), "virtio-net"),
    (accesses(0xfebf1008, 0xfebf1110, 0xfebf1120, 0xfebf1138), ("exits", "ahci"), "virtio-blk"),
    (accesses(0xfeb800c0, 0xfeb800d0, 0xfeb800d8, 0xfeb800e0), ("exits", "EPT_MISCONFIG"), "--by reason,detail,rip"),
    (lambda trace, rip: trace.exit(IO, rip, info1=0x608 << 16 | 8).wait(500 * US), ("exits", "acpi_pm_timer"),
     "kvm-clock"),
])
def test_a_trap_is_named_with_its_cure(scope, one_round, wanted, advice):
    verdict = account(scope, rounds(one_round))["verdict"]
    assert (verdict["problem"], verdict["culprit"]) == wanted and advice in verdict["next_step"]


def test_an_idle_guest_is_told_what_its_halt_polling_takes(scope):
    vm = account(scope, rounds(lambda trace, rip: trace.exit(HLT, rip).wait(180 * US)
                               .event("kvm_vcpu_wakeup", ns=180 * US), 20 * US))
    assert (vm["host_cpu"]["ns"], vm["host_cpu"]["polling_ns"]) == (200 * MS, 180 * MS)
    assert "100% of a host CPU, and 90% is halt polling" in vm["verdict"]["message"]
    assert "halt_poll_ns" in vm["verdict"]["next_step"]


@pytest.mark.parametrize("sleep, words", [
    (900 * US, "10% of a host CPU, since its timers wake it 1,000 times a second."),
    (9900 * US, "It was idle for 99% of its time.")])
def test_an_idle_guest_is_told_what_its_timers_take(scope, sleep, words):
    def tick(trace, rip):
        trace.exit(MSR_WRITE, rip).wait(50 * US).entry().exit(HLT, rip + 1).switch(VCPU, 0, SLEEPING).wait(sleep)
        trace.wake_by_timer(VCPU).switch(0, VCPU)

    vm = account(scope, rounds(tick, 50 * US))
    assert vm["verdict"]["message"].endswith(words) and vm["host_cpu"]["timer_wakeups"] == 1000


@pytest.mark.parametrize("scene, culprit", [("softirq-storm", "NET_RX"), ("slow-logical-volume", None), ("ksm", None),
                                            ("slow-commits", None), ("host-swapping", None)])
@pytest.mark.parametrize("flags", [[], ["-R"]])
def test_the_hosts_events_read_as_trace_cmd_prints_them(scope, scene, culprit, flags):
    text = subprocess.check_output(["trace-cmd", "report", "-t", *flags, SAVED / f"{scene}.dat"])
    whole = scope.why(text)
    assert [warning for warning in whole["warnings"] if warning["kind"] in ("damaged", "unknown_layout")] == []
    assert culprit in [None, *(vm["verdict"]["culprit"] for vm in whole["vms"])]
