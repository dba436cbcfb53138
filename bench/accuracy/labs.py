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
MODULES = "null_blk,vhost_net,ext4,crc32c_generic,dm_mod,fuse"
LIMIT_S = 900


@dataclass
class Labs:
    kernel: str
    seed: int
    # The programs that the scenes run are copied here, so a build or an edit does not disturb a trial under way.
    parts: Path
    has_service: bool = False

    def _lab(self, command: str) -> list[str]:
        # eBPF needs the modules' types.
        options = QUICK_BOOT.replace("btf_module_init,", "") if self.has_service else QUICK_BOOT
        # An oops would otherwise leave the lab half alive until its time is up.
        return [str(ROOT / "tests/lab/kvm-lab"), "-f", "-k", self.kernel, "-c", str(CPUS), "-m", MODULES,
                "-t", str(LIMIT_S), "-a", f"oops=panic {options}", command]

    def prepare(self, kvmscope: Path) -> None:
        """Also boots one lab alone, because the first one builds the emulator and fetches the kernel."""
        for command in ([str(PACKAGE / "make-parts"), str(self.parts)], self._lab("true")):
            if subprocess.run(command, cwd=self.parts, check=False).returncode != 0:
                raise TrialError("cannot set up the lab")
        shutil.copy(kvmscope, self.parts / "kvmscope")
        shutil.copy(ROOT / "data/monitoring/kvmscope.service", self.parts)
        shutil.copytree(PACKAGE, self.parts / PACKAGE.name)
        compileall.compile_dir(self.parts / PACKAGE.name, quiet=1)

    def play(self, scene: str, folder: Path) -> None:
        """Leaves the scene's files in a new folder."""
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        command = shlex.join(["env", f"PYTHONPATH={self.parts}", "python3", "-m", "accuracy.play", scene,
                              str(self.seed), str(self.parts), "service" if self.has_service else "why"])
        with (folder / "log").open("w+", encoding="utf-8", errors="replace") as log:
            if subprocess.run(self._lab(command), cwd=folder, stdout=log, stderr=log, check=False).returncode != 0:
                log.seek(0)
                raise TrialError(log.read().strip().rpartition("\n")[2].removeprefix("accuracy.truth.TrialError: "))
