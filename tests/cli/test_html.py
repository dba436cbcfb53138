"""The page, in Debian's headless Chromium."""
import collections
import random
import re

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from builder import MS, US, Trace
from driver import TRACES, rows
from histories import History

# Each row as [class, label, whether it is visible, figures...].
TABLE = """return [...document.querySelectorAll('#exits tbody tr')].map(row => [
    row.className, row.cells[0].firstChild.textContent, row.offsetHeight > 0,
    ...[...row.querySelectorAll('td')].map(cell => cell.dataset.value ? Number(cell.dataset.value) : null)])"""
TIPS = "return [...document.querySelectorAll(arguments[0] + ' title')].map(title => title.textContent).join('\\n')"


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    for flag in ("headless", "no-sandbox", "disable-gpu", "disable-quic", "no-first-run", "disable-sync",
                 "disable-background-networking", "disable-component-update", "window-size=1400,1000"):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options) as chrome:
        yield chrome


@pytest.fixture
def load(scope, browser):
    def load_page(*arguments, command="report", status=0):
        scope.run(command, *arguments, "-o", "page.html", status=status)
        browser.get((scope.folder / "page.html").as_uri())
        return (scope.folder / "page.html").stat().st_size

    yield load_page
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


def click(browser, label):
    browser.find_element("xpath", f"//table[@id='exits']//button[text()='{label}']").click()


def visible(browser, kind):
    return [row for row in browser.execute_script(TABLE) if row[0] == kind and row[2]]


def counted(text, pattern):
    return sum(int(count.replace(",", "")) for count in re.findall(pattern, text))


@pytest.mark.parametrize("name", ["svm-6.12-known.dat", "arm64-6.1-linux-boot.dat", "svm-6.1-two-qemus.dat"])
def test_the_numbers_are_the_json_reports(scope, recording, load, browser, name):
    load(recording(name))
    report = scope.report(recording(name))
    wanted = {**rows(report), **rows(scope.report(recording(name), "--by", "reason,detail"))}
    seen, details = collections.Counter(), collections.Counter()
    for kind, label, _, count, _, total, _, *figures in browser.execute_script(TABLE):
        if kind == "group":
            reason, seen[label] = label, count
        else:
            details[reason] += count
        if "rest" not in kind:
            row = wanted[reason if kind == "group" else (reason, None if label == "(no detail)" else label)]
            times = row["time_ns"] or collections.defaultdict(lambda: None)
            assert [count, total, *figures[:4]] == [row["count"], *map(times.get, "total mean p50 p99 max".split())]
            assert figures[4:8] == list((row["split_ns"] or dict.fromkeys(range(4))).values())
    assert set(seen) == set(rows(report)) and all(seen[reason] == count for reason, count in details.items())
    assert counted(browser.execute_script(TIPS, "#rates"), r"\(([\d,]+) exit") == report["total"]["count"]
    for part in ("#latencies", "#exits tfoot"):
        tips = browser.execute_script(TIPS, part)
        assert counted(tips, r"([\d,]+) exits? of") == report["total_without_halts"]["timed"]
    assert len(browser.find_elements("css selector", "#vcpus tbody tr")) == len(scope.counts(recording(name), "thread"))
    assert [heading.text for heading in browser.find_elements("tag name", "h2")][:2] == ["Lost time", "Findings"]
    shown = [finding.text for finding in browser.find_elements("class name", "finding")]
    assert all(finding["message"] in text for finding, text in zip(report["findings"], shown, strict=True))


def test_the_page_leads_with_the_lost_time_over_time(load, browser):
    """A task halved the guest's rate for 3 s of the 30."""
    load(TRACES / "bad-seconds.dat", command="why")
    assert browser.find_element("css selector", "svg.chart").get_attribute("id") == "lost1"
    assert browser.find_element("class name", "verdict").text.startswith("web: slow.")
    columns = re.findall(r"([\d.]+) s to ([\d.]+) s\n(?:(?!.* s to ).*\n)*?cpu_contention: ([\d.]+)%",
                         browser.execute_script(TIPS, "#lost1"))
    bad = [(float(end) - float(start), float(share) / 100) for start, end, share in columns if float(share) > 10]
    assert sum(length for length, _ in bad) == pytest.approx(3, abs=0.5)
    assert sum(length * share for length, share in bad) == pytest.approx(1.5, rel=0.1)
    assert "behind ceph-osd" in browser.execute_script(TIPS, "#lost1 .episode")


def test_the_page_of_a_history_has_its_problems_stalls_and_marks_at_their_times(load, browser, tmp_path):
    history = History(tmp_path / "history.db")
    history.interval("2026-03-01T01:00Z", 600).exits("io", [1000] * 10).stall(70, 412)
    history.interval(None, 600).episode(0, 600, share=0.25).episode(0, 600, "disk_slow", "sda")
    history.add("marks", history.id, history.moment(5), "upgrade")
    load(history.path, command="why")
    tips = browser.execute_script(TIPS, "#lost1")
    assert "600s from 2026-03-01 01:10:00.000 on\ncpu_contention: 25.0%\ndisk_slow: 50.0%" in tips
    assert "stall of 412ms at 2026-03-01 01:01:10.000" in tips and "2026-03-01 01:10:05.000: upgrade" in tips
    lower, upper = (browser.find_element("css selector", f"#lost1 .c{place}").rect for place in (0, 1))
    assert (upper["y"] + upper["height"], upper["height"]) == pytest.approx((lower["y"], lower["height"] / 2), abs=1)


def test_sorting_drilling_down_and_hovering(recording, load, browser):
    load(recording("svm-6.12-known.dat"))
    assert visible(browser, "detail") == [] and "popcnt" in browser.find_element("id", "failures").text
    click(browser, "io")
    assert [(row[1], row[3]) for row in visible(browser, "detail")] == [
        ("0x510:W", 1000), ("0x511:R", 400), ("0x512:W", 200)]
    click(browser, "mean")
    means = [row[7] for row in visible(browser, "group")]
    assert means == sorted(means, reverse=True) and visible(browser, "detail")[0][1] == "0x512:W"
    click(browser, "mean")
    assert [row[7] for row in visible(browser, "group")] == means[::-1]
    click(browser, "reason / detail")
    assert [row[1] for row in visible(browser, "group")] == ["cpuid", "hlt", "interrupt", "io", "msr", "npf"]
    click(browser, "io")
    assert visible(browser, "detail") == []
    probe = browser.find_elements("css selector", "#rates .probe")[10]
    browser.execute_script("arguments[0].scrollIntoView()", probe)
    webdriver.ActionChains(browser).move_to_element(probe).perform()
    assert re.search(r"io: [\d.k]+/s", browser.find_element("id", "tip").text)


def test_names_stay_text(scope, load, browser):
    attack = "</title></script><img/src=x/onerror=alert(1)>'\"&amp;"
    trace = Trace().on(comms={10: b"<b id=x>\x1b\xff"}).exit(49).emulate("0f 10 07", failed=1).wait(MS).entry()
    load(trace, "--symbols", scope.save(f"0000000000001000 T {attack}\n0000000000002000 T end\n".encode()),
         "--by", "vm,symbol")
    assert browser.find_elements("css selector", "img, #x") == []
    assert visible(browser, "group")[0][1] == rf"<b id=x>\x1b\xff:10 {attack}"


def test_the_page_stays_under_2_mb(load, browser):
    chance, trace = random.Random(1), Trace()
    trace.comms = {thread: b"<" * 15 for thread in range(10, 400)}
    for number in range(12000):
        trace.on(thread=chance.randrange(10, 400))
        trace.exit(chance.choice([30, chance.randrange(600)]), rip=number, info1=number << 16)
        trace.emulate("0f 10 07", failed=1, rip=number).wait(2 ** chance.randrange(40)).entry()
    for arguments in ([], ["--by", "vm,rip"], ["--max-groups", "700"]):
        assert 500_000 < load(trace, *arguments) < 2_000_000
        assert browser.find_element("css selector", "#exits .total td").text == "12,000"


@pytest.mark.parametrize("trace, words", [
    (Trace().exit(10), "No exit is timed"), (Trace().on(clock="counter").pair(10), "no times to draw"),
    (Trace().pair(10).lose(5).pair(10), "5 events lost"), (Trace().entry().wait(MS).entry(), "There are no exits")])
def test_traces_that_lack_something(load, browser, trace, words):
    load(trace)
    assert words in browser.find_element("tag name", "body").text


def test_halts_stay_out_of_the_heat_map_and_the_total(load, browser):
    load(Trace().pair(10, 3 * US).pair(12, 900 * MS).pair(12, 800 * MS).pair(10, 3 * US))
    assert set(re.findall(r"exits? of (.*)", browser.execute_script(TIPS, "#latencies"))) == {"2.05us to 4.09us"}
    cells = [cell.text for cell in browser.find_elements("css selector", "#exits .total td")]
    assert (cells[0], cells[2], cells[4:8]) == ("4", "1.70s", ["3.00us"] * 4)
    assert len(re.findall("leaves? out 2 halts", browser.find_element("tag name", "body").text)) == 2
    load(Trace().pair(12))
    assert "No other exit is timed" in browser.find_element("tag name", "body").text


def test_a_diff_of_two_parts(load, browser):
    trace = Trace()
    for _ in range(200):
        trace.on(cpu=0).pair(30, 10 * US).pair(10, 4 * US).on(cpu=1).pair(30, 30 * US).pair(10, US)
    trace.pair(31).at(1000 * MS).event("kvm_fpu")
    load(trace, "--where-before", "cpu=0", "--where-after", "cpu=1", "--fail-above", "10%", command="diff", status=3)
    lines = [row.text.split("\n")[-1] for row in browser.find_elements("css selector", "#exits .group")]
    assert [line.split()[:7] for line in lines] == [
        ["+4.00ms", "200", "200", "0", "10.0us", "30.0us", "+200%"],
        ["-600us", "200", "200", "0", "4.00us", "1.00us", "-75%"],
        ["+10.0us", "0", "1.00", "new", "-", "10.0us", "-"]]
    assert "IO_INSTRUCTION: mean rose from 10.0us to 30.0us" in browser.find_element("id", "gate").text
    assert "400 exits in 1.00s, where cpu=0" in browser.find_element("tag name", "p").text
    click(browser, "time/s")
    assert [row[1] for row in visible(browser, "group")] == ["IO_INSTRUCTION", "MSR_READ", "CPUID"]


def test_a_diff_keeps_text_as_text_and_stays_under_2_mb(scope, load, browser):
    markup = "<img/src=x/id=x>'\"&amp;"
    trace = Trace().on(comms={10: b"<b id=x>"})
    for number in range(9000):
        trace.exit(30, rip=0x1000 + number).wait(US).to_vmm(2).event("kvm_fpu", load=1).entry()
    path = scope.save(trace).rename(scope.folder / "<i id=x>")
    symbols = scope.save(f"0000000000001000 T {markup}\n0000000000009000 T end\n".encode())
    size = load(path, "--where-before", f"vm!={markup}", "--where-after", f"symbol={markup}", "--by", "vm,rip",
                "--symbols", symbols, command="diff")
    assert 1_000_000 < size < 2_000_000 and browser.find_elements("css selector", "img, #x") == []
    assert f"where vm!={markup}" in browser.find_element("tag name", "p").text and "<i id=x>" in browser.title
    assert markup in browser.find_element("css selector", "#exits .group").text
