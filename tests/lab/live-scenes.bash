#!/bin/bash
# The scenes for `top`, `record --flight` and `doctor`, which tests/cli/test_lab_live.py judges.
# shellcheck disable=SC2154 # set by ./scenes

is_tracing() { [[ $(cat "$tracefs/instances/kvmscope-$1"-*/tracing_on) == 1 ]]; }
has_ended() { ! kill -0 "$1"; }
lines_in() { (($(wc -l <"$1") >= $2)); }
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

# CPU 1 stays idle, and a second VM runs beside the one that is watched.
scene_top() {
  local cpus
  cpus=$(taskset -p $$ | cut -d: -f2)
  taskset -p 1 $$ >/dev/null
  start_named_guest fn-1 -s 50000 1
  start_guest -s 2000 2 100
  echo "$guest" >top.pid
  start_top top -p "$guest" -I 200ms --json --by reason,cpu
  # Nothing happens on any CPU, yet the intervals must come.
  await lines_in top.out 3
  release_guest
  finish_recorder top "$top"
  taskset -p "${cpus# }" $$ >/dev/null
  run top-text kvmscope top -n 2 -I 300ms >top-text.out
  run top-csv kvmscope top --vm fn-1 -n 2 -I 300ms --format csv -o top-csv.out
  run top-command kvmscope top --json -I 10s -- known_guest 1 10 >top-command.out
  { kvmscope top -I 100ms --json 2>top-closed.err; echo $? >top-closed.status; } | head -n 1 >/dev/null
  end "$endless"
  instances >top.instances
}

scene_slow_reader() {
  mkfifo /run/stalled
  start_endless_guest
  kvmscope top -I 10ms --json --by rip -m 64K --strict >/run/stalled 2>slow.err &
  top=$!
  exec 5</run/stalled
  await is_tracing "$top"
  sleep 2
  memory_of_top >slow.memory
  sleep 2
  memory_of_top >>slow.memory
  head -n 60 <&5 >slow.out
  sleep 2
  stop_with TERM slow "$top"
  exec 5<&-
  end "$endless"
  instances >slow.instances
}

on_screen() { tmux capture-pane -p | grep -q -- "$1"; }
# shoot NAME AWAITED [KEY...]
shoot() {
  (($# == 2)) || tmux send-keys "${@:3}"
  await on_screen "$2"
  sleep 0.3
  tmux capture-pane -p >"screen-$1"
}

scene_screen() {
  local -x LANG=C.UTF-8 TMUX_TMPDIR=/run
  start_named_guest $'db\e[2J' -s 100000000 1
  local hung=$endless
  start_named_guest api -s 20000 2
  tmux -u -f /dev/null new-session -d -x 80 -y 24 "stty -g >screen.before; kvmscope top -I 500ms
    echo status \$?; stty -g >screen.after; read -r
    kvmscope top -I 500ms -p $hung; stty -g >screen.killed; read -r; kvmscope top -I 500ms -n 2; sleep 600"
  shoot vms ' io  '
  # The hung VM's exit began before tracing did, so only a fresh one's has a reason.
  start_named_guest late -s 100000000 1
  shoot open 'has been in one io'
  end "$endless"
  # The interval in which it ends still has its last exit.
  await on_screen '2 VMs'
  sleep 0.5
  shoot gone '2 VMs'
  shoot account 'where the time went' w
  shoot closed '2 VMs' w
  shoot reasons 'all > api,' Enter
  shoot details 'all > api > io' Enter
  shoot back 'all > api,' Left
  shoot sorted 'sorted by time' s
  shoot by-reason 'REASON / DETAIL' g
  shoot by-vcpu 'vCPU 1' g
  shoot paused PAUSED p
  sleep 1.2
  shoot still PAUSED
  shoot help 'Press any key' '?'
  tmux send-keys x p g
  tmux resize-window -x 150 -y 40
  shoot wide MEAN
  tmux resize-window -x 20 -y 3
  sleep 0.6
  tmux resize-window -x 80 -y 24
  shoot quit status q
  shoot second '1 VM' Enter
  kill -TERM "$(instances | cut -d- -f2)"
  await test -s screen.killed
  shoot ended Next: Enter
  tmux capture-pane -p -S - >screen-ended
  tmux kill-server
  # shellcheck disable=SC2046 # a list of pids
  end $(jobs -p)
}

# 50 VMs on 80 by 24. Each sleeps in its VMM most of the time, which is a finding.
scene_crowd() {
  local -x LANG=C.UTF-8 TMUX_TMPDIR=/run
  local name
  for name in web-{10..58} queue-for-the-nightly-job; do
    (exec -a firecracker known_guest "--id=$name" -s 900000 1 1000000000 2>/dev/null) &
  done
  await has_vm $!
  tmux -u -f /dev/null new-session -d -x 80 -y 24 'kvmscope top -I 2s -k key; echo status $?; sleep 600'
  await on_screen '50 VMs'
  await on_screen 'and \([4-9]\|[1-9][0-9]\)[0-9] more'
  shoot crowd 'web-10 \[+\]'
  shoot crowd-expanded '^  io ' Down +
  sleep 2.5
  shoot crowd-later '^  io '
  shoot crowd-all 'of [1-9][0-9][0-9]' - '*'
  shoot crowd-end '50 of 50' '*' End
  shoot crowd-typing '/QUEx_' / Q U E x
  shoot crowd-filtered 'Esc unfilter' BSpace Enter
  shoot crowd-unfiltered 'of 50' Escape
  shoot crowd-findings 'findings 1-' f
  shoot crowd-next 'findings \([2-9]\|[1-9][0-9]\+\)-' Down
  shoot crowd-quit status q
  tmux kill-server
  # shellcheck disable=SC2046 # a list of pids
  end $(jobs -p)
}

# Keeps a copy of the file from each stage.
scene_metrics() {
  local stage=0
  keep() {
    sleep 0.7
    cp /run/kvmscope.prom "metrics-$((stage += 1)).prom"
  }
  start_named_guest 'a"b\c' -s 20000 1
  local first=$endless
  start_top metrics --format prometheus -o /run/kvmscope.prom -I 300ms
  await test -s /run/kvmscope.prom
  keep
  start_named_guest late -s 100000000 1
  await grep -q open_exit /run/kvmscope.prom
  keep
  known_guest -g triple 1 1 2>/dev/null
  keep
  end "$endless"
  sleep 0.7
  keep
  stop_with TERM metrics "$top"
  stat -c '%a %n' /run/kvmscope.prom* >metrics.files
  end "$first"
}

# The shipped unit, under a real service manager, beside a VM of another user.
scene_service() {
  # A user's manager keeps its services' state in one of these.
  local -x XDG_RUNTIME_DIR=/run/manager SYSTEMD_IGNORE_CHROOT=1 XDG_CONFIG_HOME=/var/lib XDG_STATE_HOME=/var/lib
  local folder=/var/lib/prometheus/node-exporter
  local -x SYSTEMD_GENERATOR_PATH=/run/none SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/run/none
  mkdir -p /run/systemd/system /run/manager/systemd/user
  ln -s /run/manager/systemd/inaccessible /run/systemd/
  echo on >/proc/sys/kernel/printk_devkmsg
  mount -t cgroup2 none /sys/fs/cgroup
  for path in /tmp /var/tmp /var/lib; do mount -t tmpfs scratch "$path"; done
  mkdir -p "$folder"
  sed 's|Start=kvmscope|Start=/run/bin/kvmscope|; s|-I 15s|-I 500ms|; /^Restart=/a StandardError=append:/run/work/service.stderr' \
    /run/kvmscope.service >/run/manager/systemd/user/kvmscope.service
  chmod 666 /dev/kvm
  cp "$(command -v known_guest)" /run/bin/firecracker
  setpriv --reuid 1000 --regid 1000 --clear-groups /run/bin/firecracker --id=unit -s 50000 1 1000000000 2>/dev/null &
  local guest=$!
  /lib/systemd/systemd --user --unit=kvmscope.service --log-target=kmsg &
  local manager=$!
  await grep -q 'vm="unit"' "$folder/kvmscope.prom"
  dmesg | tail >service.log
  cp "$folder/kvmscope.prom" service.prom
  local service
  service=$(systemctl --user show --property=MainPID --value kvmscope.service)
  grep -E 'CapEff|Seccomp:' "/proc/$service/status" >service.confinement
  bpf_links "$service" >service.links
  # The guest loses all its time in its VMM, which sets off a recording inside the unit's sandbox.
  await has_recorded /var/lib/kvmscope/history.db
  run service systemctl --user stop kvmscope.service
  kvmscope why --since 1h --json >service.why
  stat -c '%a %n' /var/lib/kvmscope{,/*,/*/*} >service.modes
  { ls "$folder" && instances; } >service.leftovers
  kill -KILL "$manager"
  end "$guest" "$manager"
  umount -l /tmp /var/tmp /var/lib
}

scene_churn() {
  local round
  start_top churn -a --json --by vm,reason -I 100ms
  for ((round = 4; round <= 200; round += 4)); do
    # Four at a time, since most of a VM's end is waiting.
    (for _ in 1 2 3 4; do known_guest 1 1 & done && wait)
    ((round != 80)) || echo 0 >/sys/devices/system/cpu/cpu1/online
    ((round != 120)) || echo 1 >/sys/devices/system/cpu/cpu1/online
    ((round == 40 || round == 200)) || continue
    sleep 0.5
    echo "$(memory_of_top | awk '{print $2}') $(find "/proc/$top/fd/" | wc -l)" >>churn.use
  done
  taskset -c 1 known_guest 1 1
  sleep 0.5
  stop_with INT churn "$top"
  instances >churn.instances
}

# start_flight NAME ARGUMENT...
start_flight() { start_recorder "$1" --flight "${@:2}"; }

# The small rings overwrite the vCPU's task_newtask, so the slow port lets it live until a recorder has seen it.
scene_flight() {
  start_guest -r -s 10000 1 100
  start_flight unfrozen -p "$guest" -m 32K --freeze-on none
  local unfrozen=$recorder
  start_flight flight -p "$guest" -m 32K --freeze-on shutdown
  # Another VM's death must not freeze this ring.
  known_guest -g triple 1 1 2>/dev/null
  sleep 0.5
  { is_tracing "$recorder" && ls flight.dat*; } >flight.early 2>&1
  release_guest
  finish_recorder flight "$recorder"
  finish_recorder unfrozen "$unfrozen"
  record flight-default --flight -- known_guest 1 5
  record flight-subbuf --flight --subbuf-size 16K --freeze-on shutdown -- known_guest -r 1 20

  start_endless_guest -g halt
  start_guest -g halt 1 2
  start_flight flight-exit -p "$guest,$endless"
  release_guest
  finish_recorder flight-exit "$recorder"
  end "$endless"
}

# Many threads stretch the pause between searches to its longest, 2 s. Each of the four later vCPUs lives for
# less, and they start in turn, so one of them at least falls wholly between two searches.
scene_late_vcpus() {
  local number guests=()
  known_guest -s 60000000 64 1 &
  local crowd=$!
  await has_vm "$crowd"
  start_recorder late-vcpus -a --capture minimal
  for number in 1 2 3 4; do
    known_guest -w "/run/late$number" -s 1200000 1 1 &
    guests+=($!)
    await has_vm $!
  done
  for number in 1 2 3 4; do
    : >"/run/late$number"
    read -rt 0.5 <>/run/silent
  done
  wait "${guests[@]}"
  echo "${guests[*]}" >late-vcpus.pids
  stop_with INT late-vcpus "$recorder"
  end "$crowd"
}

scene_snapshot() {
  start_endless_guest -s 5000
  start_flight snapshot -p "$endless" -m 64K --freeze-on shutdown
  for number in 1 2; do
    sleep 1
    kill -USR1 "$recorder"
    await grep -q "snapshot.dat.$number" snapshot.err
  done
  sleep 0.5
  stop_with TERM snapshot "$recorder"
  end "$endless"
}

# The ring is large enough for everything, so the three files must add up.
scene_snapshot_sum() {
  local number
  start_guest -s 20000 2 100
  echo "$guest" >sum.pid
  start_flight sum -p "$guest" --freeze-on none
  release_guest
  for number in 1 2; do
    sleep 0.3
    kill -USR1 "$recorder"
    await grep -q "sum.dat.$number" sum.err
  done
  finish_recorder sum "$recorder"
}

scene_run_error() {
  record run-error --flight -- known_guest -e 1 5
  record run-error-unasked --flight --freeze-on shutdown,internal-error -- known_guest -e 1 5
  record run-error-signal --flight --freeze-on run-error -- timeout 3 known_guest -g halt 1 100000
}

# Each VM has stopped logging before its recording begins.
scene_states() {
  record panicked --flight -- timeout 20 known_guest -g panic 1 1
  local name
  for name in stopped frozen frozen-v1 hung; do
    if [[ $name == hung ]]; then start_endless_guest -s 60000000; else start_endless_guest -g halt; fi
    sleep 1
    if [[ $name == stopped ]]; then kill -STOP "$endless"; fi
    if [[ $name == frozen ]]; then
      mkdir /run/freezer && mount -t cgroup2 none /run/freezer && mkdir /run/freezer/cold
      echo "$endless" >/run/freezer/cold/cgroup.procs
      echo 1 >/run/freezer/cold/cgroup.freeze
    fi
    if [[ $name == frozen-v1 ]]; then
      mkdir /run/freezer-v1 && mount -t cgroup -o freezer cgroup /run/freezer-v1 && mkdir /run/freezer-v1/cold
      echo "$endless" >/run/freezer-v1/cold/cgroup.procs
      echo FROZEN >/run/freezer-v1/cold/freezer.state
    fi
    record "$name" -p "$endless" --for 1200ms
    if [[ $name == frozen-v1 ]]; then echo THAWED >/run/freezer-v1/cold/freezer.state; fi
    kill -KILL "$endless"
    wait "$endless" 2>/dev/null
  done
  rmdir /run/freezer{,-v1}/cold && umount /run/freezer{,-v1}
  qemu-system-x86_64 -accel kvm -name guest=unstarted,debug-threads=on -smp 2 -m 64 -display none -nodefaults -S \
    -pidfile /run/unstarted -daemonize
  record unstarted --vm unstarted --for 300ms
  run unstarted-top kvmscope top --vm unstarted --json -I 300ms -n 1 >unstarted-top.out
  kill "$(</run/unstarted)"
}

scene_doctor() {
  start_named_guest patient -s 50000 2
  mkdir "$tracefs/instances/kvmscope-4000000-1"
  { cat /proc/mounts /proc/modules && instances; } >doctor.before
  run doctor kvmscope doctor --json --strict >doctor.out
  run doctor-user setpriv --reuid 1000 --regid 1000 --clear-groups kvmscope doctor --json --strict >doctor-user.out
  { cat /proc/mounts /proc/modules && instances; } >doctor.after
  rmdir "$tracefs/instances/kvmscope-4000000-1"
  end "$endless"
}
