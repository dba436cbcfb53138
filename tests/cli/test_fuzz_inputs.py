"""Replays the fuzzers' seeds, and every input that once crashed a parser."""
import subprocess

import pytest

from driver import KVMSCOPE, ROOT
from fuzz_seeds import SEEDS, write_seeds


@pytest.mark.parametrize("target", SEEDS)
def test_no_input_crashes(tmp_path, target):
    write_seeds(target, tmp_path)
    inputs = [*tmp_path.iterdir(), *(ROOT / "tests" / "fuzz" / "found").glob(f"{target}-*")]
    result = subprocess.run([KVMSCOPE.parent / "tests" / f"fuzz_{target}", *inputs], capture_output=True,
                            timeout=120)
    assert (result.returncode, result.stderr) == (0, b"") and len(inputs) > 3
