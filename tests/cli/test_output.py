import contextlib
import csv
import fcntl
import io
import os
import pty
import re
import struct
import subprocess
import termios

import pytest

from builder import MS, US, Trace
from driver import KVMSCOPE, ROOT, column, kinds

KNOWN = "svm-6.12-known.dat"
HOSTILE = b'=1+1,"\x1b[2J\x07\xff\xc2\x9b\xe2\x80\xae'


def read_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def spread():
    trace = Trace()
    for reason, durations in ((10, [1, 1, 1, 1]), (30, [3, 3, 90]), (12, [50, 60]), (31, [70])):
        for duration in durations:
            trace.pair(reason, duration * US)
    return trace


@pytest.mark.parametrize("flags, order", [
    ([], "CIHM"), (["-k", "sample"], "CIHM"), (["-k", "time"], "HIMC"), (["--key=max_t"], "IMHC"),
    (["--sort", "mean"], "MHIC"), (["--sort", "key"], "CHIM")])
def test_sorting(scope, flags, order):
    assert "".join(name[0] for name in column(scope.report(spread(), *flags))) == order


def test_cut_rows_become_one(scope):
    first, other = scope.report(spread(), "--limit", "1")["rows"]
    assert "other" not in first
    assert (other["other"], other["key"], other["count"]) == (True, {"reason": None}, 6)
    assert (other["time_ns"]["min"], other["time_ns"]["max"]) == (3 * US, 90 * US)


def test_capped_groups_keep_the_totals_exact(scope):
    report = scope.report(spread(), "--max-groups", "2")
    assert column(report) == {"CPUID": 4, "IO_INSTRUCTION": 3, None: 3}
    assert report["total"] == scope.report(spread())["total"]
    assert kinds(report["warnings"]) == ["too_many_groups"]
    assert "--max-groups" in report["warnings"][0]["message"]


@pytest.mark.parametrize("event, key", [("vmexit", "reason"), ("ioport", "port"), ("mmio", "mmio"),
                                        ("msr", "msr")])
def test_perfs_flags(scope, recording, event, key):
    theirs = scope.report("-i", recording(KNOWN), f"--event={event}", "--vcpu", "1")
    assert theirs["rows"] == scope.report(recording(KNOWN), "--by", key, "--where", "vcpu=1")["rows"]
    assert theirs["rows"]


def test_histograms(scope):
    (row,) = scope.report(spread(), "--histogram", "--where", "reason=30")["rows"]
    assert [(bucket["le_ns"], bucket["count"]) for bucket in row["histogram"]] == [
        (4095, 2), (8191, 0), (16383, 0), (32767, 0), (65535, 0), (131071, 1)]
    text = scope.text("report", spread(), "--histogram", "--where", "reason=30")
    assert re.search(r"2\.05us \.\. 4\.09us +2  #{60}\n", text)
    assert re.search(r"65\.5us \.\.  131us +1  #{30}\n", text)


def test_csv_has_the_figures_of_the_json(scope, recording):
    flags = [recording(KNOWN), "--by", "reason,detail", "-I", "500ms", "--histogram"]
    expected = [[str(item["start_ns"]), row["key"]["reason"], row["key"]["detail"] or "",
                 str(row["count"]), str(row["split_ns"]["user"]), str(bucket["le_ns"]),
                 str(bucket["count"])]
                for item in scope.lines("report", *flags) for row in item["rows"]
                for bucket in row["histogram"]]
    titles = ("start_ns", "reason", "detail", "count", "user_ns", "le_ns", "bucket_count")
    lines = read_csv(scope.text("report", *flags, "--format", "csv"))
    assert [[line[title] for title in titles] for line in lines] == expected


def test_names_stay_text(scope):
    trace = Trace().on(comms={10: HOSTILE}).pair(30).exit(2).event("task_newtask", comm=HOSTILE)
    for arguments in (["report", "--by", "vm,thread"], ["events"], ["events", "--last", "2"],
                      ["report", "--by", "vm", "--format", "csv"], ["events", "--json"]):
        output = scope.text(*arguments, trace)
        assert "1+1" in output and output.replace("\n", "").isprintable()
    (line,) = read_csv(scope.text("report", trace, "--by", "vm", "--format", "csv"))
    assert line["vm"].startswith("'=1+1,\"\\x1b")
    assert scope.report(trace)["vms"] == [HOSTILE.decode(errors="replace") + ":10"]


def on_a_terminal(columns, *arguments):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    with subprocess.Popen([KVMSCOPE, *arguments], stdout=theirs, env={"NO_COLOR": "1"}) as process:
        os.close(theirs)
        output = b""
        # Linux ends a terminal's output with an error.
        with contextlib.suppress(OSError):
            while block := os.read(ours, 65536):
                output += block
    os.close(ours)
    assert process.returncode == 0
    return output.decode().replace("\r\n", "\n")


@pytest.mark.parametrize("columns", [80, 100])
@pytest.mark.parametrize("by", ["reason", "reason,detail", "vm,vcpu,reason,detail", "rip,page,mmio"])
def test_the_text_fits_the_terminal(recording, by, columns):
    text = on_a_terminal(columns, "report", recording("svm-6.1-two-qemus.dat"), "--by", by, "--histogram")
    assert columns - 10 < max(map(len, text.splitlines())) <= columns


def test_names_are_cut_only_at_a_terminals_edge(scope):
    name = "a-device-" + "with-a-long-name-" * 5 + "end"
    trace = Trace().exit(30).event("kvm_pio", rw=1, port=0x9000).wait(US).entry().wait(US).exit(2)
    arguments = ["report", scope.save(trace), "--by", "port", "--names", scope.save(f"9000-9007 : {name}\n".encode())]
    scope.run(*arguments, "-o", "out.txt")
    piped = scope.text(*arguments)
    # In each of the two tables, and among the last exits of the finding.
    assert piped.count(name) == 3 and re.search(rf"(?m)^0x9000:W {name} +1 +100% ", piped)
    assert piped == (scope.folder / "out.txt").read_text() == on_a_terminal(200, *arguments)
    assert len(re.findall(r"a-device-\S*\.\.", on_a_terminal(100, *arguments))) == 3
    assert name in scope.text(*arguments, "--format", "html")


@pytest.mark.parametrize("command, ending", [
    ("report", "html"), ("report", "json"), ("report", "csv"), ("report", "CSV"), ("why", "html"), ("why", "json"),
    ("events", "json"), ("diff", "html"), ("diff", "json"), ("doctor", "json")])
def test_the_files_ending_chooses_the_format(scope, command, ending):
    trace = scope.save(spread())
    arguments = [command, *{"diff": [trace, trace], "doctor": ["--sysroot", scope.folder]}.get(command, [trace])]
    path = scope.folder / f"out.{ending}"
    assert scope.run(*arguments, "-o", path).stderr == ""
    assert path.read_bytes().decode() == scope.text(*arguments, "--format", ending.lower()) != scope.text(*arguments)
    for flags in (["-o", path, "--format", "text"], ["--format", "text", "-o", path]):
        assert scope.run(*arguments, *flags).stderr == "" and path.read_text() == scope.text(*arguments)


@pytest.mark.parametrize("arguments, name, warning", [
    (["why"], "out.csv", "has no csv format"), (["events"], "out.html", "has no html format"),
    (["report", "-I", "1s"], "out.html", "cannot show the intervals"), (["report"], "json", ""),
    (["report"], "out.json.txt", "")])
def test_any_other_file_gets_text_as_it_always_did(scope, arguments, name, warning):
    trace = scope.save(spread())
    said = scope.run(*arguments, trace, "-o", name).stderr
    assert (scope.folder / name).read_text() == scope.text(*arguments, trace)
    assert warning in said and said.count("\n") == bool(warning)


def test_the_drill_down_is_indented(scope, recording):
    text = scope.text("report", recording(KNOWN), "--by", "reason,detail", "--limit", "2")
    *table, _ = text.split("\n\n")[1].splitlines()
    assert [re.match(r"( *\S+).*? ([\d,]+) ", line).groups() for line in table[1:]] == [
        ("io", "1,600"), ("  0x510:W", "1,000"), ("  [other]", "600"), ("npf", "1,201"),
        ("  0xd0000010:W", "800"), ("  [other]", "401"), ("[other]", "1,455"), ("total", "4,256")]


@pytest.mark.parametrize("settings, coloured", [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_only_on_a_willing_terminal(scope, settings, coloured):
    ours, theirs = pty.openpty()
    subprocess.run([KVMSCOPE, "report", scope.save(spread())], stdout=theirs, check=True,
                   env={"TERM": "xterm", **settings})
    assert (b"\x1b[1m" in os.read(ours, 4096)) == coloured
    os.close(ours)
    os.close(theirs)


def test_a_closed_pipe_is_quiet(recording):
    result = subprocess.run(["sh", "-c", '"$0" events "$1" | head -n 1', KVMSCOPE, recording(KNOWN)],
                            capture_output=True)
    assert (result.stdout.count(b"\n"), result.stderr) == (1, b"")


def test_files_and_pipes(scope):
    data = spread().data()
    expected = scope.report(data)
    assert scope.report("-", input=data) == expected
    (scope.folder / "kvmscope.dat").write_bytes(data)
    assert scope.report() == expected
    assert scope.text("report", "-o", "out.txt") == ""
    assert "CPUID" in (scope.folder / "out.txt").read_text()
    assert "would overwrite" in scope.error("report", "-o", "./kvmscope.dat", status=2)
    assert "No space" in scope.error("report", "-o", "/dev/full")


@pytest.mark.parametrize("arguments, hint", [
    ([], "give a command"), (["repot"], "no command 'repot'"), (["report", "--by-port"], "--by port"),
    (["report", "--by", "prot"], "The keys are: reason"), (["report", "-k", "x"], "The columns are"),
    (["report", "--where", "reason"], "KEY=VALUE"), (["report", "--vcpu", "one"], "needs a number"),
    (["report", "--time", "3,1"], "does not end after"), (["report", "--time", "3"], "START,END"),
    (["report", "-I", "soon"], "such as 10s"), (["report", "--limit", "-1"], "positive"),
    (["report", "--format", "xml"], "text, json, csv"), (["report", "--by", "symbol"], "--symbols"),
    (["report", "--event", "pio"], "ioport"), (["report", "a", "b"], "unexpected 'b'"),
    (["events", "--last", "1", "--slowest", "1"], "not both"), (["record"], "-p PID"),
    (["record", "-a", "-p", "1"], "cannot be combined"), (["record", "-a", "-m", "big"], "16M"),
    (["record", "-a", "-d", "5"], "--for"), (["record", "sleep"], "put -- before")])
def test_usage_errors(scope, arguments, hint):
    assert hint in scope.error(*arguments, status=2)


def test_a_window_after_the_end_says_so(scope):
    result = scope.run("report", Trace().pair(30, 5 * MS), "--time", "9,10")
    assert "starts after the trace, which lasts 5.00ms" in result.stderr


@pytest.mark.parametrize("command", re.findall(r"kvmscope-(\w+)\.1", " ".join(os.listdir(ROOT / "man"))))
def test_the_manual_lists_everything_that_help_does(scope, command):
    help_text = scope.text(command, "--help")
    page = ROOT / "man" / f"kvmscope-{command}.1"
    rendered = subprocess.run(["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rHY=0", page],
                              capture_output=True, text=True, check=True)
    assert rendered.stderr == ""
    wanted = set(re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", " ".join(
        re.findall(r"(?m)^  (-\S+)", help_text)))) - {"-h", "--help"}
    assert len(wanted) > 4 or command == "mark"
    if command == "report":
        keys, columns = help_text.split("Keys:\n")[1].split("Columns:")
        wanted |= set(re.findall(r"(?m)^  (\S+)", keys)) | set(columns.split())
    assert wanted - set(re.findall(r"[\w-]+", rendered.stdout)) == set()
