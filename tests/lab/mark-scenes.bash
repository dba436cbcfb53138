#!/bin/bash
# The scenes for marks, and for what a recording says of its machines, which
# tests/cli/test_lab_marks.py judges.
# shellcheck disable=SC2154 # set by ./scenes

scene_marks() {
  run mark-alone kvmscope mark nobody
  mkdir "$tracefs/instances/someone-else"
  start_recorder marked -a
  local all=$recorder
  start_top marked-top -a --json --by mark,reason -I 1000s
  known_guest 1 1
  kvmscope mark 'first, <b>'
  known_guest 1 2
  kvmscope mark second
  known_guest 1 3
  stop_with INT marked "$all"
  stop_with INT marked-top "$top"
  grep -c second "$tracefs/instances/someone-else/trace" >marked.others
  rmdir "$tracefs/instances/someone-else"

  # The command goes on printing after the recorder has failed.
  run relay prlimit --fsize=40000 kvmscope record -o relay.dat --mark-on x -- \
    sh -c 'known_guest 1 200; while ! test -e /run/relay-go; do sleep 0.1; done; echo x; echo alive >relay.alive' >relay.out
  touch /run/relay-go
  await grep -q x relay.out
  await test -s relay.alive
}

# SeaBIOS logs its boot, and QEMU is ended where that would go on to wait for timers.
scene_boot() {
  mkfifo /run/boot.in /run/boot.out
  cat /run/boot.out >/dev/null &
  date +%s >boot.began
  TZ=EET-2 kvmscope record -o boot.dat --mark-on '^SeaBIOS|PCI bus & bridge' --mark-on 'Scan for VGA' -- \
    qemu-system-x86_64 -accel kvm -name web -uuid 0F3C9A52-7B1E-4D26-8A40-5C19E7D2B6F8 -smp 2 -m 64 -display none \
    -nic none -object secret,id=key,data=hunter2 -monitor pipe:/run/boot -debugcon file:/dev/stdout \
    -global isa-debugcon.iobase=0x402 >boot.log 2>boot.err &
  local booting=$!
  await grep -q 'Scan for VGA option rom' boot.log
  echo stop >/run/boot.in
  start_named_guest db-1 -s 50000 1
  local first=$endless
  start_named_guest db-2 -s 50000 1
  record by-glob --vm 'db-*' --for 300ms
  record by-list --vm db-2,0f3c9a52-7b1e-4d26-8a40-5c19e7d2b6f8 --for 300ms
  run no-such-vm kvmscope record --vm 'db-1,mail*' --for 300ms
  end "$first" "$endless"
  echo quit >/run/boot.in
  finish_recorder boot "$booting"
  date +%s >boot.ended
  qemu-system-x86_64 --version >boot.version
  grep -m 1 'model name' /proc/cpuinfo | cut -d: -f2 >boot.processor
  cat /sys/module/kvm/parameters/halt_poll_ns /sys/module/kvm_amd/parameters/{avic,nested} >boot.parameters
  cp "$(command -v known_guest)" /run/bin/firecracker-v1.7.0-x86_64
  run joined kvmscope top --format prometheus -I 100s -- \
    firecracker-v1.7.0-x86_64 --id=5d1b7c0e-2f44-4a9b-b3e1-90aa61c4d7f2 -s 100000 2 3 >joined.out
}
