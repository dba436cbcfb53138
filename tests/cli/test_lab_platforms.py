"""The platforms' names, the server, the image and the RPM on real KVM, after tests/lab/platform-scenes."""
import json
import re
import shlex
import shutil

import pytest
import yaml

from driver import ROOT
from lab_results import Boot, note, objects, recorded, rounds
from static_file import package, run
from test_monitoring import samples

pytestmark = pytest.mark.lab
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


@pytest.fixture(scope="module")
def lab(tmp_path_factory, recording):
    folder = tmp_path_factory.mktemp("lab-platforms")
    package("image", folder)
    (folder / "root").mkdir()
    run("sh", "-c", 'rpm2cpio "$0" | cpio -id', package("rpm", folder), cwd=folder / "root")
    shutil.copy(recording("history-1.db"), folder / "old.db")
    (folder / "pod.bash").write_text(pod_settings())
    return Boot(folder, "-k 6.12 -m veth -t 1200", "platform-scenes").results()


def printed(lab, name):
    recorded(lab, name)
    (answer,) = objects(lab, f"{name}.out")
    return answer


def names_in(answer):
    return {machine["vm"].partition(":")[0]: (machine["platform"], machine["project"], machine["platform_name"])
            for machine in answer["machines"]}


def test_a_vmid_and_a_jailers_id_choose_their_vms(scope, lab):
    """Neither changes a VM's label. The first VM is paused, and so has logged nothing."""
    expected = {"web": ("proxmox", None, "100"), "vmm": ("firecracker", None, "551e7604-e35c")}
    assert names_in(printed(lab, "vmid")) == expected
    assert names_in(scope.why(lab / "vmid.dat", "--vm", "100")) == {"web": expected["web"]}
    assert "web (VMID 100): " in scope.text("why", lab / "vmid.dat")
    recorded(lab, "unknown-vmid", 1)
    assert re.search(r"no VM named '101'. Give one of: .*web:\d+ \(VMID 100\)", note(lab, "unknown-vmid.err"))


def test_a_domain_is_found_by_novas_name_and_its_quota_is_named(lab):
    answer = printed(lab, "nova")
    assert names_in(answer) == {NOVA: ("openstack", "shop", "web & más")}
    (vm,) = answer["vms"]
    assert (vm["vm"], vm["verdict"]["problem"]) == (NOVA, "cpu_quota")
    assert vm["problems"][0]["evidence"]["setting"] == "vcpu_quota=20000"
    assert f"virsh schedinfo {NOVA} --live --set vcpu_quota=" in vm["verdict"]["next_step"]
    assert "<domstatus" in note(lab, "libvirt.records") and "taint" not in note(lab, "libvirt.records")


def test_a_tenants_name_takes_no_other_vm(scope, lab):
    assert NOVA in names_in(printed(lab, "project")) and "instance-0001e070" in names_in(printed(lab, "project"))
    assert list(names_in(scope.why(lab / "project.dat", "--vm", NOVA))) == [NOVA]
    assert list(names_in(printed(lab, "domain"))) == [NOVA]
    recorded(lab, "ambiguous", 1)
    choices = re.findall(r"(instance-\w+):\d+ \((\w+)/web & más\)", note(lab, "ambiguous.err"))
    assert sorted(choices) == [(NOVA, "shop"), ("instance-0001e06f", "d33b8c0e6f1a4b7c8d9e0f1a2b3c4d5e")]


def test_a_domains_name_on_a_command_line_proves_nothing(lab):
    recorded(lab, "all")
    infos = [name for name in note(lab, "all.out").splitlines() if name.startswith("kvmscope_vm_info")]
    assert {re.search(r'vmm="(\w+).*platform=(.*)}', info).groups() for info in infos} >= {
        ("qemu", '"openstack",platform_name="web & más",project="shop"'),
        ("slow_guest", '"",platform_name="",project=""')}


def test_kubevirts_name_comes_from_its_domain(lab):
    assert names_in(printed(lab, "kubevirt")) == {"shop_db-1": ("kubevirt", "shop", "db-1")}


def test_a_history_of_version_1_is_continued_and_keeps_the_names(scope, lab):
    (old,) = scope.why(lab / "old.db")["vms"]
    assert scope.why(lab / "names.db", "--vm", old["vm"])["vms"][0]["problems"] == old["problems"]
    assert names_in(scope.why(lab / "names.db", "--vm", "shop/web*")) == {NOVA: ("openstack", "shop", "web & más")}


def test_only_the_page_is_served(lab):
    answers = json.loads(note(lab, "clients.json"))["answers"]
    assert {line: int(answer.split()[1]) for line, answer in answers.items()} == {
        "GET /metrics": 200, "GET /metrics?x=1": 200, "HEAD /metrics": 200, "DELETE /metrics": 405, "GET /": 404,
        "GET /metrics/../../etc/passwd": 404}
    head, _, page = answers["GET /metrics"].partition("\r\n\r\n")
    assert "Content-Type: text/plain; version=0.0.4" in head and samples(page)["vms"] == 1
    assert "503" in note(lab, "early-page.err") and note(lab, "clients.out") == ""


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


def test_the_server_has_none_of_the_privileges(lab):
    status = {key: value.split() for key, value in re.findall(r"(\w+):(.*)", note(lab, "server.status"))}
    assert (status["Uid"], status["Gid"], status["Groups"]) == (["65534"] * 4, ["65534"] * 4, [])
    assert int(status["CapPrm"][0], 16) == 0 and (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])
    assert {re.sub(r"\[\d+]", "", line) for line in note(lab, "server.descriptors").splitlines()} == {
        "/dev/null", "socket:", "anon_inode:[eventpoll]", "/memfd:metrics (deleted)"}
    assert note(lab, "server.nice") == "19"


def test_neither_process_outlives_the_other(lab):
    recorded(lab, "orphan", 1)
    assert "/metrics has ended" in note(lab, "orphan.err")
    assert note(lab, "clients.leftovers") == note(lab, "orphan.leftovers") == ""
    recorded(lab, "taken", 1)
    assert "Address already in use" in note(lab, "taken.err")


def test_the_image_judges_a_vm_outside_and_one_in_another_container(lab):
    verdicts = {vm["vm"]: vm["verdict"] for vm in printed(lab, "pod-why")["vms"]}
    assert verdicts[NOVA]["problem"] == "cpu_quota"
    assert verdicts[NOVA]["culprit"] == printed(lab, "nova")["vms"][0]["verdict"]["culprit"]
    rival = note(lab, "rival.id")[:12]
    assert (verdicts["inner"]["culprit"], verdicts["inner"]["culprit_known_as"]) == ("hog", f"container {rival}")
    assert f"podman update {rival} --cpus" in verdicts["inner"]["next_step"]
    recorded(lab, "pod")
    assert note(lab, "pod.err") == f"kvmscope: serving http://{POD_IP}:9477/metrics"
    assert [(vm["vm"], vm["verdict"]["problem"]) for vm in printed(lab, "pod-history")["vms"]] == [(NOVA, "cpu_quota")]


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


def test_doctor_names_a_missing_capability_too(lab):
    (check,) = [one for one in objects(lab, "pod-doctor.out")[0]["checks"] if "SYS_PTRACE" in one["message"]]
    assert check["status"] == "warning"


def test_one_query_has_the_slowest_vms_of_the_pod_and_the_unit(lab):
    found = [(row["metric"], float(row["value"][1])) for row in json.loads(note(lab, "slowest.json"))["data"]["result"]]
    assert all(lost > 0.5 for _, lost in found)
    assert {tuple(map(labels.get, ("instance", "vm", "problem", "culprit_known_as", "platform_name")))
            for labels, _ in found} == {
        (instance, *row) for instance in ("127.0.0.1:9477", f"{POD_IP}:9477") for row in (
            (NOVA, "cpu_quota", None, "web & más"),
            ("inner", "cpu_contention", "container " + note(lab, "rival.id")[:12], None))}
    assert note(lab, "unit.err") == "kvmscope: serving http://127.0.0.1:9477/metrics"
