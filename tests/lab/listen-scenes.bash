#!/bin/bash
# The scenes of platform-scenes that are about the server of `top --listen`.
# shellcheck disable=SC2154 # set by platform-scenes

# start_server NAME ARGUMENT...: sets $top, $server and $port.
start_server() {
  nice -n -20 kvmscope top --listen 0 "${@:2}" >"$1.out" 2>"$1.err" &
  top=$!
  await grep -q serving "$1.err"
  port=$(sed -n 's|.*127.0.0.1:\([0-9]*\)/metrics|\1|p' "$1.err")
  server=$(pgrep -P "$top" -x kvmscope-http)
}
finish_server() {
  wait "$top"
  echo $? >"$1.status"
}

# The guest makes its exits while the clients come.
scene_clients() {
  known_guest -w /run/go -s 2000 1 1000 2>/dev/null &
  local guest=$!
  start_server clients -a --by reason -I 200ms -o clients.prom
  await serves "127.0.0.1:$port" kvmscope_vms
  cp "/proc/$server/status" server.status
  # Each page has a new descriptor, so the server stands still while they are listed.
  kill -STOP "$server"
  await grep -q '^State:.T' "/proc/$server/status"
  readlink "/proc/$server"/fd/* >server.descriptors
  kill -CONT "$server"
  ps -o nice= -p "$server" >server.nice
  run taken kvmscope top --listen "$port"
  "$here/http-clients" "$port" "$top" "$server" >clients.json
  wait "$guest"
  # A server that takes no page does not hold the collector up.
  kill -STOP "$server"
  for _ in {1..20}; do
    rm clients.prom
    await test -s clients.prom
  done
  kill -CONT "$server"
  fetch "127.0.0.1:$port/metrics" >clients.page
  kill -TERM "$top" "$server"
  finish_server clients
  pgrep -x kvmscope-http >clients.leftovers

  start_server early -I 1h
  run early-page fetch "127.0.0.1:$port/metrics"
  kill -KILL "$top"
  finish_server early 2>/dev/null
  await test ! -e "/proc/$server"

  start_server orphan -I 200ms
  kill -KILL "$server"
  finish_server orphan
  ls /sys/kernel/tracing/instances >orphan.leftovers
}
