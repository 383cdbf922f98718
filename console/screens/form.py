"""The form that starts a run: a preset with any setting changed, checked as it is typed."""

import asyncio
import json
import shlex
import time
from functools import partial
from pathlib import Path
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.suggester import SuggestFromList
from textual.widgets import Input

from ...engine.config.loading import PRESETS, combine_changes, load_spec, parse_change, parse_value, preset_for
from ...engine.config.players import TEACHERS
from ...engine.config.spec import RunSpec
from ...engine.errors import InputError
from ...engine.games import GAMES
from ...engine.runs import launch, preflight
from ...engine.runs.specs import spec_for_training
from ...engine.store.labels import make_labels, require_free
from ...engine.store.reader import RunReader
from ...engine.store.records import NO_LABELS, Labels, Status
from ..text import DANGER, FAINT, GOOD, PLAIN, Line, describe_os_error
from ..widgets.panel import Contents, Panel, paragraph
from ..widgets.rows import aligned
from .chooser import search
from .dialogs import FIELD_KEYS, labelled
from .page import Page, Refresher, read_in_background
from .run.screen import RunScreen

HINTS = (("enter", "start"), ("tab", "next field"), ("→", "complete"), ("f1", "help"), ("esc", "back"))
DOUBLE_PRESS_SECONDS = 1.0
DEFAULT_PRESET = "guided"
# For each field, what it holds at first and the hint that it shows while it is empty.
FIELDS = {
    "preset": (DEFAULT_PRESET, "a preset, or a .toml file"),
    "game": ("", f"the preset's; or {', '.join(GAMES)}"),
    "teacher": ("", "the preset's; or llm, planner, rules, operator, none, a run…"),
    "episodes": ("", "the preset's"),
    "seed": ("", "0"),
    "speed": ("1", "steps a second; empty is flat out"),
    "settings": ("", "any others, as in ppo.epochs=10 game.red=meander"),
    "name": ("", "one is made up"),
    "tags": ("", "words to find it by"),
    "note": ("", "a line on what it is for"),
}


class Verdict(NamedTuple):
    """What checking the form found. A run can start from it if there is no `problem`."""

    typed: dict[str, str]
    spec: RunSpec | None  # as far as it could be read, to list its settings
    plan: preflight.Checked | None
    speed: float | None
    labels: Labels
    command: str  # the command line that would start the same run
    problem: str


def check_form(typed: dict[str, str]) -> Verdict:
    """Check the fields as `watchfloor train` would check its options. This reads files, so it can be slow."""
    preset = typed["preset"] or DEFAULT_PRESET
    command = ["watchfloor", "train", preset]
    for name in ("game", "teacher", "episodes", "seed", "speed", "name", "note"):
        if typed[name]:
            command += [f"--{name}", typed[name]]
    if typed["tags"]:
        command += ["--tag", ",".join(typed["tags"].replace(",", " ").split())]
    spec = plan = speed = None
    labels = NO_LABELS
    problem = ""
    try:
        settings = shlex.split(typed["settings"])
        for setting in settings:
            command += ["--set", setting]
        options = {name: parse_value(typed[name]) for name in ("game", "teacher", "episodes", "seed") if typed[name]}
        # The spec is read in stages. If a later stage is refused, the form still lists the earlier one's settings.
        spec = load_spec(preset)
        spec = load_spec(preset, {"game": typed["game"]} if typed["game"] else {})
        changes = combine_changes(dict(map(parse_change, settings)), options)
        spec = load_spec(preset, changes)
        plan = spec_for_training(preset, changes)
        speed = _parse_speed(typed["speed"])
        labels = make_labels(typed["name"], [typed["tags"]], typed["note"])
        if labels.name:
            require_free(labels.name)
    except ValueError as error:
        problem = str(error).removeprefix("The command line: ")
    except OSError as error:
        problem = describe_os_error(error)
    return Verdict(typed, spec, plan, speed, labels, shlex.join(command), problem)


def _parse_speed(text: str) -> float | None:
    if not text:
        return None
    speed = parse_value(text)
    if type(speed) not in (int, float) or not 0.01 <= speed <= 1000:
        raise InputError("speed: give a number from 0.01 to 1000, or leave it empty.")
    return float(speed)


def _start_run(typed: dict[str, str]) -> RunReader:
    verdict = check_form(typed)
    if verdict.problem or verdict.plan is None:
        raise InputError("That cannot start yet; see why above.")
    preset = Path(preset_for(typed["preset"] or DEFAULT_PRESET, {"game": verdict.plan.spec.game.option})).stem
    run = launch.create_run(verdict.plan, preset, Status(speed=verdict.speed), labels=verdict.labels)
    launch.detach(run)
    return RunReader(run.path)


class FormScreen(Page):
    """Starts a run from a few fields. As they are typed, it shows what is wrong and the same run as a command line."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "start", tooltip="start the run"),
        *FIELD_KEYS,
        Binding("escape", "app.back", key_display="esc", tooltip="go back"),
        Binding("f1", "help", tooltip="this help"),
    ]
    LEGEND = """
Letters are typed here, so Ctrl+C quits in place of q. The right arrow completes a name.

A field that is left empty takes what its hint says. The box under the fields gives the same run as a command line."""

    def __init__(self) -> None:
        super().__init__()
        self._presets = sorted(file.stem for file in PRESETS.glob("*.toml"))
        choices = {"preset": self._presets, "game": list(GAMES), "teacher": list(TEACHERS)}
        self._inputs = {
            name: Input(value, hint, suggester=SuggestFromList(choices.get(name, ())), compact=True, max_length=2000)
            for name, (value, hint) in FIELDS.items()
        }
        self._verdict = Panel("verdict")
        self._settings = Panel("settings")
        self._checker = Refresher(self, self._check)
        self._submitted_at = 0.0

    def compose(self) -> ComposeResult:
        self.show_title("New run")
        self.hint(HINTS)
        yield self.top
        with Vertical(id="fields"):
            for name, field in self._inputs.items():
                yield labelled(name, field)
        yield self._verdict
        yield self._settings
        yield self.foot

    def _typed(self) -> dict[str, str]:
        return {name: field.value.strip() for name, field in self._inputs.items()}

    def on_input_changed(self) -> None:
        self._checker.request()

    async def _check(self) -> None:
        verdict = await read_in_background(partial(check_form, self._typed()))
        self._verdict.fill(partial(self._draw_verdict, verdict))
        self._settings.fill(partial(self._draw_settings, verdict))

    def _draw_verdict(self, verdict: Verdict, width: int, _: int) -> Contents:
        if not verdict.problem:
            return Contents("Ready", paragraph(verdict.command, width, GOOD))
        return Contents("Not yet", paragraph(verdict.problem, width, DANGER) + paragraph(verdict.command, width, FAINT))

    def _draw_settings(self, verdict: Verdict, width: int, height: int) -> Contents:
        """List the settings whose keys match the one that is being typed."""
        if verdict.spec is None:
            return Contents("Presets", paragraph(", ".join(self._presets), width))
        values = verdict.spec.by_dotted_key()
        keys = list(values)
        last_key = verdict.typed["settings"].rpartition(" ")[2].partition("=")[0]
        found = [keys[index] for index in search(keys, range(len(keys)), last_key)]
        rows = aligned([(key, json.dumps(values[key])) for key in found[:height]])
        lines: list[Line] = [[(row, PLAIN)] for row in rows]
        subtitle = f"{len(found)} match '{last_key}'" if last_key else f"{len(keys)}; type one to find it"
        return Contents("Settings", lines, subtitle)

    def on_input_submitted(self) -> None:
        self.action_start()

    def action_start(self) -> None:
        if time.monotonic() - self._submitted_at > DOUBLE_PRESS_SECONDS:
            self._submitted_at = time.monotonic()
            self.app.run_worker(self._start(self._typed()))

    async def _start(self, typed: dict[str, str]) -> None:
        run = await asyncio.to_thread(_start_run, typed)
        if not self.is_active:
            self.say(f"{run.name} has started.")
        self.when_in_front(lambda: self.app.switch_screen(RunScreen(run, replay=False)))
