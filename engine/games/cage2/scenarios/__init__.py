"""Finds a scenario: built in, generated, or the user's file."""

import re
from pathlib import Path

from .... import documents
from ....errors import InputError
from ..scenario import Scenario
from .generator import generate
from .varied import generate_varied


def load_scenario(name: str = "cage2") -> Scenario:
    """Load `cage2`, `generated-HOSTS[-SEED]`, `varied-HOSTS[-SEED]`, or the YAML file at a path."""
    if wanted := re.fullmatch(r"(generated|varied)-(\d{1,9})(?:-(\d{1,15}))?", name.lower()):
        family, hosts, seed = wanted[1], int(wanted[2]), int(wanted[3] or 0)
        return generate_varied(hosts, seed) if family == "varied" else generate(load_scenario(), hosts, seed)
    if name.lower().partition("-")[0] in ("generated", "varied") and not Path(name).is_file() and not Path(name).suffix:
        raise InputError(f"There is no scenario named '{name}'. Give its hosts and perhaps a seed, as in varied-40-7.")
    path = documents.locate(name, Path(__file__).parent, (".yaml", ".yml"), "scenario")
    return documents.convert_file(documents.read_yaml(path), Scenario, path, path)
