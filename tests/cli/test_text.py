"""Text traces. tests/text/README.md has the story's right answer."""
import gzip
import lzma
import re
import subprocess
import textwrap

import pytest

from driver import ROOT, column, kinds

TEXT = ROOT / "tests" / "text"
DIALECTS = sorted(path.name for path in TEXT.glob("*.txt") if path.name != "other-architectures.txt")
STORY = {("IO_INSTRUCTION", "0x3f8:W"): 10, ("EPT_MISCONFIG", "0xfebf1004:R"): 20, ("MSR_WRITE", "0x6e0:W"): 2,
         ("HLT", None): 500, ("EPT_VIOLATION", "0xfebf2000"): 30, ("TRIPLE_FAULT", None): None}


def story(name="tracefs.txt"):
    return (TEXT / name).read_text()


def microseconds(report):
    assert set(column(report).values()) == {1}
    return {key: time and time["total"] // 1000 for key, time in column(report, "time_ns").items()}


def check_story(scope, content, warnings=()):
    report = scope.report(content, "--by", "reason,detail", "--strict")
    assert microseconds(report) == STORY
    emulation = report["emulation"]
    assert (emulation["attempts"], emulation["failures"], emulation["failed"][0]["outcome"]) == (2, 1, "guest_ud")
    assert kinds(report["warnings"]) == [*warnings, "coarse_clock"]
    return report


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines()).encode()


FORMS = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16, big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "utf-16, half a pair": lambda text: text.replace("kvm_exit", "kvm_\ud83dexit").encode("utf-16", "surrogatepass"),
    "old Mac endings": lambda text: text.replace("\n", "\r").encode(),
    "no last ending": lambda text: text.rstrip().encode(),
    "prose": lambda text: f"Hi,\nat 12:30: see kvm_exit below:\n```\n{text}```\nThanks: Ann\n".encode(),
    "quoted twice": each_line(lambda line: "> > " + line),
    "in a block comment": each_line(lambda line: " * " + line),
    "in line comments": each_line(lambda line: "  // " + line),
    "no commas": each_line(lambda line: line.replace(", ", " ")),
    "wrapped by a mailer": each_line(lambda line: "> " + "\n> ".join(textwrap.wrap(line, 72, break_on_hyphens=False))),
    "wrapped tightly": each_line(lambda line: "\n".join(textwrap.wrap(line, 48, break_on_hyphens=False))),
    "wrapped by a terminal": each_line(lambda line: "\n".join(re.findall(".{1,80}", line))),
    "double spaced": each_line(lambda line: line + "\n"),
    "no-break spaces": each_line(lambda line: line.replace("  ", "\xa0 ")),
    "tabs": each_line(lambda line: re.sub(" {2,}", "\t", line)),
    "coloured by grep": each_line(lambda line: line.replace("kvm_", "\x1b[01;31m\x1b[Kkvm_\x1b[m\x1b[K")),
    "no CPU column": each_line(lambda line: re.sub(r"\[\d+\]", "", line)),
    "raw flags": each_line(lambda line: re.sub(r"\] [.\w]{4,5} ", "]-0x1 ", line)),
    "an odd thread name": each_line(lambda line: re.sub(r"CPU 2/KVM|qemu-system-x86", "a-1 [2] b: 3", line)),
    "gzip": lambda text: gzip.compress(text[:999].encode()) + gzip.compress(text[999:].encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "zstd": lambda text: subprocess.check_output(["zstd", "-c"], input=text.encode()),
}


@pytest.mark.parametrize("name", DIALECTS)
def test_every_dialect_tells_the_same_story(scope, name):
    report = check_story(scope, TEXT / name, ["no_threads"] if name == "no-thread.txt" else [])
    assert kinds(report["findings"]) == ["fatal_exit", "emulation_failure"]
    assert [item["reason"] for item in scope.lines("events", TEXT / name, "--slowest", "1")] == ["HLT"]


@pytest.mark.parametrize("name", ["tracefs.txt", "perf-script.txt", "trace-cmd-plugin.txt"])
@pytest.mark.parametrize("form", FORMS)
def test_as_people_save_and_paste_it(scope, form, name):
    check_story(scope, FORMS[form](story(name)))


def test_a_utf_16_character_may_straddle_two_reads(scope):
    name = "a\U0001f600b"
    line = f"{name}-7 [000] 1.000001: kvm_exit: reason HLT rip 0x1 info 0 0\n"
    # The file is converted in pieces of 256 KiB, and the mark and "a" come before the pair.
    content = ("\n" * (128 * 1024 - 3) + line).encode("utf-16")
    assert scope.counts(content, "vm") == {f"{name}:7": 1}


def test_threads_and_processes(scope):
    assert scope.counts(TEXT / "tracefs-tgid.txt", "pid,thread,vcpu") == {(41190, 41207, 2): 6}
    assert scope.counts(TEXT / "perf-script.txt", "vm,pid") == {("CPU 2/KVM:41207", None): 6}
    assert scope.counts(TEXT / "no-thread.txt", "vcpu,thread") == {(2, None): 6}


def test_a_real_tracefs_file(scope, recording):
    report = scope.report(recording("svm-6.12-known.txt"), "--strict")
    assert [column(report)[reason] for reason in ("io", "cpuid", "msr", "hlt")] == [1600, 600, 600, 200]
    assert column(report, "timed")["hlt"] == 198 and report["emulation"]["attempts"] == 2600
    # The line holds three of the five bytes, which name the instruction but not its operands.
    (failed,) = report["emulation"]["failed"]
    assert (failed["count"], failed["bytes"], failed["asm"]) == (200, "f3 0f b8", "popcnt")


@pytest.mark.parametrize("flags", [[], ["-N"], ["-R"], ["-l"], ["--ts-diff"]])
@pytest.mark.parametrize("name", ["svm-6.12-known.dat", "vmx-6.1-known.dat", "svm-6.12-lossy.dat",
                                  "arm64-6.1-linux-boot.dat", "qemu-firmware.dat"])
def test_trace_cmds_text_gives_the_rows_of_its_file(scope, recording, name, flags):
    text = subprocess.run(["trace-cmd", "report", "-t", *flags, recording(name)], capture_output=True).stdout
    ours, theirs = (scope.report(content, "--by", "thread,reason,detail") for content in (recording(name), text))
    for field in ("count", "time_ns"):
        assert column(theirs, field) == column(ours, field)
    assert (theirs["total"]["split_ns"] or {}).get("user") == (ours["total"]["split_ns"] or {}).get("user")
    assert [theirs["trace"][field] for field in ("arch", "lost_events", "gaps", "damaged")] == [
        ours["trace"][field] for field in ("arch", "lost_events", "gaps", "damaged")]


@pytest.mark.parametrize("marker, lost", [
    ("CPU:11 [LOST 40 EVENTS]", 40), ("CPU:11 [40 EVENTS DROPPED]", 40), ("CPU:11 [EVENTS DROPPED]", 0),
    ("  CPU 2/KVM 41207 [011] 7342.100560: PERF_RECORD_LOST lost 40", 40), ("##### CPU 11 buffer started ####", 0)])
def test_loss_markers(scope, marker, lost):
    text = re.sub(r"(?m)^(?=.*7342.100560)", marker + "\n", story())
    report = scope.report(text.encode(), "--strict", status=3)
    assert (report["trace"]["lost_events"], report["trace"]["gaps"]) == (lost, 1)
    assert [reason for reason, timed in column(report, "timed").items() if timed] == ["EPT_VIOLATION"]


def test_unreadable_lines_are_counted_and_the_first_is_shown(scope):
    text = story().replace("0x3f8 size", "0x3g8 size").replace("100052: kvm_entry: vcpu 2", "100052: kvm_entry: vc?u")
    report = scope.report(text.encode(), "--strict", status=3)
    assert report["trace"]["damaged"] == 2 and "line 5" in report["warnings"][0]["message"]
    assert "0x3g8" in report["warnings"][0]["message"]
    assert (column(report, "timed")["IO_INSTRUCTION"], column(report, "timed")["MSR_WRITE"]) == (1, 0)


@pytest.mark.parametrize("pattern, replacement, warning", [
    (r"7342\.(\d+):", r"\g<1>000:", "clock"), (r"7342\.\d+:", "", "clock"), (r".*kvm_entry.*\n", "", "no_entries")])
def test_what_cannot_be_timed_is_still_counted(scope, pattern, replacement, warning):
    report = scope.report(re.sub(pattern, replacement, story()).encode())
    assert (report["total"]["count"], report["total"]["timed"], kinds(report["warnings"])) == (6, 0, [warning])


def test_two_pastes_are_not_timed_across(scope):
    report = scope.report((story() + "and again:\n" + story()).encode())
    assert column(report, "timed") == {**dict.fromkeys(column(report), 2), "TRIPLE_FAULT": 0}
    assert "time_jumps" in kinds(report["warnings"])


def exits(*reasons):
    return "".join(f"kvm-1 [0] 1.{index:06}: kvm_exit: reason {reason}\n"
                   for index, reason in enumerate(reasons)).encode()


def test_reasons_in_every_spelling(scope):
    spellings = ["EXIT_IOIO", "io", "0x7b", "UNKNOWN (123)", "EXIT_EXCP_PF", "PF excp", "brand_new"]
    assert scope.counts(exits(*(f"{name} rip 0x1 info 0 0" for name in spellings)), "reason") == {
        "io": 4, "PF excp": 2, "brand_new": 1}
    spellings = ["INVALID_STATE FAILED_VMENTRY", "UNKNOWN (2147483681)", "PENDING_INTERRUPT", "HLT 0x4000000"]
    assert scope.counts(exits(*(f"{name} rip 0x1 info 0 0" for name in spellings)), "reason") == {
        "INVALID_STATE": 2, "INTERRUPT_WINDOW": 1, "HLT": 1}


def test_arch_settles_an_ambiguous_text(scope):
    text = exits("cpuid rip 0x1")
    assert "ambiguous_arch" in kinds(scope.report(text)["warnings"])
    assert scope.counts(text, "reason", "--arch", "vmx") == {"CPUID": 1}
    assert "ambiguous_arch" not in kinds(scope.report(text, "--arch", "amd")["warnings"])
    assert "Give one of" in scope.error("report", text, "--arch", "mips", status=2)


@pytest.mark.parametrize("content, cause", [
    (b"Hello.\n", "is not a trace"), (b"x" * 300_000, "line 1 is longer than"),
    (story().encode("utf-16-be"), "UTF-16 without a byte-order mark"),
    (story().encode("utf-16-le"), "UTF-16 without a byte-order mark"),
    (b"cat-1 [000] 1.000001: sys_enter: NR 0\n", "no KVM events, only sys_enter"),
    (b"kvm-1 [000] 1.000001: kvm_exit: what?\n", "line 1"), (gzip.compress(b"kvm")[:11], "cut off"),
    (subprocess.check_output("(printf PERFILE2; head -c 400M /dev/zero) | zstd -c", shell=True), "times its size")],
    ids=lambda value: value if isinstance(value, str) else "")
def test_refusals(scope, content, cause):
    assert cause in scope.error("report", content)
