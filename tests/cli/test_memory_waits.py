"""Why a guest's pages were missing, and what its VMM stopped it for."""
import pytest

from builder import MS, US
from host_story import HELPER, HLT, INTERRUPT, OTHER, PID, SLEEPING, VCPU, VIOLATION, account, answer, host, noted

RAM, PAGE = 0x7f0000000000, 4096
WRITE_TO_ABSENT, WRITE_TO_READ_ONLY = 0x182, 0x1aa
SIGNAL = 10
TAKER = 60


def with_setup(trace, swap_bytes=0):
    sample = {"cgroup": "/web", "swap_bytes": swap_bytes}
    own = {"memory": [[RAM, RAM + (1 << 30)]], "memory_cgroup": "/web", "memory_limit": 1 << 29}
    trace.used.add("kvm_unmap_hva_range")
    return noted(trace, all_switches=True, host=[{"pid": PID, "start": sample, "end": sample}],
                 setup={"swap_areas": ["/dev/zram0"], "vms": [[PID, own]]})


def fault(trace, page, qualification=WRITE_TO_ABSENT):
    trace.on(cpu=0, thread=VCPU).wait(200 * US).exit(VIOLATION, rip=trace.time, info1=qualification)
    return trace.event("kvm_page_fault", fault_address=page * PAGE)


def faults(trace, before=lambda trace, page: None, pages=range(1000), **kind):
    for page in pages:
        before(trace, page)
        fault(trace, page, **kind).wait(300 * US).entry()
    return trace


def unmapping(thread, inside=None, start=RAM):
    def unmap(trace, page):
        trace.on(cpu=1).switch(0, thread)
        if inside:
            trace.event(f"{inside}_begin")
        trace.event("kvm_unmap_hva_range", start=start + page * PAGE, end=start + (page + 1) * PAGE)
        if inside:
            trace.event(f"{inside}_end")
        trace.switch(thread, 0, SLEEPING)
    return unmap


@pytest.mark.parametrize("name, before, wanted", [
    ("ksmd", unmapping(TAKER), ("remapped", "KSM")),
    ("kcompactd0", unmapping(TAKER), ("remapped", "compaction")),
    ("khugepaged", unmapping(TAKER), ("remapped", "khugepaged")),
    ("kswapd0", unmapping(TAKER), ("swap", "/dev/zram0")),
    ("java", unmapping(TAKER, "mm_compaction"), ("remapped", "compaction")),
    ("java", unmapping(TAKER, "mm_vmscan_direct_reclaim"), ("swap", "/dev/zram0")),
    ("java", unmapping(HELPER, "mm_vmscan_memcg_reclaim"), ("memory_limit", "/web")),
    ("java", unmapping(HELPER), ("remapped", "the balloon")),
    ("ksmd", unmapping(TAKER, start=RAM - (1 << 30)), ("first_touch", None)),  # another VM's pages
    ("java", unmapping(HELPER, start=RAM - (1 << 30)), ("first_touch", None)),  # the VMM's own heap
])
def test_a_fault_is_put_down_to_whoever_took_the_page(scope, name, before, wanted):
    trace = host(**{name: TAKER}).on(cpu=1).switch(TAKER, 0, SLEEPING)
    assert answer(scope, with_setup(faults(trace, before), swap_bytes=1 << 20)) == ("slow", *wanted)


def test_a_few_taken_pages_explain_only_as_many_faults(scope):
    trace = host(ksmd=TAKER).on(cpu=1).switch(TAKER, 0, SLEEPING)
    faults(trace, lambda trace, page: page % 10 < 2 and unmapping(TAKER)(trace, page))
    assert [(problem["problem"], problem["ns"]) for problem in account(scope, with_setup(trace))["problems"]] == [
        ("first_touch", 240 * MS), ("remapped", 60 * MS)]


def test_numa_balancing_scans_in_the_vcpus_own_thread(scope):
    trace = host().exit(INTERRUPT).event("kvm_unmap_hva_range", start=RAM, end=RAM + (256 << 20)).entry()
    assert answer(scope, with_setup(faults(trace))) == ("slow", "remapped", "NUMA balancing")


def test_the_same_pages_again_and_again_are_no_first_touch(scope):
    assert answer(scope, faults(host(), pages=[*range(16)] * 60)) == ("slow", "remapped", None)


@pytest.mark.parametrize("thread, wanted", [(b"live_migration", ("migration", "live_migration")),
                                            (b"mig/src/main", ("migration", "mig/src/main")),
                                            (b"iothread", ("remapped", "dirty logging"))])
def test_dirty_logging_is_a_migration_if_its_thread_runs(scope, thread, wanted):
    trace = host()
    trace.comms[HELPER] = thread
    trace.on(cpu=1).switch(0, HELPER).wait(MS).switch(HELPER, 0, SLEEPING)
    assert answer(scope, with_setup(faults(trace, qualification=WRITE_TO_READ_ONLY))) == ("slow", *wanted)


def halt(trace, length):
    return trace.exit(HLT).switch(VCPU, 0, SLEEPING).wait(length).wake_by_timer(VCPU).switch(0, VCPU)


def fetched_pages(trace):
    """The guest's tick ends the first halt of each wait, and it idles after the page has come."""
    for page in range(50):
        fault(trace, page).event("kvm_try_async_get_page", gva=page * PAGE).entry()
        halt(halt(trace, 3 * MS).entry(), 2 * MS).event("kvm_async_pf_ready", gva=page * PAGE).entry()
        halt(trace, 4 * MS).entry()
    return trace


@pytest.mark.parametrize("swap_bytes, culprit, advice", [(1 << 28, "/dev/zram0", "free memory"),
                                                         (0, None, "userfaultfd")])
def test_a_halt_is_lost_while_a_page_is_fetched(scope, swap_bytes, culprit, advice):
    (problem,) = account(scope, with_setup(fetched_pages(host()), swap_bytes))["problems"]
    assert (problem["problem"], problem["culprit"], problem["ns"]) == ("swap", culprit, 50 * 5 * MS)
    assert advice in problem["next_step"]


def test_a_wait_for_a_page_that_is_being_moved_is_not_swap(scope):
    trace = host(kcompactd0=TAKER).on(cpu=1).switch(TAKER, 0, SLEEPING)
    unmapping(TAKER)(trace, 0)
    assert answer(scope, with_setup(fetched_pages(trace))) == ("slow", "remapped", "compaction")


def stop(trace):
    return trace.on(cpu=0, thread=VCPU).wait(10 * MS).exit(INTERRUPT, rip=trace.time).to_vmm(SIGNAL, -4).switch(
        VCPU, 0, SLEEPING)


@pytest.mark.parametrize("at_work, culprit", [(MS, None), (700 * MS, "vmm")])
def test_a_snapshot_is_a_pause_in_which_the_vmm_works(scope, at_work, culprit):
    trace = stop(host()).on(cpu=1).switch(0, PID).wait(at_work).switch(PID, 0, SLEEPING).wait(1000 * MS - at_work)
    trace.on(thread=OTHER).wake(PID).switch(0, PID).on(cpu=0).wake(VCPU).switch(0, VCPU).back().entry()
    verdict = account(scope, trace)["verdict"]
    assert (verdict["problem"], verdict["culprit"], "snapshot" in verdict["message"]) == (
        "paused", culprit, bool(culprit))


def test_auto_converge_is_a_pause_that_a_timer_ends(scope):
    trace = host()
    for _ in range(30):
        stop(trace).wait(20 * MS).wake_by_timer(VCPU).switch(0, VCPU).back().entry()
    assert answer(scope, trace) == ("slow", "migration", "auto-converge")
