"""The guest reads a block at a time, and each is held up somewhere."""
from ..hearing import ask, control
from ..host import Host
from ..truth import Cause, Truth
from ..vm import AIO, VMM_NAMES, Vm, drive


def _slow_disk(host: Host, aio: str, has_qcow2: bool = False) -> Truth:
    fast, slow = host.disk(), host.slow_disk()
    vm = Vm(host, *(drive(host.qcow2(disk) if has_qcow2 else disk.path, aio) for disk in (fast, slow)))
    control(vm, "read /dev/vda")
    vm.work("read /dev/vdb")
    return ask(vm, Cause({"disk_slow": slow.names}))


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


def disk_crowded_by_task(host: Host) -> Truth:
    disk = host.disk(host.between(2, 4), one_at_a_time=True)
    vm = Vm(host, drive(disk.path, host.random.choice(AIO)))
    control(vm, "read /dev/vda")
    task = host.task(f"read {disk.path} {host.between(10, 20)}", *host.spare_cpus)
    return ask(vm, Cause({"disk_contention": task.names}, involved=disk.names))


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
    return ask(vm, Cause({"disk_limit": vm.cgroup.names}, involved=disk.names))


def qemu_throttle(host: Host) -> Truth:
    disk = host.disk()
    vm = Vm(host, drive(disk.path, host.random.choice(AIO)))
    control(vm, "read /dev/vda")
    vm.hmp(f"block_set_io_throttle {disk.name} 0 0 0 {host.between(30, 100)} 0 0")
    return ask(vm, Cause({"disk_limit": [*VMM_NAMES, "VMM"]}))
