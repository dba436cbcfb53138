#!/bin/bash
# The scenes for `record`, which tests/cli/test_lab_record.py judges.
# shellcheck disable=SC2154 # set by ./scenes

# Beside a second VM, a second recorder and a tracer in the top-level buffer.
scene_known() {
  start_endless_guest -s 20000
  echo 1 >"$tracefs/events/kvm/kvm_cpuid/enable"
  cat "$tracefs"/{set_event,set_event_pid,trace_clock,trace_options,tracing_on} >top-level.before
  start_guest -s 2000 2 100
  echo "$guest $endless" >known.pids
  start_recorder both -p "$guest,$endless" --capture minimal
  local second=$recorder
  start_recorder known -p "$guest"
  release_guest
  finish_recorder known "$recorder"
  kill -INT "$second"
  finish_recorder both "$second"
  cat "$tracefs"/{set_event,set_event_pid,trace_clock,trace_options,tracing_on} >top-level.after
  echo 0 >"$tracefs/events/kvm/kvm_cpuid/enable"
  grep -c "kvm_cpuid" "$tracefs/trace" >top-level.count
  stat -c '%a %u' known.dat >known.mode

  record everything -a --for 1s
  record sleeping -p "$endless" -- sleep 0.5
  start_recorder terminated -p "$endless"
  kill -TERM "$recorder"
  finish_recorder terminated "$recorder"
  TERM=xterm script -qec "kvmscope record -o terminal.dat -p $endless --for 1200ms" terminal.screen >/dev/null
  end "$endless"
}

scene_command() {
  echo earlier >command.dat
  SUDO_UID=1234 SUDO_GID=4321 record command -- sh -c 'known_guest 1 10; known_guest 1 20'
  stat -c '%a %u %g' command.dat >command.mode
  record all-events --capture all,kvm:no_such_event -- known_guest 1 5
  sleep 1000 &
  record no-vm -p $! --for 100ms
  end $!
}

scene_qemu() {
  mkfifo /run/monitor.in /run/monitor.out
  cat /run/monitor.out >qemu.monitor &
  qemu-system-x86_64 -accel kvm -name guest=web,debug-threads=on -m 64 -display none -nic none \
    -S -monitor pipe:/run/monitor -debugcon file:qemu.firmware -global isa-debugcon.iobase=0x402 &
  local qemu=$!
  await grep -q '(qemu)' qemu.monitor
  start_recorder by-name --vm web --capture minimal --restart-wait 0
  local by_name=$recorder
  start_recorder qemu -p "$qemu"
  record wrong-name --vm db
  echo cont >/run/monitor.in
  # Later the firmware takes timer interrupts, and under emulated SVM those have crashed it.
  await grep -q 'Scan for VGA option rom' qemu.firmware
  echo quit >/run/monitor.in
  finish_recorder qemu "$recorder"
  finish_recorder by-name "$by_name"
}

scene_phases() {
  record halt -- known_guest -g halt 1 20
  record triple -- known_guest -g triple 1 1
  record nested --capture all -- known_guest -g nested 1 10
  taskset -c 1 sh -c 'while :; do :; done' &
  record crowded -- taskset -c 1 nice -n 5 known_guest 1 150
  end $!
  cp "$GUEST_ELF" guest.elf
}

scene_delays() {
  record quick -- known_guest -s 1000 1 60
  record delayed -- known_guest -s 10000 1 60
}

scene_kill() {
  mkdir "$tracefs/instances/someone-else" "$tracefs/instances/kvmscope-notes"
  start_endless_guest -s 50000
  start_recorder survivor -p "$endless" --capture minimal
  local survivor=$recorder
  start_guest 1 50
  start_recorder killed -p "$guest,$endless"
  echo "$guest" >killed.pid
  release_guest
  wait "$guest"
  sleep 1.5
  kill -KILL "$recorder"
  wait "$recorder" 2>/dev/null
  instances >kill.before
  cat "$tracefs/instances/kvmscope-$recorder"-*/tracing_on >kill.tracing_on
  record sweeper -- true
  instances >kill.after
  echo "$recorder $survivor" >kill.pids
  run same-file kvmscope record -o survivor.dat -p "$endless"
  kill -TERM "$survivor"
  finish_recorder survivor "$survivor"
  end "$endless"
  rmdir "$tracefs/instances/someone-else" "$tracefs/instances/kvmscope-notes"
}

scene_small_buffer() {
  start_guest 2 200
  start_recorder lossy -p "$guest" -m 8K --capture minimal
  release_guest
  sleep 0.2
  kill -STOP "$recorder"
  sleep 0.5
  kill -CONT "$recorder"
  finish_recorder lossy "$recorder"
}

scene_hotplug() {
  start_guest -s 2000 2 100
  echo 0 >/sys/devices/system/cpu/cpu1/online
  start_recorder hotplug -p "$guest"
  release_guest
  echo 1 >/sys/devices/system/cpu/cpu1/online
  taskset -acp 1 "$guest" >/dev/null
  finish_recorder hotplug "$recorder"
}

# Runs a named guest under the given ids, once the recorders of scene_reuse have all seen it.
# live_once PID VCPU_THREAD NAME ROUNDS
live_once() {
  rm -f /run/go
  # The kernel drops an id from its filter a grace period after the task's end, even if another has it by then.
  sleep 1
  echo $(($1 - 1)) >/proc/sys/kernel/ns_last_pid
  (exec -a firecracker known_guest "--id=$3" -w /run/go -s 30000 1 "$4") &
  await grep -qa "\"name\":\"$3\"" reuse-all.dat
  await grep -qa "\"name\":\"$3\"" reuse-command.dat
  kill -USR1 "$flight"
  await grep -q "reuse-flight.dat.$(($4 / 10))" reuse-flight.err
  echo $(($2 - 1)) >/proc/sys/kernel/ns_last_pid
  : >/run/go
  wait $!
}

# The second VM gets both ids of the first, and the third only that of its vCPU's thread.
scene_reuse() {
  start_recorder reuse-all -a --capture minimal
  local all=$recorder
  start_flight reuse-flight -a --capture minimal --freeze-on none
  local -x flight=$recorder
  start_top reuse-top -a --capture minimal --json --by vm,thread,port -I 1000s
  export -f live_once await
  record reuse-command --capture minimal -- bash -c \
    'live_once 5000 7000 first 10; live_once 5000 7000 second 20; live_once 6000 7000 third 30'
  sleep 1
  cp reuse-all.dat reuse-spool.dat
  stop_with INT reuse-all "$all"
  stop_with INT reuse-flight "$flight"
  stop_with INT reuse-top "$top"
}

scene_marker() {
  # shellcheck disable=SC2016 # expanded by the inner shell
  local command='cd /sys/kernel/tracing/instances/kvmscope-$PPID-*
    echo hello from the test >trace_marker; printf 12345678 >trace_marker_raw; known_guest 1 2'
  record marker -- bash -c "$command"
  run marker-top kvmscope top --json --strict -I 100s -- bash -c "$command" >marker-top.out
}

# Last, since lockdown cannot be lifted.
scene_errors() {
  mkdir -m 777 /run/errors
  local out=(kvmscope record -o /run/errors/out.dat)
  echo earlier >/run/errors/out.dat
  run error-permission setpriv --reuid 1000 --regid 1000 --clear-groups "${out[@]}" -a
  run error-process "${out[@]}" -p 4000000
  run error-namespace unshare --pid --fork --mount-proc "${out[@]}" -p 1
  run error-path kvmscope record -o /usr/out.dat -a
  run error-device kvmscope record -o /dev/null -a
  run error-command "${out[@]}" -- no-such-program
  run error-buffer "${out[@]}" -a -m 100G
  run error-capture "${out[@]}" -a --capture nonsense
  run error-unmounted unshare --mount sh -c "umount -l $tracefs /sys/kernel/debug; ${out[*]} -a"
  rmmod kvm_amd kvm
  run error-module "${out[@]}" -a
  instances >errors.instances
  echo confidentiality >/sys/kernel/security/lockdown
  run error-lockdown "${out[@]}" -a
  grep -r '' /run/errors >errors.files
}
