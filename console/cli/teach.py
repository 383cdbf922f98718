"""`watchfloor teach`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from ...engine.errors import InputError
from .options import chosen_agent, for_option, json_option, parse_step, print_json, run_argument, trust_option

if TYPE_CHECKING:
    from ...engine.experiments.teaching.messages import Fix, Report
    from ...engine.store.reader import RunReader

WIDTH = 78


@click.command()
@run_argument
@click.option("--step", metavar="EPISODE:STEP", help="The state to teach in; for a branch, by default its own.")
@click.option("--action", metavar="NAME", help="As in 'Restore Enterprise1'; by default your override at that step.")
@for_option
@click.option("--agent", metavar="AGENT", help="The trained agent to teach; by default the run's own.")
@click.option("--episodes", type=click.IntRange(2, 10**7), default=1000, help="How many to score on; by default 1,000.")
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), default=0, metavar="N", help="Chooses those episodes.")
@click.option("--keep", "name", metavar="NAME", help="Keep the taught agent under this name. Otherwise it is dropped.")
@trust_option
@json_option
def teach(
    run: str,
    step: str | None,
    action: str | None,
    for_agent: str | None,
    agent: str | None,
    episodes: int,
    seed: int,
    name: str | None,
    trusted: tuple[str, ...],
    as_json: bool,
) -> None:
    """Teach RUN's agent an action at one step, and score it before and after on the same fresh episodes."""
    import msgspec

    from ...engine.experiments.teaching.learner import require_learner
    from ...engine.store.catalogue import find_run
    from ...engine.store.kept import keep
    from ...engine.store.labels import make_labels, require_free, require_well_named
    from ..reports.teaching import note_for
    from .progress import Bar

    if name is not None:
        require_well_named(name)
        require_free(name)
    reader = find_run(run)
    require_learner(reader, agent)
    fix = _fix_in(reader, step, action, for_agent)
    fix = msgspec.structs.replace(fix, learner=agent, episodes=episodes, seed=seed, trusted=trusted)
    with Bar() as bar:
        from ...engine.experiments.teaching import lesson  # torch takes seconds to import

        taught = lesson.teach(reader, fix, lambda progress: bar.waiting(progress.doing, progress.share))
    if name:
        keep(taught.agent, make_labels(name, note=note_for(taught.report)))
    if as_json:
        print_json(msgspec.to_builtins(taught.report) | {"kept": name})
    else:
        _print_report(taught.report, name)


def _fix_in(run: RunReader, step: str | None, action: str | None, for_agent: str | None) -> Fix:
    """Return the fix that the options name. What they leave out comes from the run's branch or its override."""
    from ...engine.experiments.teaching.learner import fix_of_branch
    from ...engine.experiments.teaching.messages import Fix

    game = run.header.game
    if step is None:
        if action or for_agent:
            raise InputError("--action and --for need --step, as in --step 41:12.")
        return fix_of_branch(run)
    position, number = parse_step(step), game.action_named(action) if action else None
    agent_index = chosen_agent(game, for_agent, number)
    if number is not None:
        return Fix(position, number, agent_index)
    frame = run.frame(position, agent_index)
    if not (frame and frame.outcome and frame.outcome.chosen_by == "operator"):
        raise InputError(f"There is no override at {step}, so name the action to teach with --action.")
    return Fix(position, frame.outcome.action, agent_index)


def _print_report(report: Report, name: str | None) -> None:
    from ..reports import teaching
    from ..reports.printing import print_lines
    from ..text import PLAIN, STRONG, player_name

    ending = f"Kept as {name}. To score it in full: watchfloor evaluate {name}"
    print_lines(
        [
            [(f"Taught {player_name(report.learner)} to play {teaching.describe_fix(report)}", STRONG)],
            [],
            [(f"The {report.measure} of each action in that state", STRONG)],
            *teaching.policy_lines(report, WIDTH, height=9),
            [],
            [(f"Raw return on {teaching.describe_episodes(report.score)}, with 95% intervals", STRONG)],
            *teaching.score_lines(report, WIDTH),
            [],
            *teaching.spread_lines(report.score, WIDTH),
            [],
            [(ending if name else "The taught agent was dropped. To keep it, add --keep NAME.", PLAIN)],
        ]
    )
