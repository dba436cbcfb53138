"""The static file, linked from the objects of the build under test.

All of it is marked as lab, because the first link downloads its libraries as the lab does its kernels.
"""
import hashlib
import json
import os
import re
import shutil
import subprocess
import tarfile

import pytest

from driver import KVMSCOPE, ROOT, TRACES, checked_objects, column
from lab import LINUX_6_1, Scene, fixed_counts, note, rounds
from static_file import package, run, static_file

pytestmark = pytest.mark.lab

NAME = "gäst-日本"


@pytest.fixture(scope="module")
def static():
    return static_file()


def test_it_is_small_and_needs_no_loader(static):
    assert static.stat().st_size < 10_000_000
    assert not re.search("INTERP|NEEDED", run("readelf", "-ld", static).stdout)


@pytest.mark.parametrize("command", [
    "report svm-6.1-known-v6.dat.xz --by reason,detail", "report svm-6.12-known.perf.data.xz --json",
    "report svm-6.12-known.txt.xz", "report x86-linux-hang.dat --format html", "why arm64-linux-life.dat",
    "events svm-6.12-known.dat.xz", "diff x86-linux-life.dat x86-linux-panic.dat"])
def test_it_prints_what_the_ordinary_build_does(static, command):
    ours, theirs = (run(program, *command.split(), cwd=TRACES) for program in (static, KVMSCOPE))
    assert ours.stdout and (ours.stdout, ours.stderr) == (theirs.stdout, theirs.stderr)


def test_utf_16_needs_no_module(static, tmp_path):
    line = f"{NAME}-7 [000] 1.000001: kvm_exit: reason HLT rip 0x1 info 0 0\n"
    (tmp_path / "trace").write_bytes(line.encode("utf-16"))
    assert f"{NAME}:7" in run(static, "report", tmp_path / "trace", "--by", "vm").stdout


def test_it_says_that_it_lacks_ctf(static, tmp_path):
    with tarfile.open(TRACES / "svm-6.1-known.ctf.tar.xz") as archive:
        archive.extractall(tmp_path)
    assert "built without LTTng's format, CTF" in run(static, "report", tmp_path, status=1).stderr


def test_the_version_and_the_notices_name_what_is_built_in(static):
    ours, theirs = (run(program, "--version").stdout.splitlines() for program in (static, KVMSCOPE))
    assert ours[0] == theirs[0] and re.fullmatch(r"kvmscope [\d.]+", ours[0])
    assert "reads LTTng (CTF): no" in ours and "linked: dynamically" in theirs
    sources = dict(line.split() for line in ours if line.startswith("  "))
    assert {"glibc", "elfutils", "libtraceevent", "zydis", "fmtlib", "cli11"} < set(sources)
    notices = (static.parent / "NOTICES.txt").read_text()
    for source, version in sources.items():
        assert re.search(f"= {re.escape(source)} {re.escape(version)} =+\n\n[^=]*(?i:copyright)", notices)
    for title in ("LESSER GENERAL PUBLIC LICENSE +Version 2.1", "LESSER GENERAL PUBLIC LICENSE +Version 3",
                  "GNU GENERAL PUBLIC LICENSE +Version 3"):
        assert re.search(title, notices.replace("\n", " "))


def test_it_can_be_linked_again_with_a_changed_library(static, tmp_path):
    kit = shutil.copytree(static.parent / "relink", tmp_path / "the kit")
    run(kit / "link", tmp_path / "same")
    assert (tmp_path / "same").read_bytes() == static.read_bytes()
    libc = kit / "libraries" / "libc.a"
    libc.write_bytes(libc.read_bytes().replace(b"No such file or directory", b"A changed library's words"))
    run(kit / "link", tmp_path / "changed")
    assert "A changed library's words" in run(tmp_path / "changed", "report", tmp_path / "none", status=1).stderr


def test_the_image_has_the_file_and_nothing_else(static):
    with tarfile.open(package("image")) as archive:
        def blob(reference):
            content = archive.extractfile("blobs/" + reference["digest"].replace(":", "/"))
            assert "sha256:" + hashlib.file_digest(content, "sha256").hexdigest() == reference["digest"]
            assert content.tell() == reference["size"]
            content.seek(0)
            return content

        (index,) = json.load(archive.extractfile("index.json"))["manifests"]
        (image,) = json.load(blob(index))["manifests"]
        assert image["platform"] == {"os": "linux", "architecture": run("dpkg", "--print-architecture").stdout.strip()}
        (layer,) = json.load(blob(image))["layers"]
        with tarfile.open(fileobj=blob(layer)) as files:
            assert [(file.name, file.mode, file.uid) for file in files] == [("kvmscope", 0o755, 0)]
            assert files.extractfile("kvmscope").read() == static.read_bytes()
    name = index["annotations"]["org.opencontainers.image.ref.name"]
    assert name == run(static, "--version").stdout.splitlines()[0].replace(" ", ":")
    assert f"/{name}\n" in (ROOT / "data/kubernetes/daemonset.yaml").read_text()


def test_the_rpm_installs_into_an_empty_root_and_runs_there(static, tmp_path):
    root = tmp_path / "root"
    as_root = [] if os.geteuid() == 0 else ["unshare", "--map-root-user"]
    if subprocess.run([*as_root, "true"]).returncode != 0:
        pytest.skip("a chroot needs root, or a user namespace")
    run(*as_root, "rpm", "--root", root, "--install", package("rpm"))
    shutil.copy(TRACES / "bad-seconds.dat", root)
    answer = run(*as_root, "/usr/sbin/chroot", root, "/usr/bin/kvmscope", "why", "bad-seconds.dat")
    assert "behind ceph-osd" in answer.stdout
    assert {page.stem for page in (root / "usr/share/man/man1").iterdir()} == {
        page.name for page in (ROOT / "man").iterdir()}
    for path in ("lib/systemd/system/kvmscope.service", "share/bash-completion/completions/kvmscope",
                 "share/zsh/site-functions/_kvmscope", "share/licenses/kvmscope/NOTICES.txt"):
        assert (root / "usr" / path).stat().st_size > 0
    # The unit cannot start without this folder.
    assert (root / "var/lib/prometheus/node-exporter").is_dir()
    run(*as_root, "rpm", "--root", root, "--erase", "kvmscope")
    assert [path for path in (root / "usr").rglob("*") if "kvmscope" in path.name] == []


alone = Scene("alone", [LINUX_6_1], r"""
  "$here/alone-scene" "$given/kvmscope" known_guest -s 100000
""", prepare=lambda folder: shutil.copy(static_file(), folder))


def answer(lab, name):
    (item,) = checked_objects(note(lab, f"{name}.json"))
    return item


@alone
def test_alone_it_records_and_reports_the_known_counts(lab):
    report = answer(lab, "reason")
    assert fixed_counts(report) == rounds(200) and report["trace"]["lost_events"] == 0
    assert report["emulation"]["failed"][0]["asm"] == "popcnt eax, [ebx+0x30]"
    assert column(answer(lab, "piped")) == column(report)
    assert note(lab, "empty.files") == "kvmscope"
    assert note(lab, "host.files").split() == ["dev", "kvmscope", "proc", "sys"]


@alone
def test_alone_the_other_commands_work(lab):
    for name in ("why", "live-why"):
        (vm,) = answer(lab, name)["vms"]
        assert vm["vm"].startswith(NAME) and vm["observed_ns"] > 0
    assert len(note(lab, "exits.json").splitlines()) == answer(lab, "reason")["total"]["count"]
    assert answer(lab, "diff")["rows"] and "tracefs" in note(lab, "doctor.txt")


@alone
@pytest.mark.parametrize("terminal", ["xterm-256color", "unknown"])
def test_top_draws_without_terminfo_or_locale_files(lab, terminal):
    screen = note(lab, f"screen-{terminal}")
    assert screen.startswith("kvmscope top") and re.search(f"(?m)^{NAME}:.* [▁-█]+$", screen)


@alone
def test_top_on_lesser_terminals(lab):
    assert note(lab, "screen-ascii").isascii() and "\ng?st-????:" in note(lab, "screen-ascii")
    assert note(lab, "screen-ascii").startswith("kvmscope top")
    assert re.search(f"(?m)^{NAME}:\\d+ +io ", note(lab, "screen-unset"))


@alone
def test_top_takes_keys_and_can_be_suspended(lab):
    assert f"all > {NAME}" in note(lab, "screen-drilled") and "all > " not in note(lab, "screen-back")
    assert note(lab, "screen-resumed").startswith("kvmscope top: keys and columns")
    assert note(lab, "modes.before") == note(lab, "modes.suspended") == note(lab, "modes.after")
