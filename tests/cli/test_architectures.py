"""arm64 on real recordings; the others on events that follow Linux 6.12's formats."""
import pytest

from builder import PVM, SVM, US, Trace
from driver import ROOT, column, rows
from stories import ARM64

PERFS_COUNTS = {"IRQ": 2941, "WFx": 920, "DABT_LOW": 816, "SYS64": 487, "HVC64": 37, "IABT_LOW": 11}
BOOT = "arm64-6.1-linux-boot.dat"
S390 = "int id, long pswmask, long pswaddr"
LOONGARCH = "u32 vcpu_id, long pc"


@pytest.mark.parametrize("name", [BOOT, "arm64-6.1-linux-boot.perf.data"])
def test_arm64_has_perfs_counts(scope, recording, name):
    report = scope.report(recording(name), "--strict")
    assert (report["trace"]["arch"], column(report), report["findings"]) == ("arm64", PERFS_COUNTS, [])


def test_arm64_times_run_from_exit_to_entry(scope, recording):
    reasons = rows(scope.report(recording(BOOT)))
    assert reasons["IRQ"]["time_ns"]["mean"] == pytest.approx(105_700, abs=50)
    assert reasons["WFx"]["time_ns"]["mean"] == pytest.approx(5_674_000, abs=500)
    assert reasons["WFx"]["split_ns"]["halted"] > reasons["WFx"]["time_ns"]["total"] / 2
    assert reasons["DABT_LOW"]["split_ns"]["user"] > 0 and reasons["SYS64"]["split_ns"]["user"] == 0


def test_arm64_causes(scope, recording):
    path = recording(BOOT)
    assert sum(scope.counts(path, "sysreg").values()) == PERFS_COUNTS["SYS64"]
    assert scope.counts(path, "sysreg", "--where", "sysreg=ICC_SGI1R_EL1").keys() == {"ICC_SGI1R_EL1:W"}
    calls = scope.report(path, "--by", "hypercall")
    assert calls["total"]["count"] == PERFS_COUNTS["HVC64"]
    assert "PSCI" in rows(calls)["0x84000000"]["names"]["hypercall"]
    assert sum(scope.counts(path, "page").values()) == PERFS_COUNTS["DABT_LOW"] + PERFS_COUNTS["IABT_LOW"]
    assert scope.counts(path, "reason,page", "--where", "mmio=0x9000000:W").keys() == {("DABT_LOW", "0x9000000")}
    assert scope.counts(path, "vcpu,kvm-id", "--where", "reason=HVC64") == {(0, None): 30, (1, None): 7}
    assert "holds the events of arm64" in scope.error("report", path, "--arch", "riscv")


def arm64(is_wfe):
    return Trace(layouts=ARM64).event("kvm_exit", ret=2, esr_ec=1).event(
        "kvm_wfx_arm64", is_wfe=is_wfe).wait(40 * US).event("kvm_entry")


def riscv(long_size=8, **fields):
    layouts = {"kvm:kvm_exit": "long sepc, long scause, long stval, long htval, long htinst",
               "kvm:kvm_entry": "long pc"}
    return Trace(layouts=layouts, long_size=long_size).event("kvm_exit", **fields).wait(40 * US).event("kvm_entry")


def s390(code):
    trace = Trace(order="big", layouts={"kvm:kvm_s390_sie_exit": S390 + ", u8 icptcode",
                                        "kvm:kvm_s390_sie_enter": S390 + ", int cpuflags"})
    return trace.event("kvm_s390_sie_exit", id=3, icptcode=code).wait(40 * US).event("kvm_s390_sie_enter", id=3)


def ppc64(trap, ceded=0, next_vcpu=3):
    trace = Trace(order="big", layouts={
        "kvm_hv:kvm_guest_exit": "int vcpu_id, int trap, long pc, long msr, u8 ceded",
        "kvm_hv:kvm_guest_enter": "int vcpu_id, long pc, long pending_exceptions, u8 ceded"})
    trace.event("kvm_guest_exit", vcpu_id=3, trap=trap, ceded=ceded)
    return trace.wait(40 * US).event("kvm_guest_enter", vcpu_id=next_vcpu)


def loongarch(entry, idle=False):
    trace = Trace(layouts={"kvm:kvm_exit": LOONGARCH + ", u32 reason", f"kvm:{entry}": LOONGARCH,
                           "kvm:kvm_exit_idle": LOONGARCH + ", u32 reason"})
    trace.event("kvm_exit", vcpu_id=3, reason=22 if idle else 2)
    if idle:
        trace.event("kvm_exit_idle", vcpu_id=3, reason=64)
    return trace.wait(40 * US).event(entry, vcpu_id=3)


def sev_es(code, info1):
    trace = Trace(SVM, {"kvm:kvm_vmgexit_enter": "u32 vcpu_id, u64 exit_reason, u64 info1, u64 info2"})
    return trace.exit(0x403, rip=0).event("kvm_vmgexit_enter", exit_reason=code, info1=info1).wait(40 * US).entry()


@pytest.mark.parametrize("trace, arch, key, is_idle", [
    (arm64(is_wfe=0), "arm64", ("WFx", None, None), True),
    (arm64(is_wfe=1), "arm64", ("WFx", None, None), False),
    (riscv(scause=2**63 + 5), "riscv", ("IRQ_S_TIMER", None, None), False),
    (riscv(4, scause=2**31 + 5), "riscv", ("IRQ_S_TIMER", None, None), False),
    (riscv(scause=23, htval=0x10001000 >> 2), "riscv", ("STORE_GUEST_PAGE_FAULT", None, "0x10001000"), False),
    (riscv(scause=22, stval=0x10500073), "riscv", ("VIRTUAL_INST_FAULT", None, None), True),
    (s390(0x1C), "s390", ("Wait state", 3, None), True),
    (s390(0x04), "s390", ("Instruction", 3, None), False),
    (ppc64(0xC00), "ppc64", ("SYSCALL", 3, None), False),
    (ppc64(0, ceded=1), "ppc64", ("RETURN_TO_HOST", 3, None), True),
    (loongarch("kvm_enter"), "loongarch", ("Mem Store", 3, None), False),
    (loongarch("kvm_reenter", idle=True), "loongarch", ("IDLE", 3, None), True),
    (Trace(PVM).pair(0x20000, 40 * US), "x86_64", ("HYPERCALL", 0, None), False),
    (Trace(PVM).pair(13, 40 * US), "x86_64", ("GP excp", 0, "#GP"), False),
    (sev_es(0x7B, 0x3F80211), "x86_64", ("io", 0, "0x3f8:R"), False),
    (sev_es(0x80000002, 0xFE000000), "x86_64", ("vmgexit_mmio_write", 0, "0xfe000000:W"), False),
    (Trace(long_size=4).pair(12, 40 * US), "i386", ("HLT", 0, None), True)])
def test_constructed_events(scope, trace, arch, key, is_idle):
    report = scope.report(trace, "--by", "reason,vcpu,detail")
    assert (report["trace"]["arch"], column(report, "timed")) == (arch, {key: 1})
    assert report["vcpu_time_ns"]["halted" if is_idle else "exits"] == 40 * US


def test_a_power8_thread_that_goes_on_to_another_vcpu_is_not_timed(scope):
    assert column(scope.report(ppc64(0xC00, next_vcpu=4)), "timed") == {"SYSCALL": 0}


@pytest.mark.parametrize("trace", [
    b"vmm-9 [1] 1.000000: kvm_exit: exit=SYSCALL | pc=0x4100 | msr=0x9033 | dar=0x0 | srr1=0x9033 | last_inst=0x0\n",
    b"kvm_exit: exit=DTLB_MISS | pc=0x4100 | msr=0x9033 | dar=0x0 | last_inst=0x0\n",
    b"vmm 9 [1] 1.000000: kvm_pr:kvm_exit: exit_nr=3072 pc=0x4100 msr=0x9033 dar=0x0\n",
    Trace(order="big", layouts={"kvm_pr:kvm_exit": "u32 exit_nr, long pc, long msr"}).event("kvm_exit")])
def test_ppc_without_hv_is_refused_by_name(scope, trace):
    assert "KVM PR or Book E on ppc" in scope.error("report", trace)


@pytest.mark.parametrize("paragraph, arch, key", [
    (1, "arm64", ("SYS64", None, "SCTLR_EL1:W")), (2, "riscv", ("IRQ_S_TIMER", None, None)),
    (3, "s390", ("Instruction", 1, "0x500")), (4, "ppc64", ("SYSCALL", 8, "0x58")),
    (5, "loongarch", ("IDLE", 2, None)), (6, "x86_64", ("ERETU", 0, None)), (7, "x86_64", ("io", 0, "0x3f8:W"))])
def test_text(scope, paragraph, arch, key):
    text = (ROOT / "tests" / "text" / "other-architectures.txt").read_bytes().split(b"\n\n")[paragraph]
    report = scope.report(text, "--by", "reason,kvm-id,detail", "--strict")
    assert (report["trace"]["arch"], column(report)) == (arch, {key: 1})
    assert report["total"]["time_ns"]["total"] == 40 * US
