"""A vCPU, or a thread for which it waits, does not get its CPU."""
import os
from functools import partial

from ..hearing import ask, control, cured
from ..host import Cgroup, Host, figure, require, write
from ..truth import Cause, Truth
from ..vm import AIO, VMM_NAMES, Vm, drive, network_card, peer


def hog(host: Host) -> Truth:
    vm = Vm(host)
    control(vm, "compute")
    task = host.task("spin", vm.cpus[0])
    return cured(vm, ask(vm, Cause({"cpu_contention": task.names})), f"move {task.name} off CPU {vm.cpus[0]}",
                 partial(os.sched_setaffinity, task.process.pid, host.spare_cpus))


def neighbour(host: Host) -> Truth:
    vm = Vm(host)
    other = Vm(host, vcpus=1, cpus=vm.cpus[:1], emulator_cpu=host.spare_cpus[0])
    control(vm, "compute")
    other.work("compute")
    return ask(vm, Cause({"cpu_contention": other.names}, involved=[*VMM_NAMES, "CPU 0/KVM"]))


def many_small_tasks(host: Host) -> Truth:
    vm = Vm(host)
    control(vm, "compute")
    service = host.service()
    jobs = [host.task(f"burst 8000 {host.between(80, 110) * 1000}", vm.cpus[0], service=service)
            for _ in range(host.between(10, 14))]
    return ask(vm, Cause({"cpu_contention": service.names}, involved=[job.name for job in jobs]))


def real_time_task(host: Host) -> Truth:
    vm = Vm(host)
    control(vm, "compute")
    task = host.task(f"burst {host.between(15, 40) * 1000} 20000", vm.cpus[0])
    task.make_real_time()
    return ask(vm, Cause({"cpu_contention": task.names}))


def one_vcpu_of_eight(host: Host) -> Truth:
    vm = Vm(host, vcpus=8, cpus=host.vcpu_cpus + host.spare_cpus)
    vm.background = "doze"
    control(vm, "compute")
    return ask(vm, Cause({"cpu_contention": host.task("spin", vm.cpus[0]).names}))


def unpinned_vcpus(host: Host) -> Truth:
    """One program has a thread on each CPU, and the vCPUs move to whichever CPU it leaves for a moment."""
    vm = Vm(host)
    cpus = host.vcpu_cpus + host.spare_cpus[:1]
    for thread in vm.vcpu_threads:
        os.sched_setaffinity(thread, cpus)
    control(vm, "compute", "compute")
    name = host.name("task")
    host.services.set("cpu.weight", 1000)
    tasks = [host.task(f"burst {host.between(80, 120) * 1000} 30000", cpu, name=name) for cpu in cpus]

    def moves() -> int:
        return sum(figure(f"/proc/{thread}/sched", "se.nr_migrations") for thread in vm.vcpu_threads)

    counts: list[int] = []
    truth = ask(vm, Cause({"cpu_contention": tasks[0].names}),
                cues=dict.fromkeys([0, 3], lambda: counts.append(moves())))
    require(counts[1] - counts[0] >= 5, f"the vCPUs to move, but they did so {counts[1] - counts[0]} times")
    return truth


def _quota(vm: Vm, group: Cgroup, percent: int) -> Truth:
    group.limit_cpu(percent)
    return cured(vm, ask(vm, Cause({"cpu_quota": group.names})), f"raise cpu.max of the cgroup {group.path}",
                 partial(group.set, "cpu.max", "max"))


def quota_on_idle_host(host: Host) -> Truth:
    vm = Vm(host)
    control(vm, "compute")
    return _quota(vm, vm.cgroup, host.between(20, 60))


def quota_on_busy_host(host: Host) -> Truth:
    """The batch job only gets what the VM leaves, so it is innocent."""
    vm = Vm(host)
    host.services.set("cpu.idle", 1)
    host.task("spin", vm.cpus[0])
    control(vm, "compute")
    return _quota(vm, vm.cgroup, host.between(20, 60))


def quota_on_parent(host: Host) -> Truth:
    """The VM's own limit is never reached."""
    vm = Vm(host)
    vm.cgroup.limit_cpu(150)
    control(vm, "compute")
    return _quota(vm, host.machines, host.between(20, 60))


def quota_on_emulator(host: Host) -> Truth:
    vm = Vm(host, drive(host.disk().path, host.random.choice(AIO)))
    control(vm, "read /dev/vda")
    return _quota(vm, vm.emulator_cgroup, host.between(3, 8))


def _starve(vm: Vm, cpu: int) -> Truth:
    vm.host.services.set("cpu.weight", vm.host.between(1000, 2000))
    return ask(vm, Cause({"cpu_contention": vm.host.task("spin", cpu).names}))


def starved_main_loop(host: Host) -> Truth:
    vm = Vm(host, drive(host.disk().path, host.random.choice(AIO)))
    control(vm, "read /dev/vda")
    return _starve(vm, vm.emulator_cpu)


def starved_iothread(host: Host) -> Truth:
    vm = Vm(host, drive(host.disk().path, host.random.choice(AIO), iothread=True))
    os.sched_setaffinity(vm.thread("IO io"), host.spare_cpus[:1])
    control(vm, "read /dev/vda")
    return _starve(vm, host.spare_cpus[0])


def starved_vhost(host: Host) -> Truth:
    vm = Vm(host, network_card(0))
    vm.connect(0)
    os.sched_setaffinity(vm.thread(f"vhost-{vm.process.pid}"), host.spare_cpus[:1])
    control(vm, f"ping {peer(0)}")
    return _starve(vm, host.spare_cpus[0])


def softirq_storm(host: Host) -> Truth:
    """The sender has a CPU of its own, and RPS chooses the CPU that receives its packets."""
    vm = Vm(host)
    control(vm, "compute")
    steer = partial(write, "/sys/class/net/lo/queues/rx-0/rps_cpus")
    steer(f"{1 << vm.cpus[0]:x}")
    sender = host.task(f"flood {host.between(5, 8)}", host.spare_cpus[0])
    truth = ask(vm, Cause({"host_interrupts": ["NET_RX"]}, involved=[f"ksoftirqd/{vm.cpus[0]}", *sender.names]))
    return cured(vm, truth, "rps_cpus", partial(steer, f"{1 << host.spare_cpus[1]:x}"))
