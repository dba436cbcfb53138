"""Scenes, which are played on real kernels with real KVM, and what their tests read the results with.

A scene is a bash script that leaves files in its current folder. It has the helpers of tests/lab/scene.bash. As a
decorator, it gives a test those files in `lab`, once for each of its machines:

    counting = Scene("counting", BOTH_KERNELS, "record known -- known_guest 1 10")

    @counting
    def test_it_counts(scope, lab):
        assert fixed_counts(scope.report(recorded(lab, "known"))) == rounds(10)

Only the scenes of the chosen tests are played, and those of one machine share a boot (lab_boots.py).
"""
import collections
import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import pytest

from driver import ROOT, checked_objects, column

LAB = ROOT / "tests" / "lab"
CANNOT_RUN = 77
ROUND = {"io": 8, "cpuid": 3, "msr": 3, "hlt": 1}


class Machine(NamedTuple):
    name: str
    options: str  # of kvm-lab


LINUX_6_1 = Machine("6.1", "-k 6.1 -m null_blk,vhost_net")
LINUX_6_12 = Machine("6.12", "-k 6.12 -m veth")
# A scene that hardly depends on the kernel goes to the one that has less to do.
BOTH_KERNELS = [LINUX_6_1, LINUX_6_12]


class Turn(enum.IntEnum):
    FIRST = enum.auto()  # it needs a kernel that has never traced
    ANY = enum.auto()
    LATE = enum.auto()  # it changes the host for good, in a way that other late ones do not mind
    LAST = enum.auto()  # nothing can be traced afterwards


@dataclass(frozen=True, eq=False)
class Scene:
    name: str
    machines: list[Machine]
    script: str
    turn: Turn = Turn.ANY
    prepare: Callable | None = None  # fills the folder that the script knows as $given, outside the lab
    seconds: int = 300  # after which it is taken to hang

    def __call__(self, test):
        return self.on(*self.machines)(test)

    def on(self, *machines):
        """The decorator for a test that holds on only some of the machines."""
        plays = [pytest.param(Play(self, machine), id=machine.name) for machine in machines]
        return lambda test: pytest.mark.lab(pytest.mark.parametrize("play", plays)(test))


class Play(NamedTuple):
    scene: Scene
    machine: Machine


def note(lab, name):
    return (lab / name).read_text().strip()


def recorded(lab, name, status=0):
    assert int(note(lab, f"{name}.status")) == status, note(lab, f"{name}.err")
    return lab / f"{name}.dat"


def objects(lab, name):
    """What a command printed as JSON."""
    return checked_objects(note(lab, name))


def printed(lab, name, status=0):
    """What a command printed as JSON, once its exit status is checked."""
    recorded(lab, name, status)
    return objects(lab, f"{name}.out")


def summed(intervals, key):
    """The guest's known exits in all of top's intervals."""
    counts = collections.Counter()
    for interval in intervals:
        for row in interval["rows"]:
            if row["key"]["reason"] in ROUND:
                counts[row["key"][key]] += row["count"]
    return counts


def fixed_counts(report):
    """Without the exits whose number depends on the host."""
    return {key: count for key, count in column(report).items() if key in ROUND}


def rounds(count):
    return {reason: each * count for reason, each in ROUND.items()}
