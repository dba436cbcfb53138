"""The lab itself, and the scripts of its scenes."""
import importlib
import subprocess
from pathlib import Path

import pytest

from lab import LAB, LINUX_6_1, Scene, Turn, note

# Its recorder keeps a tracefs instance, which the scene after it must not find.
hang = Scene("hang", [LINUX_6_1], "kvmscope record -a", Turn.FIRST, seconds=3)
after_the_hang = Scene("after_the_hang", [LINUX_6_1], "instances >leftovers")


@hang
def test_a_scene_that_hangs_fails(boots, play):
    with pytest.raises(AssertionError, match="the scene hang did not end within 3 s"):
        boots.results(play)


@after_the_hang
def test_the_next_scene_has_a_clean_machine(lab):
    assert note(lab, "leftovers") == ""


def test_shellcheck_passes_every_scene(tmp_path):
    modules = [importlib.import_module(path.stem) for path in Path(__file__).parent.glob("test_*.py")]
    scenes = {value for module in modules for value in vars(module).values() if isinstance(value, Scene)}
    assert len({scene.name for scene in scenes}) == len(scenes) > 50
    # As one script, since reading the helpers for each would take a minute.
    bodies = [f"scene_{scene.name}() {{\n{scene.script}\n}}" for scene in sorted(scenes, key=lambda one: one.name)]
    (tmp_path / "scenes.bash").write_text("\n".join(["here='' given=''", "source scene.bash", *bodies]))
    # It takes a function that only `await` calls for unreachable.
    result = subprocess.run(["shellcheck", "-x", "-s", "bash", "-e", "SC2317", "-P", LAB, tmp_path / "scenes.bash"],
                            capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
