"""What tests/lab/scenes left, after one boot of each kernel."""
import pytest

from driver import checked_objects, column

ROUND = {"io": 8, "cpuid": 3, "msr": 3, "hlt": 1}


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
