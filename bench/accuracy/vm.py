"""A Linux guest under QEMU, in the cgroups and with the pinning that libvirt would give it."""
import json
import os
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .board import MAX_WORKERS, Worker, make_board
from .host import QUICK_BOOT, Host, require, run, wait_for
from .truth import Pace

AIO = ["threads", "native", "io_uring"]
# QEMU's own threads, as the kernel names them.
VMM_NAMES = ["qemu", "qemu-system-x86", "qemu-system-x86_64"]
# The emulated processor's XSAVE sizes make the kernel warn.
KERNEL_OPTIONS = f"quiet printk.devkmsg=on transparent_hugepage=never noxsave mitigations=off pci=noearly {QUICK_BOOT}"


def drive(file: str, aio: str, iothread: bool = False) -> list[str]:
    """QEMU's arguments for a virtio disk. The guest has the first as /dev/vda."""
    name = Path(file.removesuffix("/disk.qcow2")).name
    kind = "qcow2" if file.endswith(".qcow2") else "raw"
    return [*(["-object", "iothread,id=io"] if iothread else []),
            "-drive", f"id={name},if=none,file={file},format={kind},cache=none,aio={aio},file.locking=off",
            "-device", f"virtio-blk-pci,drive={name}" + (",iothread=io" if iothread else "")]


def network_card(number: int, model: str = "virtio-net-pci") -> list[str]:
    """QEMU's arguments for a card whose peer is the lab itself, at `peer(number)`. Virtio gets vhost."""
    tap = f"tap{number}"
    run("ip", "tuntap", "add", tap, "mode", "tap", "vnet_hdr")
    run("busybox", "ifconfig", tap, peer(number), "netmask", "255.255.255.0")
    vhost = "on" if model.startswith("virtio") else "off"
    return ["-netdev", f"tap,id={tap},ifname={tap},vhost={vhost},script=no,downscript=no",
            "-device", f"{model},netdev={tap},romfile="]


def peer(number: int) -> str:
    return f"10.9.{number}.1"


class Vm:
    """Starts the VM, and unless it is told otherwise waits for the guest to boot.

    The guest's first worker runs on the host's CPU `cpus[0]` and its second on `cpus[1]`. The seed chooses their vCPUs.
    """

    def __init__(self, host: Host, *devices: list[str], vcpus: int = 2, mib: int = 256, cpus: Sequence[int] = (),
                 emulator_cpu: int | None = None, waits: bool = True, has_console: bool = True) -> None:
        self.host, self.name = host, host.name("vm")
        self.cpus = list(cpus or host.vcpu_cpus)
        self.emulator_cpu = host.emulator_cpu if emulator_cpu is None else emulator_cpu
        self.vcpu_order = host.random.sample(range(vcpus), vcpus)
        self.workers: list[Worker] = []
        self.background = ""
        self.control: list[Pace] = []
        self.console = Path(f"/run/{self.name}.console") if has_console else None
        self.cgroup = host.machines.child(f"{self.name}.scope")
        self.names = [self.name, *self.cgroup.names]
        self.board = make_board(Path(f"/run/{self.name}.board"))
        self._start([word for device in devices for word in device], vcpus, mib)
        self._place_threads()
        self.qmp("cont")
        if waits:
            wait_for(f"{self.name} to boot", lambda: self.board.boots)

    def _start(self, devices: list[str], vcpus: int, mib: int) -> None:
        options = f"console=ttyS0 {KERNEL_OPTIONS}" if self.console else KERNEL_OPTIONS
        serial = f"file:{self.console}" if self.console else "none"
        with socket.create_server(f"/run/{self.name}.qmp", family=socket.AF_UNIX) as server:
            self.process = self.cgroup.start([
                "qemu-system-x86_64", "-name", f"guest={self.name},debug-threads=on", "-S", "-accel", "kvm",
                "-cpu", "host", "-smp", str(vcpus), "-m", f"{mib}M", "-nodefaults", "-display", "none",
                "-bios", "qboot.rom", "-kernel", f"{self.host.parts}/vmlinux", "-append", options,
                "-initrd", f"{self.host.parts}/initrd.cpio", "-serial", serial,
                "-qmp", f"unix:/run/{self.name}.qmp",
                "-object", f"memory-backend-file,id=board,mem-path=/run/{self.name}.board,size=4096,share=on",
                "-device", "ivshmem-plain,memdev=board,master=on,addr=0x10", *devices], [self.emulator_cpu])
            server.settimeout(30)
            self.monitor = server.accept()[0].makefile("rw", encoding="utf-8")
        self.qmp("qmp_capabilities")

    def _place_threads(self) -> None:
        self.cgroup.set("cgroup.subtree_control", "+cpu")
        self.emulator_cgroup = self.cgroup.child("emulator")
        self.emulator_cgroup.set("cgroup.type", "threaded")
        self.emulator_cgroup.set("cgroup.procs", self.process.pid)
        threads = [vcpu["thread-id"] for vcpu in self.qmp("query-cpus-fast")]
        # These two lists are in the workers' order, as `cpus` is.
        self.vcpu_threads: list[int] = [threads[vcpu] for vcpu in self.vcpu_order]
        self.vcpu_cgroups = [self.cgroup.child(f"vcpu{vcpu}") for vcpu in self.vcpu_order]
        for place, (thread, group) in enumerate(zip(self.vcpu_threads, self.vcpu_cgroups)):
            group.set("cgroup.type", "threaded")
            group.set("cgroup.threads", thread)
            os.sched_setaffinity(thread, self.cpus[place:place + 1] or self.cpus[1:])

    def tell_qemu(self, command: str, **arguments: object) -> None:
        """Does not wait for the answer. An underscore in an argument's name stands for a hyphen."""
        named = {name.replace("_", "-"): value for name, value in arguments.items()}
        print(json.dumps({"execute": command, "arguments": named, "id": command}), file=self.monitor, flush=True)

    def qmp(self, command: str, **arguments: object) -> Any:
        self.tell_qemu(command, **arguments)
        for line in self.monitor:
            reply = json.loads(line)
            require("error" not in reply, f"no error from QEMU, but got {line}")
            if reply.get("id") == command:
                return reply["return"]
        require(False, f"QEMU to answer {command}")

    def hmp(self, line: str) -> str:
        return str(self.qmp("human-monitor-command", command_line=line))

    def tell_guest(self, command: str) -> None:
        """Does not wait for the guest to carry it out."""
        self.board.command = command.encode()
        self.board.asked += 1

    def command_guest(self, command: str) -> None:
        self.tell_guest(command)
        wait_for(f"the guest to do '{command}'", lambda: self.board.done == self.board.asked)

    def work(self, *workers: str) -> None:
        """Replaces the guest's workers with these, which agent.c describes. Other vCPUs get `self.background`."""
        slots = [*self.vcpu_order, *range(len(self.vcpu_order), MAX_WORKERS)][:len(workers)]
        by_slot = {**dict.fromkeys(self.vcpu_order, self.background), **dict(zip(slots, workers))}
        self.command_guest(",".join(by_slot[slot] for slot in sorted(by_slot)))
        self.workers = [self.board.workers[slot] for slot in slots]

    def connect(self, number: int) -> None:
        self.command_guest(f"sh ifconfig eth{number} 10.9.{number}.2 netmask 255.255.255.0 && "
                           f"until ping -qc1 -W1 {peer(number)} >/dev/null; do :; done")

    def thread(self, name: str) -> int:
        """The id of the host's thread with this name. Some that work for a VM, such as ksmd, are not in its process."""
        return next(int(file.parent.name) for file in Path("/proc").glob("[0-9]*/task/*/comm")
                    if file.read_text(encoding="utf-8").strip() == name)

    def log(self) -> bytes:
        """The guest's console. Without one it is the memory in which its kernel lies, with the kernel's log."""
        if self.console:
            return self.console.read_bytes()
        memory = Path(f"/run/{self.name}.memory")
        self.qmp("pmemsave", val=16 << 20, size=64 << 20, filename=str(memory))
        return memory.read_bytes()

    def said(self, words: str) -> bool:
        return words.encode() in self.log()
