"""The static file and its packages, made once from the objects of the build under test."""
import functools
import shutil
import subprocess
import threading

import pytest

from driver import KVMSCOPE, ROOT
from lab import CANNOT_RUN


def run(*words, status=0, **options):
    result = subprocess.run(words, capture_output=True, text=True, **options)
    assert result.returncode == status, result
    return result


def run_or_skip(*words, **options):
    result = subprocess.run(words, capture_output=True, text=True, **options)
    if result.returncode == CANNOT_RUN:
        pytest.skip(result.stderr.strip())
    assert result.returncode == 0, result.stdout + result.stderr


def once(make):
    """The machines of the lab ask from their own threads."""
    cached, lock = functools.cache(make), threading.Lock()

    def locked(*arguments):
        with lock:
            return cached(*arguments)
    return locked


@once
def static_file():
    if not (KVMSCOPE.parent / "build.ninja").exists() or not shutil.which("apt-get"):
        pytest.skip("the static file needs Debian, and a build folder")
    run_or_skip(ROOT / "scripts" / "build-static", "--from", KVMSCOPE.parent)
    return KVMSCOPE.parent / "static" / "kvmscope"


@once
def package(kind):
    """The file of the "image" or the "rpm"."""
    folder = static_file().parent
    return folder / run(ROOT / "scripts" / f"build-{kind}", folder, folder, cwd=folder).stdout.partition(":")[0].strip()
