"""The console's styles, and the one place where text is made safe for a terminal."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from rich.cells import cell_len
from rich.style import Style

from ..engine.config.players import ON_TOP, base_of
from ..engine.protocols import NOTHING, Game

# These use the terminal's own colours, so that they suit its background.
PLAIN = Style()
FAINT = Style(dim=True)
STRONG = Style(bold=True)
AGENT = Style(color="cyan")
TEACHER = Style(color="magenta")
OPERATOR = Style(color="yellow")
GOOD = Style(color="green")
WARNING = Style(color="yellow")
DANGER = Style(color="red")
KEY = Style(color="blue", bold=True)

SERIES = (PLAIN, *(Style(color=colour) for colour in ("blue", "red", "green", "yellow", "cyan", "magenta")))

# Lines are lists of (text, style). No text is ever parsed as markup.
Line = list[tuple[str, Style]]

TURN_SECONDS = 0.25
WAIT = "Wait"

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """Replace the characters that a terminal would obey with spaces."""
    return _CONTROLS.sub(" ", text)


def inert_lines(text: str) -> str:
    """Make text inert, but keep its line breaks."""
    return "\n".join(map(inert, text.splitlines()))


def current_folder_exists() -> bool:
    try:
        Path.cwd()
    except FileNotFoundError:
        return False
    return True


def describe_os_error(error: OSError) -> str:
    """Say what the system refused. When the current folder has gone, its own message does not name that cause."""
    if isinstance(error, FileNotFoundError) and not current_folder_exists():
        return "The current folder has been deleted. Start watchfloor from another."
    reason = error.strerror or str(error)
    return f"{error.filename}: {reason}." if error.filename else f"{reason}."


def width_of(line: Line) -> int:
    return sum(cell_len(text) for text, _ in line)


def spread(left: Line, right: Line, width: int) -> Line:
    """Join two parts into a line of this width, with one at each end."""
    return [*left, (" " * max(1, width - width_of(left) - width_of(right)), PLAIN), *right]


def first_that_fits(width: int, *choices: str) -> str:
    """Return the first text that fits. If none does, cut the last visibly, since User12 must not pass for User1."""
    cut = choices[-1][: width - 1] + "…" if width > 0 else ""
    return next((text for text in choices if cell_len(text) <= width), cut)


def bar(share: float, width: int) -> str:
    """Return a bar that fills this share of the width, to the nearest eighth of a cell."""
    full, eighths = divmod(round(min(max(share, 0), 1) * width * 8), 8)
    return ("█" * full + " ▏▎▍▌▋▊▉"[eighths].strip()).ljust(width)


def percent(share: float) -> str:
    return f"{share:4.0%}" if share >= 0.005 or share == 0 else " <1%"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def series_style(index: int) -> Style:
    return SERIES[index % len(SERIES)]


def duration(seconds: float, suffix: str = "") -> str:
    """Return a time in hours, minutes or seconds. One that is not finite gives an empty string."""
    if not math.isfinite(seconds):
        return ""
    if seconds >= 5400:
        return f"{seconds / 3600:.1f} h{suffix}"
    if seconds >= 90:
        return f"{seconds / 60:.0f} min{suffix}"
    return f"{seconds:.0f} s{suffix}"


def spinner(seconds: float) -> str:
    """Return a character that turns for as long as something takes."""
    return "|/-\\"[int(seconds / TURN_SECONDS) % 4]


def still_working(note: str, seconds: float) -> str:
    """Return a note with a spinner before it and, after the first second, the time taken so far."""
    return f"{spinner(seconds)} {note} ({duration(seconds)})" if seconds >= 1 else f"{spinner(seconds)} {note}"


@lru_cache(maxsize=8)
def short_names(names: tuple[str, ...]) -> tuple[str, ...]:
    """Shorten host names, as from Enterprise1 to Ent1 or Op_Server0 to OpS0. Names that would clash stay whole."""
    shortened = [_shorten(name) for name in names]
    uses = Counter(shortened)
    return tuple(short if uses[short] == 1 else name for short, name in zip(shortened, names, strict=True))


def _shorten(name: str) -> str:
    stem = name.rstrip("0123456789")
    words: list[str] = re.findall("[A-Za-z0-9]+", stem)
    if len(stem) <= 4 or not words:
        return name
    if stem == "drone_":  # All of a swarm have this name, so their numbers say everything.
        return name.replace(stem, "d")
    if len(words) == 2 and words[0].isupper():  # A code such as RZA is as short as it can be.
        return stem[: stem.rindex(words[1]) + 1] + name.removeprefix(stem)
    letters = words[0][:3] if len(words) == 1 else words[0][:2] + words[-1][0]
    return letters + name.removeprefix(stem)


def absence(game: Game) -> str:
    """Say what an agent is that has neither a choice nor a job."""
    return "lost to red" if game.loses_agents else "out of the game"


def stands_for_waiting(game: Game, action: int) -> bool:
    """Return whether a game with no Sleep waits by this action, although its name says that it acts on a host."""
    return action == game.idle_action and game.actions[action].host != NOTHING


def action_label(game: Game, action: int, hosts: tuple[str, ...]) -> str:
    """Return what the run screen calls an action, given what it calls the hosts."""
    return WAIT if stands_for_waiting(game, action) else game.actions[action].name(hosts)


def action_labels(game: Game, actions: Sequence[int], width: int) -> list[str]:
    """Return the actions' labels, all shortened in the same way and only as far as `width` demands."""
    kinds = [WAIT if stands_for_waiting(game, action) else game.actions[action].kind for action in actions]
    for hosts in (game.host_names, short_names(game.host_names)):
        labels = (action_label(game, action, hosts) for action in actions)
        parts = [(kind, label.removeprefix(kind)) for kind, label in zip(kinds, labels, strict=True)]
        if all(len(kind + host) <= width for kind, host in parts):
            return [kind + host for kind, host in parts]
    return [first_that_fits(width, _stem(kind.removeprefix("Decoy"), width - len(host)) + host) for kind, host in parts]


def _stem(kind: str, room: int) -> str:
    """Cut the name of a kind of action. Its first three letters always stay, since they tell the kinds apart."""
    return first_that_fits(room, kind) if room > 3 else kind[:3]


def player_name(name: str) -> str:
    """Return an agent's or a teacher's name without its folder and file ending, so `runs/a.db@8` becomes `a@8`."""
    if name.startswith(ON_TOP):
        return ON_TOP + player_name(base_of(name))
    return re.sub(r"\.(?:db|safetensors|tree)(@\d+)?$", r"\1", name.rpartition("/")[2])
