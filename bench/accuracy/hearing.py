"""Asks `kvmscope why` about a VM, and measures the guest over the same seconds."""
import itertools
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from .host import require
from .service import ANSWER
from .truth import Cause, Harm, Pace, TrialError, Truth
from .vm import Vm

SAMPLES_A_SECOND = 4
CONTROL_S = 1
# The guest works on for this long after it was measured, in case the recording ends a little later.
SETTLING_S = 0.1
# The scenes count on this moment between their last step and the measurement.
START_OF_WHY_S = 0.2
RECORDING = Path("/run/recording.dat")

# What to do at so many seconds into the recording. None of it may wait.
Cues = Mapping[float, Callable[[], object]]


def measure(vm: Vm, seconds: int, cues: Cues) -> list[Pace]:
    start = time.monotonic()
    moments = [sample / SAMPLES_A_SECOND for sample in range(seconds * SAMPLES_A_SECOND + 1)]
    samples: list[tuple[float, list[int]]] = []
    for worker in vm.workers:
        worker.longest_pause_ns = 0
    for moment in sorted({*moments, *cues}):
        time.sleep(max(0, start + moment - time.monotonic()))
        if moment in moments:
            samples.append((time.monotonic(), [worker.steps for worker in vm.workers]))
        if moment in cues:
            cues[moment]()

    def rates(worker: int, span: int) -> list[float]:
        return [round((last[worker] - first[worker]) / (end - begin), 2)
                for (begin, first), (end, last) in zip(samples, samples[span:])]

    def longest_pause(worker: int) -> float:
        """The guest notes a pause when it ends. One that never does shows as samples with the same count."""
        still = max(len(list(same)) for _, same in itertools.groupby(steps[worker] for _, steps in samples)) - 1
        return round(max(float(vm.workers[worker].longest_pause_ns) / 1e9, still / SAMPLES_A_SECOND), 4)

    return [Pace(rates(worker, len(samples) - 1)[0], min(rates(worker, SAMPLES_A_SECOND)), longest_pause(worker))
            for worker in range(len(vm.workers))]


def record(vm: Vm, seconds: int, cues: Cues) -> list[Pace]:
    command = [f"{vm.host.parts}/kvmscope", "why", "--vm", vm.name, "--for", f"{seconds}s", "--json",
               "--save", str(RECORDING)]
    with ANSWER.open("w") as answer, subprocess.Popen(command, stdout=answer, stderr=subprocess.PIPE, text=True) as why:
        assert why.stderr
        paces, said = None, ""
        for said in why.stderr:
            print(said, end="", flush=True)
            if paces is None and "recording for" in said:
                paces = measure(vm, seconds, cues)
                time.sleep(SETTLING_S)
                vm.board.is_resting = True
    vm.board.is_resting = False
    if why.returncode != 0 or paces is None:
        raise TrialError(f"kvmscope failed, or did not say when it began to record: {said.strip()}")
    return paces


def control(vm: Vm, *workers: str, warm_up_s: float = 0.3) -> None:
    """Sets the guest to work, and measures it before the fault. `why` records then too, so its cost cancels out."""
    vm.work(*workers)
    time.sleep(warm_up_s)
    if service := vm.host.watching_service:
        vm.control = measure(vm, CONTROL_S, {})
        service.calm_until = time.time()
    else:
        vm.control = record(vm, CONTROL_S, {})
    require(all(pace.rate > 0 for pace in vm.control), "the guest to work before the fault")


def ask(vm: Vm, *causes: Cause, seconds: int = 3, cues: Cues | None = None, harm: Harm = Harm.RATE,
        is_comparable: bool = True, is_minor: bool = False) -> Truth:
    """The heart of a scene. The causes are its right answer, and a control has none."""
    if service := vm.host.watching_service:
        time.sleep(START_OF_WHY_S)
        during = measure(vm, seconds, cues or {})
        service.ask(bool(causes))
    else:
        during = record(vm, seconds, cues or {})
    return Truth(vm.name, vm.host.seed, list(causes), vm.control, during, harm,
                 is_comparable and harm == Harm.RATE and bool(causes), is_minor)


def cured(vm: Vm, truth: Truth, advice: str, step: Callable[[], object], settling_s: float = 0.5) -> Truth:
    """Takes the step that `why` is to advise in these words, and measures the guest again."""
    if vm.host.watching_service:
        return truth
    step()
    time.sleep(settling_s)
    truth.cure, truth.after = advice, measure(vm, CONTROL_S, {})
    return truth
