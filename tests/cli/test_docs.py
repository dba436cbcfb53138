"""The manual against the product: its examples, its links and its lists."""
import re
import shlex

import pytest

from driver import ROOT, TRACES

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [pytest.param(command, shown, id=command) for page in PAGES
            for command, shown in re.findall(r"(?ms)^```\n\$ kvmscope (.*?)\n(.*?)^```", page.read_text())]


@pytest.mark.parametrize("command, shown", EXAMPLES)
def test_an_example_is_real_output(scope, command, shown):
    """It may leave lines out, and cut their ends."""
    words = shlex.split(command)
    for name in (word for word in words if ".dat" in word or ".db" in word):
        (scope.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (scope.folder / name).symlink_to(ROOT / name if "/" in name else TRACES / name)
    output = scope.text(*words)
    lines = iter(output.splitlines())
    for wanted in shown.splitlines():
        assert any(line.startswith(wanted) for line in lines), f"{wanted}\nis not in:\n{output}"


def test_the_demo_is_the_readmes_first_example():
    demo = re.search(r'set -- (\w+) .*\$root/(\S+?)"\)"(.*)', (ROOT / "scripts" / "run").read_text())
    assert f"{demo[1]} {demo[2]}{demo[3]}" == EXAMPLES[0].id


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_every_kind_of_finding_is_described(scope):
    metrics = scope.text("report", TRACES / "triple-fault.dat", "--format", "prometheus")
    kinds = re.findall(r'findings_total\{kind="(\w+)"', metrics)
    table = re.findall(r"(?m)^\| `(\w+)` \| (?:critical|warning|note)", (ROOT / "docs" / "verdict.md").read_text())
    assert kinds and table == kinds


def test_every_command_has_an_installed_page(scope):
    commands = re.findall(r"(?m)^  ([a-z]+)  ", scope.text("--help"))
    installed = re.findall(r"man/kvmscope-(\w+)\.1", (ROOT / "meson.build").read_text())
    assert sorted(commands) == sorted(installed)


@pytest.mark.parametrize("path, form", [
    ("docs/why.md", "`{}`"), ("docs/schema.json", '"{}"'), ("bench/accuracy/grading.py", r"\b{}\b"),
    ("src/reports/account/history_words.cpp", '{{"{}", ')])
def test_every_problem_is_listed(path, form):
    problems = set(re.findall(r'(?m)^    \{"(\w+)", "', (ROOT / "src/model/problem.hpp").read_text()))
    text = (ROOT / path).read_text()
    assert len(problems) > 10 and [name for name in problems if not re.search(form.format(name), text)] == []
