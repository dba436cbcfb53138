"""Guests that hang, die or are refused something. test_false_alarms.py has their healthy twins."""
import pytest

from builder import MS, SVM, US, Trace
from driver import above_note, column, kinds, rows
from stories import ARM64

EXCEPTION, TRIPLE_FAULT, CPUID, HLT, IO, MSR_WRITE, EOI, VIOLATION, MISCONFIG = 0, 2, 10, 12, 30, 32, 45, 48, 49


def only(scope, trace, kind):
    (finding,) = [item for item in scope.report(trace)["findings"] if item["kind"] == kind]
    assert finding["severity"] != "note"
    return finding


def hung_for(length):
    trace = Trace().pair(CPUID).exit(IO, info1=0x3F8 << 16).to_vmm(2).switch(10, 0, state=2)
    return trace.on(thread=11).wait(length - 11 * US).pair(CPUID).event("kvm_fpu")


def test_an_exit_that_never_closes(scope):
    trace = hung_for(5000 * MS)
    assert only(scope, trace, "hung_exit")["evidence"]["age_ns"] == 5000 * MS
    slowest = scope.lines("events", trace, "--slowest", "1")[0]
    assert (slowest["detail"], slowest["age_ns"], slowest["duration_ns"]) == ("0x3f8:W", 5000 * MS, None)
    verdict = scope.why(trace)["vms"][0]["verdict"]
    assert (verdict["standing"], verdict["slow"], verdict["state"]) == ("stuck", False, None)


def test_an_open_exit_without_a_thread_id_gets_no_made_up_one(scope):
    text = (b"[0] 1.000000: kvm_entry: vcpu 0\n"
            b"[0] 1.000001: kvm_exit: reason IO_INSTRUCTION rip 0x1 info 0 0\n"
            b"[0] 1.000002: kvm_userspace_exit: reason KVM_EXIT_IO (2)\n"
            b"[1] 7.000001: kvm_entry: vcpu 1\n")
    assert [item["thread"] for item in scope.report(text)["open_exits"]] == [None]
    assert "/proc/THREAD/stack" in only(scope, text, "hung_exit")["next_step"]


def test_a_hung_exit_is_measured_up_to_a_gap_that_never_closes(scope):
    text = (b"vmm-9 [0] 1.000000: kvm_entry: vcpu 0\n"
            b"vmm-9 [0] 1.000001: kvm_exit: reason IO_INSTRUCTION rip 0x1 info 0 0\n"
            b"vmm-9 [0] 1.000002: kvm_userspace_exit: reason KVM_EXIT_IO (2)\n"
            b"vmm-8 [1] 7.000001: kvm_entry: vcpu 1\n"
            b"CPU:1 [LOST 5 EVENTS]\n"
            b"vmm-7 [2] 9.000000: kvm_entry: vcpu 2\n")
    assert only(scope, text, "hung_exit")["evidence"]["age_ns"] == 6000 * MS


def test_an_exit_that_was_open_when_the_trace_stopped_has_not_hung(scope):
    assert scope.report(hung_for(20 * MS))["findings"] == []


def test_kvm_run_failing_is_a_death(scope):
    trace = Trace().exit(VIOLATION).event("kvm_page_fault", fault_address=0x7000).to_vmm(0, errno=-14)
    finding = only(scope, trace, "fatal_exit")
    assert finding["severity"] == "critical" and "EFAULT on address 0x7000" in finding["message"]


@pytest.mark.parametrize("wait, expected", [(20 * MS, []), (5000 * MS, ["fatal_exit"])])
def test_a_vmm_that_repaired_one_failure_can_still_die_of_the_next(scope, wait, expected):
    trace = Trace().exit(VIOLATION).to_vmm(0, errno=-14).wait(US).entry().exit(VIOLATION).to_vmm(0, errno=-14)
    assert kinds(scope.report(trace.on(thread=11).wait(wait).pair(CPUID))["findings"]) == expected


def test_a_failure_whose_repair_may_be_in_a_gap_is_no_death(scope):
    trace = Trace().exit(VIOLATION).to_vmm(0, errno=-14).wait(US).entry().exit(VIOLATION).to_vmm(0, errno=-14)
    assert scope.report(trace.lose(5).on(thread=11).wait(5000 * MS).pair(CPUID))["findings"] == []


def test_a_failed_entry_gets_its_own_architectures_advice(scope):
    x86 = Trace().exit(CPUID).to_vmm(9)
    assert "dump_invalid_vmcs" in only(scope, x86, "fatal_exit")["next_step"]
    arm64 = Trace(layouts=ARM64).event("kvm_exit", ret=2, esr_ec=0x24).to_vmm(9)
    assert "dump_invalid_vmcs" not in only(scope, arm64, "fatal_exit")["next_step"]


@pytest.mark.parametrize("errno", [-4, -11])
def test_kvm_run_being_interrupted_is_none(scope, errno):
    assert scope.report(Trace().exit(VIOLATION).to_vmm(0, errno=errno))["findings"] == []


def test_a_dead_vm_that_its_vmm_keeps_is_not_slow_too(scope):
    trace = Trace(recorded=["sched_wakeup"]).pair(CPUID).exit(TRIPLE_FAULT).to_vmm(8).switch(10, 0, state=2)
    trace.wait(3000 * MS).switch(0, 11)
    assert kinds(scope.report(trace)["findings"]) == ["fatal_exit"]
    verdict = scope.why(trace)["vms"][0]["verdict"]
    assert (verdict["standing"], verdict["slow"]) == ("dead", False)


def test_a_refused_msr_is_named(scope):
    trace = Trace().entry().exit(MSR_WRITE).event("kvm_msr", write=1, ecx=0x400000B0, exception=1)
    finding = only(scope, trace.event("kvm_inj_exception", exception=13), "refused_msr")
    assert "0x400000b0 (HV_X64_MSR_STIMER0_CONFIG)" in finding["message"]


def faulting(*exceptions):
    trace = Trace()
    for exception in exceptions:
        trace.exit(EXCEPTION, rip=0x8000, intr_info=0x8000030E)
        trace.event("kvm_inj_exception", exception=exception).wait(US).entry()
    return trace


def test_a_death_names_the_exceptions_before_it(scope):
    assert "at 0x8000. KVM had injected #PF, then #DF" in only(scope, faulting(14, 8), "double_fault")["message"]
    assert "#GP, then #PF" in only(scope, faulting(13, 14).exit(TRIPLE_FAULT), "fatal_exit")["message"]
    assert scope.report(faulting(14, 14))["findings"] == []


EXIT, INJECTION = "kvm_exit: reason MSR_READ rip 0x44 info 0 0", "kvm_inj_exception: #GP (0x0)"
ENTRY, DEATH = "kvm_entry: vcpu 0", "kvm_exit: reason TRIPLE_FAULT rip 0x44 info 0 0"


def excerpt(*lines, columns="vmm-9 [002] 1.{:06}: "):
    """The lines that are events get these columns."""
    return "".join((columns.format(time) if text.startswith("kvm_") else "") + text + "\n"
                   for time, text in enumerate(lines)).encode()


@pytest.mark.parametrize("columns", ["vmm-9 [002] 1.{:06}: ", ""])
@pytest.mark.parametrize("lines", [
    (EXIT, "Something odd follows.", INJECTION, ENTRY), (EXIT, "...", INJECTION), (INJECTION, ENTRY), (INJECTION,),
    (ENTRY, INJECTION), (EXIT, INJECTION, "And then:", ENTRY), (EXIT, "CPU:2 [LOST 3 EVENTS]", INJECTION, ENTRY)])
def test_an_exception_needs_no_exit_to_be_named_at_a_death(scope, columns, lines):
    content = excerpt(*lines, DEATH, columns=columns)
    assert only(scope, content, "fatal_exit")["evidence"]["exceptions"] == "#GP"
    assert scope.report(content)["total"]["count"] == 1 + lines.count(EXIT)


def test_an_exception_after_an_omission_is_not_blamed_on_the_exit_before_it(scope):
    content = excerpt(EXIT, "...", INJECTION, "kvm_inj_exception: #DF (0x0)", ENTRY)
    evidence = only(scope, content, "double_fault")["evidence"]
    assert (evidence["exceptions"], evidence["rip"], evidence["vcpu"]) == ("#GP #DF", None, 0)
    assert scope.counts(content, "reason,detail") == {("MSR_READ", None): 1}


def test_a_recording_may_begin_with_an_exception(scope):
    trace = Trace().event("kvm_inj_exception", exception=13).wait(US).entry().exit(TRIPLE_FAULT)
    assert only(scope, trace, "fatal_exit")["evidence"]["exceptions"] == "#GP"


FAILED_ENTRY = "vcpu 1 reason INVALID_STATE FAILED_VMENTRY rip 0x2000 info1 0x0 info2 0x0 intr_info 0x0 error_code 0x0"
NESTED = "kvm_nested_vmexit: " + FAILED_ENTRY


@pytest.mark.parametrize("columns", ["vmm-9 [002] 1.{:06}: ", ""])
@pytest.mark.parametrize("body", [
    FAILED_ENTRY, "vcpu 1 reason INVALID_STATE FAILED_VMENTRY rip 0x2000", "rip: 0x2000 reason: INVALID_STATE ...",
    "rip: 0x0000000000002000 reason: INVALID_STATE FAILED_VMENTRY ext_inf1: 0x0 ext_inf2: 0x0 ext_int: 0x0",
    "rip 2000 reason UNKNOWN (2147483681) info1 0 info2 0 int_info 0 int_info_err 0",
    "rip=0x2000 exit_code=2147483681 exit_info1=0x0 exit_info2=0x0 exit_int_info=0x0 exit_int_info_err=0x0 isa=1"])
def test_a_nested_guests_failed_entry_needs_no_kvm_exit(scope, columns, body):
    content = excerpt("kvm_nested_vmexit: " + body, columns=columns)
    report = scope.report(content, "--by", "reason,rip,level", "--strict")
    assert (column(report), above_note(report)) == ({("INVALID_STATE", "0x2000", "L2"): 1}, [])
    assert kinds(report["findings"]) == ["nested_failed_entry"]
    assert all("INVALID_STATE" in scope.text(command, content) for command in ("report", "why"))
    assert [event["name"] for event in scope.lines("events", content, "--last", "1")[0]["events"]] == [
        "kvm_nested_vmexit"]


@pytest.mark.parametrize("lines, expected", [
    (("kvm_exit: " + FAILED_ENTRY, NESTED, ENTRY), {("INVALID_STATE", "L2"): (1, 1)}),
    (("kvm_exit: " + FAILED_ENTRY, "Here it is again:", NESTED, ENTRY), {("INVALID_STATE", "L2"): (1, 0)}),
    (("kvm_exit: " + FAILED_ENTRY, "kvm_nested_vmexit: ...", ENTRY), {("INVALID_STATE", "L2"): (1, 1)}),
    ((NESTED, ENTRY, NESTED, NESTED, ENTRY), {("INVALID_STATE", "L2"): (3, 0)}),
    ((EXIT, ENTRY, NESTED, ENTRY), {("MSR_READ", "L1"): (1, 1), ("INVALID_STATE", "L2"): (1, 0)}),
    ((EXIT, NESTED, ENTRY), {("MSR_READ", "L1"): (1, 0), ("INVALID_STATE", "L2"): (1, 0)})])
def test_a_nested_exit_counts_once_and_is_timed_only_from_kvm_exit(scope, lines, expected):
    report = scope.report(excerpt(*lines), "--by", "reason,level", "--strict")
    assert {key: (row["count"], row["timed"]) for key, row in rows(report).items()} == expected


def test_a_recording_of_only_nested_exits_shows_no_loop(scope):
    trace = Trace()
    for _ in range(3000):
        trace.exit(CPUID, name="kvm_nested_vmexit").wait(MS)
    report = scope.report(trace)
    assert (column(report), report["findings"], kinds(report["warnings"])) == ({"CPUID": 3000}, [], ["no_exits"])


def test_samples_of_nested_exits_add_nothing_to_those_of_kvm_exit(scope):
    content = (f"vmm 9 [002] 1.000001: 50 kvm:{EXIT}\nvmm 9 [002] 1.000900: 50 kvm:{NESTED}\n").encode()
    assert scope.counts(content, "reason") == {"MSR_READ": 1}


def test_an_arm64_access_without_a_syndrome_is_an_emulation_failure(scope):
    trace = Trace(layouts={**ARM64, "kvm:kvm_guest_fault": "long vcpu_pc, long hsr, long hxfar, u64 ipa"})
    trace.event("kvm_exit", ret=2, esr_ec=0x24, vcpu_pc=0x4000)
    trace.event("kvm_guest_fault", hsr=0x92000045, hxfar=0xFFFF0120, ipa=0x9000000)
    evidence = only(scope, trace.event("kvm_userspace_exit", reason=28), "emulation_failure")["evidence"]
    assert (evidence["rip"], evidence["address"]) == ("0x4000", "0x9000120")


ABORT = "kvm_exit: TRAP: HSR_EC: 0x0024 (DABT_LOW), PC: 0x0000000000004000"
FAULT = "kvm_guest_fault: ipa 0x9000000, hsr 0x92000045, hxfar 0xffff0120, pc 0x4000"
NO_SYNDROME = "kvm_mmio_nisv: ipa 0x9000120, esr 0x92000045, far 0xffff0120, pc 0x4000"
LEFT_TO_VMM = "kvm_userspace_exit: reason KVM_EXIT_ARM_NISV (28)"


@pytest.mark.parametrize("columns", ["vmm-9 [002] 1.{:06}: ", "", " * "])
@pytest.mark.parametrize("lines", [
    (FAULT,), (FAULT.replace(",", ""),), (ABORT, FAULT), (FAULT, NO_SYNDROME), (ABORT, "Then:", FAULT, "Then:")])
@pytest.mark.parametrize("end, outcome", [(LEFT_TO_VMM, "left_to_vmm"),
                                          ("kvm_userspace_exit: reason error (38)", "vmm_error")])
def test_an_access_without_a_syndrome_in_any_excerpt(scope, columns, lines, end, outcome):
    report = scope.report(excerpt(*lines, end, columns=columns), "--strict")
    assert (report["trace"]["arch"], column(report)) == ("arm64", {"DABT_LOW": 1})
    evidence = report["findings"][-1]["evidence"]
    assert [evidence[name] for name in ("cause", "count", "rip", "address", "outcome")] == [
        "no_syndrome", 1, "0x4000", "0x9000120", outcome]


@pytest.mark.parametrize("first", [ABORT, NO_SYNDROME])
def test_an_access_without_a_syndrome_needs_no_address(scope, first):
    evidence = only(scope, excerpt(first, LEFT_TO_VMM), "emulation_failure")["evidence"]
    assert (evidence["rip"], evidence["address"], evidence["outcome"]) == ("0x4000", None, "left_to_vmm")


def test_a_fault_with_a_syndrome_is_not_blamed_across_an_omission(scope):
    assert scope.report(excerpt(FAULT.replace("0x92", "0x93"), "...", LEFT_TO_VMM))["findings"] == []


def test_a_recording_of_faults_without_exits(scope):
    trace = Trace(layouts={**ARM64, "kvm:kvm_guest_fault": "long vcpu_pc, long hsr, long hxfar, u64 ipa"})
    trace.event("kvm_exit", ret=0).wait(US).event("kvm_entry").event("kvm_exit", ret=2, esr_ec=0x24, vcpu_pc=0x4000)
    for hsr in 0x93000045, 0x93000045, 0x82000006:
        trace.event("kvm_guest_fault", vcpu_pc=0x4000, hsr=hsr, ipa=0x9000000).wait(US)
    report = scope.report(trace.event("kvm_entry"))
    assert (column(report), report["total"]["timed"]) == ({"IRQ": 1, "DABT_LOW": 2, "IABT_LOW": 1}, 1)


def test_a_failed_fetch_blames_the_page_walk(scope):
    trace = Trace(layouts={"kvmmmu:kvm_mmu_walker_error": "u32 pferr"}).exit(MISCONFIG)
    trace.event("kvm_mmu_walker_error", pferr=9).emulate("ee").emulate("ee", failed=1)
    finding = only(scope, trace, "emulation_failure")
    assert "walk of the guest's page tables" in finding["message"] and finding["evidence"]["asm"] is None


def test_an_instruction_is_named_from_its_opcode_alone(scope):
    text = (b"vmm-9 [0] 1.000000: kvm_exit: reason EPT_MISCONFIG rip 0x5000 info 0 0\n"
            b"vmm-9 [0] 1.000001: kvm_emulate_insn: 0:5000:f3 0f 10 (prot64) failed\n")
    assert only(scope, text, "emulation_failure")["evidence"]["asm"] == "movss"


def test_a_loop_over_several_places(scope):
    trace = Trace()
    for index in range(5000):
        trace.pair(CPUID, 200 * US, rip=0x100 + index % 5)
    evidence = only(scope, trace, "stuck_loop")["evidence"]
    assert (evidence["places"], evidence["count"]) == (5, 5000)


def test_a_loop_of_a_guest_that_hides_its_rip(scope):
    trace = Trace(SVM)
    for _ in range(5000):
        trace.pair(0x400, 200 * US, rip=0, info1=0x100000007, info2=0x44000)
    evidence = only(scope, trace, "stuck_loop")["evidence"]
    assert (evidence["rip"], evidence["detail"], evidence["fault"]) == (None, "0x44000", "write, page protected")


def test_an_interrupt_storm_names_its_vector(scope):
    trace = Trace()
    for _ in range(9000):
        trace.exit(MSR_WRITE).event("kvm_msr", write=1, ecx=0x80B).event("kvm_inj_virq", vector=0x31)
        trace.wait(90 * US).entry().wait(10 * US)
    assert only(scope, trace, "stuck_loop")["evidence"]["vector"] == "guest:0x31"


def test_no_display_limit_reaches_json_or_metrics(scope):
    trace = Trace()
    for thread in range(100, 160):
        trace.on(thread=thread).pair(IO).exit(TRIPLE_FAULT)
    assert kinds(scope.report(trace)["findings"]) == ["fatal_exit"] * 60
    metrics = scope.text("report", trace, "--format", "prometheus").splitlines()
    assert sum(float(line.split()[-1]) for line in metrics
               if line.startswith("kvmscope_findings_total{") and "fatal_exit" in line) == 60
