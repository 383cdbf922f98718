"""The list of actions from which the operator overrides a step or branches from it."""

import numpy as np

from ....engine.store.records import Frame, RunHeader
from ...text import AGENT, PLAIN, TEACHER, Line, percent, spread
from ..chooser import Choices


def action_choices(title: str, verb: str, header: RunHeader, frame: Frame) -> Choices:
    """List the actions that the frame's agent may take, with those that it and its teacher favour first."""
    names, decision = header.game.action_names, frame.decision
    hint = "Type to search, as in: res ent1" if header.scenario else "Type to search"
    if header.game.mission:
        hint += ", as in: res user2, or: block con"
    elif frame.swarm:
        hint += ", as in: ret 12"
    if decision is None:
        return Choices(title, verb, names, order=[], hint=hint)

    def draw(action: int, width: int) -> Line:
        shares: Line = [(f"agent {percent(decision.agent[action])}", AGENT)]
        if decision.teacher is not None:
            shares.append((f"  teacher {percent(decision.teacher[action])}", TEACHER))
        return spread([(names[action], PLAIN)], shares, width)

    favour = decision.agent if decision.teacher is None else decision.agent + decision.teacher
    order = np.argsort(-favour, kind="stable")
    if decision.allowed is not None:
        order = order[decision.allowed[order]]
    return Choices(title, verb, names, draw=draw, order=order.tolist(), hint=hint)
