"""The completion scripts, typed into real shells."""
import os
import subprocess
import time

import pytest

from driver import KVMSCOPE, ROOT

SCRIPTS = ROOT / "data" / "completion"
SHELLS = {
    "bash": ("bash --norc", f"source {SCRIPTS}/kvmscope.bash"),
    "zsh": ("zsh -f", f"fpath=({SCRIPTS} $fpath); autoload compinit; compinit -u -D"),
}
TYPED = {
    "rep": "report", "report --hist": "report --histogram", "top --by vm,rea": "top --by vm,reason",
    "events --format p": "events --format perfetto", "diff some": "diff something.dat",
    "report --where vmm": "report --where vmm-reason=", "record --capture mi": "record --capture minimal",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_commands_flags_values_and_files(tmp_path, shell):
    (tmp_path / "something.dat").touch()
    environment = {**os.environ, "PATH": f"{KVMSCOPE.parent}:{os.environ['PATH']}", "HOME": str(tmp_path)}

    def tmux(*words):
        return subprocess.check_output(["tmux", "-f", "/dev/null", "-S", "tmux", *words], cwd=tmp_path,
                                       env=environment, text=True)

    def wait_for(ending):
        for _ in range(300):
            if (screen := tmux("capture-pane", "-p")).rstrip().endswith(ending):
                return
            time.sleep(0.05)
        pytest.fail(screen)

    tmux("new-session", "-d", "-x", "200", SHELLS[shell][0])
    try:
        tmux("send-keys", SHELLS[shell][1] + "; PS1=READY$((1 + 1)):", "Enter")
        wait_for("READY2:")
        for typed, completed in TYPED.items():
            tmux("send-keys", "C-u", f"kvmscope {typed}", "Tab")
            wait_for(f"kvmscope {completed}")
    finally:
        tmux("kill-server")
