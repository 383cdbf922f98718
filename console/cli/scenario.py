"""`watchfloor scenario`."""

from pathlib import Path

import click

from ...engine.errors import InputError


@click.group()
def scenario() -> None:
    """Make networks."""


@scenario.command()
@click.option("--hosts", type=int, required=True, help="How many hosts, from 4 to 4,096.")
@click.option(
    "--seed", type=click.IntRange(0, 10**15 - 1), default=0, metavar="N", help="Chooses among networks of that size."
)
@click.option("--out", type=Path, metavar="FILE.yaml", help="Write here, not to the terminal. It is never overwritten.")
def generate(hosts: int, seed: int, out: Path | None) -> None:
    """Write a network of three subnets with a route for B-line.

    Other commands take the same network as --scenario generated-HOSTS-SEED, with no file.
    """
    from ...engine.sim.scenarios import generator, load_scenario

    text = generator.as_yaml(generator.generate(load_scenario(), hosts, seed))
    if out is None:
        click.echo(text, nl=False)
        return
    try:
        with out.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"{out}: {error.strerror}. Choose another name.") from error
