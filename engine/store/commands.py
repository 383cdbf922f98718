"""What an operator can tell the engine."""

from typing import Annotated

from msgspec import Meta, Struct

from .records import Breakpoints, Labels, Position, RunHeader


class _Command(Struct, frozen=True, tag_field="kind"):
    pass


class Pause(_Command, frozen=True, tag="pause"):
    pass


class Run(_Command, frozen=True, tag="run"):
    pass


class Step(_Command, frozen=True, tag="step"):
    """Pause if running; otherwise play one step as it would have gone anyway."""


class RunOn(_Command, frozen=True, tag="run_on"):
    """Run flat out until a host is flagged, a phase or an episode starts, or a breakpoint is met. Then wait."""


class SetSpeed(_Command, frozen=True, tag="speed"):
    speed: Annotated[float, Meta(gt=0)] | None


class Accept(_Command, frozen=True, tag="accept"):
    """Play the teacher's advice. Like the two below, it names the step that it answers, so a late one is refused.

    With `plays_step`, the other agents need no answer: they play as they would have anyway.
    """

    position: Position
    agent: int = 0
    plays_step: bool = False


class AcceptAll(_Command, frozen=True, tag="accept_all"):
    """Play the teacher's advice for every acting agent that has no answer yet."""

    position: Position


class TakeAgent(_Command, frozen=True, tag="take_agent"):
    """Play the agent's own pick."""

    position: Position
    agent: int = 0
    plays_step: bool = False


class Override(_Command, frozen=True, tag="override"):
    """Play the operator's own choice."""

    position: Position
    action: int
    agent: int = 0
    plays_step: bool = False


class Explain(_Command, frozen=True, tag="explain"):
    """Ask for the teacher's rationale for the step on screen."""

    position: Position
    agent: int = 0


class HoldWeight(_Command, frozen=True, tag="hold_weight"):
    """Set the teacher's weight from the next batch on, or with none give it back to its schedule."""

    weight: Annotated[float, Meta(ge=0, le=1)] | None


class SaveCheckpoint(_Command, frozen=True, tag="save_checkpoint"):
    """Keep the agent as it stands when the batch under way has been learned from."""


class SetBreakpoints(_Command, frozen=True, tag="set_breakpoints"):
    breakpoints: Breakpoints


class Bookmark(_Command, frozen=True, tag="bookmark"):
    """Bookmark a step with a note or, given no note, remove its bookmark."""

    position: Position
    note: Annotated[str, Meta(max_length=500)] | None


class Relabel(_Command, frozen=True, tag="relabel"):
    """Change the run's name, tags and note."""

    labels: Labels


class UseRules(_Command, frozen=True, tag="use_rules"):
    """Go on with the `rules` teacher, when the model cannot be had."""


class Stop(_Command, frozen=True, tag="stop"):
    pass


OperatorDecision = Accept | TakeAgent | Override
Adjustment = HoldWeight | SaveCheckpoint | SetBreakpoints | Bookmark | Relabel
Command = Pause | Run | RunOn | Step | SetSpeed | OperatorDecision | AcceptAll | Adjustment | Explain | UseRules | Stop

# What each command would do, if a run that `watchfloor.record` makes cannot do it. The others only take notes.
_STEERING: dict[type[Command], str] = {
    **dict.fromkeys((Pause, Run, RunOn, Step), "pause"),
    **dict.fromkeys((Accept, AcceptAll, TakeAgent, Override), "override"),
    **dict.fromkeys((Explain, HoldWeight, UseRules), "teacher"),
    SetSpeed: "change of speed",
    SetBreakpoints: "breakpoints",
    SaveCheckpoint: "checkpoints",
    Stop: "stop from here",
}


def why_not_steerable(header: RunHeader, command: type[Command]) -> str | None:
    """Return the refusal of a command that would steer a recorded run, or None if it may be sent."""
    if header.spec.external and command in _STEERING:
        return f"A recorded run has no {_STEERING[command]}: your own script drives it."
    return None
