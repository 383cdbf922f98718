"""A newcomer's first minutes, in a real pty, with the real model."""

import json
import os
import re
import subprocess
import sys
import time

import pexpect
import psutil
import pyte
import pytest
from support import finished_run, query, wait_for

from watchfloor.engine.store.catalogue import find_run


class Terminal:
    def __init__(self, *arguments, **variables):
        self.screen = pyte.Screen(80, 24)
        self.received = b""
        self._stream = pyte.ByteStream(self.screen)
        environment = os.environ | {"TERM": "xterm-256color", "COLUMNS": "80", "LINES": "24"} | variables
        self.process = pexpect.spawn(
            sys.executable, ["-m", "watchfloor", *arguments], env=environment, dimensions=(24, 80)
        )

    def see(self, text, after=""):
        self.process.send(after)
        deadline = time.monotonic() + 240
        while text not in (shown := "\n".join(self.screen.display)):
            assert time.monotonic() < deadline, shown
            try:
                self.received += (news := self.process.read_nonblocking(1 << 16, timeout=0.1))
                self._stream.feed(news)
            except pexpect.TIMEOUT:
                continue
        return shown

    def exit_status(self):
        self.process.expect(pexpect.EOF)
        return self.process.wait()


def test_watch_steer_detach_come_back_and_replay():
    terminal = Terminal()
    terminal.see("The game")
    terminal.see("RUNNING", after="s")
    terminal.see("PAUSED", after=" ")
    terminal.see("after the choice")
    terminal.see("operator", after="opatch defender\r")
    terminal.see("teacher*", after="a")
    terminal.see("is still paused", after="q")
    assert terminal.exit_status() == 0

    [listed] = json.loads(subprocess.check_output([sys.executable, "-m", "watchfloor", "runs", "--json"]))
    run = find_run(listed["name"])
    terminal = Terminal("attach", run.name)
    terminal.see("teacher*")
    terminal.see("FLAT OUT", after="f")
    wait_for(lambda: run.status().episodes_done >= 100)  # the connection stalls: nothing is read
    console = psutil.Process(terminal.process.pid)
    terminal.process.ptyproc.fileobj.close()  # and then drops
    wait_for(lambda: console.status() == psutil.STATUS_ZOMBIE, seconds=10)
    terminal.process.ptyproc.closed = terminal.process.closed = True
    done = run.status().episodes_done
    wait_for(lambda: run.status().episodes_done > done)
    subprocess.run([sys.executable, "-m", "watchfloor", "stop", run.name], check=True)

    [(step,)] = query(run, "SELECT step FROM steps WHERE chosen_by = 'operator' AND action = 'Patch Defender'")
    terminal = Terminal("replay", run.name)
    terminal.see("REPLAY")
    terminal.see(f"step {step + 1}/", after=f"j:{step + 1}\r")
    terminal.see("You decided")
    terminal.see("watchfloor replay", after="q")
    assert terminal.exit_status() == 0


def test_in_ascii_and_without_colour_nothing_else_is_sent_and_nothing_at_all_when_idle():
    run = finished_run()
    terminal = Terminal("--ascii", NO_COLOR="1")
    terminal.see(run.name)
    terminal.see("o clean", after="\r")
    terminal.see("Critic loss", after="t")
    terminal.see("Actions by host", after="\t")
    terminal.see("o clean", after="\x1b")
    terminal.see("Cost by host", after="e")
    terminal.see("esc closes", after="?")
    terminal.see("Cost by host", after="?")
    terminal.process.expect(pexpect.TIMEOUT, timeout=0.3)
    assert terminal.received.isascii()
    assert not re.search(rb"\x1b\[(\d+;)*([34][0-8]|9\d|10\d)(;\d+)*m", terminal.received)
    with pytest.raises(pexpect.TIMEOUT):
        terminal.process.read_nonblocking(1, timeout=1.5)
    terminal.process.close(force=True)
