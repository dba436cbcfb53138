"""The guest itself fails. The right answer is a standing, which takes the place of a problem."""
import time
from functools import partial

from ..hearing import ask, control
from ..host import Host, require, wait_for
from ..truth import NOBODY, Cause, Truth
from ..vm import Vm

PANIC = "sh echo c >/proc/sysrq-trigger"


def panic_during(host: Host) -> Truth:
    vm = Vm(host)
    control(vm, "draw")
    truth = ask(vm, Cause({"dead": [NOBODY]}), seconds=6, cues={1: partial(vm.tell_guest, PANIC)}, is_comparable=False)
    require(vm.said("end Kernel panic"), "a panic")
    return truth


def panic_before(host: Host) -> Truth:
    """Its last words are past, so the recording cannot tell a dead guest from a stuck one."""
    vm = Vm(host)
    control(vm, "draw")
    vm.tell_guest(PANIC)
    wait_for("a panic", partial(vm.said, "end Kernel panic"))
    time.sleep(1)
    return ask(vm, Cause({"dead": [NOBODY], "stuck": [NOBODY]}), seconds=6, is_comparable=False)


def hang_with_interrupts_off(host: Host) -> Truth:
    vm = Vm(host)
    control(vm, "draw")
    hang = f"sh taskset {1 << vm.vcpu_order[0]} insmod /hang.ko"
    truth = ask(vm, Cause({"stuck": [NOBODY]}), seconds=6, cues={0.5: partial(vm.tell_guest, hang)},
                is_comparable=False)
    require(vm.said("hanging in"), "a hang")
    return truth
