"""The recordings of one whole trial that the project keeps, so that `why` can be judged again in seconds."""
import shutil
import subprocess
from pathlib import Path

from .answer import read_answer
from .labs import ROOT
from .score import Result
from .truth import Truth

SAVED = ROOT / "tests/traces/trial"


def keep(scene: str, folder: Path) -> None:
    SAVED.mkdir(exist_ok=True)
    subprocess.run([ROOT / "tests/lab/shrink-recording", folder / "recording.dat", SAVED / f"{scene}.dat"], check=True)
    shutil.copyfile(folder / "truth.json", SAVED / f"{scene}.json")


def judge_saved(scene: str, kvmscope: Path) -> Result:
    truth = Truth.load(SAVED / f"{scene}.json")
    truth.check()
    answer = subprocess.check_output([kvmscope, "why", SAVED / f"{scene}.dat", "--vm", truth.vm, "--json"], text=True)
    return Result(scene, truth, read_answer(answer, truth.vm))
