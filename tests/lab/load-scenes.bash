#!/bin/bash
# The scenes on a host that has no time to spare, which tests/cli/test_lab_load.py judges. They need
# boots of their own.
# shellcheck disable=SC2154 # set by ./scenes

# brief_vms NAME COUNT SECONDS PAUSE: starts VMs that each live that long, and waits for them.
brief_vms() {
  local number
  for ((number = 1; number <= $2; number++)); do
    (exec -a firecracker known_guest "--id=$1-$number" -s $(($3 * 1000000)) 1 1) &
    read -rt "$4" <>/run/silent
  done
  wait
}

scene_brief_vms() {
  hog 8 &
  local hogs=$!
  start_recorder brief -a
  (brief_vms brief 40 1 0.3)
  stop_with INT brief "$recorder"

  # This guest makes events faster than an ordinary task can analyse them here.
  start_top busy-top -a --json --by vm
  known_guest -g flood 24 1000000000 &
  local endless=$!
  (brief_vms longer 18 15 0.3)
  end "$endless"
  stop_with INT busy-top "$top"
  end "$hogs"
}

# These VMs begin and end while top cannot write, and so analyses nothing. The first is older than top.
scene_late_analysis() {
  local collector
  for collector in tracefs bpf; do
    rm -f /run/go /run/full /run/counting
    mkfifo /run/full
    exec 5<>/run/full
    dd if=/dev/zero of=/run/full oflag=nonblock bs=4096 2>/dev/null
    (await test -e /run/go && exec -a firecracker known_guest --id=waiting -s 200000 1 1) 5<&- &
    local waiting=$!
    kvmscope top -a --collector $collector --json --by vm -I 10ms -- sh -c ': >/run/counting; exec sleep 1000' \
      >/run/full 2>"late-$collector.err" 5<&- &
    top=$!
    await test -e /run/counting
    sleep 0.5
    release_guest
    (brief_vms late 5 1 0.1)
    wait "$waiting"
    tail -c +65537 /run/full >"late-$collector.out" 5<&- &
    sleep 2
    stop_with INT "late-$collector" "$top"
    exec 5<&-
    wait $!
  done
}

# For 16 CPUs. Each has a hog, and four vCPUs make events as fast as they can. The emulator is slow, so
# the rings are small.
scene_hogs() {
  hog 1 &
  local hogs=$!
  start_guest -g flood 4 10
  start_recorder hogged -p "$guest" -m 128K
  start_top hogged-top -p "$guest" -m 128K --json -I 1000s
  ps -Lo nice= -p "$recorder,$top" >hogged.priorities
  release_guest
  finish_recorder hogged "$recorder"
  finish_recorder hogged-top "$top"
  end "$hogs"
  # shellcheck disable=SC2016 # expanded by the inner shell
  record sized -a -- sh -c 'nice >sized.nice; cat /sys/kernel/tracing/instances/*/buffer_size_kb >sized.ring'
  # shellcheck disable=SC2016 # expanded by the inner shell
  run niced nice -n 5 kvmscope record -o niced.dat -a -- sh -c 'ps -Lo nice= -p $PPID >niced.priorities'
}

# For a real-time kernel with three CPUs, of which CPU 1 is isolated. A vCPU never gives that up, and
# nothing makes it.
scene_real_time() {
  echo -1 >/proc/sys/kernel/sched_rt_runtime_us
  # This shell shares CPU 0 with the tracers, and must get its turn to stop them.
  taskset -p 1 $$ >/dev/null
  renice -20 $$ >/dev/null
  start_endless_guest -g flood
  sleep 1
  taskset -ap 2 "$endless" >/dev/null
  chrt -afp 1 "$endless"
  record rt-first -p "$endless" --for 300ms
  instances >rt-first.instances
  run rt-bpf kvmscope top --collector bpf --json -n 1 -I 300ms >rt-bpf.out
  sh -c "$(sed -n 's/.*: echo/echo/p' rt-first.err)"
  record rt -p "$endless" --for 300ms
  run rt-why kvmscope why -p "$endless" --for 300ms --json >rt-why.out
  record rt-flight --flight -p "$endless" --for 300ms
  start_recorder rt-killed -p "$endless"
  kill -KILL "$recorder"
  wait "$recorder" 2>/dev/null
  cat "$tracefs"/instances/*/tracing_on >rt-killed.tracing_on
  run rt-top kvmscope top --json -n 1 -I 300ms >rt-top.out

  # The vCPU takes its CPU only once the tracers run, and soon fills these rings to the mark at which
  # the kernel would wake a reader.
  end "$endless"
  start_guest -g flood 1 1000000000
  start_recorder rt-later -p "$guest" -m 128K
  start_top rt-later-top -p "$guest" -m 128K --json -I 1000s
  taskset -p 2 "$guest" >/dev/null
  chrt -fp 1 "$guest"
  release_guest
  sleep 1
  stop_with INT rt-later "$recorder"
  stop_with INT rt-later-top "$top"
  end "$guest"

  # This task is on a CPU that is not isolated, and is more urgent than the kernel's threads there.
  taskset -c 2 chrt -f 50 sh -c 'while :; do :; done' &
  await grep -q '^State:.R' "/proc/$(pgrep -x rcuc/2)/status"
  record rt-starved -a --for 300ms
  run rt-starved-bpf kvmscope top --collector bpf -n 1
  end $!
  instances >rt.instances
}
