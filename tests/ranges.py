"""What the emulator's tests share: small games, a way to script both sides, and a look at a range from outside."""

import os
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import wait_for

from watchfloor.engine.games.cage2 import Cage2, load_scenario
from watchfloor.engine.games.cage2.emulator import Gap, why_unavailable
from watchfloor.engine.games.cage2.emulator.env import EmulatedEnv

OFFICIAL, THESIS = (Cage2(load_scenario(), rules, green=False) for rules in ("official", "thesis"))
HOST = OFFICIAL.scenario.number


@cache
def _forbidden():
    """Return why namespaces are forbidden, if they are. A range that fails for any other reason fails its tests."""
    reason = why_unavailable()
    return reason if reason and any(sign in reason for sign in ("user namespace:", "mount:", "needs Linux")) else None


def require_namespaces():
    if _forbidden():
        pytest.skip(_forbidden())


class Duel:
    """An emulator in which the test chooses both sides' moves by name. Every new shell is noticed."""

    def __init__(self, game, **gap):
        require_namespaces()
        self.game, self._move = game, 0
        self.env = EmulatedEnv(game, 1, self, 1000, Gap(**gap))
        self.env.reset(np.array([0]))

    def reset(self, seeds):
        pass

    def choose(self, view):
        return np.array([self._move])

    def play(self, blue=None, red="Sleep", exploit=-1):
        self._move = self.game.red_action_names.index(red)
        self.env.simulator.force(-1, exploit, detection=1)
        self.last = self.env.step(np.array([self.game.action_names.index(blue) if blue else self.game.idle_action]))
        return float(self.last.reward[0])

    def break_into(self, host, exploit=-1):
        """Sweep, scan and exploit, by the exploit of this rank. Return the last reward."""
        self.play(red=f"Sweep {self.game.scenario.subnet_of[host]}")
        self.play(red=f"Scan {host}")
        return self.play(red=f"Exploit {host}", exploit=exploit)

    @property
    def red_succeeded(self):
        return bool(self.env.events(self.env.snapshot())["red_success"][0])

    def column(self, name, host):
        return int(self.env.hosts(self.env.snapshot())[name][0, self.game.scenario.number[host]])

    def processes(self, host):
        """Return a host's processes as the machine sees them, oldest first."""
        address = self.env.machines()[host].address
        return [process for process in processes_of(self.env) if not has_ended(process) and _has(process, address)]

    def close(self):
        self.env.close()


@contextmanager
def duel(game=OFFICIAL, **gap):
    with closing(Duel(game, **gap)) as opened:
        yield opened


def processes_of(env):
    return sorted(psutil.Process(env.ranges[0].keeper.pid).children(recursive=True), key=lambda process: process.pid)


def _has(process, address):
    routes = " ".join(Path(f"/proc/{process.pid}/net/fib_trie").read_text().split())
    return f"{address} /32 host LOCAL" in routes


def namespace(process, kind):
    return os.readlink(f"/proc/{process.pid}/ns/{kind}")  # noqa: PTH115


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def kill(process):
    process.kill()
    wait_for(lambda: has_ended(process))
