"""The commands that start a run."""

from pathlib import Path
from typing import Any

import click

from ...engine.errors import InputError
from .options import gather_changes, json_option, set_option, with_options
from .terminal import open_console, require_terminal

_run_options = with_options(
    click.argument("preset", default="guided", metavar="[PRESET|FILE.toml]"),
    click.option("--seed", type=int, help="The one seed that every random stream comes from."),
    click.option("--episodes", type=int, help="How many episodes to play."),
    click.option("--teacher", metavar="NAME", help="llm, rules, none, RUN[@EPISODES] or module:attribute."),
    click.option("--scenario", metavar="NAME|FILE.yaml", help="The network."),
    click.option("--out", type=Path, metavar="FILE.db", help="Where the run goes. It is never overwritten."),
    set_option,
    click.option("--speed", type=click.FloatRange(0.01, 1000), metavar="N", help="Run at N steps a second."),
    click.option("--headless", is_flag=True, help="Stay in the foreground with a progress bar, and no console."),
    json_option,
)


@click.command()
@_run_options
@click.option("--paused", is_flag=True, help="Wait at the first step.")
def train(**options: Any) -> None:
    """Train an agent, with the console attached.

    The presets are guided (the default), thesis-baseline, thesis-llm, thesis-llm-long and distil.
    """
    _start({}, **options)


@click.command()
@_run_options
@click.option("--agent", metavar="AGENT", help="rules (the default), llm, random, sleep, or RUN[@EPISODES].")
def play(speed: float | None, headless: bool, **options: Any) -> None:
    """Step episodes by hand, on a preset's game and with its teacher. Nothing is trained."""
    speed = speed if headless else speed or 1.0
    _start({"agent": "rules"}, speed=speed, headless=headless, paused=not headless, **options)


def _start(
    instead_of_learning: dict[str, str],
    preset: str,
    out: Path | None,
    changes: tuple[str, ...],
    speed: float | None,
    paused: bool,
    headless: bool,
    as_json: bool,
    scenario: str | None,
    **fields: Any,
) -> None:
    from ...engine import launch
    from ...engine.preflight import check
    from ...engine.records import Status
    from ...engine.spec import load_spec
    from ...engine.store.reader import RunReader

    given = gather_changes(changes, fields | {"game.scenario": scenario})
    spec = load_spec(preset, given)
    if spec.learns and instead_of_learning:
        spec = load_spec(preset, instead_of_learning | given)
    spec, game = check(spec)
    if as_json and not headless:
        raise InputError("--json reports at the end of a run, so it needs --headless.")
    if not headless:
        require_terminal("Or add --headless.")
    run = launch.create_run(spec, game, Path(preset).stem, Status(paused=paused, speed=speed), out)
    if headless:
        from .headless import run_headless

        run_headless(run, as_json)
    else:
        launch.detach(run)
        open_console(RunReader(run.path))


def home() -> None:
    from ...engine.launch import start_paced_run
    from ...engine.store.catalogue import run_files
    from ...engine.store.reader import RunReader

    require_terminal("`watchfloor --help` lists the commands.")
    open_console(None if run_files() else RunReader(start_paced_run()))
