"""Which exit goes with which entry, and what loss does to that."""
import struct

from builder import MS, PVM, SVM, US, Trace
from driver import column, kinds, rows

IO, HLT, CPUID = 30, 12, 10


def totals(report):
    return {key: row["time_ns"] and row["time_ns"]["total"] for key, row in rows(report).items()}


def test_threads_pair_across_cpus_and_not_by_vcpu_id(scope):
    trace = Trace()
    trace.at(0).on(thread=10, cpu=0).exit(HLT)
    trace.at(1 * US).on(thread=20, cpu=0).exit(IO)
    trace.at(4 * US).on(thread=20, cpu=0).entry()
    trace.at(500 * US).on(thread=10, cpu=3).entry()
    assert totals(scope.report(trace, "--by", "reason,thread,cpu")) == {
        ("HLT", 10, 0): 500 * US, ("IO_INSTRUCTION", 20, 0): 3 * US}


def test_exits_without_an_entry_are_counted_but_not_timed(scope):
    trace = Trace().entry().wait(US).entry().wait(US).exit(CPUID).wait(US).pair(IO).exit(2)
    report = scope.report(trace)
    assert column(report) == {"CPUID": 1, "IO_INSTRUCTION": 1, "TRIPLE_FAULT": 1}
    assert totals(report) == {"CPUID": None, "IO_INSTRUCTION": 10 * US, "TRIPLE_FAULT": None}


def test_a_gap_on_another_cpu_breaks_a_pair_before_the_gap_is_flagged(scope):
    trace = Trace()
    trace.at(0).on(cpu=0).pair(CPUID)
    trace.at(20 * US).on(cpu=1, thread=20).entry()  # the gap starts here
    trace.at(30 * US).on(cpu=0, thread=10).pair(IO)
    trace.at(90 * US).on(cpu=1, thread=20).lose(5).pair(HLT)
    report = scope.report(trace, "--strict", status=3)
    assert totals(report) == {"CPUID": 10 * US, "IO_INSTRUCTION": None, "HLT": 10 * US}
    assert (report["trace"]["lost_events"], report["trace"]["gaps"]) == (5, 1)
    assert scope.report(trace, "--time", "0.000095,", "--strict")["trace"]["gaps"] == 0


def test_a_detail_after_a_gap_is_not_given_to_the_exit_before_it(scope):
    trace = Trace().exit(31).wait(MS).lose(2).event("kvm_msr", ecx=0x10).wait(US).entry()
    assert scope.counts(trace, "reason,msr") == {("MSR_READ", None): 1}


def test_a_gap_on_another_cpu_keeps_the_details(scope):
    trace = Trace().on(cpu=1, thread=20).entry().wait(US)
    trace.on(cpu=0, thread=10).exit(31).event("kvm_msr", ecx=0x10).wait(US).entry()
    report = scope.report(trace.on(cpu=1, thread=20).wait(MS).lose(2).entry(), "--by", "msr")
    assert column(report, "timed") == {"0x10:R": 0}


def test_a_gap_of_unknown_size_gets_its_size_from_the_statistics(scope):
    trace = Trace().pair(IO).lose().pair(IO)
    summary = scope.report(trace)["trace"]
    assert (summary["lost_events"], summary["gaps"]) == (0, 1)
    summary = scope.report(trace.stats("CPU: 0\noverrun: 77\ncommit overrun: 0\n"))["trace"]
    assert (summary["lost_events"], summary["gaps"]) == (77, 1)


def test_a_ring_that_drops_new_events_makes_every_page_boundary_suspect(scope):
    trace = Trace().pair(CPUID).exit(HLT)
    for _ in range(400):
        trace.wait(US).event("kvm_fpu")
    trace.entry().stats("CPU: 0\noverrun: 0\ndropped events: 12\n")
    report = scope.report(trace, "--strict", status=3)
    assert totals(report) == {"CPUID": 10 * US, "HLT": None}
    assert report["trace"]["lost_events"] == 12


def test_instances_are_merged_and_duplicates_count_once(scope):
    trace = Trace()
    trace.at(0).on(instance="a").pair(31)
    trace.at(50).on(instance="b").pair(31)
    trace.at(US).on(instance="").event("kvm_msr", ecx=0x10)
    trace.at(MS).on(instance="b", thread=20).pair(HLT)
    report = scope.report(trace, "--by", "reason,msr")
    assert totals(report) == {("MSR_READ", "0x10:R"): 10 * US, ("HLT", None): 10 * US}
    assert report["total"]["count"] == 2


def test_cycles_are_not_shown_as_time_unless_the_file_can_convert_them(scope):
    trace = Trace().pair(IO).on(clock="x86-tsc")
    report = scope.report(trace)
    assert totals(report) == {"IO_INSTRUCTION": None}
    assert report["trace"]["duration_ns"] is None and report["total"]["per_second"] is None
    assert kinds(report["warnings"]) == ["clock"]
    trace.options.append((14, struct.pack("<IIQ", 1, 2, 0)))
    assert totals(scope.report(trace)) == {"IO_INSTRUCTION": 2500}


def test_reasons_are_named_by_isa(scope):
    trace = Trace().pair(0).pair(0, isa=SVM).pair(0x80000021).pair(48 | 1 << 26).pair(48)
    trace.pair(0xFFFFFFFF, isa=SVM).pair(0x80000001, isa=SVM).pair(0x4E, isa=SVM)
    assert scope.counts(trace, "reason") == {
        "EXCEPTION_NMI": 1, "read_cr0": 1, "INVALID_STATE": 1, "EPT_VIOLATION": 2,
        "invalid_guest_state": 1, "vmgexit_mmio_read": 1, "PF excp": 1}


def test_a_code_that_the_table_lacks_is_named_by_the_trace_or_by_its_number(scope):
    trace = Trace().pair(7).pair(300).pair(301).pair(0x40E, isa=SVM).pair(0x20000, isa=PVM)
    trace.print_formats["kvm_exit"] = (
        '"%s", (REC->isa == 1) ? __print_symbolic(REC->exit_reason & 0xffff, '
        '{ 7, "PENDING_INTERRUPT" }, { 300, "NEW_" "EXIT" }) : (REC->isa == 2) ? '
        '__print_symbolic(REC->exit_reason, { 0x400 + 14ull, "later" }) : '
        '__print_symbolic(REC->exit_reason, { (2 << 16), "HYPERCALL" })')
    assert set(scope.counts(trace, "reason")) == {
        "INTERRUPT_WINDOW", "NEW_EXIT", "0x12d", "later", "HYPERCALL"}
    assert scope.counts(trace, "reason", "--where", "reason=pending_interrupt,301") == {
        "INTERRUPT_WINDOW": 1, "0x12d": 1}


def test_an_old_kernel_has_the_vcpu_only_in_the_entry(scope):
    old = {"kvm:kvm_exit": "u32 exit_reason, long guest_rip, u32 isa, u64 info1, u64 info2",
           "kvm:kvm_entry": "u32 vcpu_id", "kvm:kvm_inj_virq": "u32 irq"}
    trace = Trace(layouts=old).exit(1, info2=0x800000EC).wait(US).entry(3)
    trace.exit(7).event("kvm_inj_virq", irq=0x30).wait(US).entry(3)
    assert scope.counts(trace, "vcpu,irq") == {(3, "host:0xec"): 1, (3, "guest:0x30"): 1}


def test_task_events_give_threads_their_process(scope):
    trace = Trace().on(thread=1).event("task_newtask", pid=9, comm=b"vmm")
    trace.on(thread=9).event("task_newtask", pid=10, comm=b"vcpu", clone_flags=0x10000)
    trace.on(thread=10).pair(IO).exit(HLT).event("sched_process_exit", pid=10).wait(US)
    trace.on(thread=1).event("task_newtask", pid=10, comm=b"other")  # the id is used again
    trace.on(thread=10).wait(US).entry().pair(IO)
    report = scope.report(trace, "--by", "vm,pid")
    assert column(report) == {("vmm:9", 9): 2, ("other:10", 10): 1}
    assert column(report, "timed") == {("vmm:9", 9): 1, ("other:10", 10): 1}


def test_an_exit_belongs_to_the_interval_in_which_it_closes(scope):
    trace = Trace().pair(IO).at(900 * MS).pair(HLT, 1300 * MS).exit(CPUID).wait(MS).event("kvm_fpu")
    intervals = scope.lines("report", trace, "-I", "1s")
    assert [column(item) for item in intervals] == [
        {"IO_INSTRUCTION": 1}, {}, {"HLT": 1, "CPUID": 1}]
    assert intervals[0]["total"]["per_second"] == 1
    assert scope.counts(trace, "reason", "--time", ",2") == {"IO_INSTRUCTION": 1}
    assert scope.counts(trace, "reason", "--time", "2,") == {"HLT": 1, "CPUID": 1}
