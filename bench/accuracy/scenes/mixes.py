"""Two causes at once. Each has a worker of its own to slow, which proves that both were at work."""
from ..hearing import ask, control
from ..host import MIB, Host
from ..truth import Cause, Truth
from ..vm import AIO, Vm, drive


def hog_and_slow_disk(host: Host) -> Truth:
    fast, slow, aio = host.disk(), host.slow_disk(), host.random.choice(AIO)
    vm = Vm(host, drive(fast.path, aio), drive(slow.path, aio))
    control(vm, "compute", "read /dev/vda")
    vm.work("compute", "read /dev/vdb")
    hog = host.task("spin", vm.cpus[0])
    return ask(vm, Cause({"cpu_contention": hog.names}), Cause({"disk_slow": slow.names}))


def quota_and_io_max(host: Host) -> Truth:
    disk = host.disk()
    vm = Vm(host, drive(disk.path, host.random.choice(AIO)))
    control(vm, "compute", "read /dev/vda")
    vm.vcpu_cgroups[0].limit_cpu(host.between(20, 60))
    vm.cgroup.set("io.max", f"{disk.number} riops={host.between(30, 100)}")
    return ask(vm, Cause({"cpu_quota": vm.vcpu_cgroups[0].names}),
               Cause({"disk_limit": vm.cgroup.names}, involved=disk.names))


def real_time_task_and_swap(host: Host) -> Truth:
    host.use_small_pages()
    swap, mib = host.swap(), host.between(48, 64)
    vm = Vm(host)
    control(vm, "compute", f"dirty {mib}", warm_up_s=3)
    vm.cgroup.set("memory.high", mib * 3 // 4 * MIB)
    task = host.task(f"burst {host.between(15, 40) * 1000} 20000", vm.cpus[0])
    task.make_real_time()
    return ask(vm, Cause({"cpu_contention": task.names}), Cause({"memory_limit": vm.cgroup.names, "swap": swap.names}))
