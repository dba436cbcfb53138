"""Plays one scene inside the lab, and leaves what came of it in the current folder.

usage: python3 -m accuracy.play SCENE SEED PARTS_FOLDER
"""
import shutil
import sys
from pathlib import Path

from .hearing import ANSWER, RECORDING
from .host import Host
from .scenes import SCENES


def main() -> None:
    name, seed, parts = sys.argv[1:]
    try:
        SCENES[name].play(Host(int(seed), name, Path(parts))).save(Path("truth.json"))
    finally:
        for file in [ANSWER, RECORDING, *Path("/run").glob("*.console")]:
            if file.exists():
                shutil.copyfile(file, file.name)


if __name__ == "__main__":
    main()
