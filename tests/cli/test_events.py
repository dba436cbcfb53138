import re
import subprocess

import pytest

from builder import MS, SVM, US, Layout, Trace

OLD_PAGE = "u64 gfn, u32 role, u32 root_count, bool unsync"


def texts(scope, trace):
    return [event["text"] for event in scope.lines("events", trace)]


@pytest.fixture(scope="module")
def kernel_formats(recording):
    """The declarations and print format of each event of a real Linux 6.12."""
    dump = subprocess.check_output(["trace-cmd", "dump", "--events",
                                    recording("svm-6.12-known.dat")], text=True)
    formats = {}
    for name, fields, print_format in re.findall(r"(?s)name: (\w+)\n(.*?)print fmt: (.*?)\n", dump):
        kinds = {"1": "u8", "2": "u16", "4": "u32", "8": "u64"}
        declared = re.findall(r"(\w+);\toffset:\d+;\tsize:([1248]);", fields.split("\n\n")[1])
        formats[name] = (", ".join(f"{kinds[size]} {field}" for field, size in declared),
                         print_format)
    return formats


@pytest.mark.parametrize("name, fields, expected", [
    ("kvm_entry", {"vcpu_id": 2, "rip": 0x10}, "vcpu 2, rip 0x10"),
    ("kvm_hypercall", {"nr": 5, "a1": 3}, "nr 0x5 a0 0x0 a1 0x3 a2 0x0 a3 0x0  (KVM_HC_KICK_CPU)"),
    ("kvm_hv_hypercall", {"code": 0x99, "fast": 1}, "code 0x99 fast"),
    ("kvm_pio", {"rw": 1, "port": 0x3F8, "size": 1, "count": 1, "val": 65},
     "pio_write at 0x3f8 size 1 count 1 val 0x41  (COM1 data)"),
    ("kvm_mmio", {"len": 4, "gpa": 0x1000}, "mmio unsatisfied-read len 4 gpa 0x1000"),
    ("kvm_cpuid", {"function": 7, "found": 1}, "cpuid entry found"),
    ("kvm_apic", {"rw": 1, "reg": 0xB0}, "apic_write APIC_EOI = 0x0"),
    ("kvm_msr", {"ecx": 0x6E0, "exception": 1}, "msr_read 6e0 = 0x0 (#GP)  (IA32_TSC_DEADLINE)"),
    ("kvm_cr", {"rw": 1, "cr": 4, "val": 0x20}, "cr_write 4 = 0x20"),
    ("kvm_inj_virq", {"vector": 0xEC, "reinjected": 1}, "IRQ 0xec [reinjected]"),
    ("kvm_inj_exception", {"exception": 14, "has_error": 1, "error_code": 2}, "#PF error_code 0x2"),
    ("kvm_page_fault", {"fault_address": 0x5000}, "address 0x0000000000005000"),
    ("kvm_pic_set_irq", {"pin": 4, "elcr": 16, "imr": 16}, "chip 0 pin 4 (level|masked)"),
    ("kvm_apic_ipi", {"icr_low": 0x4CFD, "dest_id": 2}, "dst 2 vec 253 (NMI|logical|assert|"),
    ("kvm_apic_accept_irq", {"dm": 0x600, "vec": 9}, "vec 9 (SIPI|edge)"),
    ("kvm_eoi", {"vector": -1}, "vector -1"),
    ("kvm_pv_eoi", {"vector": 236}, "vector 236"),
    ("kvm_nested_vmenter", {"isa": 1, "vmcb": 0x10, "tdp_enabled": 1}, "nested_ept=y nested_eptp"),
    ("kvm_nested_intercepts", {"cr_read": 0x10, "intercept2": 1}, "cr_read: 0010"),
    ("kvm_nested_vmexit", {"isa": 1, "exit_reason": 0x80000021}, "INVALID_STATE FAILED_VMENTRY"),
    ("kvm_nested_vmexit_inject", {"isa": 2, "exit_code": -1}, "reason invalid_guest_state"),
    ("kvm_nested_intr_vmexit", {"rip": 1}, "rip: 0x0000000000000001"),
    ("kvm_invlpga", {"asid": 3}, "asid: 3"),
    ("kvm_skinit", {"slb": 0x20}, "slb: 0x00000020"),
    ("vcpu_match_mmio", {"gva": 16, "gpa": 32, "write": 1}, "gva 0x10 gpa 0x20 Write GVA"),
    ("kvm_write_tsc_offset", {"next_tsc_offset": 7}, "prev=0 next=7"),
    ("kvm_update_master_clock", {"host_clock": 1}, "masterclock 0 hostclock tsc"),
    ("kvm_track_tsc", {"online_vcpus": 2}, "nr_online 2 hostclock none"),
    ("kvm_userspace_exit", {"reason": 2, "errno": -4}, "reason signal"),
    ("kvm_mmu_get_page", {"gfn": 5, "role": 0x1784, "created": 1},
     "gfn 0x5 level 4 8-byte q0 direct wux nxe root 0 sync new"),
    ("kvm_mmu_sync_page", {"role": 0x351, "unsync": 1}, "level 1 4-byte q2 w-x !nxe root 0 unsync"),
    ("kvm_mmu_unsync_page", {"role": 2}, "level 2"),
    ("kvm_mmu_prepare_zap_page", {"role": 0x801}, "--- invalid"),
    ("fast_page_fault", {"error_code": 3, "ret": 1}, "error_code P|W"),
])
def test_events_of_a_real_kernel_read_properly(scope, kernel_formats, name, fields, expected):
    declarations, print_format = kernel_formats[name]
    trace = Trace()
    trace.layouts[name] = Layout(f"kvm:{name}", 999, declarations, 8)
    trace.print_formats[name] = print_format
    assert expected in texts(scope, trace.event(name, **fields))[0]


@pytest.mark.parametrize("declarations, members, role, expected", [
    (OLD_PAGE, "role.glevels, role.level", 0x4F0124, "level 2 q1 direct wux nxe"),
    (OLD_PAGE, "role.cr4_pae", 0x5E012, "level 2 8-byte q0 direct wux nxe"),
    ("long mmu_valid_gen, " + OLD_PAGE, "role.cr4_pae", 0x1792, "level 2 8-byte q0 direct wux nxe"),
    (OLD_PAGE, "role.gpte_is_8_bytes, role.ad_disabled", 0x1782, "4-byte q0 direct wux nxe")])
def test_the_page_role_of_older_kernels(scope, declarations, members, role, expected):
    trace = Trace(layouts={"kvmmmu:kvm_mmu_zap_page": declarations})
    trace.print_formats["kvm_mmu_zap_page"] = f'"%s", ({{ {members}; }})'
    assert expected in texts(scope, trace.event("kvm_mmu_zap_page", role=role))[0]


def test_a_format_that_calls_is_writable_pte(scope):
    trace = Trace(layouts={"kvmmmu:fast_page_fault": "u64 old_spte, u64 new_spte, bool retry"})
    trace.print_formats["fast_page_fault"] = (
        '"spurious %d fixed %d", (REC->retry && is_writable_pte(REC->old_spte)), '
        '(REC->retry && is_writable_pte(REC->new_spte))')
    trace.event("fast_page_fault", old_spte=5, new_spte=7, retry=1)
    assert texts(scope, trace) == ["spurious 0 fixed 1"]


@pytest.mark.parametrize("print_format", [
    '"%d", REC->a / 0', '"%d", 1 % REC->a', '"%s", REC->b', '"%s", __print_hex(REC->a, REC->b)',
    '"%pI6", REC->b', '"%999999999d", REC->a', '"%d", REC->a[99999999]', '"%d %d", REC->a',
    '"%s", __print_symbolic(REC->a, {SOME_ENUM, "x"})', '"%d", ' + "(" * 9000, '"unended'])
def test_a_format_that_cannot_be_trusted_falls_back_to_the_fields(scope, print_format):
    trace = Trace(layouts={"kvm:kvm_other": "int a, u64 b"})
    trace.print_formats["kvm_other"] = print_format
    (event,) = scope.lines("events", trace.event("kvm_other", a=-2, b=2**64 - 1))
    assert event["text"] == "a=-2 b=0xffffffffffffffff"
    assert event["fields"] == {"a": -2, "b": "0xffffffffffffffff"}


def test_an_emulated_instruction_is_disassembled(scope):
    trace = Trace().emulate("0f 10 07", 2, failed=1).emulate("", flags=0)
    assert texts(scope, trace) == [
        "FAILED movups xmm0, [rdi] (guessed) [0f 10 07] prot64 csbase 0x0 rip 0x1000",
        "(not decodable) [] real csbase 0x0 rip 0x1000"]


def story():
    trace = Trace(SVM).on(comms={10: b"vcpu", 99: b"other"}).pair(0x72, 5 * US)
    trace.exit(0x7B, info1=0x3F80010).event("kvm_pio", rw=1, port=0x3F8).switch(10, 99, state=1)
    trace.wait(MS).on(thread=99).event("sched_wakeup", pid=10).event("sched_wakeup", pid=77)
    return trace.switch(99, 10).on(thread=10).wait(US).entry().wait(US).pair(0x7C).exit(0x7F)


def test_slowest_exits_hold_their_events(scope):
    slowest, second = scope.lines("events", story(), "--slowest", "2")
    assert [slowest[field] for field in ("type", "reason", "code", "duration_ns", "vm", "rip")] == [
        "exit", "io", 0x7B, MS + US, "vcpu:10", "0x1000"]
    assert [event["name"] for event in slowest["events"]] == [
        "kvm_exit", "kvm_pio", "sched_switch", "sched_wakeup", "sched_switch", "kvm_entry"]
    assert second["reason"] == "msr"


def test_last_exits_include_the_one_that_never_ended(scope):
    exits = scope.lines("events", story(), "--last", "2")
    assert [(item["reason"], item["duration_ns"]) for item in exits] == [
        ("msr", 10 * US), ("shutdown", None)]
    assert "shutdown: not timed" in scope.text("events", story(), "--last", "1")


@pytest.mark.parametrize("flags, names", [
    (["--where", "reason=msr"], ["kvm_exit", "kvm_entry"]),
    (["--where", "event=kvm_p*,sched:*up"], ["kvm_pio", "sched_wakeup", "sched_wakeup"]),
    (["--where", "thread=77"], ["sched_wakeup"]),
    (["--time", "0,0.000006"], ["kvm_exit", "kvm_entry"])])
def test_the_stream_can_be_narrowed(scope, flags, names):
    assert [event["name"] for event in scope.lines("events", story(), *flags)] == names
