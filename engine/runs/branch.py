"""A new run that repeats an episode up to a step, takes another action there, and plays on."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from ..agents.attachments import attach
from ..config.players import NO_AGENT, base_of, kind_of
from ..config.spec import Opening, RunSpec
from ..config.trust import needs_naming, require_named, unnamed
from ..errors import InputError
from ..store import review
from ..store.decisions import decision_at
from ..store.reader import RunReader
from ..store.records import NO_LABELS, Labels, Parent, Position, Status
from ..store.saved import Saved
from .launch import NewRun, create_run
from .preflight import check


def create_branch(
    parent: RunReader,
    position: Position,
    action: int,
    agent: str | None = None,
    named: Collection[str] = (),
    status: Status | None = None,
    out: Path | None = None,
    agent_index: int = 0,
    labels: Labels = NO_LABELS,
) -> NewRun:
    """Make a run in which one agent takes another action at a step of its parent, which is only read.

    The other agents do at that step what they did then. Afterwards `agent` plays on or, by default, the parent's own.
    Where the parent was learning, that is its checkpoint nearest the episode. But where its teacher's mask
    did most of the choosing, the teacher plays on, so that the two outcomes differ by the action alone.
    """
    parent.header.require_simulated("branched")
    parent.require_revealed("A branch")
    header, spec = parent.header, parent.header.spec
    decision = decision_at(parent, position, agent_index, action)
    moves = _opening_moves(parent, position, action, agent_index)
    if agent and kind_of(agent) == "learner":
        raise InputError(f"A branch plays one episode and trains nothing, so it cannot use {agent}. Name an agent.")
    if spec.external and not agent:
        raise InputError(f"{NO_AGENT} To branch it, say who plays on: watchfloor branch --agent.")
    inherited = {name: content for name, content in parent.attachments().items() if name != base_of(agent or "")}
    named = [*named, agent or ""]
    teacher = "none" if _why_no_teacher(parent, named) else spec.teacher
    chosen = agent or (teacher if teacher != "none" and decision.teacher_leads else spec.agent)
    if kind_of(chosen) == "learner":
        saved = Saved.in_run(parent, position.episode)
        chosen, inherited[saved.name] = saved.name, saved.as_file()
    # What the parent's agent needs must be named. Whatever else was named is there for the agent that takes its place.
    trust = [name for name in named if name and name != agent and (agent or name in spec.trust)]
    if not agent:
        trust += _needed_by_agent(spec, itself=chosen != teacher)
    branch = RunSpec(
        seed=spec.seed,
        episodes=1,
        agent=chosen,
        teacher=teacher,
        advice=spec.advice,
        monitor=spec.monitor,
        game=spec.game,
        trust=tuple(dict.fromkeys(trust)),
        reward=spec.reward,
        llm=spec.llm,
        opening=Opening(parent.episode_seed(position.episode), moves, parent.red_moves(position), agent_index),
    )
    require_named(branch, named, header.name)
    origin = Parent(header.name, str(parent.path.resolve()), header.created, *position)
    checked = check(branch, header.scenario, inherited)
    return create_run(checked, "branch", status or Status(), out, parent=origin, labels=labels)


def _needed_by_agent(spec: RunSpec, itself: bool) -> list[str]:
    """Return the code and the servers without which a run's agent cannot play on, `itself` or through its teacher."""
    needed = list(spec.trust) if spec.shows_advice or not (itself and spec.learns) else []
    if itself and spec.learns and kind_of(spec.policy.network) == "code":
        needed.append(spec.policy.network)
    if spec.shows_advice and (teacher := needs_naming(spec.teacher, spec)):
        needed.append(teacher)
    return needed


def _opening_moves(parent: RunReader, position: Position, action: int, agent_index: int) -> tuple[Any, ...]:
    """Return each agent's move at each step up to the branch, with the operator's action in its place."""
    game = parent.header.game
    moves = [[(game.idle_action, "agent", False)] * len(game.agents) for _ in range(position.step)]
    episode = review.episode(parent, position.episode)
    for agent, outcomes in enumerate(episode.outcomes):
        for move in outcomes[: position.step]:
            costs = episode.step_costs[move.step - 1]
            submitted = move.action if move.acting else game.submitted_while_busy(agent, costs)
            moves[move.step - 1][agent] = submitted, move.chosen_by, move.steered
        if (waiting := parent.frame(position, agent)) and waiting.decision and not waiting.outcome:
            moves[-1][agent] = waiting.decision.proposed, "agent", False
    moves[-1][agent_index] = action, "operator", True
    return tuple(move for step in moves for move in step)


def warnings_for(parent: RunReader, named: Collection[str] = ()) -> list[str]:
    """Say how a branch of this run will differ from it, other than by its action. This imports the `named` code.

    An edited network is left out, since its agent tells of that whenever it is loaded.
    """
    from ..agents.fingerprints import edited_code

    header, spec = parent.header, parent.header.spec
    used = map(base_of, (spec.game.red, spec.reward.function or "", spec.agent, spec.teacher))
    warnings = [
        f"{part} has changed since {header.name} was played, so the branch may differ by more than its action."
        for part in edited_code(header, (name for name in used if name in map(base_of, named)))
    ]
    reason = _why_no_teacher(parent, named)
    return [reason, *warnings] if reason else warnings


def _why_no_teacher(parent: RunReader, named: Collection[str] = ()) -> str | None:
    """Say why a branch of this run must go without the run's teacher, if it must."""
    spec = parent.header.spec
    # A teacher that is a trained agent, or that holds one, may need what its run was trusted with.
    holds_agent = kind_of(base_of(spec.teacher)) in ("trained", "tree", "operator")
    missing = [name for name in spec.trust if holds_agent and name not in named]
    if needed := unnamed(spec.teacher, spec, named) or next(iter(missing), None):
        return f"The branch has no teacher, since a file never starts {needed} by itself. `branch --trust` allows it."
    try:  # a run from before format 3 has no copy of its teacher
        attach(RunSpec(teacher=spec.teacher, llm=spec.llm), parent.header.game, parent.attachments())
    except InputError as error:
        return f"The branch has no teacher, since its parent's cannot be had. {error}"
    return None
