#!/bin/bash
# The scenes for `top --collector`, which tests/cli/test_lab_bpf.py judges. Loading the program takes
# seconds here, so each top sees several guests.
# shellcheck disable=SC2154 # set by ./scenes

bpf_links() { find "/proc/$1/fd" -lname '*bpf_link' -o -lname '*perf_event*' | wc -l; }
has_let_go() { (($(bpf_links "$1") == 0)); }
# The kernel lists each loaded program among its symbols.
bpf_programs() { grep -cE 'bpf_prog_[0-9a-f]{16}_.*on_' /proc/kallsyms; }
has_no_programs() { (($(bpf_programs) == 0)); }
# start_bpf_top NAME ARGUMENT...: sets $top, and returns after its first report.
start_bpf_top() {
  kvmscope top --collector bpf --json "${@:2}" >"$1.out" 2>"$1.err" &
  top=$!
  await test -s "$1.out"
}
# as_vm NAME ARGUMENT...: only in a subshell, which becomes the VMM.
as_vm() { exec -a firecracker known_guest "--id=$1" "${@:2}" 2>/dev/null; }
both_say() { grep -q "$1" both-bpf.out && grep -q "$1" both-tracefs.out; }

scene_collectors() {
  local query=(-a -I 1500ms --by "pid,reason,detail,level") hung hog guest
  kvmscope top --json "${query[@]}" >both-tracefs.out 2>both-tracefs.err &
  local tracefs_top=$!
  start_bpf_top both-bpf "${query[@]}"
  await is_tracing "$tracefs_top"
  as_vm hung -s 100000000 1 1 &
  hung=$!
  echo "hung $!" >both.pids
  for guest in 'known -s 2000 2 100' 'halts -g halt 1 20' 'nested -g nested 1 20' 'dying -g triple 1 1' \
    'unmapped -e 1 5'; do
    # shellcheck disable=SC2086 # a list of words
    as_vm $guest &
    echo "${guest%% *} $!" >>both.pids
    wait $!
  done
  # This one is stuck, and shares its CPU with a rival.
  cp /bin/dash /run/bin/rival
  taskset -c 1 rival -c 'while :; do :; done' &
  hog=$!
  (taskset -pc 1 $BASHPID >/dev/null && as_vm starved -g poll 1 1) &
  echo "starved $!" >>both.pids
  PATIENCE=20 await both_say 'starved is slow[^"]*behind rival'
  end "$hog"
  PATIENCE=20 await both_say '"kind":"stuck_loop"'
  end "$hung" $!
  kill -INT "$top" "$tracefs_top"
  finish_recorder both-bpf "$top"
  finish_recorder both-tracefs "$tracefs_top"
}

scene_bpf_limits() {
  run bpf-rip kvmscope top --collector bpf --by rip
  run bpf-auto kvmscope top --collector auto --by rip --json -- known_guest 1 5 >bpf-auto.out
  run bpf-unprivileged setpriv --bounding-set -sys_admin kvmscope top --collector bpf
  # It has room for two cells. The second VM is not its command's.
  start_endless_guest -s 50000
  run bpf-full kvmscope top --collector bpf -m 1K --json -I 100s -- known_guest 1 50 >bpf-full.out
  end "$endless"

  # Its output is stalled from the start, and then it is killed.
  rm -f /run/full
  mkfifo /run/full
  exec 5<>/run/full
  dd if=/dev/zero of=/run/full oflag=nonblock bs=4096 2>/dev/null
  kvmscope top --collector bpf --capture minimal -I 100ms -a -- sh -c 'touch began; sleep 2' >&5 2>&5 &
  top=$!
  await test -e began
  bpf_links "$top" >bpf-stall.links
  run bpf-mark kvmscope mark now
  await has_let_go "$top"
  bpf_programs >bpf-kill.programs
  kill -KILL "$top"
  wait "$top" 2>/dev/null
  exec 5<&-
  await has_no_programs
  bpf_programs >>bpf-kill.programs
}

# The VM ends, the modules are reloaded, and the VM comes back.
scene_bpf_reload() {
  start_web 10
  local first=$!
  start_bpf_top bpf-reload --vm web -I 300ms --restart-wait 60s --by vm,port --where reason=io
  release_guest
  wait "$first"
  await rmmod kvm_amd
  await rmmod kvm
  printf 'p:taken_%s vfs_fsync\n' $((RANDOM)){a,b,c} >>"$tracefs/kprobe_events"
  grep -la name=kvm /run/job/modules/* | xargs -n 1 insmod
  await grep -q 'was reloaded' bpf-reload.err
  start_web 20
  local second=$!
  await grep -q 'has restarted' bpf-reload.err
  known_guest 1 5
  release_guest
  wait "$second"
  stop_with INT bpf-reload "$top"
  : >"$tracefs/kprobe_events"
}
