import ctypes
import itertools
import lzma
import os

import pytest

from driver import TRACES, Driver
from lab_boots import Boots

BOOTS = pytest.StashKey()
PR_CAPBSET_DROP, CAP_SYS_ADMIN = 24, 21


def pytest_configure():
    """Keeps the tests' programs from mounting anything on the host.

    As root, even `trace-cmd convert` mounts tracefs and leaves it mounted. For any other user this
    call fails, and there is nothing to take away.
    """
    ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, ctypes.c_ulong(CAP_SYS_ADMIN))


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    """The path of a bundled recording, unpacked."""
    folder = tmp_path_factory.mktemp("recordings")

    def unpack(name):
        if (TRACES / name).exists():
            return TRACES / name
        if not (folder / name).exists():
            (folder / name).write_bytes(lzma.decompress((TRACES / f"{name}.xz").read_bytes()))
        return folder / name

    return unpack


@pytest.fixture
def scope(tmp_path):
    return Driver(tmp_path, itertools.count())


def pytest_collection_modifyitems(items):
    """The others run while the lab plays."""
    items.sort(key=lambda item: "play" in item.fixturenames)


@pytest.fixture(scope="session", autouse=True)
def boots(request, tmp_path_factory):
    plays = [item.callspec.params["play"] for item in request.session.items if "play" in item.fixturenames]
    request.config.stash[BOOTS] = running = Boots(plays, tmp_path_factory.mktemp("lab"))
    if plays:
        # On Linux this is for this thread and its children alone, so that the lab keeps its cores.
        os.nice(7)
    yield running
    running.close()


@pytest.fixture
def lab(boots, play):
    return boots.results(play)


def pytest_terminal_summary(terminalreporter, config):
    """--durations has the scenes too."""
    if config.option.durations is not None and BOOTS in config.stash:
        for (scene, machine), seconds in config.stash[BOOTS].seconds.items():
            terminalreporter.write_line(f"{seconds:5.1f}s scene    {scene.name}[{machine.name}]")
