import ctypes
import itertools
import lzma
import subprocess

import pytest

from driver import KVMSCOPE, ROOT, TRACES, Driver

LAB = ROOT / "tests" / "lab"
KERNELS = ["6.1", "6.12"]
CANNOT_RUN = 77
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
    folders = {kernel: tmp_path_factory.mktemp(f"lab-{kernel}") for kernel in KERNELS}
    running = {
        kernel: subprocess.Popen([LAB / "kvm-lab", "-k", kernel, "-t", "1200", f"'{LAB}/scenes' '{KVMSCOPE}'"],
                                 cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        for kernel, folder in folders.items()}
    return {kernel: (folders[kernel], boot.communicate()[0].decode(), boot.returncode)
            for kernel, boot in running.items()}


@pytest.fixture(scope="session", params=KERNELS)
def lab(request, boots):
    folder, output, status = boots[request.param]
    if status == CANNOT_RUN:
        pytest.skip(output.strip())
    assert status == 0 and "timed out" not in output, output
    return folder
