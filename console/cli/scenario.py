"""`watchfloor scenario`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from .options import json_option, print_json

if TYPE_CHECKING:
    from ...engine.games.cage2 import Scenario

_out_option = click.option(
    "--out", type=Path, metavar="FILE.yaml", help="Write here, not to the terminal. It is never overwritten."
)


@click.group()
def scenario() -> None:
    """Check, show, import and generate networks."""


@scenario.command()
@click.argument("name", metavar="NAME|FILE.yaml")
@json_option
def check(name: str, as_json: bool) -> None:
    """Say whether a network can be played, and by which attackers."""
    from ...engine.errors import InputError
    from ...engine.games.cage2 import find_routes, load_scenario

    network = load_scenario(name)
    try:
        routes = len(find_routes(network))
        problem = None
    except InputError as error:
        routes = 0
        problem = str(error)
    sizes = {"hosts": len(network.hosts), "subnets": len(network.subnets), "b_line_routes": routes}
    if as_json:
        print_json({"name": network.name, **sizes, "b_line_problem": problem})
    else:
        click.echo(f"{network.name} is sound: {len(network.hosts)} hosts in {len(network.subnets)} subnets.")
        click.echo(problem or f"Every attacker can play it; B-line has {routes} routes.")


@scenario.command()
@click.argument("name", default="cage2", metavar="[NAME|FILE.yaml]")
@click.option("--yaml", "as_yaml", is_flag=True, help="Print it as a scenario file, to copy and edit.")
@json_option
def show(name: str, as_yaml: bool, as_json: bool) -> None:
    """List a network's hosts."""
    from ...engine.games.cage2 import load_scenario
    from ..reports.printing import print_table

    if as_yaml and as_json:
        raise click.UsageError("Give --yaml or --json, not both.")
    network = load_scenario(name)
    if as_json:
        print_json(network)
        return
    if as_yaml:
        _write(network, None)
        return
    rows = []
    for label, subnet in network.subnets.items():
        title = f"{label} (gated)" if subnet.gated else label
        for place, member in enumerate(subnet.hosts):
            rows.append((title if place == 0 else "", *_host_cells(network, member)))
    print_table(("subnet", "host", "system", "value", "hops", "reveals", "ports"), rows)


def _host_cells(network: Scenario, name: str) -> tuple[str, ...]:
    host = network.hosts[name]
    notes = {network.foothold: " (foothold)", network.critical: " (critical)"}
    return (
        name + notes.get(name, ""),
        host.os,
        f"{host.value:g}",
        str(network.hops.get(name, "")),
        " ".join(host.reveals),
        " ".join(str(service.port) for service in host.services),
    )


@scenario.command("import")
@click.argument("file", type=Path, metavar="FILE.yaml")
@click.option("--images", type=Path, metavar="FOLDER", help="By default, the folder `images` beside the file.")
@click.option("--name", help="By default, the file's name.")
@_out_option
def import_(file: Path, images: Path | None, name: str | None, out: Path | None) -> None:
    """Turn a CybORG 2.1 scenario into one of ours. Whatever is left out or changed is named on stderr."""
    from ...engine.games.cage2.scenarios.cyborg import import_scenario
    from ..text import inert_lines

    network, notes = import_scenario(file, images, name)
    _write(network, out)
    for note in notes:
        click.echo(inert_lines(f"Note: {note}"), err=True)


@scenario.command()
@click.option("--hosts", type=int, required=True, help="How many hosts, from 4 to 4,096.")
@click.option(
    "--seed", type=click.IntRange(0, 10**15 - 1), default=0, metavar="N", help="Chooses among networks of that size."
)
@click.option(
    "--family",
    type=click.Choice(["generated", "varied"]),
    default="generated",
    help="A generated network is like the official one. A varied one has 2 to 8 subnets and mixed services.",
)
@_out_option
def generate(hosts: int, seed: int, family: str, out: Path | None) -> None:
    """Write a network with a route for B-line.

    Other commands take the same network as --scenario FAMILY-HOSTS-SEED, with no file.
    """
    from ...engine.games.cage2 import load_scenario
    from ...engine.games.cage2.scenarios.generator import require_size

    require_size(hosts)
    _write(load_scenario(f"{family}-{hosts}-{seed}"), out)


def _write(network: Scenario, out: Path | None) -> None:
    """Write a scenario file, or print it if there is no `out`."""
    from ...engine.games.cage2.scenarios.generator import as_yaml
    from ...engine.new_file import new_file

    if out is None:
        click.echo(as_yaml(network), nl=False)
        return
    with new_file(out) as draft:
        draft.write_text(as_yaml(network), encoding="utf-8")
