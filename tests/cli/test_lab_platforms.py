"""The platforms' names, the server, the image and the RPM on real KVM."""
import json
import lzma
import re
import shlex
import shutil

import pytest
import yaml

from driver import ROOT, TRACES
from lab import LINUX_6_12, Scene, Turn, note, objects, printed, recorded, rounds
from static_file import package, run
from test_monitoring import samples

POD_IP = "10.9.0.2"
NOVA = "instance-0001e06e"


def pod_settings():
    """The DaemonSet as podman's flags, with what Kubernetes gives every pod that is not privileged."""
    _, daemon_set = yaml.safe_load_all((ROOT / "data/kubernetes/daemonset.yaml").read_text())
    pod = daemon_set["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    security, volumes = container["securityContext"], {volume["name"]: volume for volume in pod["volumes"]}
    assert security["seccompProfile"] == {"type": "RuntimeDefault"} and "privileged" not in security
    flags = ["--cgroupns=private", f"--pid={'host' if pod['hostPID'] else 'private'}",
             f"--user={security['runAsUser']}",
             f"--read-only={security['readOnlyRootFilesystem']}", "--read-only-tmpfs=false",
             f"--security-opt=apparmor={security['appArmorProfile']['type'].lower()}",
             *([] if security["allowPrivilegeEscalation"] else ["--security-opt=no-new-privileges"]),
             *(f"--cap-{verb}={name}" for verb, names in security["capabilities"].items() for name in names)]
    for mount in container["volumeMounts"]:
        volume, inside = volumes[mount["name"]], mount["mountPath"]
        flags.append(f"--volume={volume['hostPath']['path']}:{inside}" if "hostPath" in volume else f"--tmpfs={inside}")
    arguments = [word.replace("$(POD_IP)", POD_IP).replace("15s", "2s") for word in container["args"]]
    (query,) = re.findall(r"(?m)^topk\(.*?\n(?=```)", (ROOT / "docs/monitoring.md").read_text(), re.S)
    return (f"POD_IP={POD_IP} pod_flags=({shlex.join(flags)}) pod_arguments=({shlex.join(arguments)})\n"
            f"slowest_query={shlex.quote(query)}\n")


def told_by(lab, name):
    (answer,) = printed(lab, name)
    return answer


def names_in(answer):
    return {machine["vm"].partition(":")[0]: (machine["platform"], machine["project"], machine["platform_name"])
            for machine in answer["machines"]}


def give_packages(folder):
    shutil.copy(package("image"), folder)
    (folder / "root").mkdir()
    run("sh", "-c", 'rpm2cpio "$0" | cpio -id', package("rpm"), cwd=folder / "root")
    (folder / "old.db").write_bytes(lzma.decompress((TRACES / "history-1.db.xz").read_bytes()))
    (folder / "pod.bash").write_text(pod_settings())


# Proxmox's and the jailer's command lines are from their sources. Only Proxmox's own QEMU knows -id.
vmids = Scene("vmids", [LINUX_6_12], r"""
  source "$here/platform.bash"
  mkdir -p /run/qemu-server /run/jail/dev
  qemu-system-x86_64 -accel kvm -name web -pidfile /var/run/qemu-server/100.pid -S -nodefaults -display none -m 16 &
  proxmox=$!
  cp /run/bin/known_guest /run/jail/vmm
  cp -a /dev/kvm /run/jail/dev
  unshare --pid --fork chroot --userspec 123:100 /run/jail /vmm --id=551e7604-e35c --start-time-us=1 \
    -s 50000 1 1000000000 2>/dev/null &
  jailer=$!
  await has_vcpu "$proxmox"
  await has_vcpu "$(pgrep -P "$jailer")"
  ask vmid kvmscope why --vm 100,551e7604-e35c --for 200ms --save vmid.dat --json
  ask unknown-vmid kvmscope why --vm 101
  kill -KILL "$(pgrep -P "$jailer")"
  end "$proxmox"
""", Turn.LATE)


@vmids
def test_a_vmid_and_a_jailers_id_choose_their_vms(scope, lab):
    """Neither changes a VM's label. The first VM is paused, and so has logged nothing."""
    expected = {"web": ("proxmox", None, "100"), "vmm": ("firecracker", None, "551e7604-e35c")}
    assert names_in(told_by(lab, "vmid")) == expected
    assert names_in(scope.why(lab / "vmid.dat", "--vm", "100")) == {"web": expected["web"]}
    assert "web (VMID 100): " in scope.text("why", lab / "vmid.dat")
    recorded(lab, "unknown-vmid", 1)
    assert re.search(r"no VM named '101'. Give one of: .*web:\d+ \(VMID 100\)", note(lab, "unknown-vmid.err"))


# The guest makes its exits while the clients come.
clients = Scene("clients", [LINUX_6_12], r"""
  source "$here/platform.bash"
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

  known_guest -w /run/go -s 2000 1 1000 2>/dev/null &
  guest=$!
  start_server clients -a --by reason -I 200ms -o clients.prom
  await serves "127.0.0.1:$port" kvmscope_vms
  cp "/proc/$server/status" server.status
  # Each page has a new descriptor, so the server stands still while they are listed.
  kill -STOP "$server"
  await grep -q '^State:.T' "/proc/$server/status"
  readlink "/proc/$server"/fd/* >server.descriptors
  kill -CONT "$server"
  ps -o nice= -p "$server" >server.nice
  ask taken kvmscope top --listen "$port"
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
  ask early-page fetch "127.0.0.1:$port/metrics"
  kill -KILL "$top"
  finish_server early 2>/dev/null
  await test ! -e "/proc/$server"

  start_server orphan -I 200ms
  kill -KILL "$server"
  finish_server orphan
  ls /sys/kernel/tracing/instances >orphan.leftovers
""", Turn.LATE)


@clients
def test_only_the_page_is_served(lab):
    answers = json.loads(note(lab, "clients.json"))["answers"]
    assert {line: int(answer.split()[1]) for line, answer in answers.items()} == {
        "GET /metrics": 200, "GET /metrics?x=1": 200, "HEAD /metrics": 200, "DELETE /metrics": 405, "GET /": 404,
        "GET /metrics/../../etc/passwd": 404}
    head, _, page = answers["GET /metrics"].partition("\r\n\r\n")
    assert "Content-Type: text/plain; version=0.0.4" in head and samples(page)["vms"] == 1
    assert "503" in note(lab, "early-page.err") and note(lab, "clients.out") == ""


@clients
def test_three_thousand_bad_clients_change_no_count_and_take_no_memory(lab):
    recorded(lab, "clients")
    for page in ("clients.page", "clients.prom"):
        found = samples(note(lab, page) + "\n")
        assert {reason: found[f'exits_total{{reason="{reason}"}}'] for reason in rounds(1)} == rounds(1000)
        assert found["lost_events_total"] == 0
    before, *waves = json.loads(note(lab, "clients.json"))["stages"]
    # A good client was answered in each wave, and the guest made its exits meanwhile.
    assert 0 < samples(waves[0]["page"].partition("\r\n\r\n")[2])['exits_total{reason="io"}'] < 8000
    for wave in waves:
        assert wave["page"].startswith("HTTP/1.1 200") and wave["server"]["descriptors"] < 140
        assert wave["collector"]["descriptors"] <= before["collector"]["descriptors"] + 2
        assert wave["server"]["kib"] - before["server"]["kib"] < 1536
        assert wave["collector"]["kib"] - waves[0]["collector"]["kib"] < 1024


@clients
def test_the_server_has_none_of_the_privileges(lab):
    status = {key: value.split() for key, value in re.findall(r"(\w+):(.*)", note(lab, "server.status"))}
    assert (status["Uid"], status["Gid"], status["Groups"]) == (["65534"] * 4, ["65534"] * 4, [])
    assert int(status["CapPrm"][0], 16) == 0 and (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])
    assert {re.sub(r"\[\d+]", "", line) for line in note(lab, "server.descriptors").splitlines()} == {
        "/dev/null", "socket:", "anon_inode:[eventpoll]", "/memfd:metrics (deleted)"}
    assert note(lab, "server.nice") == "19"


@clients
def test_neither_process_outlives_the_other(lab):
    recorded(lab, "orphan", 1)
    assert "/metrics has ended" in note(lab, "orphan.err")
    assert note(lab, "clients.leftovers") == note(lab, "orphan.leftovers") == ""
    recorded(lab, "taken", 1)
    assert "Address already in use" in note(lab, "taken.err")


# libvirt has four domains. Then the image and the RPM's unit watch one of them, and a VM in a container.
libvirt = Scene("libvirt", [LINUX_6_12], r"""
  source "$here/platform.bash"
  source "$here/libvirt.bash"
  # Its guest computes for ever. A PAUSE lets the lab's other CPU have the emulator.
  make_firmware() { { head -c 65520 /dev/zero && printf '\xf3\x90\xeb\xfc' && head -c 12 /dev/zero; } >/run/firmware; }
  # create DOMAIN METADATA: it stays paused.
  create() {
    domain_xml "$1" 16 "$2" '<loader type="rom">/run/firmware</loader>' '' >"$1.xml"
    echo "create $1.xml --paused;"
  }

  make_firmware
  start_libvirt
  stopped=0f3c9a52-7b1e-4d26-8a40-5c19e7d2b6f8
  # Another tenant has an instance of the same name, one is named after the first one's domain, and one
  # after the UUID of a VM that does not run.
  virsh -q "$(create instance-0001e06e "$(nova_metadata 'web &amp; más' shop)"
    create instance-0001e06f "$(nova_metadata 'web &amp; más' N/A)"
    create instance-0001e070 "$(nova_metadata instance-0001e06e shop)"
    create instance-0001e071 "$(nova_metadata "$stopped" shop)"
    create shop_db-1 '<kubevirt xmlns="http://kubevirt.io"><uid/></kubevirt>')
    schedinfo instance-0001e06e --live --set vcpu_quota=20000; resume instance-0001e06e" >/dev/null
  slow_guest --name=instance-0001e06f sleep &
  impostor=$!
  await test -s instance-0001e06f.ready
  # Nothing below may need an answer of libvirt's.
  kill -STOP "$(</run/libvirtd.pid)"
  ask nova kvmscope why --vm 'shop/web & más' --for 2s --save nova.dat --json
  ask ambiguous kvmscope why --vm 'web & más'
  ask domain kvmscope why --vm instance-0001e06e --for 200ms --json
  ask uuid kvmscope why --vm "$stopped" --for 200ms
  ask project kvmscope why --vm 'shop/*' --for 200ms --save project.dat --json
  ask kubevirt kvmscope why --vm shop/db-1 --for 200ms --json
  cp "$given/old.db" names.db
  ask all kvmscope top --collector bpf -n 2 -I 500ms --format prometheus --history names.db --record-time 0
  kill -CONT "$(</run/libvirtd.pid)"
  end "$impostor"
  cat /run/libvirt/qemu/*.xml /var/log/libvirt/qemu/*.log >libvirt.records
  virsh -q "$(printf 'destroy %s;' instance-0001e0{6f,70,71} shop_db-1)" >/dev/null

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
    local -x XDG_RUNTIME_DIR=/run/manager SYSTEMD_IGNORE_CHROOT=1
    local -x XDG_CONFIG_HOME=/var/lib/unit XDG_STATE_HOME=/var/lib/unit
    local -x SYSTEMD_GENERATOR_PATH=/run/none SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/run/none
    local units=/run/manager/systemd/user
    mkdir -p /run/systemd/system $units/kvmscope.service.d /sys/fs/cgroup/manager
    ln -s /run/manager/systemd/inaccessible /run/systemd/
    cp "$given"/root/usr/lib/systemd/system/kvmscope.service $units
    cp "$given"/root/usr/bin/kvmscope /run/bin/packaged
    sed "s|Start=kvmscope|Start=/run/bin/packaged|; s|-I 15s|-I 2s --record-time 0|; s|/var/lib/|&unit/|
      \$a StandardError=append:/run/work/unit.err" \
      "$given"/root/usr/share/kvmscope/listen.conf >$units/kvmscope.service.d/listen.conf
    # It needs a /tmp that can be written.
    unshare --mount sh -c 'echo 0 >/sys/fs/cgroup/manager/cgroup.procs && mount -t tmpfs scratch /tmp &&
      exec /lib/systemd/systemd --user --unit=kvmscope.service' &
    manager=$!
  }
  query() {
    busybox wget -qO "$1.json" --post-data "query=$(jq -Rrs @uri <<<"$2")" http://127.0.0.1:9090/api/v1/query
  }
  has_both_culprits() {
    query slowest "$slowest_query" && (($(grep -o '"culprit":"\(hog\|/machine\)' slowest.json | wc -l) == 4))
  }

  pod_flags=() pod_arguments=() slowest_query=
  # shellcheck source=/dev/null
  source "$given/pod.bash"
  # All but the second VM and its rival keep to this CPU.
  taskset -pc 0 $$ >/dev/null
  virsh -q suspend instance-0001e06e >/dev/null
  mkdir /var/lib/kvmscope
  ip netns add pod
  ip link add node type veth peer name pod netns pod
  ip address add 10.9.0.1/24 dev node && ip link set node up
  ip -n pod address add "$POD_IP/24" dev pod && ip -n pod link set pod up
  podman load -qi "$given/kvmscope-image.tar" >/dev/null
  image=$(podman images --format '{{.Repository}}:{{.Tag}}')

  for flag in --pid=host --volume=/sys/kernel/tracing:/sys/kernel/tracing \
    --cap-add={SYS_PTRACE,DAC_READ_SEARCH,SETUID,SETGID,SYS_ADMIN}; do
    ask "without-${flag##*[=/]}" in_pod "$flag" top --collector auto -n 1 -I 10ms --listen "$POD_IP:9477"
  done
  ask pod-doctor in_pod --cap-add=SYS_PTRACE doctor --json

  echo '{"global": {"scrape_interval": "1s"}, "scrape_configs": [{"job_name": "kvmscope",
    "static_configs": [{"targets": ["127.0.0.1:9477", "'"$POD_IP"':9477"]}]}]}' >prometheus.yml
  prometheus --config.file prometheus.yml --storage.tsdb.path /run/metrics --web.listen-address 127.0.0.1:9090 \
    2>prometheus.err &
  prometheus=$!
  start_unit
  in_pod '' "${pod_arguments[@]}" 2>pod.err &
  pod=$!
  await grep -q serving pod.err
  await grep -q serving unit.err
  await fetch 127.0.0.1:9090/-/ready >/dev/null

  # A VM in a container of its own, and a rival in another, on one CPU.
  contained=(--cpuset-cpus 1 --network none --cgroupns private --rootfs /run/rootfs)
  podman run -d --user 107 --device /dev/kvm --workdir /dev/shm "${contained[@]}" \
    /slow_guest --name=inner none >inner.id
  podman run -d --cpu-shares 10240 "${contained[@]}" /hog 1 >rival.id
  echo 10000 >/sys/fs/cgroup/machine/cpu.weight
  virsh -q 'vcpupin instance-0001e06e 0 0; resume instance-0001e06e' >/dev/null
  ask pod-why in_pod '' why --vm 'shop/web & más,inner' --for 2s --json
  await has_both_culprits
  podman kill "$(<inner.id)" "$(<rival.id)" >/dev/null
  virsh -q destroy instance-0001e06e >/dev/null
  podman stop --all >/dev/null
  wait "$pod"
  echo $? >pod.status
  ask pod-history in_pod '' why --since 1h --vm 'shop/*' --json
  cp /var/lib/kvmscope/history.db pod.db
  end "$prometheus" "$manager"
""", Turn.LATE, give_packages, seconds=600)


@libvirt
def test_a_domain_is_found_by_novas_name_and_its_quota_is_named(lab):
    answer = told_by(lab, "nova")
    assert names_in(answer) == {NOVA: ("openstack", "shop", "web & más")}
    (vm,) = answer["vms"]
    assert (vm["vm"], vm["verdict"]["problem"]) == (NOVA, "cpu_quota")
    assert vm["problems"][0]["evidence"]["setting"] == "vcpu_quota=20000"
    assert f"virsh schedinfo {NOVA} --live --set vcpu_quota=" in vm["verdict"]["next_step"]
    assert "<domstatus" in note(lab, "libvirt.records") and "taint" not in note(lab, "libvirt.records")


@libvirt
def test_a_tenants_name_takes_no_other_vm(scope, lab):
    assert NOVA in names_in(told_by(lab, "project")) and "instance-0001e070" in names_in(told_by(lab, "project"))
    assert list(names_in(scope.why(lab / "project.dat", "--vm", NOVA))) == [NOVA]
    assert list(names_in(told_by(lab, "domain"))) == [NOVA]
    recorded(lab, "uuid", 1)
    assert "there is no VM named '0f3c9a52-" in note(lab, "uuid.err")
    recorded(lab, "ambiguous", 1)
    choices = re.findall(r"(instance-\w+):\d+ \((\w+)/web & más\)", note(lab, "ambiguous.err"))
    assert sorted(choices) == [(NOVA, "shop"), ("instance-0001e06f", "d33b8c0e6f1a4b7c8d9e0f1a2b3c4d5e")]


@libvirt
def test_a_domains_name_on_a_command_line_proves_nothing(lab):
    recorded(lab, "all")
    infos = [name for name in note(lab, "all.out").splitlines() if name.startswith("kvmscope_vm_info")]
    assert {re.search(r'vmm="(\w+).*platform=(.*)}', info).groups() for info in infos} >= {
        ("qemu", '"openstack",platform_name="web & más",project="shop"'),
        ("slow_guest", '"",platform_name="",project=""')}


@libvirt
def test_kubevirts_name_comes_from_its_domain(lab):
    assert names_in(told_by(lab, "kubevirt")) == {"shop_db-1": ("kubevirt", "shop", "db-1")}


@libvirt
def test_a_history_of_version_1_is_continued_and_keeps_the_names(scope, lab):
    (old,) = scope.why(lab / "old.db")["vms"]
    assert scope.why(lab / "names.db", "--vm", old["vm"])["vms"][0]["problems"] == old["problems"]
    assert names_in(scope.why(lab / "names.db", "--vm", "shop/web*")) == {NOVA: ("openstack", "shop", "web & más")}


@libvirt
def test_the_image_judges_a_vm_outside_and_one_in_another_container(lab):
    verdicts = {vm["vm"]: vm["verdict"] for vm in told_by(lab, "pod-why")["vms"]}
    assert verdicts[NOVA]["problem"] == "cpu_quota"
    assert verdicts[NOVA]["culprit"] == told_by(lab, "nova")["vms"][0]["verdict"]["culprit"]
    rival = note(lab, "rival.id")[:12]
    assert (verdicts["inner"]["culprit"], verdicts["inner"]["culprit_known_as"]) == ("hog", f"container {rival}")
    assert f"podman update {rival} --cpus" in verdicts["inner"]["next_step"]
    recorded(lab, "pod")
    assert note(lab, "pod.err") == f"kvmscope: serving http://{POD_IP}:9477/metrics"
    assert [(vm["vm"], vm["verdict"]["problem"]) for vm in told_by(lab, "pod-history")["vms"]] == [(NOVA, "cpu_quota")]


@libvirt
@pytest.mark.parametrize("lacking, status, words", [
    ("host", 1, ["--pid=host", "hostPID: true"]),
    ("tracing", 1, ["-v /sys/kernel/tracing:/sys/kernel/tracing", "hostPath"]),
    *((name, 1, ["--cap-add", name, "securityContext.capabilities.add"])
      for name in ("SYS_PTRACE", "DAC_READ_SEARCH", "SETUID", "SETGID")),
    ("SYS_ADMIN", 0, ["not with eBPF", "--cap-add SYS_ADMIN"])])
def test_the_pod_needs_all_that_it_asks_for_and_says_what_is_missing(lab, lacking, status, words):
    recorded(lab, f"without-{lacking}", status)
    assert [word for word in words if word not in note(lab, f"without-{lacking}.err")] == []
    assert len(re.findall("--cap-add", pod_settings())) == 5


@libvirt
def test_doctor_names_a_missing_capability_too(lab):
    (check,) = [one for one in objects(lab, "pod-doctor.out")[0]["checks"] if "SYS_PTRACE" in one["message"]]
    assert check["status"] == "warning"


@libvirt
def test_one_query_has_the_slowest_vms_of_the_pod_and_the_unit(lab):
    found = [(row["metric"], float(row["value"][1])) for row in json.loads(note(lab, "slowest.json"))["data"]["result"]]
    assert all(lost > 0.5 for _, lost in found)
    assert {tuple(map(labels.get, ("instance", "vm", "problem", "culprit_known_as", "platform_name")))
            for labels, _ in found} == {
        (instance, *row) for instance in ("127.0.0.1:9477", f"{POD_IP}:9477") for row in (
            (NOVA, "cpu_quota", None, "web & más"),
            ("inner", "cpu_contention", "container " + note(lab, "rival.id")[:12], None))}
    assert note(lab, "unit.err") == "kvmscope: serving http://127.0.0.1:9477/metrics"
