"""The guest writes to its memory, and the host has to find the pages first."""
import os
from functools import partial

from ..hearing import ask, control, cured
from ..host import MIB, Host, figure, run, wait_for, write
from ..truth import NOBODY, Cause, Truth
from ..vm import VMM_NAMES, Vm


def memory_high_with_swap(host: Host) -> Truth:
    host.use_small_pages()
    swap, mib = host.swap(), host.between(48, 64)
    vm = Vm(host)
    control(vm, f"dirty {mib}", warm_up_s=3)
    vm.cgroup.set("memory.high", mib * 3 // 4 * MIB)
    return cured(vm, ask(vm, Cause({"memory_limit": vm.cgroup.names, "swap": swap.names})), "raise memory.high",
                 partial(vm.cgroup.set, "memory.high", "max"), settling_s=6)


def memory_high_without_swap(host: Host) -> Truth:
    """With nothing to reclaim, the kernel puts the thread that wants more to sleep."""
    host.use_small_pages()
    # Another cgroup pays for the cache of QEMU's files, as on a host with other VMs. Losing its code would freeze it.
    files = f"{host.parts}/vmlinux {host.parts}/initrd.cpio $qemu $(ldd $qemu | grep -o '/[^ ]*')"
    run("sh", "-c", f"qemu=/usr/bin/qemu-system-x86_64; cat {files} >/dev/null")
    vm = Vm(host, mib=512)
    control(vm, "churn 8", warm_up_s=1)
    in_use = int((vm.cgroup.folder / "memory.current").read_text(encoding="utf-8"))
    vm.cgroup.set("memory.high", in_use + host.between(8, 16) * MIB)
    vm.work(f"churn {host.between(280, 350)}")
    return ask(vm, Cause({"memory_limit": vm.cgroup.names}))


def host_swapping(host: Host) -> Truth:
    """Someone reserves more huge pages than the host can spare. No cgroup has a limit."""
    # The host keeps a cache of files. With none, the kernel counts no memory as available, and refuses it to a trace.
    cache = host.service()
    for group in (host.services, cache):
        group.set("memory.min", "max")
    cache.start(["busybox", "dd", f"if={host.parts}/vmlinux", "of=/dev/null", "bs=1M"], host.spare_cpus).wait()
    swap, mib = host.swap(512), host.between(240, 280)
    vm = Vm(host, mib=512)
    control(vm, f"dirty {mib}", warm_up_s=4)
    huge_pages = figure("/proc/meminfo", "MemFree") // 2048
    while figure(f"/proc/{vm.process.pid}/status", "VmSwap") < mib * 1024 * 2 // 3:
        huge_pages += 16
        write("/proc/sys/vm/nr_hugepages", huge_pages)

    def give_back() -> None:
        write("/proc/sys/vm/nr_hugepages", 0)
        run("busybox", "swapoff", swap.path)

    return cured(vm, ask(vm, Cause({"swap": swap.names}, involved=["kswapd0"])), "free memory on the host", give_back,
                 settling_s=5)


def first_touch(host: Host) -> Truth:
    host.use_small_pages()
    vm = Vm(host, mib=1024)
    control(vm, "churn 8", warm_up_s=1)
    vm.work(f"churn {host.between(600, 800)}")
    return cured(vm, ask(vm, Cause({"first_touch": [NOBODY]})), "huge pages",
                 partial(write, "/sys/kernel/mm/transparent_hugepage/enabled", "always"))


def ksm(host: Host) -> Truth:
    """The guest's pages are all alike, so KSM merges them, and each write then needs a copy."""
    host.use_small_pages()
    vm = Vm(host)
    control(vm, f"dirty {host.between(80, 100)}", warm_up_s=4)
    os.sched_setaffinity(vm.thread("ksmd"), host.spare_cpus)
    for setting, value in dict(pages_to_scan=5000, sleep_millisecs=5, run=1).items():
        write(f"/sys/kernel/mm/ksm/{setting}", value)
    wait_for("KSM to merge pages", lambda: figure("/proc/vmstat", "cow_ksm") > 1000)
    return cured(vm, ask(vm, Cause({"remapped": ["KSM", "ksmd"]})), "/sys/kernel/mm/ksm/run",
                 partial(write, "/sys/kernel/mm/ksm/run", 0), settling_s=5)


def balloon(host: Host) -> Truth:
    """A manager keeps inflating and deflating the balloon, so the guest's free pages have lost their backing."""
    host.use_small_pages()
    vm = Vm(host, ["-device", "virtio-balloon"])
    control(vm, "churn 16", warm_up_s=1)
    sizes = [256 - host.between(24, 40), 256]
    cues = {step / 2: partial(vm.tell_qemu, "balloon", value=sizes[step % 2] * MIB) for step in range(6)}
    # The guest's own balloon driver takes some of its time too.
    return ask(vm, Cause({"remapped": ["balloon", "virtio-balloon"]}, involved=VMM_NAMES), cues=cues,
               is_comparable=False)
