"""A new run that repeats an episode up to a step, takes another action there, and plays on."""

from collections.abc import Collection
from pathlib import Path

from . import paths
from .errors import InputError
from .launch import NewRun, create_run
from .preflight import pin, require_fit
from .records import Parent, Position, Status
from .spec import LogSettings, Opening, RunSpec
from .store import review
from .store.reader import RunReader
from .store.saved import Saved, lasting_checkpoints
from .trust import require_named


def create_branch(
    parent: RunReader,
    position: Position,
    action: int,
    agent: str | None = None,
    named: Collection[str] = (),
    status: Status | None = None,
    out: Path | None = None,
) -> NewRun:
    """The parent is only read. Where it was learning, its checkpoint nearest the episode plays on, greedily."""
    header, spec = parent.header, parent.header.spec
    if (frame := parent.frame(position)) is None or frame.decision is None:
        raise InputError("{}: episode {}, step {} was not logged.".format(parent.path, *position))
    before = review.episode(parent, position.episode).outcomes[: position.step - 1]
    moves = *((move.action, move.chosen_by, move.steered) for move in before), (action, "operator", True)
    chosen = agent or _agent_of(parent, position.episode)
    # A teacher that needs the user's word, or that is a file of the parent's machine, is left out.
    teacher = spec.teacher if spec.teacher in ("rules", "planner", "champion") or _local_llm(spec) else "none"
    branch = RunSpec(
        *(spec.seed, 1, chosen, teacher, spec.advice),
        **{"game": spec.game, "llm": spec.llm, "monitor": spec.monitor, "log": LogSettings()},  # type: ignore[arg-type]
        opening=Opening(review.episode_seed(parent, position.episode), moves),  # type: ignore[arg-type]
    )
    require_named(branch, [*named, agent or ""], header.name)
    require_fit(branch, header.game)
    origin = Parent(header.name, str(parent.path.resolve()), header.created, *position)
    return create_run(pin(branch, header.game), header.game, "branch", status or Status(), out, parent=origin)


def _local_llm(spec: RunSpec) -> bool:
    return spec.teacher == "llm" and not spec.llm.is_server


def _agent_of(parent: RunReader, episode: int) -> str:
    if not parent.header.spec.learns:
        return parent.header.spec.agent
    if not (kept := lasting_checkpoints(parent)):
        raise InputError("This run has no checkpoint yet that could play on. Let it finish an update first.")
    return Saved.in_run(parent, min(kept, key=lambda episodes: abs(episodes - episode))).name


def find_parent(branch: RunReader) -> RunReader:
    """Where it was when the branch was made, or else under its name in the home folder or beside the branch."""
    if (parent := branch.header.parent) is None:
        raise InputError("This run is not a branch. Press b on a step to make one.")
    was = Path(parent.path)
    for path in (was, branch.path.with_name(was.name), paths.home() / was.name):
        if path.is_file() and (run := RunReader(path)).header.created == parent.created:
            return run
    raise InputError(f"The parent, {parent.name}, is no longer at {parent.path}.")
