#!/bin/bash
# The scene of platform-scenes that runs the image. It needs the domain that scene_libvirt has left.
# shellcheck disable=SC2154 # set by platform-scenes and pod.bash

podman() { command podman --storage-driver vfs --cgroup-manager cgroupfs --events-backend none "$@"; }
# in_pod 'FLAG...' ARGUMENT...: runs the image as the DaemonSet would, but for those flags.
in_pod() {
  local flag flags=()
  for flag in "${pod_flags[@]}"; do [[ " $1 " == *" $flag "* ]] || flags+=("$flag"); done
  # podman can lose what a container writes just before it ends, unless that gets our own descriptors.
  podman run --rm --log-driver passthrough --network ns:/run/netns/pod "${flags[@]}" "$image" "${@:2}"
}

# The RPM's unit with its drop-in, under a user's manager, which applies the same sandbox.
start_unit() {
  local -x XDG_RUNTIME_DIR=/run/manager SYSTEMD_IGNORE_CHROOT=1 XDG_CONFIG_HOME=/var/lib/unit XDG_STATE_HOME=/var/lib/unit
  local -x SYSTEMD_GENERATOR_PATH=/run/none SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/run/none
  local units=/run/manager/systemd/user
  mkdir -p /run/systemd/system $units/kvmscope.service.d /sys/fs/cgroup/manager
  ln -s /run/manager/systemd/inaccessible /run/systemd/
  cp "$results"/root/usr/lib/systemd/system/kvmscope.service $units
  cp "$results"/root/usr/bin/kvmscope /run/bin/packaged
  sed "s|Start=kvmscope|Start=/run/bin/packaged|; s|-I 15s|-I 2s --record-time 0|; s|/var/lib/|&unit/|
    \$a StandardError=append:/run/work/unit.err" \
    "$results"/root/usr/share/kvmscope/listen.conf >$units/kvmscope.service.d/listen.conf
  # It needs a /tmp that can be written, and ours may hold the results.
  unshare --mount sh -c 'echo 0 >/sys/fs/cgroup/manager/cgroup.procs && mount -t tmpfs scratch /tmp &&
    exec /lib/systemd/systemd --user --unit=kvmscope.service' &
  manager=$!
}

query() {
  busybox wget -qO "$1.json" --post-data "query=$(jq -Rrs @uri <<<"$2")" http://127.0.0.1:9090/api/v1/query
}
has_both_culprits() { query slowest "$slowest_query" && (($(grep -o '"culprit":"\(hog\|/machine\)' slowest.json | wc -l) == 4)); }

scene_containers() {
  # shellcheck source=/dev/null
  source "$results/pod.bash"
  # All but the second VM and its rival keep to this CPU.
  taskset -pc 0 $$ >/dev/null
  virsh -q suspend instance-0001e06e >/dev/null
  mkdir /var/lib/kvmscope
  ip netns add pod
  ip link add node type veth peer name pod netns pod
  ip address add 10.9.0.1/24 dev node && ip link set node up
  ip -n pod address add "$POD_IP/24" dev pod && ip -n pod link set pod up
  podman load -qi "$results/kvmscope-image.tar" >/dev/null
  image=$(podman images --format '{{.Repository}}:{{.Tag}}')

  local flag
  for flag in --pid=host --volume=/sys/kernel/tracing:/sys/kernel/tracing \
    --cap-add={SYS_PTRACE,DAC_READ_SEARCH,SETUID,SETGID,SYS_ADMIN}; do
    run "without-${flag##*[=/]}" in_pod "$flag" top --collector auto -n 1 -I 10ms --listen "$POD_IP:9477"
  done
  run pod-doctor in_pod --cap-add=SYS_PTRACE doctor --json

  echo '{"global": {"scrape_interval": "1s"}, "scrape_configs": [{"job_name": "kvmscope",
    "static_configs": [{"targets": ["127.0.0.1:9477", "'"$POD_IP"':9477"]}]}]}' >prometheus.yml
  prometheus --config.file prometheus.yml --storage.tsdb.path /run/metrics --web.listen-address 127.0.0.1:9090 \
    2>prometheus.err &
  local prometheus=$!
  start_unit
  in_pod '' "${pod_arguments[@]}" 2>pod.err &
  local pod=$!
  await grep -q serving pod.err
  await grep -q serving unit.err
  await fetch 127.0.0.1:9090/-/ready >/dev/null

  # A VM in a container of its own, and a rival in another, on one CPU.
  local contained=(--cpuset-cpus 1 --network none --cgroupns private --rootfs /run/rootfs)
  podman run -d --user 107 --device /dev/kvm --workdir /dev/shm "${contained[@]}" \
    /slow_guest --name=inner none >inner.id
  podman run -d --cpu-shares 10240 "${contained[@]}" /hog 1 >rival.id
  echo 10000 >/sys/fs/cgroup/machine/cpu.weight
  virsh -q 'vcpupin instance-0001e06e 0 0; resume instance-0001e06e' >/dev/null
  run pod-why in_pod '' why --vm 'shop/web & más,inner' --for 2s --json
  await has_both_culprits
  podman kill "$(<inner.id)" "$(<rival.id)" >/dev/null
  virsh -q destroy instance-0001e06e >/dev/null
  podman stop --all >/dev/null
  wait "$pod"
  echo $? >pod.status
  run pod-history in_pod '' why --since 1h --vm 'shop/*' --json
  cp /var/lib/kvmscope/history.db pod.db
  end "$prometheus" "$manager"
}
