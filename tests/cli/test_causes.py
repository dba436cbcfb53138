"""The keys that say what an exit was about. Bit positions are those of the Intel and AMD manuals."""
import pytest

from builder import SVM, US, VMX, Trace
from driver import column, kinds, rows

VALID = 1 << 31


@pytest.mark.parametrize("isa, code, info, key, value, name", [
    (VMX, 30, {"info1": 0x3F8 << 16}, "port", "0x3f8:W", "COM1 data"),
    (VMX, 30, {"info1": 0x608 << 16 | 8 | 3}, "port", "0x608:R", "ACPI PM timer"),
    (VMX, 30, {"info1": 0x1234 << 16 | 0x38}, "port", "0x1234:R", None),
    (VMX, 28, {"info1": 0x304}, "cr", "CR4:W", None),
    (VMX, 28, {"info1": 0x13}, "cr", "CR3:R", None),
    (VMX, 28, {"info1": 0x20}, "cr", "CR0:W", None),
    (VMX, 28, {"info1": 0x10030}, "cr", "CR0:W", None),
    (VMX, 0, {"intr_info": VALID | 0x306}, "exception", "#UD", "invalid opcode"),
    (VMX, 1, {"intr_info": VALID | 0xEC}, "irq", "host:0xec", "local timer"),
    (VMX, 44, {"info1": 0x1300}, "apic", "APIC_ICR:W", None),
    (VMX, 44, {"info1": 0x0390}, "apic", "APIC_TMCCT:R", None),
    (VMX, 45, {"info1": 0x31}, "apic", "APIC_EOI:W", None),
    (VMX, 56, {"info1": 0x380}, "apic", "APIC_TMICT:W", None),
    (VMX, 85, {"info1": 0x6E0}, "msr", "0x6e0:W", "IA32_TSC_DEADLINE"),
    (SVM, 0x7B, {"info1": 0x3FD << 16 | 0x11}, "port", "0x3fd:R", "COM1 line status"),
    (SVM, 0x7B, {"info1": 0x3F8 << 16 | 0x10}, "port", "0x3f8:W", "COM1 data"),
    (SVM, 0x400, {"info1": 4, "info2": 0x1234567}, "page", "0x1234000", None),
    (SVM, 0x400, {"info1": 0xD, "info2": 0xFED000F0}, "mmio", "0xfed000f0:R", "HPET counter"),
    (SVM, 0x14, {}, "cr", "CR4:W", None),
    (SVM, 0x03, {}, "cr", "CR3:R", None),
    (SVM, 0x65, {}, "cr", "CR0:W", None),
    (SVM, 0x46, {"intr_info": VALID | 0x30E}, "exception", "#UD", "invalid opcode"),
    (SVM, 0x402, {"info1": 1 << 32 | 0x380}, "apic", "APIC_TMICT:W", None),
])
def test_info_fields_stand_in_for_detail_events(scope, isa, code, info, key, value, name):
    (row,) = scope.report(Trace(isa).pair(code, **info), "--by", f"{key},detail")["rows"]
    assert (row["key"][key], row["names"][key], row["key"]["detail"]) == (value, name, value)


@pytest.mark.parametrize("isa, code, info", [
    (VMX, 12, {"info1": 0x3F80000}), (VMX, 1, {"intr_info": 0xEC}), (VMX, 44, {"info1": 0xF300}),
    (VMX, 0x80000021, {"info1": 4}), (SVM, 0x60, {"intr_info": VALID | 0x20}), (SVM, 0x7C, {})])
def test_stale_info_fields_explain_nothing(scope, isa, code, info):
    report = scope.report(Trace(isa).pair(code, **info), "--by", "detail")
    assert report["rows"] == [] and kinds(report["warnings"]) == ["no_match"]


@pytest.mark.parametrize("code, event, fields, key, value, name", [
    (49, "kvm_fast_mmio", {"gpa": 0xFE003000}, "mmio", "0xfe003000:W", None),
    (49, "kvm_mmio", {"type": 1, "gpa": 0xFEE00300}, "mmio", "0xfee00300:R", "LAPIC APIC_ICR"),
    (32, "kvm_msr", {"write": 1, "ecx": 0x80B}, "msr", "0x80b:W", "X2APIC_EOI"),
    (32, "kvm_msr", {"write": 1, "ecx": 0x40000070}, "msr", "0x40000070:W", "HV_X64_MSR_EOI"),
    (31, "kvm_msr", {"ecx": 0x4B564D01}, "msr", "0x4b564d01:R", "MSR_KVM_SYSTEM_TIME_NEW"),
    (18, "kvm_hypercall", {"nr": 10}, "hypercall", "0xa", "KVM_HC_SEND_IPI"),
    (18, "kvm_hv_hypercall", {"code": 2}, "hypercall", "hyperv:0x2",
     "HvCallFlushVirtualAddressSpace"),
    (18, "kvm_xen_hypercall", {"nr": 29}, "hypercall", "xen:0x1d", "sched_op"),
    (28, "kvm_cr", {"rw": 1, "cr": 8}, "cr", "CR8:W", None),
    (44, "kvm_apic", {"rw": 1, "reg": 0xB0}, "apic", "APIC_EOI:W", None),
    (48, "kvm_page_fault", {"fault_address": 0xFFFF888000001234}, "page", "0xffff888000001000",
     None),
])
def test_detail_events(scope, code, event, fields, key, value, name):
    trace = Trace().exit(code).event(event, **fields).wait(US).entry()
    (row,) = scope.report(trace, "--by", f"{key},detail", "--where", f"{key}={value}")["rows"]
    assert (row["key"][key], row["names"][key], row["key"]["detail"]) == (value, name, value)


def test_an_exit_counts_once_under_its_first_access_and_is_timed_to_its_entry(scope):
    trace = Trace().exit(49).event("kvm_mmio", type=0, gpa=0x1000).to_vmm(6).wait(40 * US)
    trace.event("kvm_mmio", type=1, gpa=0x1000).event("kvm_mmio", type=2, gpa=0x2000)
    (row,) = scope.report(trace.wait(US).entry(), "--by", "mmio")["rows"]
    assert (row["key"], row["count"], row["time_ns"]["total"]) == ({"mmio": "0x1000:R"}, 1, 41 * US)


def test_injections_and_the_emulators_own_cpuid_are_no_cause(scope):
    trace = Trace().exit(17).event("kvm_cpuid", function=1).event("kvm_inj_exception", exception=13)
    trace.event("kvm_inj_virq", vector=0x30).wait(US).entry()
    assert scope.counts(trace, "detail,cpuid,exception,irq") == {
        (None, None, "#GP", "guest:0x30"): 1}


def test_a_signal_is_not_reported_under_the_stale_reason(scope):
    trace = Trace().exit(1).to_vmm(8, errno=-4).wait(US).entry()
    report = scope.report(trace, "--by", "vmm-reason")
    assert column(report) == {"KVM_EXIT_INTR": 1} and report["findings"] == []


@pytest.mark.parametrize("where, expected", [
    (["port=0x3f8"], 3), (["port=1016:w"], 2), (["port=0x3F8:PIN,0x80"], 2),
    (["port=COM1 data"], 3), (["port=0x3f8", "port=0x3f8:R"], 1), (["detail=0x80:W"], 1),
    (["reason=io_instruction", "rip=0x1000"], 4), (["msr=ia32_tsc_deadline"], 1),
    (["exception=UD"], 1), (["exception=6"], 1), (["irq=0xec"], 1), (["port=0x3f9"], 0)])
def test_where(scope, where, expected):
    trace = Trace()
    for qualification in (0x3F80000, 0x3F80000, 0x3F80008, 0x800000):
        trace.pair(30, info1=qualification)
    trace.pair(85, info1=0x6E0).pair(0, intr_info=VALID | 6).pair(1, intr_info=VALID | 0xEC)
    report = scope.report(trace, *(f"--where={condition}" for condition in where))
    assert (report["total"]["count"], report["where"]) == (expected, where)


def test_nested_exits(scope):
    trace = Trace().exit(24).event("kvm_nested_vmexit_inject").wait(US).entry()  # made up for L1
    trace.exit(48).exit(48, name="kvm_nested_vmexit").wait(US).entry()
    trace.exit(10).exit(10, name="kvm_nested_vmexit")
    trace.event("kvm_nested_vmexit_inject", exit_code=10, isa=VMX).wait(US).entry()
    report = scope.report(trace, "--by", "reason,level,reflected")
    assert column(report, "reflected") == {
        ("VMRESUME", "L1", None): 0, ("EPT_VIOLATION", "L2", "no"): 0, ("CPUID", "L2", "yes"): 1}
    assert report["total"]["count"] == 3
    assert "CPUID (1 to L1)" in scope.text("report", trace)
    (last,) = scope.lines("events", trace, "--slowest", "1", "--where", "reflected=yes")
    assert (last["reason"], last["level"], last["reflected"]) == ("CPUID", "L2", True)


def test_the_level_is_unknown_without_nested_events(scope):
    row = rows(scope.report(Trace().pair(10), "--by", "reason,level"))["CPUID", None]
    assert row["reflected"] is None


@pytest.mark.parametrize("flags, mode, code, assembly", [
    (0, "real", "8b 07", "mov ax, [bx]"), (2, "vm86", "8b 07", "mov ax, [bx]"),
    (3, "vm86", "8b 07", "mov ax, [bx]"), (1, "prot16", "63 07", "arpl [bx], ax"),
    (5, "prot32", "8b 07", "mov eax, [edi]"), (9, "prot64", "48 8b 07", "mov rax, [rdi]"),
    (0, "real", "63 07", "arpl [bx], ax"), (9, "prot64", "06", None), (0xFF, "unknown", "90", None)])
def test_failures_are_disassembled_in_their_mode(scope, flags, mode, code, assembly):
    trace = Trace().exit(49).emulate(code, flags=flags).emulate(code, flags=flags, failed=1)
    emulation = scope.report(trace.event("kvm_inj_exception", exception=6))["emulation"]
    assert (emulation["attempts"], emulation["failures"]) == (1, 1)
    (failed,) = emulation["failed"]
    assert [failed[field] for field in ("mode", "bytes", "asm", "guessed", "outcome")] == [
        mode, code, assembly, False, "guest_ud"]


def test_failures_are_grouped_without_their_stale_bytes_and_need_no_exit(scope):
    trace = Trace(recorded=["kvm_exit"])
    for tail in ("90", "cc"):
        trace.emulate("0f 10 07" + tail, 2).emulate("0f 10 07" + tail, 2, failed=1).wait(US)
    trace.emulate("", rip=0x2000).emulate("", rip=0x2000, failed=1)
    emulation = scope.report(trace)["emulation"]
    assert emulation["attempts"] == 3
    assert [(item["asm"], item["guessed"], item["count"]) for item in emulation["failed"]] == [
        ("movups xmm0, [rdi]", True, 2), (None, False, 1)]


def test_a_failure_before_decoding_is_not_blamed_on_the_instruction_before(scope):
    trace = Trace().exit(49).emulate("8b 07").entry().exit(49).emulate("8b 07", rip=0x2000, failed=1)
    (failed,) = scope.report(trace)["emulation"]["failed"]
    assert (failed["rip"], failed["bytes"], failed["asm"]) == ("0x2000", "", None)
