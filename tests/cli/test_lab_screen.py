"""`top`'s screen, in tmux on a real kernel with real KVM."""
import re

from lab import LINUX_6_1, Scene, note


def labels(lab, name):
    """The first column of the table on that screen."""
    lines = (lab / f"screen-{name}").read_text().splitlines()
    (heading,) = (number for number, line in enumerate(lines) if " RATE/s " in line)
    return [line[:21].rstrip() for line in lines[heading + 1:-1] if line and not line.startswith("!")]


screen = Scene("screen", [LINUX_6_1], r"""
  export LANG=C.UTF-8 TMUX_TMPDIR=/run
  start_named_guest $'db\e[2J' -s 100000000 1
  hung=$endless
  start_named_guest api -s 20000 2
  tmux -u -f /dev/null new-session -d -x 80 -y 24 "stty -g >screen.before; kvmscope top -I 500ms
    echo status \$?; stty -g >screen.after; read -r
    kvmscope top -I 500ms -p $hung; stty -g >screen.killed; read -r; kvmscope top -I 500ms -n 2; sleep 600"
  shoot vms ' io  '
  # The hung VM's exit began before tracing did, so only a fresh one's has a reason.
  start_named_guest late -s 100000000 1
  shoot open 'has been in one io'
  end "$endless"
  # The interval in which it ends still has its last exit.
  await on_screen '2 VMs'
  sleep 0.5
  shoot gone '2 VMs'
  shoot account 'where the time went' w
  shoot closed '2 VMs' w
  shoot reasons 'all > api,' Enter
  shoot details 'all > api > io' Enter
  shoot back 'all > api,' Left
  shoot sorted 'sorted by time' s
  shoot by-reason 'REASON / DETAIL' g
  shoot by-vcpu 'vCPU 1' g
  shoot paused PAUSED p
  sleep 1.2
  shoot still PAUSED
  shoot help 'Press any key' '?'
  tmux send-keys x p g
  tmux resize-window -x 150 -y 40
  shoot wide MEAN
  tmux resize-window -x 20 -y 3
  sleep 0.6
  tmux resize-window -x 80 -y 24
  shoot quit status q
  shoot second '1 VM' Enter
  kill -TERM "$(instances | cut -d- -f2)"
  await test -s screen.killed
  shoot ended Next: Enter
  tmux capture-pane -p -S - >screen-ended
  tmux kill-server
  # shellcheck disable=SC2046 # a list of pids
  end $(jobs -p)
""")


@screen
def test_the_first_screen_has_each_vms_verdict(lab):
    assert re.search(r"(?m)^VM +VERDICT LOST  PROBLEM +CULPRIT\n(.*\n)?api +slow +\d+%  vmm_wait +io 0x512:W$",
                     note(lab, "screen-vms"))
    assert re.search(r"(?m)^db.* stuck +100%  hung_exit$", note(lab, "screen-open"))


@screen
def test_the_screen_shows_vms_that_come_and_go(lab):
    assert labels(lab, "vms")[:2] == ["api", "  io"] and r"db\x1b[2J" in labels(lab, "vms")
    assert "late" in labels(lab, "open") and "late" not in labels(lab, "gone")
    assert re.search(r"vCPU 0 of late \(thread \d+\) has been in one io exit \(0x512:W\)", note(lab, "screen-open"))
    assert re.search(r"vCPU 0 of db.* has been in one exit since before", note(lab, "screen-open"))
    assert "popcnt" in note(lab, "screen-vms") and "none lost" in note(lab, "screen-vms")
    assert re.search(r"(?m)^  io +[\d.k]+ +[\d.]+% +[\d.]+.s +[\d.]+.s( +\d+%){4} +[▁-█]+$", note(lab, "screen-gone"))


@screen
def test_the_keys(lab):
    assert labels(lab, "reasons")[0] == "io" == labels(lab, "back")[0]
    assert [label.split()[0] for label in labels(lab, "details")[:3]] == ["0x510:W", "0x511:R", "0x512:W"]
    assert labels(lab, "sorted")[:2] == ["io", "  0x512:W"]
    assert labels(lab, "by-reason")[0] == "io" and labels(lab, "by-vcpu")[0].startswith("api vCPU")
    paused, still = (note(lab, f"screen-{name}").splitlines()[:8] for name in ("paused", "still"))
    assert paused == still
    assert re.search(r"(?ms)^api: slow.*% +sleeping +io 0x512:W", note(lab, "screen-account"))
    assert "drill down" in note(lab, "screen-help")


@screen
def test_resizing_and_leaving_the_screen(lab):
    wide = note(lab, "screen-wide").splitlines()
    (heading,) = (line for line in wide if " RATE/s " in line)
    assert len(wide) == 40 and "MAX" in heading and "MAX" not in note(lab, "screen-vms")
    assert "GUEST STEAL  IDLE" in heading
    assert note(lab, "screen-quit") == "status 0"
    assert note(lab, "screen.before") == note(lab, "screen.after") == note(lab, "screen.killed")
    assert re.search(r"(?m)^api +io ", note(lab, "screen-ended"))


# 50 VMs on 80 by 24. Each sleeps in its VMM most of the time, which is a finding.
crowd = Scene("crowd", [LINUX_6_1], r"""
  export LANG=C.UTF-8 TMUX_TMPDIR=/run
  for name in web-{10..58} queue-for-the-nightly-job; do
    (exec -a firecracker known_guest "--id=$name" -s 900000 1 1000000000 2>/dev/null) &
  done
  await has_vm $!
  tmux -u -f /dev/null new-session -d -x 80 -y 24 'kvmscope top -I 2s -k key; echo status $?; sleep 600'
  await on_screen '50 VMs'
  await on_screen 'and \([4-9]\|[1-9][0-9]\)[0-9] more'
  shoot crowd 'web-10 \[+\]'
  shoot crowd-expanded '^  io ' Down +
  sleep 2.5
  shoot crowd-later '^  io '
  shoot crowd-all 'of [1-9][0-9][0-9]' - '*'
  shoot crowd-end '50 of 50' '*' End
  shoot crowd-typing '/QUEx_' / Q U E x
  shoot crowd-filtered 'Esc unfilter' BSpace Enter
  shoot crowd-unfiltered 'of 50' Escape
  shoot crowd-findings 'findings 1-' f
  shoot crowd-next 'findings \([2-9]\|[1-9][0-9]\+\)-' Down
  shoot crowd-quit status q
  tmux kill-server
  # shellcheck disable=SC2046 # a list of pids
  end $(jobs -p)
""")


@crowd
def test_50_vms_collapse_and_expand(lab):
    assert "\nand 43 more: " in note(lab, "screen-crowd")
    assert re.search(r"(?m)^queue-for-the-nightly-job \[\+\] +\d", note(lab, "screen-crowd"))
    assert labels(lab, "crowd")[1:] == [f"web-{number} [+]" for number in range(10, 13)]
    assert len(labels(lab, "crowd-expanded")) == 13
    for name in ("crowd-expanded", "crowd-later"):
        assert labels(lab, name)[1] == "web-10" and {"  io", "  cpuid", "web-11 [+]"} <= set(labels(lab, name))
    assert "[+]" not in note(lab, "screen-crowd-all") and labels(lab, "crowd-end")[-1] == "web-58 [+]"


@crowd
def test_the_filter_takes_letters_that_are_commands(lab):
    assert "No line here matches" in note(lab, "screen-crowd-typing")
    vm, *reasons = labels(lab, "crowd-filtered")
    assert vm.startswith("queue") and "  io" in reasons and all(label.startswith("  ") for label in reasons)
    assert "web-11 [+]" in labels(lab, "crowd-unfiltered")


@crowd
def test_each_finding_is_shown_in_full(lab):
    assert re.search(r"(?m)^! .*\.\.$", note(lab, "screen-crowd")) and "f shows each" in note(lab, "screen-crowd")
    for name in ("crowd-findings", "crowd-next"):
        page = note(lab, f"screen-{name}")
        assert "\n  Next: " in page and not re.search(r"(?m)\.\.$", page)
    assert note(lab, "screen-crowd-quit") == "status 0"
