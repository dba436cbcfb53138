"""Boots the lab, and reads what its scenes left."""
import shlex
import subprocess

import pytest

from driver import KVMSCOPE, ROOT, checked_objects, column

LAB = ROOT / "tests" / "lab"
CANNOT_RUN = 77
ROUND = {"io": 8, "cpuid": 3, "msr": 3, "hlt": 1}


class Boot:
    """Starts a script of tests/lab in the lab, with these options of kvm-lab."""

    def __init__(self, folder, options, script, *arguments):
        self.folder, self.output = folder, None
        command = shlex.join([str(LAB / script), str(KVMSCOPE), *arguments])
        self.process = subprocess.Popen([LAB / "kvm-lab", *shlex.split(options), command], cwd=folder,
                                        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def wait(self):
        if self.output is None:
            self.output = self.process.communicate()[0]
        return self

    def results(self):
        if self.wait().process.returncode == CANNOT_RUN:
            pytest.skip(self.output.strip())
        assert self.process.returncode == 0 and "timed out" not in self.output, self.output
        return self.folder


def only_on(kernel):
    return pytest.mark.parametrize("lab", [kernel], indirect=True)


def note(lab, name):
    return (lab / name).read_text().strip()


def recorded(lab, name, status=0):
    assert int(note(lab, f"{name}.status")) == status, note(lab, f"{name}.err")
    return lab / f"{name}.dat"


def objects(lab, name):
    """What a command printed as JSON."""
    return checked_objects(note(lab, name))


def fixed_counts(report):
    """Without the exits whose number depends on the host."""
    return {key: count for key, count in column(report).items() if key in ROUND}


def rounds(count):
    return {reason: each * count for reason, each in ROUND.items()}
