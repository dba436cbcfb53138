#!/bin/bash
# The scenes on a host that is unusual or that changes meanwhile, which tests/cli/test_lab_hosts.py
# judges.
# shellcheck disable=SC2154 # set by ./scenes

scene_time_namespace() {
  local name offsets
  start_named_guest steady -s 20000 1
  for name in ahead behind; do
    offsets=(--monotonic=5000 --boottime=7000)
    [[ $name == ahead ]] || offsets=(--monotonic=-3 --boottime="-$(cut -d. -f1 /proc/uptime)")
    # shellcheck disable=SC2016 # expanded by the inner shell
    unshare --time --fork "${offsets[@]}" bash -c '
      date +%s >$0.began
      kvmscope record -a -o $0.dat -- bash -c "exec -a firecracker known_guest --id=later -s 100000 1 10"
      for collector in tracefs bpf; do
        kvmscope top --collector $collector --json -n 2 -I 500ms --by vm >$0.$collector
      done
      date +%s >$0.ended' "$name" 2>"$name.err"
  done
  # Up to Linux 6.1, a program that is started without a fork is not yet in the namespace.
  run unforked unshare --time --monotonic=5000 kvmscope top --json -n 1 -I 500ms --by vm >unforked.tracefs
  end "$endless"
}

scene_pid_namespace() {
  start_endless_guest -s 20000
  local inside=(unshare --pid --fork --mount-proc kvmscope)
  run hidden "${inside[@]}" record -a --for 500ms -o hidden.dat
  run hidden-top "${inside[@]}" top --json -n 1 -I 500ms >hidden-top.out
  end "$endless"
}

scene_removed_folder() {
  mkdir /run/gone
  start_guest 1 10
  kvmscope record -p "$guest" -o /run/gone/gone.dat 2>gone.err &
  recorder=$!
  await grep -q 'recording to' gone.err
  rm -r /run/gone
  release_guest
  finish_recorder gone "$recorder"
  stat -c %a "/run/kvmscope-$recorder.dat" >gone.mode
  mv "/run/kvmscope-$recorder.dat" gone.dat
}

# Each mark's text is what the clock showed just before it.
scene_clock_steps() {
  local -x TZ=CET-1CEST,M3.5.0,M10.5.0/3
  local date_at_boot=$((EPOCHSECONDS - $(cut -d. -f1 /proc/uptime)))
  mark_the_time() { known_guest 1 "$1" && kvmscope mark "$(date +%T.%N)"; }
  date -s '2027-03-27 22:00:00' >/dev/null
  start_recorder stepped -a
  local stepped=$recorder
  start_flight stepped-flight -a --freeze-on none
  start_top stepped-top -a --json -I 1000s
  mark_the_time 1
  date -s '2027-03-27 19:30:00' >/dev/null
  mark_the_time 2
  # Summer time begins two seconds later.
  date -s '2027-03-28 01:59:58' >/dev/null
  sleep 2.5
  mark_the_time 3
  sleep 1
  cp stepped.dat stepped-spool.dat
  stop_with INT stepped "$stepped"
  stop_with INT stepped-flight "$recorder"
  stop_with INT stepped-top "$top"
  date -s "@$((date_at_boot + $(cut -d. -f1 /proc/uptime)))" >/dev/null
}

# The first has read the ring, and waits for its own reader.
scene_two_rescuers() {
  mkdir /run/doomed
  fly twice /run/doomed/twice.dat
  rmdir /run/doomed
  crash twice
  local instance
  instance=$(instances)
  mkfifo /run/slow
  exec 5<>/run/slow
  dd if=/dev/zero of=/run/slow oflag=nonblock bs=4096 2>/dev/null
  kvmscope record --recover "$instance" -o - >/run/slow 2>twice-first.err 5<&- &
  local first=$!
  await test ! -e "/run/$instance.notes"
  record twice-second --recover "$instance"
  tail -c +65537 /run/slow >twice-first.dat 5<&- &
  finish_recorder twice-first "$first"
  exec 5<&-
  wait $!
}

relays() { grep -lsx kvmscope /proc/[0-9]*/comm | cut -d/ -f3 | xargs -rI {} grep -L '^State:.Z' /proc/{}/status | cut -d/ -f3; }
has_no_relay() { [[ -z $(relays) ]]; }

# A child of the command keeps the output open after the recorder has ended.
scene_relay_ends() {
  local way
  for way in output TERM HUP; do
    # shellcheck disable=SC2016 # expanded by the inner shell
    record "relay-$way" -a --mark-on x -- sh -c 'sleep 1000 & echo $! >/run/holder' >/dev/null
    relays >"relay-$way.before"
    if [[ $way == output ]]; then kill "$(</run/holder)"; else kill "-$way" "$(relays)"; fi
    PATIENCE=10 await has_no_relay
    relays >"relay-$way.after"
    [[ $way == output ]] || kill "$(</run/holder)"
  done
  # Ctrl-C reaches the recorder and the command, which then has more to say.
  set -m
  kvmscope record -o interrupted.dat --mark-on x -- bash -c \
    'trap "sleep 0.3; echo last words; exit" INT; trap "" TERM; echo ready; while :; do sleep 0.1; done' \
    >interrupted.out 2>interrupted.err &
  set +m
  await grep -q ready interrupted.out
  kill -INT -- "-$!"
  finish_recorder interrupted $!
  await has_no_relay
}

scene_closed_pipe() {
  { kvmscope why -- known_guest 1 5 2>why-closed.err; echo $? >why-closed.status; } | true
}
