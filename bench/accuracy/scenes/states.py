"""The guest itself fails, or does not run. The right answer is a standing, which takes the place of a problem."""
import time
from functools import partial

from ..hearing import ask, control
from ..host import Host, require, wait_for
from ..truth import NOBODY, Cause, Truth
from ..vm import Vm

PANIC = "sh echo c >/proc/sysrq-trigger"
# Only the kernel's log has these words together, and not its code.
LAST_WORDS = "Kernel panic - not syncing: sysrq"


def _panic_during(vm: Vm) -> Truth:
    control(vm, "draw")
    truth = ask(vm, Cause({"dead": [NOBODY]}), seconds=6, cues={1: partial(vm.tell_guest, PANIC)}, is_comparable=False)
    require(vm.said(LAST_WORDS), "a panic")
    return truth


def _panic_before(vm: Vm) -> Truth:
    """Its last words are past, so the recording cannot tell a dead guest from a stuck one."""
    control(vm, "draw")
    vm.tell_guest(PANIC)
    wait_for("a panic", partial(vm.said, f"end {LAST_WORDS}"))
    time.sleep(1)
    return ask(vm, Cause({"dead": [NOBODY], "stuck": [NOBODY]}), seconds=6, is_comparable=False)


def _hang(vm: Vm) -> Truth:
    control(vm, "draw")
    hang = f"sh taskset {1 << vm.vcpu_order[0]} insmod /hang.ko"
    truth = ask(vm, Cause({"stuck": [NOBODY]}), seconds=6, cues={0.5: partial(vm.tell_guest, hang)},
                is_comparable=False)
    require(vm.said("hanging in ffff"), "a hang")
    return truth


def panic_during(host: Host) -> Truth:
    return _panic_during(Vm(host))


def panic_during_without_console(host: Host) -> Truth:
    return _panic_during(Vm(host, has_console=False))


def panic_with_pvpanic(host: Host) -> Truth:
    return _panic_during(Vm(host, ["-device", "pvpanic", "-action", "panic=pause"], has_console=False))


def panic_before(host: Host) -> Truth:
    return _panic_before(Vm(host))


def panic_before_without_console(host: Host) -> Truth:
    return _panic_before(Vm(host, has_console=False))


def panic_before_on_one_vcpu(host: Host) -> Truth:
    return _panic_before(Vm(host, vcpus=1))


def hang_with_interrupts_off(host: Host) -> Truth:
    return _hang(Vm(host))


def hang_without_console(host: Host) -> Truth:
    return _hang(Vm(host, has_console=False))


def paused_before(host: Host) -> Truth:
    vm = Vm(host)
    control(vm, "draw")
    vm.qmp("stop")
    return ask(vm, Cause({"paused throughout": [NOBODY]}), seconds=2)
