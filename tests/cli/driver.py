"""Runs kvmscope as a user would. All JSON is checked for its schema, and for the sums that must hold."""
import json
import os
import subprocess
from pathlib import Path

from schema import check_schema

ROOT = Path(__file__).resolve().parents[2]
TRACES = ROOT / "tests" / "traces"
KVMSCOPE = Path(os.environ.get("KVMSCOPE", ROOT / "build" / "kvmscope")).resolve()


def check_sums(report):
    rows, total = report["rows"], report["total"]
    for column in ("count", "timed"):
        assert sum(row[column] for row in rows) == total[column]
    if total["time_ns"]:
        times = [row["time_ns"]["total"] for row in rows if row["time_ns"]]
        assert sum(times) == total["time_ns"]["total"]
    for row in rows + [total]:
        assert (row["time_ns"] is None) == (row["timed"] == 0)
        if row["split_ns"]:
            assert sum(filter(None, row["split_ns"].values())) == row["time_ns"]["total"]
        if "histogram" in row:
            assert sum(bucket["count"] for bucket in row["histogram"]) == row["timed"]


def check_accounts(answer):
    for vm in answer["vms"]:
        if answer["trace"]["format"] != "history":
            assert sum(vcpu["observed_ns"] for vcpu in vm["vcpus"]) == vm["observed_ns"]
        for account in [vm, *vm["vcpus"]]:
            assert sum(row["ns"] for row in account["rows"]) == account["observed_ns"]


def checked_objects(output):
    objects = [json.loads(line) for line in output.splitlines()]
    check_schema(objects)
    for item in objects:
        if item["type"] in ("report", "interval"):
            check_sums(item)
        if item["type"] == "why":
            check_accounts(item)
    return objects


def rows(report):
    """The rows by their key; a tuple if there are several."""
    keyed = {tuple(row["key"].values()): row for row in report["rows"]}
    assert len(keyed) == len(report["rows"])
    return {key[0] if len(key) == 1 else key: row for key, row in keyed.items()}


def column(report, name="count"):
    return {key: row[name] for key, row in rows(report).items()}


def kinds(items):
    return [item["kind"] for item in items]


def above_note(report):
    return [finding for finding in report["findings"] if finding["severity"] != "note"]


class Driver:
    def __init__(self, folder, numbers):
        self.folder, self.numbers = folder, numbers

    def save(self, content):
        """A file that holds these bytes, or this builder's trace."""
        path = self.folder / f"input-{next(self.numbers)}"
        path.write_bytes(content if isinstance(content, bytes) else content.data())
        return path

    def run(self, *arguments, status=0, **options):
        words = [word if isinstance(word, (str, Path)) else self.save(word) for word in arguments]
        result = subprocess.run([KVMSCOPE, *words], capture_output=True, timeout=120,
                                cwd=self.folder, **options)
        result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
        assert result.returncode in (status if isinstance(status, tuple) else (status,)), result
        assert "Sanitizer" not in result.stderr and "internal error:" not in result.stderr
        return result

    def text(self, *arguments):
        return self.run(*arguments).stdout

    def error(self, *arguments, status=1):
        result = self.run(*arguments, status=status)
        assert result.stdout == ""
        return result.stderr

    def lines(self, *arguments, **options):
        output = self.run(*arguments, "--json", **options).stdout
        return checked_objects(output)

    def report(self, *arguments, **options):
        (report,) = self.lines("report", *arguments, **options)
        return report

    def why(self, *arguments):
        (answer,) = self.lines("why", *arguments)
        return answer

    def counts(self, trace, by, *arguments):
        return column(self.report(trace, "--by", by, *arguments))
