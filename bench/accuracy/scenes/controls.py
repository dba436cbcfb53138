"""Healthy guests, about which `why` must raise no alarm."""
from functools import partial

from ..hearing import ask, control
from ..host import Host, figure, require, write
from ..truth import Truth
from ..vm import AIO, Vm, drive, network_card, peer


def _unharmed(vm: Vm, *workers: str, warm_up_s: float = 0.3) -> Truth:
    control(vm, *workers, warm_up_s=warm_up_s)
    return ask(vm, seconds=2)


def idle(host: Host) -> Truth:
    return _unharmed(Vm(host), "doze")


def computing(host: Host) -> Truth:
    return _unharmed(Vm(host), "compute", "compute")


def drawing_frames(host: Host) -> Truth:
    return _unharmed(Vm(host), "draw")


def fast_disk_threads(host: Host) -> Truth:
    return _unharmed(Vm(host, drive(host.disk().path, "threads")), "read /dev/vda")


def fast_disk_native(host: Host) -> Truth:
    return _unharmed(Vm(host, drive(host.disk().path, "native")), "read /dev/vda")


def fast_disk_io_uring(host: Host) -> Truth:
    return _unharmed(Vm(host, drive(host.disk().path, "io_uring")), "read /dev/vda")


def saturating_a_disk(host: Host) -> Truth:
    """Its requests wait long, but only behind its own."""
    disk = host.disk(1, one_at_a_time=True)
    # mq-deadline prefers nearby sectors, and can leave one worker's read waiting for 500 ms. These make it take the
    # oldest request first.
    write(f"/sys/block/{disk.name}/queue/iosched/read_expire", 0)
    write(f"/sys/block/{disk.name}/queue/iosched/fifo_batch", 1)
    vm = Vm(host, drive(disk.path, host.random.choice(AIO)))
    control(vm, *["read /dev/vda"] * 16)
    return ask(vm, seconds=2)


def backup_to_a_slow_disk(host: Host) -> Truth:
    """The requests that wait for the slow disk are QEMU's own."""
    disk = host.disk(mib=64)
    vm = Vm(host, drive(disk.path, host.random.choice(AIO)))
    control(vm, "read /dev/vda")
    vm.qmp("drive-mirror", device=disk.name, target=host.disk(40, 64).path, format="raw", mode="existing",
           sync="full", buf_size=65536, unmap=False)
    truth = ask(vm, seconds=2)
    require(not vm.qmp("query-block-jobs")[0]["ready"], "the copy to go on")
    return truth


def network(host: Host) -> Truth:
    vm = Vm(host, network_card(0))
    vm.connect(0)
    return _unharmed(vm, f"ping {peer(0)}")


def dirtying_memory(host: Host) -> Truth:
    return _unharmed(Vm(host), f"dirty {host.between(32, 64)}", warm_up_s=1)


def hogs_on_other_cpus(host: Host) -> Truth:
    vm = Vm(host)
    control(vm, "compute")
    for cpu in host.spare_cpus:
        host.task("spin", cpu)
    return ask(vm)


def quota_never_reached(host: Host) -> Truth:
    vm = Vm(host)
    control(vm, "compute")
    vm.cgroup.limit_cpu(host.between(130, 180))
    truth = ask(vm)
    require(figure(vm.cgroup.folder / "cpu.stat", "nr_throttled") == 0, "no throttling")
    return truth


def _boot(vm: Vm) -> Truth:
    return ask(vm, seconds=6, cues={0: lambda: require(vm.board.boots == 0, "the guest to be booting"),
                                    6: lambda: require(vm.board.boots == 1, "the boot to end")})


def _reboot(vm: Vm, command: str = "reboot -f") -> Truth:
    return ask(vm, seconds=8, cues={1: partial(vm.tell_guest, f"sh {command}"),
                                    8: lambda: require(vm.board.boots == 2, "the guest to come back")})


def boot(host: Host) -> Truth:
    return _boot(Vm(host, waits=False))


def boot_without_console(host: Host) -> Truth:
    return _boot(Vm(host, waits=False, has_console=False))


def reboot(host: Host) -> Truth:
    return _reboot(Vm(host))


def reboot_without_console(host: Host) -> Truth:
    return _reboot(Vm(host, has_console=False))


def panic_and_reboot(host: Host) -> Truth:
    vm = Vm(host)
    truth = _reboot(vm, "sysctl -qw kernel.panic=1; echo c >/proc/sysrq-trigger")
    require(vm.said("Kernel panic"), "a panic")
    return truth


def false_last_words(host: Host) -> Truth:
    vm = Vm(host)
    control(vm, "compute")
    words = "sh echo '<0>Kernel panic - not syncing: only a drill' >/dev/kmsg"
    truth = ask(vm, cues={1: partial(vm.tell_guest, words)})
    require(vm.said("only a drill"), "the guest's words")
    return truth


def known_shares(host: Host) -> Truth:
    """The guest divides its time among two functions of its kernel and a program."""
    vm = Vm(host)
    first, second = host.random.randint(35, 55), host.random.randint(15, 25)
    vm.command_guest("sh insmod /busy.ko; grep '\\[busy]' /proc/kallsyms >/dev/console")
    control(vm, f"share {first} {second}")
    truth = ask(vm, seconds=5)
    truth.shares = {"busy_first [busy]": first / 100, "busy_second [busy]": second / 100}
    truth.kallsyms = "".join(f"{line}\n" for line in vm.log().decode().splitlines() if line.endswith("[busy]"))
    return truth
