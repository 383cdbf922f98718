"""The line at the top, which says where the run stands, and the line of keys at the bottom."""

from rich.style import Style
from textual import events

from ...engine.store.records import Frame, RunHeader
from ..text import AGENT, FAINT, KEY, PLAIN, STRONG, TEACHER, WARNING, Line, player_name, spread, width_of
from .panel import ROOMY_COLUMNS, Lines

# Each hint is a key, its label, and perhaps a shorter label.
Hints = tuple[tuple[str, ...], ...]

# The key that a click on a hint presses, where the hint does not show the key's own name.
KEY_NAMES = {
    "esc": "escape",
    "←→": "right",
    "→": "right",
    "↑↓": "down",
    "+-": "plus",
    "1-5": "1",
    "?": "question_mark",
    ":": "colon",
    "/": "slash",
}
RULE_SETS = {"official": "official game", "thesis": "thesis's game"}
BADGE = Style(reverse=True, bold=True)


def status_line(
    header: RunHeader, frame: Frame | None, badge: tuple[str, Style], note: tuple[str, ...], width: int
) -> Line:
    """Say where the run stands on the right, and as much about the run as still fits on the left.

    `note` holds the wordings of something that matters more than the rest of the left side, with the longest first.
    """
    label, style = badge
    right: Line = [(f" {label} ", style + BADGE)]
    if frame:
        right += _place(header, frame)
        if frame.latest_decision and header.spec.techniques and width >= ROOMY_COLUMNS:
            right.append((f"  teacher's weight {frame.latest_decision.teacher_weight:.0%}", TEACHER))
    right.append((" ", PLAIN))
    brand = " watchfloor ", KEY
    name = f" {header.name}", STRONG
    choices: list[Line] = [[brand, name, (f"  {_about(header)}", FAINT)]]
    if not header.parent:
        choices.append([brand, name, (f"  {_others(header)}", FAINT)])
    if gist := _gist(header):
        choices += [[brand, name, (f"  {gist}", FAINT)], [name, (f"  {gist}", FAINT)]]
    choices += [[brand, name], [name]]
    noted = [[*left, (f"  {wording}", WARNING)] for wording in note for left in choices]
    choices = [*noted, *([(f" {wording}", WARNING)] for wording in note), *choices]
    return spread(next((left for left in choices if width_of(left + right) < width), []), right, width)


def _place(header: RunHeader, frame: Frame) -> Line:
    spec, agents = header.spec, header.game.agents
    episode, step = frame.position
    where = "end" if frame.over else f"step {step}/{spec.game.steps}"
    line: Line = [(f"  {agents[frame.agent]}", AGENT + STRONG)] if len(agents) > 1 else []
    total = spec.episodes_in_all(episode)
    line.append((f"  ep {episode}/{total}  {where}" if total else f"  ep {episode}  {where}", PLAIN))
    return line


def _about(header: RunHeader) -> str:
    """Name the game, the attacker and the players or, for a branch, where it came from."""
    spec = header.spec
    if parent := header.parent:
        return f"branch of {parent.name} at {parent.episode}:{parent.step}"
    game = RULE_SETS[spec.game.rules] if header.scenario else spec.game.name
    players = _player(spec.agent_name)
    if spec.teacher == spec.agent:
        players += " as agent and teacher"
    elif spec.teacher != "none":
        players += f" {'taught' if spec.techniques else 'advised'} by {_player(spec.teacher)}"
    return f"{game} · {_others(header)} · {players}"


def _gist(header: RunHeader) -> str:
    """Return the one thing about a run, if any, that matters more than the brand."""
    if header.withheld:
        return "emulated, blind" if header.spec.emulate else "blind"
    if header.spec.emulate:
        return "emulated"
    if not header.scenario:
        return header.spec.game.name
    return "with green" if header.game.has_green else ""


def _others(header: RunHeader) -> str:
    if header.withheld:
        return _gist(header)
    against = f"against {header.spec.game.red}"
    if header.spec.emulate:
        against = f"emulated, {against}"
    return f"{against}, with green" if header.game.has_green else against


def _player(name: str) -> str:
    return name.upper() if name in ("ppo", "dqn", "llm") else player_name(name)


def key_line(hints: Hints, width: int) -> Line:
    """Draw all the hints if they fit. Otherwise use their short labels, and drop any but the last two as needed."""
    line = _draw_hints(hints, short=False)
    count = len(hints) - 2
    while width_of(line) > width + 1 and count >= 0:  # The last hint's trailing space need not fit.
        line = _draw_hints(hints[:count] + hints[-2:], short=True)
        count -= 1
    return line


def _draw_hints(hints: Hints, short: bool) -> Line:
    line: Line = []
    for key, *labels in hints:
        line += [(f" {key}", KEY), (f" {labels[-1] if short else labels[0]} ", PLAIN)]
    return line


class KeyBar(Lines):
    """The line of hints at the foot of a page. A click on a hint presses its key.

    New hints take 1.4 ms to draw, where Textual's `Footer` takes 6.8 ms (benchmarks/textual_parts.py).
    """

    def __init__(self) -> None:
        super().__init__("keys")

    def offer(self, hints: Hints) -> None:
        self.show(lambda width, _: [key_line(hints, width)])

    def on_click(self, event: events.Click) -> None:
        line = self.lines[0] if self.lines else []
        for index in range(0, len(line) - 1, 2):  # Each hint is two parts of the line: its key and its label.
            if event.x < width_of(line[: index + 2]):
                key = line[index][0].strip()
                self.app.simulate_key(KEY_NAMES.get(key, key))
                return
