"""The guest reads a block at a time, and each is held up somewhere."""
from functools import partial

from ..hearing import ask, control, cured
from ..host import Disk, Host, wait_for
from ..truth import Cause, Truth
from ..vm import AIO, VMM_NAMES, Vm, drive


def _ask_about_slow(vm: Vm, disk: Disk) -> Truth:
    truth = ask(vm, Cause({"disk_slow": disk.names}))
    truth.latency_ms = disk.latency_ms
    return truth


def _move(vm: Vm, disk: Disk) -> None:
    vm.qmp("drive-mirror", device=disk.name, target=vm.host.disk().path, format="raw", mode="existing", sync="full")
    wait_for("the copy", lambda: vm.qmp("query-block-jobs")[0]["ready"])
    vm.qmp("block-job-complete", device=disk.name)


def _slow_disk(host: Host, aio: str, has_qcow2: bool = False) -> Truth:
    fast, slow = host.disk(), host.slow_disk()
    vm = Vm(host, *(drive(host.qcow2(disk) if has_qcow2 else disk.path, aio) for disk in (fast, slow)))
    control(vm, "read /dev/vda")
    vm.work("read /dev/vdb")
    truth = _ask_about_slow(vm, slow)
    return truth if has_qcow2 else cured(vm, truth, "move the VM's disk", partial(_move, vm, slow))


def slow_disk_threads(host: Host) -> Truth:
    return _slow_disk(host, "threads")


def slow_disk_native(host: Host) -> Truth:
    return _slow_disk(host, "native")


def slow_disk_io_uring(host: Host) -> Truth:
    return _slow_disk(host, "io_uring")


def slow_qcow2_threads(host: Host) -> Truth:
    return _slow_disk(host, "threads", has_qcow2=True)


def slow_qcow2_native(host: Host) -> Truth:
    return _slow_disk(host, "native", has_qcow2=True)


def slow_qcow2_io_uring(host: Host) -> Truth:
    return _slow_disk(host, "io_uring", has_qcow2=True)


def slow_logical_volume(host: Host) -> Truth:
    fast, slow, aio = host.disk(), host.slow_disk(), host.random.choice(AIO)
    vm = Vm(host, *(drive(host.volume(disk), aio) for disk in (fast, slow)))
    control(vm, "read /dev/vda")
    vm.work("read /dev/vdb")
    return _ask_about_slow(vm, slow)


def slow_commits(host: Host) -> Truth:
    """Each write is followed by a flush of the device's cache."""
    fast, slow = host.disk(has_cache=True), host.disk(host.between(15, 40), has_cache=True)
    aio = host.random.choice(AIO)
    vm = Vm(host, *(drive(host.qcow2(disk), aio) for disk in (fast, slow)))
    control(vm, "commit /dev/vda")
    vm.work("commit /dev/vdb")
    return _ask_about_slow(vm, slow)


def slow_disk_with_timers(host: Host) -> Truth:
    """The guest's own timers end most of its halts. Another task uses the disk too, and delays nobody."""
    fast, slow, aio = host.disk(), host.slow_disk(), host.random.choice(AIO)
    vm = Vm(host, drive(fast.path, aio), drive(slow.path, aio), vcpus=1)
    host.task(f"read {slow.path} 1", *host.spare_cpus)
    control(vm, "read /dev/vda", "tick")
    vm.work("read /dev/vdb", "tick")
    del vm.workers[1:]
    return _ask_about_slow(vm, slow)


def slow_mount(host: Host) -> Truth:
    fast, slow = host.disk(), host.served_file(host.between(15, 40))
    aio = host.random.choice(["threads", "io_uring"])
    vm = Vm(host, drive(fast.path, aio), drive(slow, aio))
    control(vm, "read /dev/vda")
    vm.work("read /dev/vdb")
    return ask(vm, Cause({"disk_slow": [slow]}))


def disk_crowded_by_task(host: Host) -> Truth:
    disk = host.disk(host.between(2, 4), one_at_a_time=True)
    vm = Vm(host, drive(disk.path, host.random.choice(AIO)))
    control(vm, "read /dev/vda")
    task = host.task(f"read {disk.path} {host.between(10, 20)}", *host.spare_cpus)
    truth = ask(vm, Cause({"disk_contention": task.names}, involved=disk.names))
    return cured(vm, truth, "with io.max", partial(task.service.set, "io.max", f"{disk.number} riops=10"))


def disk_crowded_by_vm(host: Host) -> Truth:
    disk = host.disk(host.between(2, 4), one_at_a_time=True)
    vm = Vm(host, drive(disk.path, host.random.choice(AIO)))
    other = Vm(host, drive(disk.path, host.random.choice(AIO)), vcpus=1, cpus=host.spare_cpus[:1],
               emulator_cpu=host.spare_cpus[1])
    control(vm, "read /dev/vda")
    other.work(*["read /dev/vda"] * host.between(10, 20))
    return ask(vm, Cause({"disk_contention": other.names}, involved=[*disk.names, *VMM_NAMES]))


def io_max(host: Host) -> Truth:
    disk = host.disk()
    vm = Vm(host, drive(disk.path, host.random.choice(AIO)))
    control(vm, "read /dev/vda")
    vm.cgroup.set("io.max", f"{disk.number} riops={host.between(30, 100)}")
    truth = ask(vm, Cause({"disk_limit": vm.cgroup.names}, involved=disk.names))
    return cured(vm, truth, "raise io.max", partial(vm.cgroup.set, "io.max", f"{disk.number} riops=max"))


def qemu_throttle(host: Host) -> Truth:
    disk = host.disk()
    vm = Vm(host, drive(disk.path, host.random.choice(AIO)))
    control(vm, "read /dev/vda")
    vm.hmp(f"block_set_io_throttle {disk.name} 0 0 0 {host.between(30, 100)} 0 0")
    truth = ask(vm, Cause({"disk_limit": [*VMM_NAMES, "VMM"]}))
    return cured(vm, truth, "block_set_io_throttle", partial(vm.hmp, f"block_set_io_throttle {disk.name} 0 0 0 0 0 0"))
