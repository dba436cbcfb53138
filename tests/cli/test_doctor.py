"""doctor on constructed /proc, /sys and /dev trees."""
import os
import shutil

import pytest

TRACEFS = "sys/kernel/tracing"
EVENTS = ("kvm/kvm_exit kvm/kvm_entry kvm/kvm_userspace_exit kvm/kvm_vcpu_wakeup kvm/kvm_mmio kvm/kvm_pio "
          "kvm/kvm_msr kvm/kvm_cpuid kvm/kvm_page_fault kvm/kvm_emulate_insn kvm/kvm_fpu sched/sched_switch "
          "sched/sched_wakeup task/task_newtask").split()
INTEL = "sys/module/kvm_intel/parameters"
HEALTHY = {
    "proc/self/mounts": "tracefs /sys/kernel/tracing tracefs rw 0 0\n",
    "proc/self/status": "CapEff:\t000001ffffffffff\n", "sys/kernel/btf/vmlinux": "",
    "proc/cpuinfo": "vendor_id\t: GenuineIntel\nflags\t\t: fpu vmx intel_pt\n",
    f"{TRACEFS}/trace_clock": "[local] global mono\n", f"{TRACEFS}/instances/other/trace": "",
    f"{INTEL}/ept": "Y\n", f"{INTEL}/enable_apicv": "N\n", f"{INTEL}/nested": "Y\n",
    "sys/module/kvm/parameters/halt_poll_ns": "200000\n",
    "sys/bus/event_source/devices/intel_pt/type": "8\n",
    "dev/cpu/0/msr": bytes(0x485) + (1 << 14).to_bytes(8, "little"),
    **{f"{TRACEFS}/events/{event}/id": "1\n" for event in EVENTS},
}


def examine(scope, changes, *arguments, status=0):
    """Bytes and text are files, None removes, and a list of one is a link."""
    root = scope.folder / "root"
    for name, content in [*HEALTHY.items(), *changes.items()]:
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            (shutil.rmtree if path.is_dir() else os.remove)(path)
        elif isinstance(content, list):
            path.symlink_to(content[0])
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    (result,) = scope.lines("doctor", "--sysroot", root, *arguments, status=status)
    return result, {check["name"]: check for check in result["checks"]}


def test_a_healthy_intel_host(scope):
    result, checks = examine(scope, {}, "--strict")
    assert result["can_record"] and {check["status"] for check in checks.values()} == {"ok"}
    assert checks["kvm"]["facts"]["vendor"] == "Intel"
    assert [checks[name]["facts"]["enabled"] for name in ("paging", "apic", "nesting")] == [True, False, True]
    assert checks["halt_polling"]["facts"]["limit_ns"] == 200000


@pytest.mark.parametrize("changes, name, status, words", [
    ({"proc/self/mounts": ""}, "tracefs", "problem", "mount -t tracefs"),
    ({"proc/self/mounts": "none /sys/kernel/debug debugfs rw 0 0\n"}, "tracefs", "warning", "under debugfs"),
    ({"proc/self/mounts": "", "proc/filesystems": "nodev\tproc\n"}, "tracefs", "problem", "CONFIG_FTRACE"),
    ({"sys/kernel/security/lockdown": "none integrity [confidentiality]\n"}, "lockdown", "problem", "=integrity"),
    ({"proc/self/ns/pid": ["pid:[4026532999]"]}, "pid_namespace", "warning", "only -a"),
    ({"sys/module": None}, "kvm", "problem", "modprobe kvm_intel"),
    ({f"{TRACEFS}/events/kvm/kvm_exit": None}, "tracepoints", "problem", "no KVM exit event"),
    ({f"{TRACEFS}/events/kvm/kvm_msr": None}, "tracepoints", "warning", "kvm_msr (MSR numbers)"),
    ({f"{TRACEFS}/trace_clock": "[local] mono_raw\n"}, "clock", "problem", "no mono clock"),
    ({"sys/devices/system/clocksource/clocksource0/current_clocksource": "hpet\n"}, "clock", "warning", "hpet"),
    ({f"{TRACEFS}/instances/kvmscope-7-9/trace": ""}, "stale_instances", "warning", "kvmscope-7-9"),
    ({f"{INTEL}/ept": "N\n"}, "paging", "warning", "ept=1"),
])
def test_each_fault_comes_with_its_fix(scope, changes, name, status, words):
    result, checks = examine(scope, changes, "--strict", status=3 if status == "problem" else 0)
    assert checks[name]["status"] == status and result["can_record"] == (status != "problem")
    assert words in checks[name]["message"] + checks[name]["fix"]
    assert words.split()[-1] in scope.text("doctor", "--sysroot", "root")


@pytest.mark.parametrize("changes, status, answer", [
    ({}, "ok", True),
    ({"dev/cpu/0/msr": bytes(0x485) + (2**64 - 1 - (1 << 14)).to_bytes(8, "little")}, "warning", False),
    ({"dev/cpu/0/msr": None}, "unknown", None),
    ({"dev/cpu/0/msr": bytes(0x487)}, "unknown", None),
    ({"sys/bus": None, "proc/cpuinfo": "flags : vmx\n"}, "ok", None),
])
def test_intel_pt_while_vmx_is_on(scope, changes, status, answer):
    check = examine(scope, changes)[1]["intel_pt"]
    assert (check["status"], check["facts"]["traces_with_vmx"]) == (status, answer)


def test_running_vms_and_a_live_recorder(scope):
    result, checks = examine(scope, {
        "proc/7/cmdline": "qemu\0-name\0guest=w\x1b[2Jeb\0", "proc/7/comm": "qemu\n",
        "proc/7/stat": "7 (qemu) S" + " 0" * 18 + " 9 0", f"{TRACEFS}/instances/kvmscope-7-9/trace": "",
        "proc/7/fd/3": ["anon_inode:kvm-vm"], "proc/7/fd/4": ["anon_inode:kvm-vcpu:0"],
        "proc/7/fd/5": ["anon_inode:kvm-vcpu-stats:0"], "proc/8/fd/3": ["/dev/kvm"]})
    assert result["vms"] == [{"pid": 7, "name": "w\x1b[2Jeb", "comm": "qemu", "vcpus": 1}]
    assert checks["stale_instances"]["status"] == "ok"
    assert r"w\x1b[2Jeb: pid 7, 1 vCPU" in scope.text("doctor", "--sysroot", "root")


def test_a_missing_root(scope):
    assert "No such file" in scope.error("doctor", "--sysroot", "nowhere")


@pytest.mark.parametrize("changes, missing, words", [
    ({"sys/kernel/btf": None}, "btf", "CONFIG_DEBUG_INFO_BTF"),
    ({"proc/sys/kernel/osrelease": "5.10.0-28-amd64\n"}, "kernel", "6.1"),
    ({"sys/kernel/security/lockdown": "none integrity [confidentiality]\n"}, "lockdown", "=integrity"),
    ({"sys/module/kvm/initstate": "live\n"}, "btf", "CONFIG_DEBUG_INFO_BTF_MODULES"),
    ({"proc/self/status": f"CapEff:\t{3 << 38:016x}\n"}, "capability", "needs CAP_SYS_ADMIN"),
    ({"proc/self/ns/pid": ["pid:[4026532999]"]}, "pid_namespace", "PID namespace"),
])
def test_what_ebpf_lacks_is_named(scope, changes, missing, words):
    check = examine(scope, changes)[1]["ebpf"]
    assert (check["status"], check["facts"]["missing"]) == ("warning", missing)
    assert words in f"{check['message']} {check['fix']}"
