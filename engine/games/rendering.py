"""One step of any game as plain text, which is what `render_mode="ansi"` returns. It shows the true state."""

from typing import Any

import msgspec

from ..protocols import Array, Env, Game, Snapshot
from .events import RedMove, name_costs
from .status import PATCH_UNIT, Access, Activity, Belief
from .swarm_columns import PAIR, from_text

_LEVELS = {"activity": Activity, "belief": Belief, "access": Access}
# The host columns in the order in which they are shown, each with its heading.
_HEADINGS = {
    "activity": "Blue saw",
    "belief": "Blue believes",
    "access": "Red has",
    "decoys": "Decoys",
    "isolated": "Isolated",
    "patch": "Patch",
    "blocks": "Blocks",
    "down": "Down",
}


def draw_step(game: Game, env: Env, snapshot: Snapshot, step: int, actions: Array) -> str:
    """Return the moves that led to one environment's snapshot, and a table of its hosts."""
    costs = name_costs(game, env.costs(snapshot)[0])
    lines = ["The episode has just started."]
    if step:
        lines = [f"Step {step} cost {sum(sum(causes.values()) for causes in costs.values()):g}."]
        lines += [f"{agent}: {game.action_names[action]}" for agent, action in zip(game.agents, actions, strict=True)]
        lines += _red_moves({name: values[0] for name, values in env.events(snapshot).items()})
    table = _host_table(game, env.hosts(snapshot), costs, _positions(game, env.situation(snapshot)))
    return "\n".join([*lines, "", *table]) + "\n"


def _positions(game: Game, situation: dict[str, Array]) -> list[str]:
    """Return where each host is, if the hosts move."""
    pairs = from_text(situation["positions"][0], game.hosts) if "positions" in situation else []
    return [f"{pair // PAIR / 10:.1f}, {pair % PAIR / 10:.1f}" for pair in pairs]


def _red_moves(events: dict[str, Any]) -> list[str]:
    if "red_moves" in events:
        moves = msgspec.json.decode(events["red_moves"], type=dict[str, RedMove])
        lines = [
            f"{name}: {move.words} {move.target} ({move.outcome.replace('_', ' ')})" for name, move in moves.items()
        ]
        return [*lines, f"The trojan fired on {events['trojan']}."] if events.get("trojan") else lines
    if events.get("red_move") is None:
        return []
    words = [events["red_move"], events.get("red_target"), "(failed)" if events.get("red_success") == 0 else None]
    return [" ".join(["red:", *(str(word) for word in words if word is not None)])]


def _host_table(
    game: Game, hosts: dict[str, Array], costs: dict[str, dict[str, float]], places: list[str]
) -> list[str]:
    """Return a line for each host. A count or a flag has a column only while some host has one."""
    shown = [name for name in _HEADINGS if name in hosts and (name in _LEVELS or hosts[name].any())]
    rows = [["Host", *(_HEADINGS[name] for name in shown), "Cost"]]
    for host, host_name in enumerate(game.host_names):
        if "absent" not in hosts or not hosts["absent"][0, host]:
            spent = ", ".join(f"{cause} {cost:g}" for cause, cost in costs.get(host_name, {}).items())
            rows.append([host_name, *(_word(name, int(hosts[name][0, host])) for name in shown), spent or "-"])
    for row, place in zip(rows, ["Position", *places] if places else [], strict=False):
        row.insert(1, place)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _word(column: str, value: int) -> str:
    if not value:
        return "-"
    if column in _LEVELS:
        return _LEVELS[column](value).name.lower()
    if column in ("isolated", "down"):
        return "yes"
    return f"{value / PATCH_UNIT:g}" if column == "patch" else str(value)
