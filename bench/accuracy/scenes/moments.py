"""Trouble that an average over the whole recording hides."""
from ..hearing import ask, control
from ..host import Host
from ..truth import Cause, Harm, Truth
from ..vm import Vm


def one_stall(host: Host) -> Truth:
    vm = Vm(host)
    control(vm, "draw")
    task = host.task("cued 150000", vm.cpus[0])
    task.make_real_time()
    return ask(vm, Cause({"cpu_contention": task.names}), seconds=10, cues={host.between(2, 8): task.cue},
               harm=Harm.PAUSE)


def repeated_stalls(host: Host) -> Truth:
    vm = Vm(host)
    control(vm, "compute")
    task = host.task(f"burst 25000 {host.between(450, 700) * 1000}", vm.cpus[0])
    task.make_real_time()
    return ask(vm, Cause({"cpu_contention": task.names}), seconds=5, harm=Harm.PAUSE, is_minor=True)


def three_bad_seconds(host: Host) -> Truth:
    vm = Vm(host)
    control(vm, "compute")
    task = host.task("cued 3000000", vm.cpus[0])
    return ask(vm, Cause({"cpu_contention": task.names}), seconds=30, cues={host.between(5, 22): task.cue},
               harm=Harm.WORST_SECOND)
