"""The preview of the chosen run: what it is, its curve, and how its settings differ from its preset's."""

import json
import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from textual.containers import Horizontal

from ....engine.config.loading import PRESETS, load_spec
from ....engine.config.spec import RunSpec
from ....engine.config.unused_settings import why_unused
from ....engine.errors import InputError
from ....engine.experiments.teaching.learner import fix_of_branch, require_learner
from ....engine.store import overview
from ....engine.store.catalogue import find_parent
from ....engine.store.reader import RunReader
from ....engine.store.records import RunHeader
from ....engine.store.saved import find_saved
from ....engine.store.summary import Summary
from ...text import DANGER, FAINT, PLAIN, TEACHER, Line, duration, first_that_fits, player_name, plural
from ...widgets.curve import CurvePanel
from ...widgets.panel import Contents, Panel, paragraph
from ...widgets.rows import aligned
from ..page import Refresher, read_in_background

# From this width on, there is room for the settings.
WIDE = 130
LABEL_WIDTH = 9


class Words(NamedTuple):
    """What stands in place of a curve, for something that has none."""

    title: str
    paragraphs: tuple[str, ...]


class Settings(NamedTuple):
    """The settings in which a run differs from something that is known, by their keys."""

    against: str
    rows: list[tuple[str, str]]


class Details(NamedTuple):
    """What takes more reading than a summary does."""

    middle: overview.Learning | Words
    settings: Settings | None = None


class Preview(Horizontal):
    """Three panels under the list. The first is drawn at once, and the others are read in the background."""

    def __init__(self) -> None:
        self._about = Panel("about")
        self._curve = CurvePanel("returns")
        self._words = Panel("words")
        self._settings = Panel("changes")
        super().__init__(self._about, self._curve, self._words, self._settings, id="preview")
        self._words.display = False
        self._run: Summary | None = None
        self._parent_name = ""
        self._refresher = Refresher(self, self._read_details)

    def on_resize(self) -> None:
        self._settings.display = self.size.width >= WIDE

    def update(self, run: Summary, parent_name: str) -> None:
        """Show this run. `parent_name` is what the run that it came from is now called, if it came from one."""
        if (run, parent_name) == (self._run, self._parent_name):
            return
        self._run, self._parent_name = run, parent_name
        self._about.fill(partial(_about, run, parent_name))
        self._refresher.request()

    async def _read_details(self) -> None:
        """Read the run's details, and show them unless another run has been chosen meanwhile."""
        run = self._run
        assert run
        middle, settings = await read_in_background(partial(_details, run))
        if run is not self._run:
            return
        self._words.display = isinstance(middle, Words)
        self._curve.display = not self._words.display
        if isinstance(middle, Words):
            self._words.fill(partial(_words, middle))
        else:
            self._curve.update(middle)
        self._settings.fill(partial(_settings, settings))


def _about(run: Summary, parent_name: str, width: int, height: int) -> Contents:
    lines = paragraph(run.note, width)
    lines += paragraph(" ".join(f"#{tag}" for tag in run.tags), width, TEACHER)
    if run.state in ("failed", "lost", "unreadable"):
        lines = paragraph(run.message.strip().rpartition("\n")[2] or "Its engine was killed.", width, DANGER) + lines
    facts: list[Line] = [
        [(label.ljust(LABEL_WIDTH), FAINT), (first_that_fits(width - LABEL_WIDTH, *texts), PLAIN)]
        for label, *texts in _facts(run, parent_name)
    ]
    room = max(1, height - min(3, len(facts)))
    if len(lines) > room:
        [(text, style)] = lines[room - 1]
        lines[room - 1 :] = [[(f"{text[: width - 1]}…", style)]]
    if lines and len(lines + facts) < height:
        lines.append([])
    title = first_that_fits(max(1, width - len(run.state) - 5), run.name)
    return Contents(title, lines + facts, run.state)


def _facts(run: Summary, parent_name: str) -> list[tuple[str, ...]]:
    """Return each fact's label, and its text from the longest wording to the shortest."""
    facts: list[tuple[str, ...]] = []
    if run.parent:
        facts.append(("from", f"{parent_name} at {run.parent.episode}:{run.parent.step}"))
    if run.created:
        agent, teacher = player_name(run.agent), player_name(run.teacher)
        against = f"{run.game_label}, played blind" if run.withheld else f"{run.game_label} against {run.red}"
        facts.append(("game", against, run.game_label))
        facts.append(("agent", agent if teacher == "none" else f"{agent}, with the teacher {teacher}", agent))
        if run.state != "agent":
            took = f", in {duration(run.seconds)}" if run.seconds and run.seconds >= 1 else ""
            total = "" if run.episodes == run.episodes_done else f" of {run.episodes:,}"
            facts.append(("episodes", f"{run.episodes_done:,}{total}{took}"))
        facts.append(("started", f"{run.created.astimezone():%Y-%m-%d %H:%M}"))
        if run.preset != run.agent:  # A recorded run has its learner's name in place of a preset.
            facts.append(("preset", run.preset))
    facts.append(("file", run.path, f"…/{Path(run.path).name}"))
    return facts


def _details(run: Summary) -> Details:
    try:
        return _READERS.get(run.state, _run_details)(run)
    except (InputError, OSError) as error:
        return Details(Words("Cannot be read", (str(error),)))


def _agent_details(agent: Summary) -> Details:
    name = shlex.quote(agent.name)
    uses = "Enter watches it play. In a shell:", f"watchfloor evaluate {name}\nwatchfloor play --agent {name}"
    return Details(Words("A taught agent", uses), _differences(find_saved(agent.path).header))


def _experiment_details(experiment: Summary) -> Details:
    count = sum(1 for _ in Path(experiment.path).glob("runs/*.db"))
    return Details(Words("An experiment", (f"It holds {plural(count, 'run')}. Enter compares its variants.",)))


def _run_details(summary: Summary) -> Details:
    run = RunReader(Path(summary.path))
    if run.header.withheld:
        return Details(Words("Blind play", ("Its returns, its attacker and its settings are withheld until it ends.",)))
    if run.header.parent:
        return Details(Words("A branch", _describe_branch(run, summary)), _differences(run.header))
    return Details(overview.learning(run), _differences(run.header))


_READERS: dict[str, Callable[[Summary], Details]] = {"agent": _agent_details, "experiment": _experiment_details}


def _describe_branch(branch: RunReader, summary: Summary) -> tuple[str, ...]:
    """Say what was played, and how that went. What cannot be known, as when the parent has gone, is left out."""
    sentences = []
    with suppress(InputError):
        fix = fix_of_branch(branch)
        sentences.append(f"It took {branch.header.game.action_names[fix.action]} at step {fix.position.step}.")
    if summary.raw_return is not None and summary.parent:
        sentences.append(f"Its raw return was {summary.raw_return:.1f}.")
        with suppress(InputError):
            for theirs in find_parent(branch).curve(after=summary.parent.episode - 1, limit=1).raw_return:
                sentences.append(f"Its parent's was {theirs:.1f}.")
    offer = ""
    with suppress(InputError):
        require_learner(branch)
        offer = "T teaches the agent this fix."
    return "\n".join(sentences), offer


def _words(words: Words, width: int, _: int) -> Contents:
    lines: list[Line] = []
    for text in filter(None, words.paragraphs):
        lines += [*(line for part in text.splitlines() for line in paragraph(part, width)), []]
    return Contents(words.title, lines)


def _differences(header: RunHeader) -> Settings:
    """Set a spec against its preset, if that is built in, and otherwise against the defaults.

    The seed is always in, and a setting that has no effect on this run never is.
    """
    is_built_in = header.preset in (file.stem for file in PRESETS.glob("*.toml"))
    known = load_spec(str(PRESETS / f"{header.preset}.toml")) if is_built_in else RunSpec()
    usual = known.by_dotted_key()
    rows = [
        (key.removeprefix("external.settings."), player_name(value) if isinstance(value, str) else json.dumps(value))
        for key, value in header.spec.by_dotted_key().items()
        if (key == "seed" or value != usual.get(key))
        and not key.startswith("opening")
        and not why_unused(key, value, header.spec)
    ]
    return Settings(f"the preset {header.preset}" if is_built_in else "the defaults", rows)


def _settings(settings: Settings | None, width: int, height: int) -> Contents:
    if settings is None:
        return Contents("Settings", [])
    lines: list[Line] = [[(first_that_fits(width, row), PLAIN)] for row in aligned(settings.rows[:height])]
    more = f"and {len(settings.rows) - height} more" if len(settings.rows) > height else ""
    return Contents("Settings", lines, f"against {settings.against}", more)
