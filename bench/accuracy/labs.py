"""Runs scenes from outside, each in a freshly booted lab."""
import compileall
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .host import CPUS, QUICK_BOOT
from .truth import TrialError

PACKAGE = Path(__file__).resolve().parent
ROOT = PACKAGE.parents[1]
MODULES = "null_blk,vhost_net,ext4,crc32c_generic"
LIMIT_S = 900
KERNEL_STOPPED = 125
BOOTS = 3


@dataclass
class Labs:
    kernel: str
    seed: int
    # The programs that the scenes run are copied here, so a build or an edit does not disturb a trial under way.
    parts: Path

    def _boot(self, folder: Path, command: str) -> subprocess.CompletedProcess[str]:
        # An oops would otherwise leave the lab half alive until its time is up.
        lab = [str(ROOT / "tests/lab/kvm-lab"), "-f", "-k", self.kernel, "-c", str(CPUS), "-m", MODULES,
               "-t", str(LIMIT_S), "-a", f"oops=panic {QUICK_BOOT}", command]
        return subprocess.run(lab, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                              errors="replace", check=False)

    def prepare(self, kvmscope: Path) -> None:
        subprocess.run([PACKAGE / "make-parts", self.parts], check=True)
        shutil.copy(kvmscope, self.parts / "kvmscope")
        shutil.copytree(PACKAGE, self.parts / PACKAGE.name, dirs_exist_ok=True)
        compileall.compile_dir(self.parts / PACKAGE.name, quiet=1)

    def play(self, scene: str, folder: Path) -> None:
        """Leaves the scene's files in the folder."""
        folder.mkdir(parents=True, exist_ok=True)
        command = shlex.join(["env", f"PYTHONPATH={self.parts}", "python3", "-m", "accuracy.play", scene,
                              str(self.seed), str(self.parts)])
        for _ in range(BOOTS):
            lab = self._boot(folder, command)
            with (folder / "log").open("a", encoding="utf-8") as log:
                log.write(lab.stdout)
            if lab.returncode != KERNEL_STOPPED:
                break
        if lab.returncode != 0:
            raise TrialError(lab.stdout.strip().rpartition("\n")[2])
