#!/bin/bash
# For the scenes of tests/cli/test_lab_why.py, which slow the VM "web" in one way and ask a live `why` about it.
# shellcheck disable=SC2154 # set by scene.bash
cgroups=/sys/fs/cgroup
cp /bin/dash /run/bin/backup
# The VMs and their rivals get CPU 1, and all else runs on CPU 0.
taskset -pc 0 $$ >/dev/null

# Makes /dev/NAME, which takes that long for each request.
# make_disk NAME MILLISECONDS
make_disk() {
  local disk=/sys/kernel/config/nullb/$1
  mount -t configfs configfs /sys/kernel/config 2>/dev/null
  mkdir "$disk" 2>/dev/null || return 0
  echo 64 >"$disk/size"
  echo 1 >"$disk/memory_backed"
  echo 2 >"$disk/irqmode"
  echo $(($2 * 1000000)) >"$disk/completion_nsec"
  echo 1 >"$disk/power"
}

started=()
# start_vm NAME ARGUMENT...; it runs in $cgroup if that is set.
start_vm() {
  rm -f "$1.ready"
  (
    [[ -z ${cgroup:-} ]] || echo $BASHPID >"$cgroups/$cgroup/cgroup.procs"
    exec taskset -c 1 slow_guest --name="$1" "${@:2}"
  ) &
  started+=($!)
  await test -s "$1.ready"
}
start_backup() {
  taskset -c 1 backup -c 'while :; do :; done' &
  started+=($!)
}
end_all() {
  ((${#started[@]} > 0)) || return
  kill "${started[@]}" 2>/dev/null
  wait "${started[@]}" 2>/dev/null
  started=()
}
trap end_all EXIT

# ask NAME ARGUMENT...
ask() { run "$1" kvmscope why -m 2M --json -o "$1.json" --save "$1.dat" "${@:2}"; }
ask_about_web() { ask "$1" --vm web --for 1.5s; }
# watch_web NAME [-- COMMAND]
watch_web() { kvmscope top --collector bpf --vm web --json -I 1.5s -n 1 "${@:2}" >"$1-bpf.json" 2>"$1-bpf.err"; }

# The lab's two CPUs share one thread of the emulator, and `why` takes seconds longer to start and to
# finish while the other CPU is busy. So here the VMs and their rivals run only while it records.
ask_about_busy_web() {
  kill -STOP "${started[@]}"
  ask "$1" --vm web -- dash -c "kill -CONT ${started[*]}; sleep 1.5" &
  local asker=$!
  await grep -q recording "$1.err"
  sleep 1.5
  await has_stopped_tracing
  end_all
  wait $asker
}
has_stopped_tracing() { ! grep -qs 1 "$tracefs"/instances/*/tracing_on; }
