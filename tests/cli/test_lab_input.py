"""A password is typed at a real QEMU's serial ports and on its keyboard, while every kind of tracer runs."""
import re
import struct
import subprocess

import pytest

from accuracy.saved import SAVED
from driver import column
from lab import BOTH_KERNELS, LINUX_6_12, Scene, note, objects, recorded

# The keys z, q and 7 in scancode set 2, each pressed and released.
TYPED = {0x3f8: b"Zq7wKx", 0xc048: b"Zq7wKx", 0x60: bytes.fromhex("1a f0 1a 15 f0 15 3d f0 3d")}
COUNTS = {f"{port:#x}:R": len(typed) for port, typed in TYPED.items()}
DISCREET = ["typed-default", "typed-all", "typed-flight", "typed-why"]
READ = re.compile(r"pio_read at (0x\w+) size 1 count 1 val (0x\w+)")


def input_in(text):
    typed = {}
    for port, value in ((int(port, 16), int(value, 16)) for port, value in READ.findall(text)):
        if port in TYPED:
            typed[port] = typed.get(port, b"") + bytes([value])
    return typed


def as_trace_cmd_prints(path):
    return subprocess.check_output(["trace-cmd", "report", "-N", path], text=True)


def ports_read_in_the_bytes_of(path, folder):
    """This also finds what lies between the records, such as an event that the kernel discarded."""
    plain = folder / f"plain-{path.name}"
    subprocess.run(["trace-cmd", "convert", "--compression", "none", "-i", path, "-o", plain], check=True,
                   capture_output=True)
    return {port for port in TYPED if struct.pack("<4I", 0, port, 1, 1) in plain.read_bytes()}


# The VM has two sockets of three cores, so that its APIC ids skip 3.
typed = Scene("typed", BOTH_KERNELS, r"""
  has_stars() { (($(tr -cd '*' <typed.console | wc -c) >= $1)); }

  password=Zq7wKx
  declare -A tracers
  as --32 -I "$here" "$here/terminal_firmware.s" -o /run/firmware.o
  objcopy -O binary /run/firmware.o /run/firmware
  mkfifo /run/{com1,on-pci,keys}.{in,out}
  cat /run/com1.out >typed.console &
  cat /run/keys.out >/run/keys.log &
  qemu-system-x86_64 -accel kvm -cpu host -name guest=login,debug-threads=on -M pc -m 32 -smp 6,sockets=2,cores=3 \
    -nodefaults -display none -bios /run/firmware -S -monitor pipe:/run/keys -serial pipe:/run/com1 \
    -chardev pipe,id=second,path=/run/on-pci -device pci-serial,chardev=second,addr=3 2>/dev/null &
  qemu=$!
  await grep -q '(qemu)' /run/keys.log

  watch_as() {
    start_recorder "$1" -p "$qemu" -m 4M "${@:2}"
    tracers[$1]=$recorder
  }
  watch_as typed-default
  watch_as typed-all --capture all,kvm:kvm_pio
  watch_as typed-asked --capture input
  watch_as typed-flight --flight
  kvmscope why -p "$qemu" -m 4M --for 1000s --save typed-why.dat --json >typed-why.out 2>typed-why.err &
  tracers[typed-why]=$!
  await grep -q 'answers sooner' typed-why.err
  start_top typed-top -p "$qemu" -m 4M --json -I 1000s --by vcpu,kvm-id,port
  tracers[typed-top]=$top
  kvmscope top --collector bpf -p "$qemu" --json -I 1000s --by vcpu,kvm-id,port \
    -- sh -c ': >/run/counting; exec sleep 1000' >typed-bpf.out 2>typed-bpf.err &
  tracers[typed-bpf]=$!
  await test -e /run/counting

  echo cont >/run/keys.in
  printf %s "$password" | tee /run/com1.in >/run/on-pci.in
  printf 'sendkey %s\n' z q 7 >/run/keys.in
  # A key sends one byte when it is pressed, and two when it is released.
  await has_stars $((2 * ${#password} + 3 * 3))
  echo stop >/run/keys.in
  grep -o 'pio_read.*' "$tracefs/instances/kvmscope-${tracers[typed-flight]}"-*/trace | sort -u >typed.ring
  for name in "${!tracers[@]}"; do stop_with INT "$name" "${tracers[$name]}"; done
  echo quit >/run/keys.in
  wait "$qemu"
""")


@typed
def test_input_is_recorded_on_request(scope, lab, tmp_path):
    path = recorded(lab, "typed-asked")
    assert input_in(as_trace_cmd_prints(path)) == input_in(scope.text("events", path)) == TYPED
    assert ports_read_in_the_bytes_of(path, tmp_path) == set(TYPED)


@typed
@pytest.mark.parametrize("name", DISCREET)
def test_no_other_recording_holds_it(scope, lab, tmp_path, name):
    path = recorded(lab, name)
    printed = as_trace_cmd_prints(path)
    assert "pio_read at 0x3fd" in printed and "pio_write at 0x3f8 size 1 count 1 val 0x2a" in printed
    assert input_in(printed) == input_in(scope.text("events", path, "--show-input")) == {}
    assert ports_read_in_the_bytes_of(path, tmp_path) == set()
    assert COUNTS.items() <= scope.counts(path, "port", "--strict").items()


@typed
def test_the_kernels_ring_never_holds_it(lab):
    assert "pio_read at 0x3fd" in note(lab, "typed.ring") and input_in(note(lab, "typed.ring")) == {}


@typed
def test_no_output_holds_it(lab):
    outputs = [path for path in lab.glob("typed-*") if path.suffix in (".out", ".err")]
    assert len(outputs) == 10
    for path in outputs:
        assert "Zq7wKx" not in path.read_text() and not re.search(r"\bval\b", path.read_text())


@typed
@pytest.mark.parametrize("name", ["typed-top", "typed-bpf"])
def test_top_counts_the_reads_and_numbers_the_vcpus_as_qemu_does(lab, name):
    recorded(lab, name)
    (interval,) = objects(lab, f"{name}.out")
    counts = column(interval)
    assert {(0, 0, port): count for port, count in COUNTS.items()}.items() <= counts.items()
    # Three cores take two bits of an APIC id, so the second socket begins at 4.
    assert sorted(key[:2] for key in counts if key[2] == "0x510:W") == [(1, 1), (2, 2), (3, 4), (4, 5), (5, 6)]


@typed
def test_why_numbers_the_vcpus_as_qemu_does(lab):
    (vm,) = objects(lab, "typed-why.out")[0]["vms"]
    assert {vcpu["vcpu"]: vcpu["kvm_id"] for vcpu in vm["vcpus"]} == dict(enumerate([0, 1, 2, 4, 5, 6]))


@typed.on(LINUX_6_12)
def test_the_trials_saved_recordings_have_the_events_that_a_live_why_takes(lab):
    """When the capture changes, make them again with `bench/trial --keep`."""
    def events(path):
        return set(re.findall(r"(?m)^name: (\w+)", subprocess.check_output(["trace-cmd", "dump", "--events", path],
                                                                           text=True)))

    live = events(lab / "typed-why.dat")
    assert "kvm_exit" in live
    assert [path.name for path in SAVED.glob("*.dat") if live - events(path)] == []
