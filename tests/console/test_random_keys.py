"""Seeded random keys, clicks and resizes on every screen, over runs of awkward sizes. The console must not end.

For a longer search: RANDOM_SEEDS=1:20 RANDOM_MOVES=500 pytest tests/console/test_random_keys.py
"""

import asyncio
import os
import random
import sqlite3
from contextlib import closing

import pytest
import toy_game  # noqa: F401 - importing it registers the game
from pilot import screen_text
from support import cli, detached_run, finished_run, wait_for
from textual import events
from textual.geometry import Size
from textual.keys import key_to_character

from watchfloor.console.app import Console
from watchfloor.console.screens.chooser import Chooser
from watchfloor.console.screens.form import FormScreen
from watchfloor.console.screens.home.screen import HomeScreen
from watchfloor.console.screens.page import PAINT_SECONDS, Page
from watchfloor.engine.store.catalogue import run_files
from watchfloor.engine.store.commands import Stop
from watchfloor.engine.store.reader import RunReader

SEEDS = range(*map(int, os.environ.get("RANDOM_SEEDS", "0:1").split(":")))
MOVES = int(os.environ.get("RANDOM_MOVES", "15"))
# Each engine takes seconds to start, so only a longer search branches and resumes.
STARTS_ENGINES = "RANDOM_MOVES" in os.environ

SIZES = [(1, 1), (2, 2), (7, 3), (20, 6), (33, 40), (200, 4), (60, 15), (79, 23), (80, 24), (100, 30), (250, 70)]
ANY_KEYS = [
    *("escape", "escape", "enter", "enter", "up", "down", "left", "right", "home", "end", "pageup", "pagedown"),
    *("tab", "shift+tab", "backspace", "space", "ctrl+u", "colon", "left_square_bracket", "quotation_mark", "é", "界"),
    *"0129enry",
]
PASTES = ["", "[/x] \x1b[2J", "9" * 30, "0:0", "1:256", "nan", "界" * 90, "a\nb", "game.steps=0", "~nobody/x.toml"]
# The keys that lead from a run to each screen and dialog.
ROUTES = {
    "run": "v",
    "post-mortem": "e",
    "training": "t",
    "help": "question_mark",
    "palette": "colon",
    "jump": "j",
    "export": "d",
    "outcomes": "u",
    "home": "escape",
    "form": "escape n",
    "compare": "escape space c",
    "delete": "escape x",
    "labels": "escape m",
    "teach": "T enter",
}


def played(**changes):
    changes = {key.replace("__", "."): value for key, value in changes.items()}
    return finished_run(changes={"agent": "random", "episodes": 2} | changes)


def altered(run, *statements):
    with closing(sqlite3.connect(run.path)) as db, db:
        for statement in statements:
            db.execute(statement)
    return RunReader(run.path)


def failed_before_its_first_step():
    return altered(
        played(),
        "DELETE FROM decisions",
        "DELETE FROM events",
        "DELETE FROM states",
        "DELETE FROM episodes",
        "UPDATE status SET state = 'failed', message = '[/] It broke.', episode = 0, step = 0, episodes_done = 0",
    )


def stopped_within_its_first_episode():
    run = detached_run(changes={"agent": "random"})
    wait_for(lambda: run.status().position)
    run.channel.send(Stop())
    wait_for(lambda: not run.channel.engine_lives())
    return run


def branched():
    cli("branch", played().path, "--step", "1:32", "--action", "Patch Defender", "--headless")
    return next(run for run in map(RunReader, run_files()) if run.header.parent)


RUNS = {
    "one step": lambda: played(game__steps=1, episodes=1, teacher="none"),
    "256 steps": lambda: played(game__steps=256, game__rules="official", agent="sleep"),
    "3000 steps on 4 hosts": lambda: played(game__steps=3000, game__scenario="generated-4", episodes=1),
    "400 hosts": lambda: played(game__scenario="generated-400", game__red="meander", game__steps=12),
    "block actions": lambda: played(game__block=True),
    "dqn": lambda: finished_run("double-dqn", {"teacher": "none", "episodes": 3, "dqn.games": 1}),
    "thinned": lambda: played(agent="ppo", episodes=16, log__steps_every=7),
    "tree": lambda: played(agent="tree-guarded", teacher="tree", game__rules="official", game__red="opportunist"),
    "two agents": lambda: played(game="toy", episodes=4),
    "swarm": lambda: played(game="cage3", game__steps=40),
    "branch": branched,
    "failed": failed_before_its_first_step,
    "no episode": stopped_within_its_first_episode,
    "live": lambda: detached_run(changes={"agent": "random", "episodes": 10**5, "game.steps": 5}, speed=32),
}


class Operator:
    """Presses, clicks, pastes and resizes at random, often before the console has answered the last event."""

    def __init__(self, app, pilot, seed):
        self.app = app
        self.pilot = pilot
        self.random = random.Random(seed)
        self.log = []

    def send(self, event):
        self.log.append(f"{type(self.app.screen).__name__}: {event}")
        self.app.post_message(event)

    def press(self, key):
        self.send(events.Key(key, key_to_character(key)))

    def resize(self, size):
        self.app._driver._size = size
        self.send(events.Resize(Size(*size), Size(*size)))

    async def settle(self):
        await self.pilot._wait_for_screen()
        await asyncio.sleep(0.01)  # a resize takes effect after a moment
        assert self.app.return_code is None, self.app.problem
        screens = self.app.screen_stack
        assert len(set(screens)) == len(screens)
        assert isinstance(screens[1], Page)
        assert "\x1b" not in screen_text(self.app)

    def starts_an_engine(self):
        """Say whether enter, or a click, could start one."""
        screen = self.app.screen
        branches = isinstance(screen, Chooser) and screen.choices.title.startswith(("Branch", "What if"))
        return branches and not STARTS_ENGINES

    def choose_key(self):
        screen = self.app.screen
        keys = [key for key in screen.active_bindings if not key.startswith("ctrl+")]
        key = self.random.choice(keys if keys and self.random.random() < 0.6 else ANY_KEYS)
        if key == "enter" and self.starts_an_engine():
            return "down"
        if key == "u" and isinstance(screen, HomeScreen) and not STARTS_ENGINES:
            return "down"
        return key

    async def move(self):
        kind = self.random.choices(["key", "resize", "mouse", "paste"], [14, 3, 2, 1])[0]
        if kind == "key":
            self.press(self.choose_key())
        elif kind == "resize":
            self.resize(self.random.choice([*SIZES, (self.random.randint(1, 180), self.random.randint(1, 60))]))
        elif kind == "paste":
            self.send(events.Paste(self.random.choice(PASTES)))
        elif not self.starts_an_engine():
            x, y = (self.random.randrange(extent) for extent in self.app.size)
            gestures = [[events.MouseDown, events.MouseUp]] * 2 + [[events.MouseScrollDown], [events.MouseScrollUp]]
            for event in self.random.choice(gestures):
                self.send(event(None, x, y, 0, 0, 1, False, False, False))
        if self.random.random() < 0.6:
            await self.settle()


async def wander(run, replay, route, seed):
    app = Console(run, replay)
    async with app.run_test(size=(80, 24)) as pilot:
        operator = Operator(app, pilot, seed)
        try:
            for key in route.split():
                await operator.settle()
                operator.press(key)
            await asyncio.sleep(2 * PAINT_SECONDS)  # a page starts to read its run once it is painted
            for _ in range(MOVES):
                await operator.move()
            await operator.settle()
        except BaseException:
            print("\n".join(operator.log[-40:]))
            raise


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", RUNS)
async def test_no_keys_clicks_or_resizes_end_the_console(kind, seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Console, "action_quit", lambda _: None)  # it would cut the search short
    monkeypatch.setattr(FormScreen, "action_start", lambda _: None)  # its preset needs the LLM
    run = RUNS[kind]()
    # Every run meets the screens that draw its episodes, and takes its turn at the others.
    others = [name for name in ROUTES if name not in ("run", "post-mortem")]
    turn = list(RUNS).index(kind) + seed
    for name in ("post-mortem", "run", others[turn % len(others)]):
        if run.path.exists():  # the keys may have deleted it
            await wander(RunReader(run.path), kind != "live", ROUTES[name], f"{kind} {name} {seed}")
