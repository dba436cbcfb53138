#!/bin/bash
# What the scenes of tests/cli/test_lab_*.py have in common. `play` has bash read this before each, and gives it this
# folder as $here and the scene's own as $given. A command called NAME leaves NAME.err and NAME.status.
# shellcheck disable=SC2034 # used by the scenes
set -u
unset BASH_ENV
tracefs=/sys/kernel/tracing

# await COMMAND...: repeats it until it succeeds, for at most $PATIENCE seconds. Otherwise the scene has failed.
await() {
  local deadline=$((SECONDS + ${PATIENCE:-90}))
  while ((SECONDS < deadline)); do
    "$@" 2>/dev/null && return
    # The CPUs share one thread of the emulator, so starting `sleep` would slow what is awaited.
    read -rt 0.2 <>/run/silent
  done
  echo "timed out waiting for: $*" >>/run/scene.log
  exit 1
}

# end PID...
end() {
  kill "$@"
  wait "$@" 2>/dev/null
}

has_vm() { [[ $(readlink /proc/"$1"/fd/*) == *kvm-vm* ]]; }
instances() { ls "$tracefs/instances"; }

# run NAME COMMAND...
run() {
  "${@:2}" 2>"$1.err"
  echo $? >"$1.status"
}

# record NAME ARGUMENTS...
record() { run "$1" kvmscope record -o "$1.dat" "${@:2}"; }

# start_recorder NAME ARGUMENTS...: records in the background. Sets $recorder, and returns once tracing is on.
start_recorder() {
  kvmscope record -o "$1.dat" "${@:2}" 2>"$1.err" &
  recorder=$!
  await grep -q 'recording to' "$1.err"
}

# finish_recorder NAME PID
finish_recorder() {
  wait "$2"
  echo $? >"$1.status"
}

# Sets $guest. Its vCPU threads are born at release_guest.
start_guest() {
  rm -f /run/go
  known_guest -w /run/go "$@" &
  guest=$!
  await has_vm "$guest"
}

release_guest() { touch /run/go; }
start_endless_guest() {
  known_guest "$@" 1 1000000000 &
  endless=$!
  await has_vm "$endless"
}

is_tracing() { [[ $(cat "$tracefs/instances/kvmscope-$1"-*/tracing_on) == 1 ]]; }

# start_top NAME ARGUMENT...: sets $top, and returns once tracing is on.
start_top() {
  kvmscope top "${@:2}" >"$1.out" 2>"$1.err" &
  top=$!
  await is_tracing "$top"
}

# RssAnon in /proc/PID/status will not do: on Linux 6.1 it lags, and then jumps by some 250 KiB.
memory_of_top() { grep ^Anonymous: "/proc/$top/smaps_rollup"; }

# stop_with SIGNAL NAME PID
stop_with() {
  kill "-$1" "$3"
  finish_recorder "$2" "$3"
}

# start_named_guest NAME ARGUMENT...: an endless guest under Firecracker's name. Sets $endless.
start_named_guest() {
  (exec -a firecracker known_guest "--id=$1" "${@:2}" 1000000000 2>/dev/null) &
  endless=$!
  await has_vm "$endless"
}

on_screen() { tmux capture-pane -p | grep -q -- "$1"; }

# shoot NAME AWAITED [KEY...]
shoot() {
  (($# == 2)) || tmux send-keys "${@:3}"
  await on_screen "$2"
  sleep 0.3
  tmux capture-pane -p >"screen-$1"
}

# start_flight NAME ARGUMENT...
start_flight() { start_recorder "$1" --flight "${@:2}"; }

# small_disk SIZE: mounts it on /run/small.
small_disk() {
  mkdir -p /run/small
  mount -t tmpfs -o "size=$1" small /run/small
}

# fly NAME PATH: starts a flight recorder on a guest that crashes once it is released.
fly() {
  start_guest -g triple 1 1 2>/dev/null
  kvmscope record --flight -m 256K -p "$guest" -o "$2" 2>"$1.err" &
  recorder=$!
  await grep -q 'recording to' "$1.err"
}

crash() {
  release_guest
  finish_recorder "$1" "$recorder"
}

# start_web ROUNDS
start_web() {
  rm -f /run/go
  (exec -a firecracker known_guest --id=web -w /run/go 1 "$1") &
  await has_vm $!
}

bpf_links() { find "/proc/$1/fd" -lname '*bpf_link' -o -lname '*perf_event*' | wc -l; }

# start_bpf_top NAME ARGUMENT...: sets $top, and returns after its first report.
start_bpf_top() {
  kvmscope top --collector bpf --json "${@:2}" >"$1.out" 2>"$1.err" &
  top=$!
  await test -s "$1.out"
}

# as_vm NAME ARGUMENT...: only in a subshell, which becomes the VMM.
as_vm() { exec -a firecracker known_guest "--id=$1" "${@:2}" 2>/dev/null; }

# keep_history NAME ARGUMENT...: sets $top, and returns after its first report.
keep_history() {
  kvmscope top --json --history "$1.db" --record-time 0 "${@:2}" >"$1.out" 2>"$1.err" &
  top=$!
  await test -s "$1.out"
}

# open_full_pipe PATH: makes a pipe on which every write blocks, and holds it open as descriptor 5.
open_full_pipe() {
  rm -f "$1"
  mkfifo "$1"
  exec 5<>"$1"
  dd if=/dev/zero of="$1" oflag=nonblock bs=4096 2>/dev/null
}

has_reports() { (($(wc -l <"$1.out") >= $2)); }
await_more_reports() { await has_reports "$1" $(($(wc -l <"$1.out") + $2)); }
has_recorded() { [[ $(kvmscope why "$1" --json) == *'"recording":{'* ]]; }

# brief_vms NAME COUNT SECONDS PAUSE: starts VMs that each live that long, and waits for them.
brief_vms() {
  local number
  for ((number = 1; number <= $2; number++)); do
    (exec -a firecracker known_guest "--id=$1-$number" -s $(($3 * 1000000)) 1 1) &
    read -rt "$4" <>/run/silent
  done
  wait
}

# Kprobes take the ids that the module's events had. They stay, so that no id is free for the next reload.
reload_kvm() {
  await rmmod kvm_amd
  await rmmod kvm
  printf 'p:taken_%s vfs_fsync\n' $((RANDOM)){a,b,c} >>"$tracefs/kprobe_events"
  sleep 0.3
  grep -la name=kvm /run/job/modules/* | xargs -n 1 insmod
}
