"""The includes follow the table in docs/architecture.md."""
import re

from driver import ROOT


def test_data_flows_one_way():
    table = re.findall(r"(?m)^\| `(\w+)` \| .* \|(.*)\|$", (ROOT / "docs" / "architecture.md").read_text())
    direct = {layer: re.findall(r"`(\w+)`", allowed) for layer, allowed in table if allowed.strip() != "all"}

    def reachable(layer):
        return {layer}.union(*map(reachable, direct[layer]))

    assert set(direct) == {folder.name for folder in (ROOT / "src").glob("*/") if folder.is_dir()} - {"cli", "pch"}
    for layer in direct:
        for source in (ROOT / "src" / layer).rglob("*.?pp"):
            assert set(re.findall(r'#include "(\w+)/', source.read_text())) <= reachable(layer), source
