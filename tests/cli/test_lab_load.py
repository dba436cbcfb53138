"""Hosts with no time to spare: hogs on every CPU, and a real-time vCPU that never yields."""
import pytest

from driver import column
from lab_results import Boot, note, objects, recorded

pytestmark = pytest.mark.lab

MACHINES = {"real_time": "-k 6.1-rt -c 3 -a 'isolcpus=1 nohz_full=1 rcu_nocbs=1'", "brief_vms": "-k 6.12",
            "hogs": "-k 6.12 -c 16"}


@pytest.fixture(scope="module")
def boots(tmp_path_factory):
    """The first takes as long as the others together, and runs beside them."""
    started = {}
    for scene, options in MACHINES.items():
        started[scene] = Boot(tmp_path_factory.mktemp(f"lab-{scene}"), f"{options} -t 1200", "scenes", scene)
        if scene != "real_time":
            started[scene].wait()
    return {scene: boot.wait() for scene, boot in started.items()}


def test_record_names_the_vms_that_live_a_second(scope, boots):
    vms = scope.report(recorded(boots["brief_vms"].results(), "brief"), "--strict")["vms"]
    assert len(vms) == 40 and len({f"brief-{number}" for number in range(1, 41)}.intersection(vms)) >= 38


def test_top_names_the_vms_beside_a_flood_of_events(boots):
    lab = boots["brief_vms"].results()
    recorded(lab, "busy-top")
    names = {vm for interval in objects(lab, "busy-top.out") for vm in interval["vms"]}
    assert {f"longer-{number}" for number in range(1, 19)} <= names


def test_the_readers_keep_up_beside_a_hog_on_each_of_16_cpus(scope, boots):
    lab = boots["hogs"].results()
    recorded(lab, "hogged-top")
    for report in (scope.report(recorded(lab, "hogged"), "--strict"), *objects(lab, "hogged-top.out")):
        assert (column(report)["msr"], report["trace"]["gaps"]) == (4 * 10 * 1000, 0)
    assert set(note(lab, "hogged.priorities").split()) == {"-20"}


def test_a_chosen_priority_stays_and_a_command_does_not_inherit_ours(boots):
    lab = boots["hogs"].results()
    assert set(note(lab, "niced.priorities").split()) == {"5"} and note(lab, "sized.nice") == "0"


def test_the_rings_share_a_sixteenth_of_the_memory(boots):
    """The lab has 3 GiB, of which its kernel takes a little."""
    assert 9 <= int(note(boots["hogs"].results(), "sized.ring")) // 1024 < 3072 / 16 / 16


@pytest.mark.parametrize("name", ["rt", "rt-flight", "rt-later"])
def test_a_real_time_vcpu_is_recorded(scope, boots, name):
    assert column(scope.report(recorded(boots["real_time"].results(), name)))["msr"] > 0


@pytest.mark.parametrize("name", ["rt-top", "rt-later-top", "rt-bpf", "rt-why"])
def test_a_real_time_vcpu_is_watched(boots, name):
    lab = boots["real_time"].results()
    recorded(lab, name)
    assert len(objects(lab, f"{name}.out")[0]["vms"]) == 1


@pytest.mark.parametrize("name, cause", [
    ("rt-first", "a real-time task holds CPU 1"), ("rt-starved", "CPU 2 starves the kernel's own"),
    ("rt-starved-bpf", "CPU 2 starves the kernel's own")])
def test_what_would_hang_is_refused_with_its_cause(boots, name, cause):
    lab = boots["real_time"].results()
    assert not recorded(lab, name, status=1).exists() and cause in note(lab, f"{name}.err")


def test_nothing_stays_on_beside_a_real_time_vcpu(boots):
    lab = boots["real_time"].results()
    assert note(lab, "rt-killed.tracing_on") == "0"
    assert note(lab, "rt-first.instances") == note(lab, "rt.instances") == ""
