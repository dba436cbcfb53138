import itertools
import lzma

import pytest

from driver import TRACES, Driver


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
