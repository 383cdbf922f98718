"""What the post-mortem says in words: where an episode was lost, and what happened at a step."""

from itertools import chain

from ...engine.games.status import Activity
from ...engine.protocols import NOTHING, Game
from ...engine.store.review import Episode, Loss
from ..text import first_that_fits, short_names

CHOOSERS = {"agent": "the agent's pick", "teacher": "the teacher's advice", "operator": "your override"}


def where_it_was_lost(game: Game, episode: Episode, loss: Loss | None) -> str:
    """Say which step began the greatest cost, and what blue made of it."""
    if loss is None:
        return "No decision in this episode cost anything."
    start = f"In truth it was lost at step {loss.step}, when"
    price = f"That cost {loss.cost:.1f} of a raw total of {episode.costs.total():.1f}."
    host = game.host_names.index(loss.host) if loss.host in game.host_names else NOTHING
    moves = [move for move in chain(*episode.outcomes) if move.acting and game.actions[move.action].host == host]
    if loss.breach:
        unseen = "" if episode.activity[loss.step - 1, host] == Activity.EXPLOIT else " unseen"
        restored = [
            move.step for move in moves if game.actions[move.action].kind == "Restore" and move.step > loss.step
        ]
        answer = f"Blue restored it at step {min(restored)}." if restored else "Blue did not restore it after that."
        return f"{start} red broke into {loss.host}{unseen}. {answer} {price}"
    # Only a game that names red's damage as CAGE 2 does can have it told from the cost of blue's own moves.
    if "privileged" in game.causes and (move := next((move for move in moves if move.step == loss.step), None)):
        return f"{start} blue played {game.action_names[move.action]}. {price}"
    return f"{start} a cost began on {loss.host}. {price}"


def blues_step(game: Game, episode: Episode, agent: int, step: int, width: int) -> str:
    """Say what an agent played at a step, and what blue then saw."""
    move = next((move for move in episode.outcomes[agent] if move.step == step), None)
    if move is None:
        return f"{game.agents[agent]} is out of the game"
    activity = episode.activity[step - 1]
    active = sorted(activity.nonzero()[0].tolist(), key=lambda host: -int(activity[host]))
    wordings = []
    for names in (game.host_names, short_names(game.host_names)):
        action = game.actions[move.action].name(names)
        played = f"{action} ({CHOOSERS.get(move.chosen_by, move.chosen_by)})" if move.acting else f"busy with {action}"
        alerts = ", ".join(f"{Activity(activity[host]).name.lower()} {names[host]}" for host in active)
        wordings.append(f"{played} · saw {alerts or 'nothing'}")
    return first_that_fits(width, *wordings)


def true_step(game: Game, episode: Episode, step: int, width: int) -> str:
    """Say what red and green did at a step, and what it cost."""
    move = next((move for move in max(episode.outcomes, key=len) if move.step == step), None)
    if move is None:
        return ""
    wordings = []
    for names in (game.host_names, short_names(game.host_names)):
        name_of = dict(zip(game.host_names, names, strict=True))
        parts = []
        if move.red_move and move.red_target:
            failed = "" if move.red_success else " (failed)"
            parts.append(f"red: {move.red_move} {name_of.get(move.red_target, move.red_target)}{failed}")
        elif move.red_move:
            parts.append(f"red: {move.red_move}")
        if move.green_target:
            parts.append(f"green: scan {name_of.get(move.green_target, move.green_target)}")
        wordings.append(" · ".join([*parts, f"raw reward {move.reward:.1f}"]))
    return first_that_fits(width, *wordings)
