"""`watchfloor export` and `watchfloor branch`."""

import re
import sys
from pathlib import Path

import click

from ...engine.errors import InputError, suggest
from .options import headless_option, json_option, parse_step, run_argument, trust_option

WHAT = ("agent", "run", "episodes", "steps", "updates", "llm_calls")
SUFFIXES = {".safetensors": "agent", ".db": "run"}


@click.command()
@run_argument
@click.argument("what", required=False, type=click.Choice(WHAT, case_sensitive=False))
@click.option(
    "--out", type=Path, metavar="FILE", help="It is never overwritten. With -, a table goes to standard output."
)
@click.option(
    "--format", "form", type=click.Choice(["csv", "jsonl"], case_sensitive=False), help="By default, as --out ends."
)
def export(run: str, what: str | None, out: Path | None, form: str | None) -> None:
    """Write RUN's agent, the whole run, or one of its tables, to a file. It is safe while the run is live.

    With nothing named, it writes the agent, or what the ending of --out implies. RUN@EPISODES names a checkpoint.
    """
    from ...engine.store import export as store
    from ...engine.store.catalogue import find_run
    from ...engine.store.saved import find_saved
    from ..text import inert, player_name

    suffix = out.suffix.lower() if out else ""
    what = what or SUFFIXES.get(suffix, "episodes" if form or suffix[1:] in store.FORMATS else "agent")
    stem = Path(re.sub(r"\.safetensors$", "", player_name(run))).name
    written = ""
    if what == "agent":
        if out and suffix != ".safetensors":
            raise InputError(f"{out}: an agent's file must end in .safetensors, so that other commands know it.")
        store.export_agent(find_saved(run), out := out or Path(f"{stem}.safetensors"))
    elif what == "run":
        store.export_run(find_run(run), out := out or Path(f"{stem}.db"))
    else:
        reader, form = find_run(run), form or suffix[1:] or "csv"
        if form not in store.FORMATS:
            raise InputError(f"{out}: that ending names no format. {suggest(form, store.FORMATS)} Or add --format.")
        if str(out) == "-":
            store.write_table(reader, what, form, sys.stdout)
        else:
            rows = store.export_table(reader, what, form, out := out or Path(f"{stem}.{what}.{form}"))
            written = f": {rows:,} rows"
        if (every := reader.header.spec.log.steps_every) > 1 and what == "steps":
            click.echo(f"This run logged the steps of one episode in {every} (log.steps_every).", err=True)
    if str(out) != "-":
        click.echo(inert(f"Wrote {out}{written}."))


@click.command()
@run_argument
@click.option("--step", required=True, metavar="EPISODE:STEP", help="Where to take another action.")
@click.option("--action", required=True, metavar="NAME", help="As in 'Restore Enterprise1'.")
@click.option("--agent", metavar="AGENT", help="Who plays on; by default the run's own.")
@click.option("--out", type=Path, metavar="FILE.db", help="Where the new run goes.")
@trust_option
@headless_option
@json_option
def branch(
    run: str,
    step: str,
    action: str,
    agent: str | None,
    out: Path | None,
    trusted: tuple[str, ...],
    headless: bool,
    as_json: bool,
) -> None:
    """Repeat an episode of RUN up to a step, take another action, and play on in a new run."""
    from ...engine.branch import create_branch
    from ...engine.spec import load_spec
    from ...engine.store.catalogue import find_run
    from .start import follow, get_ready

    parent, position = find_run(run), parse_step(step)
    number, agent = parent.header.game.action_named(action), agent and load_spec("guided", {"agent": agent}).agent
    get_ready(headless, as_json)
    follow(create_branch(parent, position, number, agent, trusted, out=out), headless, as_json)
