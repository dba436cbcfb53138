"""The metrics, rules, dashboard and unit, with Debian's Prometheus and node_exporter on loopback."""
import contextlib
import json
import re
import socket
import subprocess
import time
import urllib.parse
import urllib.request

import pytest

from builder import US, Trace
from driver import ROOT, TRACES
from lab import LINUX_6_12, Play, Scene, note, recorded

MONITORING = ROOT / "data" / "monitoring"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def samples(text):
    """After promtool has accepted them."""
    checked = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
    assert (checked.returncode, checked.stderr) == (0, "")
    pairs = [line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#")]
    assert len(dict(pairs)) == len(pairs)
    return {name.removeprefix("kvmscope_"): float(value) for name, value in pairs}


def test_a_files_metrics(scope, recording):
    path = recording("svm-6.12-known.dat")
    found = samples(scope.text("report", path, "--format", "prometheus", "--by", "port"))
    assert found['exits_total{port="0x510:W"}'] == 1000
    slow = 'port="0x512:W"'
    assert found[f'exit_duration_seconds_bucket{{{slow},le="0.001048575"}}'] == 0
    assert found[f'exit_duration_seconds_bucket{{{slow},le="+Inf"}}'] == 200
    assert found[f'exit_phase_seconds_total{{{slow},phase="user"}}'] > 200 * 0.002
    assert sum(value for name, value in found.items() if name.startswith("emulation_failures_total")) == 200
    lossy = samples(scope.text("report", recording("svm-6.12-lossy.dat"), "--format", "prometheus"))
    assert (lossy["lost_events_total"], lossy["gaps_total"]) == (23556, 4)


def test_the_metrics_have_the_lost_time_the_stalls_and_the_culprit(scope):
    """A task takes half of the guest's CPU for the 3 s of the first. In the second, one takes it once for 150 ms."""
    found = samples(scope.text("report", TRACES / "trial/hog.dat", "--format", "prometheus"))
    assert found['lost_seconds_total{vm="ledger",resource="cpu",problem="cpu_contention"}'] == pytest.approx(
        1.5, rel=0.05)
    assert found['lost_seconds_total{vm="ledger",resource="disk",problem="disk_slow"}'] == 0
    assert found['vm_lost_ratio{vm="ledger"}'] == pytest.approx(0.5, abs=0.05)
    assert [name for name in found if "updatedb" in name] == [
        'vm_verdict{vm="ledger",standing="slow",problem="cpu_contention",culprit="updatedb",'
        'culprit_known_as="updatedb.service"}']
    found = samples(scope.text("report", TRACES / "trial/one-stall.dat", "--format", "prometheus"))
    assert [value for name, value in found.items() if "stall" in name and "vm=" in name] == pytest.approx(
        [1, 0.15, 0.15], rel=0.02)


def test_buckets_are_exact_at_their_bounds(scope):
    trace = Trace().pair(10, 1023).pair(10, 1024).pair(10, 5000 * 1000 * US)
    found = samples(scope.text("report", trace, "--format", "prometheus", "--by", "reason"))
    buckets = [value for name, value in found.items() if "_bucket" in name]
    assert buckets == [0, 1] + [2] * 16 + [3]
    assert found['exit_duration_seconds_sum{reason="CPUID"}'] == 5.000002047
    assert not [name for name in found if "phase" in name or "emulation_failures" in name]


def test_names_stay_text_and_series_are_bounded(scope):
    trace = Trace().on(comms={10: b'a"}\\\x1b\xff'})
    for rip in range(30):
        trace.pair(10, rip=rip)
    scope.run("report", trace, "--format", "prometheus", "--by", "vm,rip,vmm-reason", "--limit", "5", "-o", "m.prom")
    exits = {name: value for name, value in samples((scope.folder / "m.prom").read_text()).items()
             if name.startswith("exits_total")}
    assert list(exits.values()) == [25, 1, 1, 1, 1, 1]
    assert r'exits_total{vm="a\"}\\\\x1b\\xff:10",rip="0x0",vmm_reason=""}' in exits
    assert "Leave out -I" in scope.error("report", trace, "--format", "prometheus", "-I", "1", status=2)


def test_promtool_accepts_the_rules():
    result = subprocess.run(["promtool", "check", "rules", MONITORING / "alerts.yml"], capture_output=True, text=True)
    assert result.returncode == 0 and "13 rules found" in result.stdout


def finding(kind, severity):
    """The series of a VM for which a finding holds in each of twenty minutes."""
    series = {f'vm_finding{{vm="web",kind="{kind}",severity="{severity}"}}': "1+0x20",
              f'findings_total{{kind="{kind}"}}': "1+1x20"}
    if kind == "hung_exit":
        series['oldest_open_exit_seconds{vm="web"}'] = "1+60x20"
    return series


def check_rules(folder, series, **tests):
    (folder / "test.yml").write_text(json.dumps({"rule_files": [str(MONITORING / "alerts.yml")], "tests": [{
        "interval": "1m",
        "input_series": [{"series": f"kvmscope_{name}", "values": values} for name, values in series.items()],
        **tests}]}))
    result = subprocess.run(["promtool", "test", "rules", folder / "test.yml"], capture_output=True, text=True)
    assert result.returncode == 0, result


def check_firing(folder, series, alerts, time="20m"):
    check_rules(folder, series, promql_expr_test=[{
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": time,
        "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in alerts]}])


@pytest.mark.parametrize("kind, severity, alert", [
    ("fatal_exit", "critical", "KvmGuestDied"), ("double_fault", "critical", "KvmGuestDoubleFaulted"),
    ("hung_exit", "critical", "KvmExitHangs"), ("stuck_loop", "warning", "KvmVcpuStuck"),
    ("guest_crash", "critical", "KvmGuestCrashed"),
    ("refused_msr", "warning", "KvmMsrRefused"), ("slow_vm", "warning", "KvmVmSlow")])
def test_a_finding_fires_its_alert(tmp_path, kind, severity, alert):
    check_firing(tmp_path, finding(kind, severity), [alert])


@pytest.mark.parametrize("kind", ["hung_exit", "refused_msr", "slow_vm", "idle_or_spinning", "guest_crash"])
def test_a_note_fires_nothing(tmp_path, kind):
    check_firing(tmp_path, finding(kind, "note"), [])


def test_steal_time_fires_only_through_its_finding(tmp_path):
    check_firing(tmp_path, finding("runqueue_wait", "warning"), ["KvmVcpusWaitForCpu", "KvmVmSlow"])
    check_firing(tmp_path, {'vcpu_seconds_total{vm="web",state="exits"}': "0+60x20",
                            'vcpu_steal_seconds_total{vm="web"}': "0+30x20"}, [])


@pytest.mark.parametrize("resource, seconds_a_minute, alerts", [
    ("disk", 15, ["KvmVmLosesTime"]), ("disk", 9, []), ("guest", 15, [])])
def test_lost_time_fires_from_a_tenth_of_all_vcpus_time(tmp_path, resource, seconds_a_minute, alerts):
    check_firing(tmp_path, {'vcpu_seconds_total{vm="web",state="guest"}': "0+60x60",
                            'vcpu_seconds_total{vm="web",state="halted"}': "0+60x60",
                            f'lost_seconds_total{{vm="web",resource="{resource}"}}': f"0+{seconds_a_minute}x60"},
                 alerts, "60m")


@pytest.mark.parametrize("problem, seconds, alerts", [
    ("swap", 0.6, ["KvmVmStalled"]), ("swap", 0.4, []), ("paused", 9, [])])
def test_one_long_stall_fires(tmp_path, problem, seconds, alerts):
    check_firing(tmp_path, {f'vm_longest_stall_seconds{{vm="web",problem="{problem}"}}': f"_x17 {seconds} stale"},
                 alerts)


def test_the_alert_for_a_slow_vm_names_the_culprit(tmp_path):
    series = {'vm_finding{instance="kvm7",vm="web",kind="slow_vm",severity="warning"}': "1+0x20",
              'vm_verdict{instance="kvm7",vm="web",standing="slow",problem="disk_contention",culprit="restic",'
              'culprit_known_as="backup.service"}': "1+0x20",
              'vm_verdict{instance="kvm7",vm="db",standing="slow",problem="swap",culprit="sdb"}': "1+0x20"}
    check_rules(tmp_path, series, alert_rule_test=[{"alertname": "KvmVmSlow", "eval_time": "20m", "exp_alerts": [{
        "exp_labels": {"instance": "kvm7", "vm": "web", "severity": "warning"},
        "exp_annotations": {
            "summary": "The VM web keeps losing time on its host.",
            "description": "Its problem is disk_contention, and the culprit is restic (backup.service). "
                           "For more, run kvmscope why --since 1h "
                           "--vm web there."}}]}])


def test_systemd_rates_the_unit_as_hardened():
    rating = subprocess.run(["systemd-analyze", "security", "--offline=true", "--threshold=25",
                             MONITORING / "kvmscope.service"], capture_output=True, text=True)
    assert rating.returncode == 0, rating


# Keeps a copy of the file from each stage.
metrics = Scene("metrics", [LINUX_6_12], r"""
  stage=0
  keep() {
    sleep 0.7
    cp /run/kvmscope.prom "metrics-$((stage += 1)).prom"
  }
  start_named_guest 'a"b\c' -s 20000 1
  first=$endless
  start_top metrics --format prometheus -o /run/kvmscope.prom -I 300ms
  await test -s /run/kvmscope.prom
  keep
  start_named_guest late -s 100000000 1
  await grep -q open_exit /run/kvmscope.prom
  keep
  known_guest -g triple 1 1 2>/dev/null
  keep
  end "$endless"
  sleep 0.7
  keep
  stop_with TERM metrics "$top"
  stat -c '%a %n' /run/kvmscope.prom* >metrics.files
  end "$first"
""")


def stages(lab):
    recorded(lab, "metrics")
    return [(lab / f"metrics-{stage}.prom").read_text() for stage in (1, 2, 3, 4)]


@metrics
def test_counters_grow_and_vms_that_have_gone_are_dropped(lab):
    found = [samples(text) for text in stages(lab)]
    steady = [stage[r'exits_total{vm="a\"b\\c",reason="io"}'] for stage in found]
    assert steady == sorted(set(steady))
    assert [any('"late"' in name for name in stage) for stage in found] == [False, True, True, False]
    assert [stage['findings_total{kind="fatal_exit"}'] for stage in found] == [0, 0, 1, 1]
    assert note(lab, "metrics.files") == "644 /run/kvmscope.prom"


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


@contextlib.contextmanager
def running(*command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


class Prometheus:
    def __init__(self):
        self.address, self.started = free_address(), time.time()

    def ask(self, what, **parameters):
        with DIRECT.open(f"http://{self.address}/api/v1/{what}?{urllib.parse.urlencode(parameters)}") as reply:
            return json.load(reply)["data"]

    def ever(self, query):
        return self.ask("query_range", query=query, start=self.started, end=time.time(), step="0.1")["result"]

    def wait_for(self, query):
        for _ in range(600):
            with contextlib.suppress(OSError):
                if self.ask("query", query=query)["result"]:
                    return
            time.sleep(0.1)
        pytest.fail(f"Prometheus never had {query}")


@pytest.fixture(scope="module")
def prometheus(boots, tmp_path_factory):
    """One that has scraped each of the lab's files in turn."""
    folder, exporter, server = tmp_path_factory.mktemp("prometheus"), free_address(), Prometheus()
    (folder / "config.yml").write_text(json.dumps({
        "global": {"scrape_interval": "200ms"}, "rule_files": [str(MONITORING / "alerts.yml")],
        "scrape_configs": [{"job_name": "node", "static_configs": [{"targets": [exporter]}]}]}))
    with (running("prometheus-node-exporter", f"--web.listen-address={exporter}", "--collector.disable-defaults",
                  "--collector.textfile", f"--collector.textfile.directory={folder}"),
          running("prometheus", f"--web.listen-address={server.address}", f"--config.file={folder}/config.yml",
                  f"--storage.tsdb.path={folder}/data")):
        for text in stages(boots.results(Play(metrics, LINUX_6_12))):
            (folder / "new").write_text(text)
            (folder / "new").rename(folder / "kvmscope.prom")
            stamp = samples(text)["last_update_timestamp_seconds"]
            server.wait_for(f"abs(kvmscope_last_update_timestamp_seconds - {stamp}) < 0.01")
            time.sleep(0.5)
        yield server


@metrics
def test_every_query_of_the_dashboard_returns_data(lab, prometheus):
    dashboard = json.loads((MONITORING / "dashboard.json").read_text())

    def filled(query):
        return re.sub(r"\$(instance|vm)", ".*", query).replace("$__rate_interval", "1m")

    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    assert len(queries) == 16 and [query for query in queries if not prometheus.ever(filled(query))] == []
    for variable in dashboard["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert prometheus.ask(f"label/{label}/values", **{"match[]": filled(selector)})
    assert 'a"b\\c' in prometheus.ask("label/vm/values")
    assert not prometheus.ever("node_textfile_scrape_error > 0")


@metrics
def test_the_alerts_see_what_happened_in_the_lab(lab, prometheus):
    rules = {rule["name"]: rule["query"] for rule in prometheus.ask("rules")["groups"][0]["rules"]}
    holding = {name for name, query in rules.items() if prometheus.ever(query)}
    assert {"KvmGuestDied", "KvmEmulationFailures"} <= holding
    assert not {"KvmVcpuStuck", "KvmExitHangs", "KvmscopeLosesEvents"} & holding
    for query in rules.values():
        for metric in re.findall(r"kvmscope_\w+", query):
            assert prometheus.ever(metric), metric
