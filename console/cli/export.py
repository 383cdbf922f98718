"""`watchfloor export`."""

import shlex
import sys
from contextlib import ExitStack
from pathlib import Path

import click

from ...engine.errors import InputError, suggest
from .options import run_argument

WHAT = ("agent", "run", "episodes", "steps", "updates", "llm_calls", "actions", "tensorboard")
FORMATS = ("csv", "jsonl", "parquet")
# What each ending of --out implies, if it is not that of a table.
ENDINGS = {"safetensors": "agent", "db": "run"}


@click.command()
@run_argument
@click.argument("what", required=False, type=click.Choice(WHAT, case_sensitive=False))
@click.option(
    "--out", type=Path, metavar="FILE", help="It is never overwritten. With -, a table goes to standard output."
)
@click.option(
    "--format",
    "form",
    type=click.Choice(FORMATS, case_sensitive=False),
    help="By default, the one that --out's ending names.",
)
@click.option("--chat", is_flag=True, help="Write the LLM's questions with their best known answers, for fine-tuning.")
@click.option("--prompt", metavar="NAME|FILE.jinja", help="The prompt for --chat. By default it is the run's.")
def export(run: str, what: str | None, out: Path | None, form: str | None, chat: bool, prompt: str | None) -> None:
    """Write RUN's agent, the whole run, or one of its tables, to a file. It is safe while the run is live.

    With nothing named, it writes the agent, or what the ending of --out implies. RUN@EPISODES names a checkpoint.
    `tensorboard` writes its curves as event files, into a new folder.
    """
    from ...engine.store.saved import split_checkpoint

    if chat:
        if what or form not in (None, "jsonl") or _ending(out) in ("csv", "parquet", *ENDINGS):
            raise InputError("--chat writes conversations as JSON Lines. Name no table, and no other format.")
        _export_chat(run, prompt, out or _named_after(run, "chat.jsonl"))
        return
    if prompt:
        raise InputError("--prompt would have no effect: only --chat uses a prompt. Add --chat, or leave it out.")
    ending = _ending(out)
    piped = str(out) == "-"
    if what is None:
        wants_table = form or piped or ending in FORMATS
        what = ENDINGS.get(ending, "episodes" if wants_table else "agent")
    if what == "tensorboard" and (form or piped):
        raise InputError("Only a table has a --format, or goes to standard output. Event files need a folder.")
    if what in ENDINGS.values() and (form or piped):
        raise InputError(
            f"Only a table has a --format, or goes to standard output. The {what} needs a file of its own."
        )
    if what != "agent" and split_checkpoint(run)[1] is not None and not Path(run).exists():
        raise InputError(f"{run} names an agent. To export anything else, leave out the @ and its number.")
    if what == "agent":
        _export_agent(run, out or _named_after(run, "safetensors"))
    elif what == "tensorboard":
        _export_events(run, out or _named_after(run, "events"))
    elif what == "run":
        _export_run(run, out or _named_after(run, "db"))
    else:
        form = form or ending or "csv"
        _export_table(run, what, form, out or _named_after(run, f"{what}.{form}"))


def _ending(out: Path | None) -> str:
    return out.suffix.lower().removeprefix(".") if out else ""


def _named_after(run: str, ending: str) -> Path:
    from ..text import player_name

    return Path(f"{Path(player_name(run)).name}.{ending}")


def _export_agent(run: str, out: Path) -> None:
    from ...engine.agents.attachments import export_agent
    from ...engine.store.saved import find_saved
    from ..text import inert

    if _ending(out) != "safetensors":
        raise InputError(f"{out}: an agent's file must end in .safetensors, so that other commands know it.")
    saved = find_saved(run)
    export_agent(saved, out)
    click.echo(inert(f"Wrote {out}: the agent after episode {saved.episodes}."))


def _export_run(run: str, out: Path) -> None:
    from ...engine.store.catalogue import find_run
    from ...engine.store.export import export_run
    from ..text import inert

    if _ending(out) in (*FORMATS, "safetensors"):
        raise InputError(f"{out}: a whole run is an SQLite file. Let its name end in .db.")
    export_run(find_run(run), out)
    click.echo(inert(f"Wrote {out}."))


def _export_events(run: str, out: Path) -> None:
    from ...engine.store.catalogue import find_run
    from ...engine.store.tensorboard import export_events
    from ..text import inert

    points = export_events(find_run(run), out)
    click.echo(inert(f"Wrote {out}: {points:,} points. To see them: tensorboard --logdir {shlex.quote(str(out))}"))


def _export_chat(run: str, prompt: str | None, out: Path) -> None:
    import msgspec

    from ...engine.config.loading import change_spec
    from ...engine.experiments.chat_export import chat_export
    from ...engine.new_file import new_file
    from ...engine.store.catalogue import find_run
    from ..text import inert
    from .progress import Bar

    reader = find_run(run)
    spec = change_spec(reader.header.spec, {"llm.prompt": prompt} if prompt else {}, "--prompt", Path.cwd())
    with ExitStack() as stack:
        file = sys.stdout.buffer
        if str(out) != "-":
            file = stack.enter_context(stack.enter_context(new_file(out)).open("wb"))
        with Bar() as bar:
            chats = chat_export(reader, spec.llm, bar.waiting)
            conversations = chats.conversations()
        file.write(msgspec.json.Encoder().encode_lines(conversations))
    summary = f"{len(conversations):,} distinct questions, from {len(chats.positions):,} of the run's steps."
    click.echo(summary if str(out) == "-" else inert(f"Wrote {out}: {summary}"), err=str(out) == "-")


def _export_table(run: str, table: str, form: str, out: Path) -> None:
    from ...engine.store.catalogue import find_run
    from ...engine.store.export import export_table, write_table
    from ..text import inert

    reader = find_run(run)
    if form not in FORMATS:
        raise InputError(f"{out}: that ending names no format. {suggest(form, FORMATS)} Or add --format.")
    if _ending(out) != form and _ending(out) in (*FORMATS, *ENDINGS):
        raise InputError(f"{out}: that ending does not go with --format {form}. Change one of them.")
    if str(out) == "-":
        if form == "parquet" and sys.stdout.isatty():
            raise InputError("Parquet is not text, so it cannot be shown here. Name a file with --out.")
        write_table(reader, table, form, sys.stdout.buffer)
    else:
        rows = export_table(reader, table, form, out)
        click.echo(inert(f"Wrote {out}: {rows:,} rows."))
    if (every := reader.header.spec.log.steps_every) > 1 and table == "steps":
        click.echo(f"This run logged the steps of one episode in {every} (log.steps_every).", err=True)
