"""VMs, culprits and limits under the names that their operators use. test_lab_platforms.py has real KVM."""
import pytest

from builder import MS, START
from driver import TRACES
from host_story import PID, VCPU, account, host, noted
from test_verdict import limit, rounds

ID = "3f2a1b9c0d1e" + "a" * 52
DOCKER = f"/system.slice/docker-{ID}.scope"
SCOPE = r"/machine.slice/machine-qemu\x2d1\x2dweb.scope"


def behind(scope, *tasks, **notes):
    """Each task is a name, a cgroup and the length of its turns."""
    trace = host()
    trace.comms.update({100 + number: name.encode() for number, (name, _, _) in enumerate(tasks)})
    rounds(trace, 20, 16 * MS, *((100 + number, turn * MS) for number, (_, _, turn) in enumerate(tasks)))
    cgroups = [{"path": path, "at_start": [100 + number for number, task in enumerate(tasks) if task[1] == path],
                "at_end": []} for path in {task[1] for task in tasks}]
    return account(scope, noted(trace, all_switches=True, cgroups=cgroups, **notes))["problems"]


@pytest.mark.parametrize("cgroup, known_as, words, step", [
    (DOCKER, "container 3f2a1b9c0d1e", "java (pid 100) of the container 3f2a1b9c0d1e.", "docker update 3f2a1b9c0d1e"),
    (f"/kubepods/pod1-2/{ID}", "container 3f2a1b9c0d1e", "of the container", "crictl ps --id 3f2a1b9c0d1e"),
    ("/lxc/300/ns", "container 300", "of the container 300.", "pct set 300 --cpulimit"),
    ("/system.slice/a b.service", "a b.service", "(pid 100) of a b.service.", "set-property 'a b.service' CPUQuota="),
    ("/user.slice/user@7.service/dbus.service", "dbus.service of user 7", "of user 7.", "lower its cpu.weight"),
    ("/user.slice/session-3.scope", None, "java (pid 100).", "lower its cpu.weight")])
def test_a_task_is_named_with_its_container_or_service(scope, cgroup, known_as, words, step):
    (problem,) = behind(scope, ("java", cgroup, 20))
    assert (problem["culprit"], problem["culprit_known_as"]) == ("java", known_as)
    assert problem["evidence"]["cgroup"] == (known_as and cgroup)
    assert words in problem["message"] and step in problem["next_step"]


def test_many_tasks_in_the_cgroups_of_one_container_are_that_container(scope):
    (problem,) = behind(scope, *((f"job{number}", f"{DOCKER}/job{number}.service", 7) for number in range(12)))
    assert problem["culprit"] == "container 3f2a1b9c0d1e" and "12 tasks of the container 3f2a" in problem["message"]


def test_one_container_is_not_blamed_for_another_that_runs_the_same_program(scope):
    problems = behind(scope, ("java", "/lxc/300", 30), ("java", "/lxc/301", 20))
    assert [(one["culprit_known_as"], one["ns"]) for one in problems] == [
        ("container 300", 600 * MS), ("container 301", 400 * MS)]
    (problem,) = behind(scope, *(("java", f"/lxc/{number}", 7) for number in range(12)))
    assert (problem["culprit"], problem["culprit_known_as"]) == ("java", None)


def test_the_vms_own_service_is_not_to_be_limited(scope):
    """The host has both versions of cgroups, and the first has no cgroup for the service."""
    sample = {"cgroup": "/", "unit_cgroup": "/system.slice/vm.service"}
    evidence = [{"pid": PID, "start": sample, "end": sample}]
    (problem,) = behind(scope, ("helper", sample["unit_cgroup"], 20), host=evidence)
    assert (problem["culprit"], problem["culprit_known_as"]) == ("helper", None)


def on_platform(trace, platform, **notes):
    threads = [{"thread": PID, "pid": PID, "comm": "qemu", "from_ns": 0, "seen_ns": START,
                "vm": {"vcpus": 1, "platform": dict(zip(("kind", "name", "project"), platform))}},
               {"thread": VCPU, "pid": PID, "comm": "CPU 0/KVM", "from_ns": 0, "seen_ns": START}]
    return noted(trace, all_switches=True, threads=threads, vms=[{"pid": PID, "name": "web", "from_ns": 0}], **notes)


@pytest.mark.parametrize("platform, cgroup, setting, step", [
    (["libvirt", "web"], f"{SCOPE}/libvirt/vcpu0", "vcpu_quota=20000", "virsh schedinfo web --live --set vcpu_quota="),
    (["libvirt", "web"], f"{SCOPE}/libvirt", "global_quota=20000", "--set global_quota="),
    (["libvirt", "web"], f"{SCOPE}/libvirt/iothread1", "iothread_quota=20000", "--set iothread_quota="),
    (["libvirt", "web"], "/machine.slice", None, "set-property machine.slice CPUQuota="),
    (["libvirt", "web"], "/system.slice/vms.service/vm1", None, "the cgroup /system.slice/vms.service/vm1."),
    (["libvirt", "web"], "/system.slice/libvirtd.service", None, "set-property libvirtd.service CPUQuota="),
    (["proxmox", "100"], "/qemu.slice/100.scope", None, "qm set 100 --cpulimit"),
    (["proxmox", "100"], "/qemu.slice", None, "set-property qemu.slice CPUQuota="),
    (["kubevirt", "db", "shop"], "/kubepods.slice", None, "the cgroup /kubepods.slice."),
    (["kubevirt", "db", "shop"], f"/kubepods/pod1-2/{ID}", None, "resources.limits.cpu of the VM shop/db")])
def test_a_quota_is_raised_where_it_was_set(scope, platform, cgroup, setting, step):
    trace = rounds(host(), 20, 20 * MS, (0, 80 * MS))
    limits = [limit(cgroup, (0, 0, 0), (2000 * MS, 20, 1600 * MS))]
    (problem,) = account(scope, on_platform(trace, platform, limits=limits))["problems"]
    assert (problem["culprit"], problem["evidence"]["setting"]) == (cgroup, setting) and step in problem["next_step"]


def test_a_limit_on_a_container_names_the_container(scope):
    limits = [limit(DOCKER, (0, 0, 0), (2000 * MS, 20, 1600 * MS))]
    (problem,) = account(scope, noted(rounds(host(), 20, 20 * MS, (0, 80 * MS)), limits=limits))["problems"]
    assert (problem["culprit"], problem["culprit_known_as"]) == (DOCKER, "container 3f2a1b9c0d1e")
    assert "20 ms in 100 for the container 3f2a1b9c0d1e" in problem["message"]
    assert "docker update 3f2a1b9c0d1e --cpus" in problem["next_step"]


def test_a_tenants_name_stays_text(scope):
    name = "<script>\x1b[2J\"\\\n,*"
    data = scope.save(on_platform(rounds(host(), 20, 20 * MS, (0, MS)), ["openstack", name, "shop"]))
    assert scope.why(data, "--vm", name)["machines"][0]["platform_name"] == name
    for command, kind in (("why", "text"), ("why", "html"), ("report", "text"), ("report", "prometheus")):
        output = scope.text(command, data, "--format", kind)
        assert "\\x1b[2J" in output and "\x1b" not in output and (kind != "html" or output.count("<script>") == 1)


@pytest.mark.parametrize("name", ["web-1", "shop/web-1", "shop/*", "instance-0001e06e"])
def test_a_real_guest_under_blkdeviotune(scope, name):
    """tests/lab/libvirt-lab recorded it, after `virsh blkdeviotune DOMAIN vda --total-iops-sec 50`."""
    vm = account(scope, TRACES / "libvirt-iotune.dat", "--vm", name)
    assert (vm["vm"], vm["verdict"]["problem"]) == ("instance-0001e06e", "disk_limit")
    assert vm["problems"][0]["evidence"]["setting"] == "vda total_iops_sec=50"
    assert "virsh blkdeviotune instance-0001e06e" in vm["verdict"]["next_step"]


@pytest.mark.parametrize("arguments, cause", [
    (["65536"], "up to 65535"), (["http://localhost:9477/metrics"], "[HOST:]PORT"), (["localhost"], "[HOST:]PORT"),
    ([":9477"], "0.0.0.0:9477 for all"), (["kvm7:9477"], "'kvm7' is no address"), (["::1:9477"], "[::]:9477"),
    (["9477", "--json"], "cannot write json"), (["9477", "-o", "a.csv"], "cannot write csv")])
def test_listen_refuses_what_it_cannot_mean(scope, arguments, cause):
    assert cause in scope.error("top", "--listen", *arguments, status=2)
