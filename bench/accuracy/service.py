"""Lets the service watch a scene from before its first VM, and asks its history afterwards."""
import configparser
import datetime
import shlex
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

from .host import require, wait_for

HISTORY = Path("/run/history.db")
ANSWER, UNRECORDED_ANSWER = Path("/run/why.json"), Path("/run/why-unrecorded.json")


def moment(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat()


class Service:
    """Runs the unit's own command, with the unit's capabilities and priority."""

    def __init__(self, parts: Path) -> None:
        unit = configparser.ConfigParser(strict=False, interpolation=None)
        unit.read(parts / "kvmscope.service")
        settings = unit["Service"]
        self.program = str(parts / "kvmscope")
        command = settings["ExecStart"].replace("${METRICS}", "/run/kvmscope.prom")
        command = command.replace("/var/lib/kvmscope/history.db", str(HISTORY))
        kept = [f"+{name.removeprefix('CAP_').lower()}" for name in settings["CapabilityBoundingSet"].split()]
        self.process = subprocess.Popen([
            "prlimit", f"--nice={20 - int(settings['LimitNICE'])}", "nice", "-n", settings["Nice"], "setpriv",
            f"--bounding-set=-all,{','.join(kept)}", self.program, *shlex.split(command)[1:]])
        wait_for("the service to begin its history", Path(f"{HISTORY}-wal").exists)
        descriptors = Path(f"/proc/{self.process.pid}/fd").iterdir()
        require(any("bpf" in str(file.resolve()) for file in descriptors), "the service to take eBPF")
        self.calm_until = time.time()

    def is_recording(self) -> bool:
        threads = Path(f"/proc/{self.process.pid}/task")
        return any(file.read_text(encoding="utf-8") for file in threads.glob("*/children"))

    def ask(self, has_fault: bool) -> None:
        """A fault lasts until a recording that it has set off is over. A control answers for its whole life."""
        wait_for("the recording to end", lambda: not self.is_recording(), 120)
        self.process.terminate()
        require(self.process.wait() == 0, "the service to end well")
        print(f"The scene's question began at {moment(self.calm_until)}.")
        window = ["--time", f"{moment(self.calm_until)},"] if has_fault else []
        unrecorded = Path(shutil.copy(HISTORY, "/run/unrecorded.db"))
        with closing(sqlite3.connect(unrecorded)) as database, database:
            database.execute("DELETE FROM recordings")
        for history, answer in ((HISTORY, ANSWER), (unrecorded, UNRECORDED_ANSWER)):
            subprocess.run([self.program, "why", history, *window, "-o", answer], check=True)
