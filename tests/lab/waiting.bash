#!/bin/bash
# How the scenes inside the lab wait.

# Both CPUs share one thread of the emulator, so starting `sleep` would slow what is awaited.
mkfifo /run/silent
# await COMMAND...: repeats it until it succeeds, for at most $PATIENCE seconds.
await() {
  local deadline=$((SECONDS + ${PATIENCE:-60}))
  while ((SECONDS < deadline)); do
    "$@" 2>/dev/null && return
    read -rt 0.2 <>/run/silent
  done
  echo "timed out waiting for: $*"
}
# end PID...
end() {
  kill "$@"
  wait "$@" 2>/dev/null
}
