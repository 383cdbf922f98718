"""Finds the logged decision that a command is about, or says why there is none."""

from ..errors import InputError
from ..protocols import NOTHING, Game
from .reader import RunReader
from .records import Decision, Frame, Position


def decision_at(run: RunReader, position: Position, agent: int, action: int | None = None) -> Decision:
    """Return an agent's decision at a logged step, provided that the `action`, if one is given, was open to it."""
    game = run.header.game
    if (frame := run.frame(position, agent)) is None or frame.over:
        raise run.not_logged(position)
    if action is not None and (reason := _why_never_allowed(game, frame, action)):
        raise InputError(f"{game.action_names[action]} is not allowed for {game.agents[agent]}: {reason}")
    if frame.decision is None:
        raise InputError(_why_no_choice(game, frame, action))
    if action is not None and not _allows(frame.decision, action):
        raise InputError(f"{game.action_names[action]} is not allowed for {game.agents[agent]} at that step.")
    return frame.decision


def branched_agent(run: RunReader) -> int:
    """Return the agent whose action a branch changed. For any other run, return the first agent."""
    opening = run.header.spec.opening
    if opening and opening.agent >= len(run.header.game.agents):
        raise InputError(f"{run.path}: opening.agent: this game has no agent {opening.agent}.")
    return opening.agent if opening else 0


def _allows(decision: Decision, action: int | None) -> bool:
    return action is None or decision.allowed is None or bool(decision.allowed[action])


def _why_never_allowed(game: Game, frame: Frame, action: int) -> str | None:
    """Say why the frame's agent cannot play an action at any step of this episode, if that is so."""
    if (host := game.actions[action].host) != NOTHING and frame.sightings[host].absent:
        return f"the slot {game.host_names[host]} is empty in this episode."
    if game.own_actions is not None and game.own_indices[frame.agent, action] < 0:
        owner = game.agents[int((game.own_indices[:, action] >= 0).argmax())]
        return f"that part of the network is {owner}'s. Use --for {owner}."
    return None


def _why_no_choice(game: Game, frame: Frame, action: int | None) -> str:
    """Say what the frame's agent is doing, and which others could take the action."""
    reason = f"{game.agents[frame.agent]} does not act at that step"
    if job := frame.team[frame.agent].job:
        reason += f", as it is busy with {game.action_names[job.action]} from step {job.outcome.step}"
    elif game.loses_agents:
        reason += ", as red holds its drone"
    turns = zip(game.agents, frame.team, strict=True)
    if others := [name for name, turn in turns if turn.decision and _allows(turn.decision, action)]:
        return f"{reason}. Choose another step, or an agent that acts, such as: --for {' or '.join(others[:4])}."
    return f"{reason}. Choose a step at which it does."
