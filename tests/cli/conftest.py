import ctypes
import itertools
import lzma

import pytest

from driver import TRACES, Driver
from lab_results import Boot

KERNELS = ["6.1", "6.12"]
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


@pytest.fixture(scope="session")
def boots(tmp_path_factory):
    running = {kernel: Boot(tmp_path_factory.mktemp(f"lab-{kernel}"), f"-k {kernel} -t 1800", "scenes")
               for kernel in KERNELS}
    return {kernel: boot.wait() for kernel, boot in running.items()}


@pytest.fixture(scope="session", params=KERNELS)
def lab(request, boots):
    return boots[request.param].results()
