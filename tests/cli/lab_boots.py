"""Plays scenes in the background, with one boot for all those of a machine.

A scene that fails or hangs may leave anything behind, so its machine is then booted again for the rest.
"""
import contextlib
import os
import shlex
import signal
import subprocess
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor

import pytest

from driver import KVMSCOPE
from lab import CANNOT_RUN, LAB

# Each machine takes one core. With fewer, its timers would fire before it has done its work.
MACHINES_AT_ONCE = min(len(os.sched_getaffinity(0)), 4)
# The first boot also downloads its kernel.
LONGEST_BOOT_S = 900
LAST_WORDS = "The script has come to its end."


class Boots:
    def __init__(self, plays, folder):
        self.folder, self.outcomes, self.is_over = folder, {play: Future() for play in plays}, threading.Event()
        self.seconds = {}
        scenes = {}
        for scene, machine in sorted(self.outcomes, key=lambda play: play.scene.turn):
            scenes.setdefault(machine, []).append(scene)
        self.pool = ThreadPoolExecutor(MACHINES_AT_ONCE)
        # The machines with one scene go first, since the others' ends are easier to even out.
        for machine in sorted(scenes, key=lambda machine: len(scenes[machine])):
            self.pool.submit(self.play_all, machine, scenes[machine])

    def results(self, play):
        """Waits for the scene, and returns its folder."""
        return self.outcomes[play].result()

    def close(self):
        self.is_over.set()
        self.pool.shutdown(cancel_futures=True)

    def play_all(self, machine, scenes):
        with self.blaming(machine, scenes):
            for scene in scenes:
                folder = self.folder / machine.name / scene.name
                folder.mkdir(parents=True)
                (folder / "scene.bash").write_text(f'{scene.script}\necho "{LAST_WORDS}"\n')
                with self.blaming(machine, [scene]):
                    if scene.prepare:
                        scene.prepare(folder)
            while not self.is_over.is_set() and (rest := self.undecided(machine, scenes)):
                self.boot(machine, rest)

    def undecided(self, machine, scenes):
        return [scene for scene in scenes if not self.outcomes[scene, machine].done()]

    @contextlib.contextmanager
    def blaming(self, machine, scenes):
        """Passes a failure or a skip on to the tests of these scenes."""
        try:
            yield
        except (Exception, pytest.skip.Exception, pytest.fail.Exception) as error:
            for scene in self.undecided(machine, scenes):
                self.outcomes[scene, machine].set_exception(error)

    def wait_for(self, file, lab, seconds):
        deadline = time.monotonic() + seconds
        while not file.exists() and lab.poll() is None and time.monotonic() < deadline:
            if self.is_over.wait(0.1):
                break
        return file.exists()

    def boot(self, machine, scenes):
        """Decides at least the first of the scenes."""
        folder = self.folder / machine.name
        command = shlex.join([str(LAB / "play"), str(KVMSCOPE), *(scene.name for scene in scenes)])
        with (folder / "boot.log").open("w") as log:
            lab = subprocess.Popen([LAB / "kvm-lab", *shlex.split(machine.options), "-t", "0", command], cwd=folder,
                                   stdout=log, stderr=log)
        try:
            if not self.wait_for(folder / scenes[0].name / "scene.began", lab, LONGEST_BOOT_S):
                (pytest.skip if lab.poll() == CANNOT_RUN else pytest.fail)(
                    f"the lab did not boot: {(folder / 'boot.log').read_text()}")
            for scene in scenes:
                if not self.follow(scene, machine, lab):
                    return
        finally:
            lab.send_signal(signal.SIGTERM)
            lab.wait()

    def follow(self, scene, machine, lab):
        """Returns whether the scene went well."""
        folder, began = self.folder / machine.name / scene.name, time.monotonic()
        has_ended = self.wait_for(folder / "scene.ended", lab, scene.seconds)
        self.seconds[scene, machine] = time.monotonic() - began
        with self.blaming(machine, [scene]):
            assert lab.poll() is None or has_ended, f"the kernel stopped: {(folder.parent / 'boot.log').read_text()}"
            assert has_ended, f"the scene {scene.name} did not end within {scene.seconds} s"
            said = (folder / "scene.log").read_text(errors="replace")
            assert LAST_WORDS in said and "timed out" not in said, f"the scene {scene.name} went wrong: {said}"
            self.outcomes[scene, machine].set_result(folder)
            return True
        return False
