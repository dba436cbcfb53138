#!/bin/bash
# The scene in which someone types at a guest, which tests/cli/test_lab_input.py judges.
# shellcheck disable=SC2154 # set by ./scenes

has_stars() { (($(tr -cd '*' <typed.console | wc -c) >= $1)); }

# The VM has two sockets of three cores, so that its APIC ids skip 3.
scene_typed() {
  local password=Zq7wKx name
  local -A started
  as --32 -I "$here" "$here/terminal_firmware.s" -o /run/firmware.o
  objcopy -O binary /run/firmware.o /run/firmware
  mkfifo /run/{com1,on-pci,keys}.{in,out}
  cat /run/com1.out >typed.console &
  cat /run/keys.out >/run/keys.log &
  qemu-system-x86_64 -accel kvm -cpu host -name guest=login,debug-threads=on -M pc -m 32 -smp 6,sockets=2,cores=3 \
    -nodefaults -display none -bios /run/firmware -S -monitor pipe:/run/keys -serial pipe:/run/com1 \
    -chardev pipe,id=second,path=/run/on-pci -device pci-serial,chardev=second,addr=3 2>/dev/null &
  local qemu=$!
  await grep -q '(qemu)' /run/keys.log

  watch_as() {
    start_recorder "$1" -p "$qemu" -m 4M "${@:2}"
    started[$1]=$recorder
  }
  watch_as typed-default
  watch_as typed-all --capture all,kvm:kvm_pio
  watch_as typed-asked --capture input
  watch_as typed-flight --flight
  kvmscope why -p "$qemu" -m 4M --for 1000s --save typed-why.dat --json >typed-why.out 2>typed-why.err &
  started[typed-why]=$!
  await grep -q 'answers sooner' typed-why.err
  start_top typed-top -p "$qemu" -m 4M --json -I 1000s --by vcpu,kvm-id,port
  started[typed-top]=$top
  kvmscope top --collector bpf -p "$qemu" --json -I 1000s --by vcpu,kvm-id,port \
    -- sh -c ': >/run/counting; exec sleep 1000' >typed-bpf.out 2>typed-bpf.err &
  started[typed-bpf]=$!
  await test -e /run/counting

  echo cont >/run/keys.in
  printf %s "$password" | tee /run/com1.in >/run/on-pci.in
  printf 'sendkey %s\n' z q 7 >/run/keys.in
  # A key sends one byte when it is pressed, and two when it is released.
  await has_stars $((2 * ${#password} + 3 * 3))
  echo stop >/run/keys.in
  grep -o 'pio_read.*' "$tracefs/instances/kvmscope-${started[typed-flight]}"-*/trace | sort -u >typed.ring
  for name in "${!started[@]}"; do stop_with INT "$name" "${started[$name]}"; done
  echo quit >/run/keys.in
  wait "$qemu"
}
