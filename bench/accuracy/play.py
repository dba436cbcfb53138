"""Plays one scene inside the lab, and leaves what came of it in the current folder.

usage: python3 -m accuracy.play SCENE SEED PARTS_FOLDER why|service
"""
import shutil
import sys
from pathlib import Path

from .hearing import RECORDING
from .host import Host
from .scenes import SCENES
from .service import ANSWER, HISTORY, UNRECORDED_ANSWER, Service


def main() -> None:
    name, seed, parts, witness = sys.argv[1:]
    try:
        host = Host(int(seed), name, Path(parts))
        if witness == "service":
            host.watching_service = Service(host.parts)
        SCENES[name].play(host).save(Path("truth.json"))
    finally:
        for file in [ANSWER, UNRECORDED_ANSWER, RECORDING, HISTORY, *Path("/run").glob("*.console")]:
            if file.exists():
                shutil.copyfile(file, file.name)
        if (recordings := Path(f"{HISTORY}.recordings")).exists():
            shutil.copytree(recordings, recordings.name, copy_function=shutil.copyfile)


if __name__ == "__main__":
    main()
