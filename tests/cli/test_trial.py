"""The trial's grading, and today's `why` on its saved recordings. No Linux guest boots here."""
import json
import re
import subprocess
import sys

import pytest

from accuracy.answer import read_answer
from accuracy.grading import grade
from accuracy.saved import SAVED
from accuracy.scenes import SCENES
from accuracy.score import Result, summary
from accuracy.truth import NOBODY, Cause, Harm, Pace, TrialError, Truth
from driver import KVMSCOPE, ROOT

STEADY = Pace(rate=1000, worst_second=990, longest_pause_s=0.002)
HALVED = Pace(rate=500, worst_second=490, longest_pause_s=0.008)
HOG = Cause({"cpu_contention": ["ffmpeg"]})
JOBS = Cause({"cpu_contention": ["/system.slice/cron.service", "cron.service"]}, involved=["gzip"])
QUOTA = Cause({"cpu_quota": ["/machine.slice", "machine.slice"]})
DISK = Cause({"disk_slow": ["tank1"]})
SQUEEZE = Cause({"memory_limit": ["web.scope"], "swap": ["pool2"]})
CONSOLE = Cause({"exits": ["COM1"], "vmm_busy": ["COM1"]}, involved=["io"])
PAUSE = Cause({"paused": [NOBODY]})
PANIC = Cause({"dead": [NOBODY]})


def saved_truth(scene):
    return Truth.load(SAVED / f"{scene}.json")


def truth(*causes, during=(HALVED,), harm=Harm.RATE, is_minor=False):
    return Truth("web", 1, list(causes), [STEADY] * len(during), list(during), harm, True, is_minor)


def answer(standing, *problems, stalls=(), severity=None, vm="web", lost=None):
    def members(claim):
        return dict(zip(["problem", "culprit"], claim))

    verdict = {"standing": standing, "lost": lost, **members(problems[0] if problems else (None, None))}
    return read_answer(json.dumps({
        "vms": [{"vm": vm, "verdict": verdict, "problems": list(map(members, problems)),
                 "stalls": list(map(members, stalls))}],
        "findings": [{"kind": "runqueue_wait", "severity": severity}] if severity else []}), "web")


def trial(*arguments):
    return subprocess.run([sys.executable, ROOT / "bench/trial", "--kvmscope", KVMSCOPE, *arguments],
                          capture_output=True, text=True)


@pytest.mark.parametrize("cause, problem, culprit, wanted", [
    (HOG, "cpu_contention", "ffmpeg", "right"),
    (HOG, "cpu_contention", None, "vague"),
    (HOG, "cpu_withheld", None, "vague"),
    (HOG, "cpu_contention", "chronyd", "wrong"),
    (HOG, "cpu_contention", "ffmpeg-probe", "wrong"),
    (HOG, "cpu_quota", "/machine.slice", "wrong"),
    (HOG, "disk_contention", "ffmpeg", "wrong"),
    (JOBS, "cpu_contention", "/system.slice/cron.service", "right"),
    (JOBS, "cpu_contention", "gzip", "vague"),
    (JOBS, "cpu_contention", "/system.slice", "wrong"),
    (QUOTA, "cpu_quota", "/machine.slice", "right"),
    (QUOTA, "cpu_quota", "/machine.slice/web.scope", "wrong"),
    (DISK, "disk_slow", "tank12", "wrong"),
    (DISK, "disk_contention", "tank1", "vague"),
    (SQUEEZE, "swap", "pool2", "right"),
    (SQUEEZE, "memory_limit", "web.scope", "right"),
    (SQUEEZE, "swap", "web.scope", "vague"),
    (SQUEEZE, "first_touch", None, "vague"),
    (CONSOLE, "vmm_busy", "0x3f8:W COM1 data", "right"),
    (CONSOLE, "exits", "io", "vague"),
    (CONSOLE, "exits", "msr", "wrong"),
    (PAUSE, "paused", None, "right"),
    (PAUSE, "paused", "chronyd", "wrong"),
    (PAUSE, "migration", None, "vague"),
    (PANIC, "vmm_busy", None, "wrong"),
])
def test_the_grade_of_a_slow_verdict(cause, problem, culprit, wanted):
    assert grade(answer("slow", (problem, culprit)), truth(cause)) == wanted


@pytest.mark.parametrize("said, cause, wanted", [
    (answer("dead"), PANIC, "right"),
    (answer("stuck"), PANIC, "vague"),
    (answer("stuck"), HOG, "wrong"),
    (answer("healthy", severity="warning"), HOG, "missed"),
    (answer("healthy", ("cpu_contention", "ffmpeg")), HOG, "missed"),
    (answer("unknown"), HOG, "missed"),
    (answer("slow", ("cpu_contention", "ffmpeg"), vm="db"), HOG, "missed"),
    (answer("slow", ("exits", "msr"), ("cpu_contention", "ffmpeg")), HOG, "wrong"),
])
def test_only_the_verdict_on_that_vm_counts(said, cause, wanted):
    assert grade(said, truth(cause)) == wanted


@pytest.mark.parametrize("problems, wanted", [
    ([("disk_slow", "tank1"), ("cpu_contention", "ffmpeg")], "right"),
    ([("cpu_contention", "ffmpeg"), ("exits", "msr"), ("disk_slow", "tank1")], "right"),
    ([("disk_slow", "tank1")], "vague"),
    ([("disk_slow", "tank1"), ("cpu_contention", None)], "vague"),
    ([("swap", None), ("disk_slow", "tank1"), ("cpu_contention", "ffmpeg")], "wrong"),
])
def test_a_mix_needs_both_causes(problems, wanted):
    assert grade(answer("slow", *problems), truth(HOG, DISK)) == wanted


def test_listed_stalls_answer_only_a_minor_fault():
    listed = answer("healthy", stalls=[("cpu_contention", "ffmpeg")])
    assert grade(listed, truth(HOG, is_minor=True)) == "right"
    assert grade(listed, truth(HOG)) == "missed"


@pytest.mark.parametrize("said, wanted", [
    (answer("healthy"), "quiet"),
    (answer("healthy", severity="note"), "quiet"),
    (answer("healthy", severity="warning"), "false alarm"),
    (answer("slow", ("first_touch", None)), "false alarm"),
    (answer("stuck"), "false alarm"),
    (answer("unknown"), "false alarm"),
    (answer("healthy", vm="db"), "false alarm"),
])
def test_a_control_must_be_called_healthy(said, wanted):
    assert grade(said, truth()) == wanted


@pytest.mark.parametrize("scene, complaint", [
    (truth(HOG, during=[Pace(900, 880, 0.3)]), "does not show in the guest's rate"),
    (truth(HOG, during=[Pace(0, 0, 3)]), "did no work at all"),
    (truth(HOG, DISK, during=[HALVED, STEADY]), "does not show in the guest's rate"),
    (truth(HOG, harm=Harm.PAUSE), "does not show in the guest's pause"),
    (truth(HOG, during=[STEADY], harm=Harm.WORST_SECOND), "does not show in the guest's worst second"),
    (truth(during=[Pace(880, 870, 0.002)]), "control's guest was slowed"),
    (truth(during=[Pace(980, 900, 0.1)]), "control's guest was slowed"),
    (truth(during=[Pace(950, 500, 0.002)]), "control's guest was slowed"),
])
def test_a_scene_that_did_not_go_as_written_is_an_error(scene, complaint):
    with pytest.raises(TrialError, match=complaint):
        scene.check()


def test_the_summary_counts_grades_and_the_error_of_lost():
    results = [Result("hog", truth(HOG), answer("slow", ("cpu_contention", "ffmpeg"), lost=0.4)),
               Result("neighbour", truth(HOG), answer("slow", ("cpu_contention", "sshd"), lost=0.8)),
               Result("io-max", truth(DISK), answer("healthy")),
               Result("idle", truth(), answer("stuck"))]
    lines = summary(results).splitlines()
    assert lines[2:5] == ["| cpu | 2 | 1 | 0 | 1 | 0 |", "| disk | 1 | 0 | 0 | 0 | 1 |", "| all | 3 | 1 | 0 | 1 | 1 |"]
    assert lines[6] == "False alarms: 1 of 1 controls."
    assert "median 20 points, worst 30, in the 2 of 3 comparable faults" in lines[7]


def test_the_published_score_is_that_of_the_saved_recordings():
    """When a verdict changes, put the output of `bench/trial --saved` into docs/accuracy.md."""
    result = trial("--saved")
    assert result.returncode == 0, result.stderr
    page = (ROOT / "docs/accuracy.md").read_text().splitlines()
    assert [line for line in result.stdout.splitlines() if line not in page] == []
    faults, right = re.search(r"\| all \| (\d+) \| (\d+) ", result.stdout).groups()
    assert f"{right} of {faults} faults" in " ".join((ROOT / "README.md").read_text().split())


def saved_account(scope, scene):
    (vm,) = scope.why(SAVED / f"{scene}.dat", "--vm", saved_truth(scene).vm)["vms"]
    return vm


@pytest.mark.parametrize("scene", [name for name in SCENES if saved_truth(name).latency_ms])
def test_a_planted_latency_is_found_in_the_device(scope, scene):
    planted = saved_truth(scene).latency_ms * 1e6
    layers = saved_account(scope, scene)["disks"][0]["layers"]
    assert [layers["device"][figure] for figure in ("mean_ns", "p99_ns")] == [pytest.approx(planted, rel=0.1)] * 2
    assert sum(layers[other]["mean_ns"] for other in ("vmm", "limit", "queue")) < planted / 10


@pytest.mark.parametrize("scene", [name for name in SCENES if saved_truth(name).cure])
def test_the_next_step_is_the_one_that_cured_the_guest(scope, scene):
    assert saved_truth(scene).cure in saved_account(scope, scene)["verdict"]["next_step"]


@pytest.mark.parametrize("scene", ["fast-disk-threads", "fast-disk-native", "fast-disk-io-uring", "saturating-a-disk",
                                   "slow-logical-volume", "io-max", "qemu-throttle"])
def test_a_disk_has_as_many_requests_as_the_guest_counted(scope, scene):
    vm = saved_account(scope, scene)
    counted = sum(pace.rate for pace in saved_truth(scene).during) * vm["vcpus"][0]["observed_ns"] / 1e9
    assert sum(disk["requests"] for disk in vm["disks"]) == pytest.approx(counted, rel=0.05, abs=4)


def test_two_vcpus_that_lack_different_things_at_once_have_an_episode_each(scope):
    episodes = saved_account(scope, "hog-and-slow-disk")["episodes"]
    assert sorted(episode["problem"] for episode in episodes) == ["cpu_contention", "disk_slow"]


def test_a_guests_known_shares_are_found_within_five_points(scope):
    truth = saved_truth("known-shares")
    arguments = SAVED / "known-shares.dat", "--symbols", truth.kallsyms.encode()
    shares = {**truth.shares, None: 1 - sum(truth.shares.values())}
    code = scope.why(*arguments)["vms"][0]["guest_code"]
    assert {part["function"]: part["ns"] / code["ns"] for part in code["parts"]
            if part["function"] or part["mode"] == "programs"} == pytest.approx(shares, abs=0.05)
    text = " ".join(scope.text("why", *arguments).split())
    assert f"by {code['samples']:,} samples. Hottest: busy_first [busy] " in text and "is the guest's own" in text


def test_every_scene_has_its_recording_and_no_other_is_kept():
    assert {path.name for path in SAVED.iterdir()} == {f"{name}.{end}" for name in SCENES for end in ("dat", "json")}


def test_a_mistyped_scene_is_named():
    result = trial("hog", "hogg")
    assert result.returncode == 2 and "no scene or area is called hogg" in result.stderr
