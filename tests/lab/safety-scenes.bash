#!/bin/bash
# The scenes in which a recording could be lost or the host harmed, which
# tests/cli/test_lab_safety.py judges.
# shellcheck disable=SC2154 # set by ./scenes

free_on() { echo $(($(stat -fc '%a * %S' "$1"))); }
fill() { cat /dev/zero >"$1/filler" 2>/dev/null; }
traces_nothing() { ! grep -qs . "$tracefs"/instances/*/set_event; }
# small_disk SIZE: mounts it on /run/small.
small_disk() {
  mkdir -p /run/small
  mount -t tmpfs -o "size=$1" small /run/small
}

# First of all, while the kernel has not yet sized the top-level buffer.
scene_first_tracer() {
  record first -- true
  echo 1 >"$tracefs/events/kvm/kvm_cpuid/enable"
  cp "$tracefs/buffer_size_kb" first.buffer
  echo 0 >"$tracefs/events/kvm/kvm_cpuid/enable"
}

# Every setting that tracefs shows. The other files hold events or counters, or block when read.
all_settings() {
  (cd "$tracefs" && grep -rs '' . --exclude-dir={per_cpu,events,trace_stat,hwlat_detector} \
    --exclude={'trace','trace_pipe','trace_marker*','free_buffer','snapshot','saved_*','available_*','README'} \
    --exclude={'*_functions','*_functions_addrs','printk_formats','dyn_ftrace_total_info','user_events_data'} &&
    grep -r '' {.,instances/*}/events/{kvm,sched,task} --include={enable,filter,trigger}) | sort
}

# The other tracer needs the kernel to note each task's name and process.
scene_neighbour() {
  local other=$tracefs/instances/other
  echo 1 >"$tracefs/options/record-tgid"
  mkdir "$other"
  echo 1 >"$other/events/kvm/kvm_cpuid/enable"
  all_settings >neighbour.before
  record neighbour --stacks -- known_guest 1 1
  record neighbour-flight --flight -a -- true
  run neighbour-top kvmscope top -n 1 -I 10ms >/dev/null
  all_settings >neighbour.after
  : >"$other/trace"
  cp "$(command -v known_guest)" /run/bin/afterwards
  afterwards -s 1000 1 20 &
  echo $! >neighbour.pid
  wait $!
  tail -n 1 "$other/trace" >neighbour.line
  rmdir "$other"
  echo 0 >"$tracefs/options/record-tgid"
}

scene_full_disk() {
  small_disk 400k
  # shellcheck disable=SC2016 # expanded by the inner shell
  run full kvmscope record -o /run/small/full.dat -- sh -c 'echo $$ >full.pid; exec known_guest 1 1000000000'
  free_on /run/small >full.free
  ls /run/small >full.files
  mv /run/small/full.dat .
  record limited -p "$(<full.pid)" --max-size 100K
  # A write that fails for another cause than room.
  # shellcheck disable=SC2016 # expanded by the inner shell
  run failed prlimit --fsize=60000 kvmscope record -o failed.dat -- \
    sh -c 'echo $$ >failed.pid; exec known_guest 1 1000000000'
  sleep 0.3
  for name in full failed; do has_vm "$(<$name.pid)" && echo "$name"; done >full.survivors
  kill "$(<full.pid)" "$(<failed.pid)"
  # Someone else takes the room that the conversion needs.
  # shellcheck disable=SC2016 # expanded by the inner shell
  run tight kvmscope record -o /run/small/tight.dat -- sh -c 'known_guest 1 10; sleep 1
    head -c $((($(stat -fc %a /run/small) - 3) * 4096)) /dev/zero >/run/small/x'
  mv /run/small/tight.dat .
  umount /run/small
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

scene_kept_ring() {
  small_disk 2m
  fly reserved /run/small/reserved.dat
  fill /run/small
  crash reserved
  mv /run/small/reserved.dat .
  umount /run/small

  mkdir /run/doomed
  fly kept /run/doomed/kept.dat
  echo "$guest" >kept.pid
  rmdir /run/doomed
  crash kept
  cat "$tracefs"/instances/*/{tracing_on,set_event,set_event_pid} >kept.cost
  record kept-next -- true
  kvmscope doctor >kept.doctor
  run kept-nowhere kvmscope record --recover "$(instances)" -o /run/doomed/kept.dat
  run recovered sh -c "$(sed -n 's/.*Save it with: //p' kept.err)"
  { instances && ls /run/*.notes; } >kept.leftovers 2>/dev/null
}

scene_names() {
  mkdir /run/before
  fly moved /run/before/moved.dat
  run moved-second kvmscope record --flight -o /run/before/moved.dat -a
  run moved-third kvmscope record -o /run/before/moved.dat -a
  mv /run/before /run/after
  crash moved
  mv /run/after/moved.dat .

  echo oldest >late.dat
  fly late late.dat
  echo newer >late.dat
  crash late

  # The spool is moved aside, and another recording takes its name.
  start_guest 1 10
  start_recorder slow-writer -p "$guest"
  mv slow-writer.dat aside.dat
  cp moved.dat slow-writer.dat
  crash slow-writer
}

scene_stream() {
  kvmscope record --stacks -o - -- sh -c 'echo chatter; known_guest -s 2000 2 20' 2>stream.err | cat >stream.dat
  echo "${PIPESTATUS[0]}" >stream.status
  run stream-flight kvmscope record --flight --freeze-on none -o - -- known_guest 1 5 >stream-flight.dat
  start_endless_guest
  kvmscope record -p "$endless" -o - 2>stream-cut.err | head -c 50000 >stream-cut.dat
  echo "${PIPESTATUS[0]}" >stream-cut.status
  end "$endless"
  script -qec "kvmscope record -a -o -" /dev/null >stream-terminal.err
  instances >stream.instances
}

# The kprobes take the ids that the module's events had.
reload_kvm() {
  await rmmod kvm_amd
  rmmod kvm
  printf 'p:taken_%s vfs_fsync\n' $((RANDOM)){a,b,c} >>"$tracefs/kprobe_events"
  sleep 0.3
  grep -la name=kvm /run/job/modules/* | xargs -n 1 insmod
}

scene_reload() {
  start_recorder reload -a
  local all=$recorder
  start_flight reload-flight -a --freeze-on shutdown
  start_top reload-top -a --json -I 200ms
  cp "$tracefs/events/kvm/kvm_exit/id" reload.ids
  known_guest 1 10
  sleep 1
  reload_kvm
  cat "$tracefs/events/kvm/kvm_exit/id" >>reload.ids
  for name in reload{,-flight,-top}; do await grep -q 'was reloaded' "$name.err"; done
  known_guest 1 20
  stop_with INT reload "$all"
  stop_with INT reload-top "$top"
  known_guest -g triple 1 1 2>/dev/null
  finish_recorder reload-flight "$recorder"
  : >"$tracefs/kprobe_events"
}

# start_web ROUNDS
start_web() {
  rm -f /run/go
  (exec -a firecracker known_guest --id=web -w /run/go 1 "$1") &
  await has_vm $!
}

scene_restart() {
  start_web 10
  local first=$!
  start_recorder restart --vm web --restart-wait 4s
  start_top restart-top --vm web --json -I 200ms --restart-wait 4s
  release_guest
  wait "$first"
  start_web 20
  echo "$first $!" >restart.pids
  for name in restart{,-top}; do await grep -q 'has restarted' "$name.err"; done
  # A VM of another name is not followed.
  known_guest 1 5
  release_guest
  finish_recorder restart "$recorder"
  finish_recorder restart-top "$top"
}

has_traced() { grep -qsE '^(entries|read events): [1-9]' "$tracefs"/instances/*/per_cpu/*/stats; }

# For a top whose output is stalled. With a length, its tracing must stop before it gets a signal.
# outwait_top NAME ARGUMENT...
outwait_top() {
  await has_traced
  [[ $* != *--for* && $* != *sleep* ]] || await traces_nothing
  kill "$(instances | cut -d- -f2)"
}

# on_full_pipe NAME ARGUMENT...
on_full_pipe() {
  rm -f /run/full
  mkfifo /run/full
  exec 5<>/run/full
  dd if=/dev/zero of=/run/full oflag=nonblock bs=4096 2>/dev/null
  { kvmscope "${@:2}" >&5 2>&5; echo $? >"$1.status"; } &
  [[ $2 != top ]] || outwait_top "$@"
  await test -s "$1.status"
  exec 5<&-
}

# on_stopped_terminal NAME ARGUMENT...: the terminal has had Ctrl-S.
on_stopped_terminal() {
  local -x TMUX_TMPDIR=/run
  tmux -f /dev/null -L "$1" new-session -d "read -r; kvmscope ${*:2}; echo \$? >$1.status; sleep 600"
  tmux -L "$1" send-keys C-s Enter
  [[ $2 != top ]] || outwait_top "$@"
  await test -s "$1.status"
  tmux -L "$1" kill-server
}

scene_stalls() {
  start_endless_guest -s 5000
  on_full_pipe stall-top top --for 1s -I 100ms --json
  on_full_pipe stall-timer top -I 100ms --json -a -- sleep 1
  on_full_pipe stall-term top -I 100ms
  on_full_pipe stall-record record -a --for 2s -o stall-record.dat
  on_stopped_terminal stall-screen top --for 1s -I 100ms
  on_stopped_terminal stall-progress record -a --for 2s -o stall-progress.dat
  end "$endless"
  instances >stalls.instances
}

scene_causes() {
  local deliveries=kvm:kvm_set_irq,kvm:kvm_msi_set_irq
  record irqfd-chosen --capture "$deliveries" -- known_guest 1 1
  record irqfd-all --capture "$deliveries" -a -- known_guest 1 1
  small_disk 64k
  head -c 200000 /dev/urandom | cat irqfd-all.dat - | TMPDIR=/run/small run tmpdir kvmscope report -
  umount /run/small
  # Without debugfs, the recorder must learn from /proc which thread runs which vCPU.
  known_guest -g halt 3 1000000 &
  await has_vm $!
  echo $! >no-debugfs.pid
  run no-debugfs unshare --mount sh -c "umount -l /sys/kernel/debug; kvmscope record -o - -p $! --for 1s" >no-debugfs.dat
  end $!
  run old-kernel setarch --uname-2.6 kvmscope record -o old-kernel.dat --stacks --flight -- true
}
