#!/bin/bash
# The scenes for `top --history`, which tests/cli/test_lab_history.py judges.
# shellcheck disable=SC2154 # set by ./scenes

# keep_history NAME ARGUMENT...: sets $top, and returns after its first report.
keep_history() {
  kvmscope top --json --history "$1.db" --record-time 0 "${@:2}" >"$1.out" 2>"$1.err" &
  top=$!
  await test -s "$1.out"
}
has_reports() { (($(wc -l <"$1.out") >= $2)); }
await_more_reports() { await has_reports "$1" $(($(wc -l <"$1.out") + $2)); }
has_recorded() { [[ $(kvmscope why "$1" --json) == *'"recording":{'* ]]; }

scene_history() {
  local collector
  for collector in tracefs bpf; do
    keep_history "kept-$collector" --collector $collector -I 300ms --by vm,reason
    [[ $collector == bpf ]] || kvmscope mark 'the test begins'
    (as_vm known 1 50)
    await_more_reports "kept-$collector" 2
    run "kept-$collector-meanwhile" kvmscope report "kept-$collector.db" --json >"kept-$collector-meanwhile.out"
    run "kept-$collector-second" kvmscope top --history "kept-$collector.db" -n 1
    stat -c %a "kept-$collector.db"* >"kept-$collector.modes"
    stop_with TERM "kept-$collector" "$top"
  done
}

# Each round adds to the history that the one before has left.
scene_history_kills() {
  local round
  start_named_guest sleeper -s 50000 1
  for round in 1 2 3 4; do
    keep_history killed --capture minimal -m 256K -I 500ms
    read -rt "0.$((RANDOM % 900 + 100))" <>/run/silent
    kill -KILL "$top"
    wait "$top" 2>/dev/null
    mv killed.out "killed-$round.out"
    run "killed-$round" kvmscope report killed.db --json >"killed-$round.json"
  done
  # The clock leaps by far more than --keep.
  local date_at_boot=$((EPOCHSECONDS - $(cut -d. -f1 /proc/uptime))) date
  keep_history leaping --capture minimal -m 256K -I 200ms
  for date in '2031-01-01 12:00' '2021-01-01 12:00'; do
    date -s "$date" >/dev/null
    await_more_reports leaping 2
  done
  date -s "@$((date_at_boot + $(cut -d. -f1 /proc/uptime)))" >/dev/null
  stop_with TERM leaping "$top"
  end "$endless"
}

scene_history_troubles() {
  start_named_guest sleeper -s 50000 1
  local quick=(--capture minimal -m 256K -I 200ms)
  small_disk 4m
  ln -s /run/small/history.db crowded.db
  keep_history crowded "${quick[@]}"
  await kvmscope report crowded.db -o /dev/null
  cat /dev/zero >/run/small/filler 2>/dev/null
  await grep -q 'cannot write the history' crowded.err
  run crowded-meanwhile kvmscope report crowded.db --json >crowded-meanwhile.out
  rm /run/small/filler
  await grep -q 'being written again' crowded.err
  stop_with TERM crowded "$top"
  rm crowded.db
  cp /run/small/history.db crowded.db
  umount /run/small

  # One has lost its header, and the other a page in its middle.
  local page
  for page in 0 5; do
    cp crowded.db "torn-$page.db"
    dd if=/dev/urandom of="torn-$page.db" bs=8192 seek=$page count=1 conv=notrunc status=none
    cp "torn-$page.db" "torn-$page.before"
    run "torn-$page" kvmscope top "${quick[@]}" -n 3 --history "torn-$page.db" --record-time 0 --format prometheus -o "torn-$page.prom"
  done
  end "$endless"
}

# Two VMs are in trouble, and one ends when `top` has already asked for their recording. The loader of
# each kvmscope waits at a FIFO until the scene opens it.
scene_history_ending_vm() {
  local name guests=()
  for name in leaving staying; do
    slow_guest --name=$name sleep &
    guests+=($!)
    await test -s $name.ready
  done
  mkfifo /run/gate
  LD_PRELOAD=/run/gate kvmscope top --json --collector tracefs -I 2s --history ending.db --record-time 1s \
    >ending.out 2>ending.err &
  top=$!
  : >/run/gate
  await pgrep -af '^kvmscope why' >ending.asked
  end "${guests[0]}"
  { rm /run/gate; } 3<>/run/gate
  await has_recorded ending.db
  stop_with TERM ending "$top"
  end "${guests[1]}"
  mv ending.db.recordings/* ending.dat
  rmdir ending.db.recordings
}

# A real-time task takes the vCPU's CPU 200 times, and lets it run in between.
scene_history_stalls() {
  cp /bin/bash /run/bin/planter
  taskset -c 1 slow_guest --name=stalled none &
  local guest=$!
  await test -s stalled.ready
  keep_history stalls --collector bpf -I 2s --record-time 1s
  # shellcheck disable=SC2016 # expanded by the inner shell
  taskset -c 1 chrt -f 50 planter -c '
    ran() { local file time _; total=0; for file in /proc/$1/task/*/schedstat; do read -r time _ <"$file"; ((total += time)); done; }
    for ((count = 0; count < 200; count++)); do
      start=${EPOCHREALTIME/./}
      while ((${EPOCHREALTIME/./} < start + 22000)); do :; done
      echo "$start"
      ran "$1"
      for ((before = total; total < before + 3000000; )); do read -rt 0.005 <>/run/silent; ran "$1"; done
    done' planter "$guest" >stalls.planted
  await has_recorded stalls.db
  stop_with TERM stalls "$top"
  end "$guest"
  kvmscope why stalls.db >stalls.text
  ls stalls.db.recordings >stalls.files
  mv stalls.db.recordings/* stalls.dat
  rmdir stalls.db.recordings
}
