"""What the post-mortem says in words: where an episode was lost, and what happened at a step."""

from itertools import chain

from ...engine.games.status import Access, Activity
from ...engine.protocols import NOTHING, Game
from ...engine.store.losses import Loss, block_behind, is_beyond_reach
from ...engine.store.review import Episode
from ..text import absence, first_that_fits, short_names
from ..widgets.red_moves import deeds, deeds_line

CHOOSERS = {"agent": "the agent's pick", "teacher": "the teacher's advice", "operator": "your override"}


def tells_damage_apart(game: Game) -> bool:
    """Return whether a game names red's damage, so that any other cost is known to come of blue's own moves."""
    return not set(game.damage).isdisjoint(game.causes)


def where_it_was_lost(game: Game, episode: Episode, loss: Loss | None) -> str:
    """Say which step began the greatest cost, and what blue made of it."""
    if loss is None:
        return "No decision in this episode cost anything."
    start = f"In truth it was lost at step {loss.step}, when"
    price = f"That cost {loss.cost:.1f} of a raw total of {episode.costs.total():.1f}."
    if game.is_swarm:
        return f"The greatest cost began at step {loss.step}, when {_in_a_swarm(game, episode, loss)} {price}"
    if (block := block_behind(game, episode, loss)) is not None:
        return f"{start} blue played {game.action_names[block]}, which cut users off. {price}"
    host = game.host_numbers.get(loss.host, NOTHING)
    moves = [move for move in chain(*episode.outcomes) if move.acting and game.actions[move.action].host == host]
    if loss.breach:
        unseen = "" if episode.activity[loss.step - 1, host] == Activity.EXPLOIT else " unseen"
        restored = [
            move.step for move in moves if game.actions[move.action].kind == "Restore" and move.step > loss.step
        ]
        answer = f"Blue restored it at step {min(restored)}." if restored else "Blue did not restore it after that."
        phished = any(loss.host in move.phished for move in chain(*episode.outcomes) if move.step == loss.step)
        return f"{start} red {'phished' if phished else 'broke into'} {loss.host}{unseen}. {answer} {price}"
    if tells_damage_apart(game) and (move := next((move for move in moves if move.step == loss.step), None)):
        return f"{start} blue played {game.action_names[move.action]}. {price}"
    return f"{start} a cost began on {loss.host}. {price}"


def _in_a_swarm(game: Game, episode: Episode, loss: Loss) -> str:
    """Say how a drone was lost and when it came back, or else which of blue's moves on it cost so much."""
    drone = game.host_numbers[loss.host]
    if not loss.breach:
        played = (game.actions[move.action] for move in chain(*episode.outcomes) if move.step == loss.step)
        kinds = {action.kind for action in played if action.host == drone} & {"Block", "Retake"}
        return f"blue played {' and '.join(sorted(kinds))} on {loss.host}."
    by_trojan = max(episode.outcomes, key=len)[loss.step - 1].trojan == loss.host
    [held] = (episode.access[loss.step :, drone] != Access.PRIVILEGED).nonzero()
    answer = f"Blue retook it at step {loss.step + held[0] + 1}." if len(held) else "Blue never retook it."
    return f"{'the trojan took' if by_trojan else 'red seized'} {loss.host}. {answer}"


def beyond_reach(game: Game, episode: Episode) -> str:
    """Say how much of an episode's cost blue could do nothing about, if any."""
    if unrouted := sum(cost for (_, cause), cost in episode.costs.items() if cause == "no_route"):
        return f" Of the total, {unrouted:.0f} were messages with no route, beyond blue's reach."
    costs = {
        key: cost for key, cost in episode.costs.items() if is_beyond_reach(game, *key) and key[0] in game.subnet_of
    }
    subnets = " and ".join(sorted({game.subnet_of[host] for host, _ in costs}))
    return f" Of the total, {sum(costs.values()):.1f} fell in {subnets}, beyond blue's reach." if costs else ""


def blues_step(game: Game, episode: Episode, agent: int, step: int, width: int) -> str:
    """Say what an agent played at a step, and what blue then saw."""
    move = next((move for move in episode.outcomes[agent] if move.step == step), None)
    if move is None or (game.loses_agents and not move.acting):
        return f"{game.agents[agent]} is {absence(game)}"
    activity = episode.activity[step - 1] * game.hosts_of(agent)
    active = sorted(activity.nonzero()[0].tolist(), key=lambda host: -int(activity[host]))
    saw = "the team saw" if game.is_swarm else "saw"
    wordings = []
    for names in (game.host_names, short_names(game.host_names)):
        action = game.actions[move.action].name(names)
        played = f"{action} ({CHOOSERS.get(move.chosen_by, move.chosen_by)})" if move.acting else f"busy with {action}"
        alerts = ", ".join(f"{game.wording.alert(activity[host])} {names[host]}" for host in active)
        wordings.append(f"{played} · {saw} {alerts or 'nothing'}")
    return first_that_fits(width, *wordings)


def true_step(game: Game, episode: Episode, step: int, width: int) -> str:
    """Say what red and green did at a step, and what it cost."""
    move = next((move for move in max(episode.outcomes, key=len) if move.step == step), None)
    if move is None:
        return ""
    if move.red_moves or move.trojan:
        phase = f"phase {episode.phases[step - 1]} · " if game.mission else ""
        start, short = (
            f"{phase}raw reward {move.reward:.1f} · red: ",
            dict(zip(game.host_names, short_names(game.host_names), strict=True)),
        )
        line = deeds_line(deeds(move, lambda _: True), width - len(start), str, lambda name: short.get(name, name))
        return start + ("".join(text for text, _ in line) or "no move fell due")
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
