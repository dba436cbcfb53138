"""The KVM host of one scene: its CPUs, cgroups, tasks and devices. Each scene has a lab of its own, so nothing is
ever undone."""
import os
import random
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from .truth import TrialError

if TYPE_CHECKING:
    from .service import Service

CPUS = 6
CGROUPS = Path("/sys/fs/cgroup")
MIB = 1 << 20
# Kernel options for the lab and its guests. Self-tests, and checks of the modules' signatures and types, are half of
# a boot.
QUICK_BOOT = "cryptomgr.notests rodata=off initcall_blacklist=jent_mod_init,load_system_certificate_list," \
             "btf_module_init,bpf_tcp_ca_kfunc_init,bpf_dummy_struct_ops_init"
# Culprits and bystanders draw from the same lists, so a name gives nothing away.
NAMES = {
    "vm": "web db mail shop wiki ldap build cache proxy ledger search queue".split(),
    "task": """ffmpeg restic borg rsync jackd clamd fluentd telegraf ceph-osd java node python3 updatedb logrotate
               gzip puppet chronyd smartd vector osqueryd""".split(),
    "disk": "tank pool vault bulk array shelf store lun".split(),
}


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def write(path: str | Path, value: str | int) -> None:
    Path(path).write_text(str(value), encoding="utf-8")


def figure(path: str | Path, name: str) -> int:
    """The number after a name, in a file such as cpu.stat or /proc/meminfo."""
    words = Path(path).read_text(encoding="utf-8").replace(":", " ").split()
    return int(words[words.index(name) + 1])


def require(holds: bool, what: str) -> None:
    if not holds:
        raise TrialError(f"expected {what}")


def wait_for(what: str, condition: Callable[[], object], seconds: float = 60) -> None:
    end = time.monotonic() + seconds
    while not condition():
        require(time.monotonic() < end, f"{what} within {seconds} s")
        time.sleep(0.05)


class Cgroup:
    def __init__(self, path: str) -> None:
        self.path, self.folder = path, CGROUPS / path.lstrip("/")
        self.names = [path, self.folder.name]
        self.folder.mkdir(exist_ok=True)

    def child(self, name: str) -> "Cgroup":
        return Cgroup(f"{self.path}/{name}")

    def set(self, file: str, value: str | int) -> None:
        write(self.folder / file, value)

    def limit_cpu(self, percent: int) -> None:
        self.set("cpu.max", f"{percent * 1000} 100000")

    def start(self, command: list[str], cpus: Iterable[int]) -> subprocess.Popen[bytes]:
        def enter() -> None:
            self.set("cgroup.procs", 0)
            os.sched_setaffinity(0, cpus)
        return subprocess.Popen(command, preexec_fn=enter)


@dataclass
class Task:
    name: str
    service: Cgroup
    process: subprocess.Popen[bytes]

    @property
    def names(self) -> list[str]:
        return [self.name, *self.service.names]

    def cue(self) -> None:
        self.process.send_signal(signal.SIGUSR1)

    def make_real_time(self) -> None:
        os.sched_setscheduler(self.process.pid, os.SCHED_FIFO, os.sched_param(50))


@dataclass
class Disk:
    name: str
    latency_ms: float

    @property
    def path(self) -> str:
        return f"/dev/{self.name}"

    @property
    def names(self) -> list[str]:
        return [self.name, self.path]

    @property
    def number(self) -> str:
        return Path(f"/sys/block/{self.name}/dev").read_text(encoding="utf-8").strip()


class Host:
    """The seed chooses every name, and which CPU has which role."""

    def __init__(self, seed: int, scene: str, parts: Path) -> None:
        self.seed, self.parts = seed, parts
        self.watching_service: "Service | None" = None
        self.random = random.Random(f"{seed} {scene}")
        self.unused_names = {kind: self.random.sample(names, len(names)) for kind, names in NAMES.items()}
        own_cpu, self.emulator_cpu, *others = self.random.sample(range(CPUS), CPUS)
        self.vcpu_cpus, self.spare_cpus = others[:2], others[2:]
        # kvmscope inherits this CPU, as from a shell on a host whose other CPUs are set aside for VMs.
        os.sched_setaffinity(0, [own_cpu])

        run("busybox", "mount", "-t", "cgroup2", "none", CGROUPS)
        run("busybox", "mount", "-t", "configfs", "none", "/sys/kernel/config")
        run("busybox", "ifconfig", "lo", "up")
        self.machines, self.services = Cgroup("/machine.slice"), Cgroup("/system.slice")
        for group in (Cgroup("/"), self.machines, self.services):
            group.set("cgroup.subtree_control", "+cpu +io +memory")
        # Every host has something small on the vCPUs' CPUs, which a guess would blame.
        self.task(f"burst 300 {self.between(80, 120) * 1000}", self.vcpu_cpus[0])

    def between(self, least: int, most: int) -> int:
        return self.random.randint(least, most)

    def name(self, kind: str) -> str:
        return self.unused_names[kind].pop()

    def service(self) -> Cgroup:
        return self.services.child(f"{self.name('task')}.service")

    def task(self, arguments: str, *cpus: int, service: Cgroup | None = None, name: str = "") -> Task:
        """Starts host_task.c, by default under a new name and as a service of its own."""
        name = name or self.name("task")
        service = service or self.services.child(f"{name}.service")
        link = Path("/run", name)
        if not link.exists():
            link.symlink_to(self.parts / "host_task")
        return Task(name, service, service.start([str(link), *shlex.split(arguments)], cpus))

    def disk(self, latency_ms: float = 0.1, mib: int = 16, one_at_a_time: bool = False,
             has_cache: bool = False) -> Disk:
        """A null_blk device that keeps its data, and by default is as fast as an SSD."""
        disk = Disk(f"{self.name('disk')}{self.between(0, 9)}", latency_ms)
        folder = Path("/sys/kernel/config/nullb", disk.name)
        folder.mkdir()
        completes_by_timer = 2
        for setting, value in dict(size=mib, memory_backed=1, irqmode=completes_by_timer,
                                   completion_nsec=int(latency_ms * 1e6), hw_queue_depth=1 if one_at_a_time else 64,
                                   cache_size=mib if has_cache else 0, power=1).items():
            write(folder / setting, value)
        if one_at_a_time:
            write(f"/sys/block/{disk.name}/queue/scheduler", "mq-deadline")
            write(f"/sys/block/{disk.name}/queue/nr_requests", 64)
        return disk

    def slow_disk(self) -> Disk:
        return self.disk(self.between(15, 40))

    def volume(self, disk: Disk) -> str:
        """A logical volume, as LVM makes them, that begins a little way into the disk."""
        run("dmsetup", "create", "--noudevsync", f"vg-{disk.name}-lv", "--table", f"0 24576 linear {disk.path} 2048")
        run("dmsetup", "mknodes")
        return f"/dev/mapper/vg-{disk.name}-lv"

    def served_file(self, latency_ms: int) -> str:
        """A mount of one file, whose requests go to a server and to no disk."""
        file = Path("/run", self.name("disk"))
        file.touch()
        self.service().start([
            "qemu-storage-daemon", "--blockdev", f"null-co,node-name=data,size=16777216,latency-ns={latency_ms}000000",
            "--export", f"fuse,id=served,node-name=data,mountpoint={file},writable=on"], self.spare_cpus)
        wait_for("the server to mount its file", lambda: file.stat().st_size)
        return str(file)

    def swap(self, mib: int = 256) -> Disk:
        disk = self.disk(self.between(1, 3), mib)
        # Its own memory is taken now, so that swapping to it frees some.
        run("busybox", "dd", "if=/dev/zero", f"of={disk.path}", "bs=1M", f"count={mib}", "oflag=direct", "status=none")
        run("busybox", "mkswap", disk.path)
        run("busybox", "swapon", disk.path)
        return disk

    def qcow2(self, disk: Disk | None = None) -> str:
        """An image in a new file system on this disk, or else in memory."""
        folder = Path("/run", disk.name if disk else "images")
        folder.mkdir()
        if disk:
            run("mkfs.ext4", "-q", "-E", "lazy_itable_init=0", disk.path)
            run("busybox", "mount", disk.path, folder)
        run("qemu-img", "create", "-q", "-f", "qcow2", "-o", "preallocation=full", folder / "disk.qcow2", "8M")
        os.sync()
        return str(folder / "disk.qcow2")

    def use_small_pages(self) -> None:
        write("/sys/kernel/mm/transparent_hugepage/enabled", "never")
