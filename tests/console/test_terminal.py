"""A newcomer's first minutes, in a real pty, with the real model."""

import json
import os
import subprocess
import sys
import time

import pexpect
import pyte
from support import query, wait_for

from watchfloor.engine.store.catalogue import find_run


class Terminal:
    def __init__(self, *arguments):
        self.screen = pyte.Screen(80, 24)
        self._stream = pyte.ByteStream(self.screen)
        environment = os.environ | {"TERM": "xterm-256color", "COLUMNS": "80", "LINES": "24"}
        self.process = pexpect.spawn(
            sys.executable, ["-m", "watchfloor", *arguments], env=environment, dimensions=(24, 80)
        )

    def see(self, text, after=""):
        self.process.send(after)
        deadline = time.monotonic() + 240
        while text not in (shown := "\n".join(self.screen.display)):
            assert time.monotonic() < deadline, shown
            try:
                self._stream.feed(self.process.read_nonblocking(1 << 16, timeout=0.1))
            except pexpect.TIMEOUT:
                continue
        return shown

    def exit_status(self):
        self.process.expect(pexpect.EOF)
        return self.process.wait()


def test_watch_steer_detach_come_back_and_replay():
    terminal = Terminal()
    terminal.see("RUNNING 1/s")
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
    terminal.process.close(force=True)  # the connection drops
    wait_for(lambda: run.status().episodes_done >= 200)
    subprocess.run([sys.executable, "-m", "watchfloor", "stop", run.name], check=True)

    [(step,)] = query(run, "SELECT step FROM steps WHERE chosen_by = 'operator' AND action = 'Patch Defender'")
    terminal = Terminal("replay", run.name)
    terminal.see("REPLAY")
    terminal.see("operator", after=f"j:{step}\r")
    terminal.see("watchfloor replay", after="q")
    assert terminal.exit_status() == 0
