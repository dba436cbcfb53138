"""QEMU stops the guest, moves it, or emulates a costly device for it."""
import re
from functools import partial

from ..hearing import ask, control, cured
from ..host import MIB, Host, require, wait_for
from ..truth import NOBODY, Cause, Truth
from ..vm import VMM_NAMES, Vm, network_card, peer

BY_THE_VMM = [NOBODY, *VMM_NAMES]
# The start of its memory, its status, its interrupts' cause, throttle and masks, and the tails of its two rings.
E1000_REGISTERS = [0, 0x8, 0xc0, 0xc4, 0xd0, 0xd8, 0x2818, 0x3818]


def _migrate(vm: Vm, mib_a_second: int) -> None:
    """The downtime that this allows is too short for the migration ever to end."""
    vm.qmp("migrate-set-parameters", max_bandwidth=mib_a_second * MIB, downtime_limit=1)
    vm.qmp("migrate", uri="exec:cat >/dev/null")


def _ask_while_migrating(vm: Vm) -> Truth:
    return ask(vm, Cause({"migration": [*BY_THE_VMM, "live_migration", "auto-converge"]}), seconds=2,
               cues={2: lambda: require(vm.qmp("query-migrate")["status"] == "active", "the migration to go on")})


def migration(host: Host) -> Truth:
    vm = Vm(host)
    control(vm, f"dirty {host.between(32, 48)}", warm_up_s=1)
    _migrate(vm, 100)
    wait_for("a second pass", lambda: vm.qmp("query-migrate").get("ram", {}).get("dirty-sync-count", 0) > 1)
    return _ask_while_migrating(vm)


def auto_converge(host: Host) -> Truth:
    vm = Vm(host)
    control(vm, f"dirty {host.between(32, 48)}", warm_up_s=1)
    vm.hmp("migrate_set_capability auto-converge on")
    percent = host.between(50, 70)
    vm.qmp("migrate-set-parameters", cpu_throttle_initial=percent, max_cpu_throttle=percent,
           throttle_trigger_threshold=1)
    _migrate(vm, 32)
    wait_for("QEMU to throttle the guest", lambda: "cpu-throttle-percentage" in vm.qmp("query-migrate"))
    # From here on a pass takes so long that the throttle is the loss, and dirty logging costs little.
    vm.qmp("migrate-set-parameters", max_bandwidth=MIB)
    return cured(vm, _ask_while_migrating(vm), "cancel it", partial(vm.qmp, "migrate_cancel"), settling_s=2)


def savevm(host: Host) -> Truth:
    vm = Vm(host, ["-drive", f"file={host.qcow2()},if=virtio"])
    control(vm, "compute")
    snapshot = [*BY_THE_VMM, "snapshot", "savevm"]
    truth = ask(vm, Cause({"paused": snapshot, "migration": snapshot}), seconds=4,
                cues={0.5: partial(vm.tell_qemu, "human-monitor-command", command_line="savevm nightly")})
    vm.qmp("query-status")
    require("nightly" in vm.hmp("info snapshots"), "a snapshot")
    return truth


def pause(host: Host) -> Truth:
    vm = Vm(host)
    control(vm, "compute")
    return ask(vm, Cause({"paused": BY_THE_VMM}), seconds=4,
               cues={1: partial(vm.tell_qemu, "stop"), host.between(25, 35) / 10: partial(vm.tell_qemu, "cont")})


def _costly_device(names: list[str], reasons: list[str]) -> Cause:
    return Cause({"exits": names, "vmm_busy": names}, involved=[*reasons, *VMM_NAMES])


def emulated_nic(host: Host) -> Truth:
    vm = Vm(host, network_card(0), network_card(1, "e1000"))
    vm.connect(0)
    vm.connect(1)
    control(vm, f"ping {peer(0)}")
    vm.work(f"ping {peer(1)}")
    # The trace has the card's registers by address.
    card = re.search(r"([0-9a-f]+)-\S+ .*e1000-mmio", vm.hmp("info mtree -f"))
    assert card
    registers = [hex(int(card[1], 16) + offset) for offset in E1000_REGISTERS]
    truth = ask(vm, _costly_device(["e1000", *registers], ["npf", "mmio"]), seconds=2, is_comparable=False)
    return cured(vm, truth, "virtio-net", partial(vm.work, f"ping {peer(0)}"))


def chatty_console(host: Host) -> Truth:
    vm = Vm(host)
    control(vm, "log /dev/null")
    vm.work("log /dev/kmsg")
    truth = ask(vm, _costly_device(["COM1", "serial", *map(hex, range(0x3f8, 0x400))], ["io"]), is_comparable=False)
    return cured(vm, truth, "console log level", partial(vm.tell_guest, "sh dmesg -n 1"))
