"""Runs each Catch2 case as a test of its own, so that one command counts them all."""
import re
import subprocess

import pytest

from driver import KVMSCOPE, ROOT

CASES = [name for source in sorted((ROOT / "tests" / "unit").glob("*.cpp"))
         for name in re.findall(r'TEST_CASE\(\s*"(.*?)"', source.read_text())]


@pytest.mark.parametrize("name", CASES)
def test_unit(name):
    result = subprocess.run([KVMSCOPE.parent / "tests" / "unit_tests", name.replace(",", "\\,")],
                            capture_output=True, text=True)
    if "No test cases matched" in result.stdout:
        pytest.skip("not built for this architecture")
    assert result.returncode == 0 and "All tests passed" in result.stdout, result.stdout + result.stderr
