"""A spec with the files that it names, for a worker that has no shared disk."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import structs

from ..errors import InputError
from ..sim.game import Game
from ..sim.scenario import Scenario
from ..spec import RunSpec, is_operator, is_saved, is_tree
from ..store.saved import agent_file, find_saved
from ..trees.grammar import LEARNED, Node
from ..trees.text import read_tree


class Parcel(NamedTuple):
    spec: bytes
    scenario: bytes
    files: dict[str, bytes]


def _renamed(spec: RunSpec, rename: Callable[[str], str]) -> RunSpec:
    """Each absolute path goes through `rename`. A model is too large to send, and the scenario goes apart."""

    def new(name: str | None) -> str | None:
        return rename(name) if name and (name.startswith("/") or is_operator(name)) else name

    return structs.replace(
        spec,
        agent=new(spec.agent),
        teacher=new(spec.teacher),
        monitor=new(spec.monitor),
        policy=structs.replace(spec.policy, start_from=new(spec.policy.start_from)),
        ppo=structs.replace(spec.ppo, critic_from=new(spec.ppo.critic_from)),
        llm=structs.replace(spec.llm, prompt=new(spec.llm.prompt), rationale=new(spec.llm.rationale)),
    )


def pack(spec: RunSpec, game: Game) -> Parcel:
    files: dict[str, bytes] = {}

    def add(content: bytes, suffix: str) -> str:
        files[name := f"{len(files)}{suffix}"] = content
        return name

    def with_parts(node: Node) -> Node:
        own = node.word in LEARNED and node.argument.startswith("/")
        argument = add(Path(node.argument).read_bytes(), ".safetensors") if own else node.argument
        return Node(node.word, argument, tuple(map(with_parts, node.children)))

    @cache  # an agent that is also the teacher stays one and the same
    def send(name: str) -> str:
        if is_operator(name):
            raise InputError("The operator's overrides cannot be sent to a cluster. Run this without --cluster.")
        if is_tree(name):
            return "/" + add(with_parts(read_tree(name, game)).text.encode(), ".tree")
        if is_saved(name) and not name.lower().endswith((".safetensors", ".jinja")):
            return "/" + add(agent_file(find_saved(name)), ".safetensors")
        return "/" + add(Path(name).read_bytes(), Path(name).suffix)

    return Parcel(msgspec.json.encode(_renamed(spec, send)), msgspec.json.encode(game.scenario), files)


def unpack(parcel: Parcel, folder: Path) -> tuple[RunSpec, Game]:
    for name, content in parcel.files.items():
        (folder / name).write_bytes(content)
    spec = _renamed(msgspec.json.decode(parcel.spec, type=RunSpec), lambda name: f"{folder}{name}")
    return spec, spec.game.on(msgspec.json.decode(parcel.scenario, type=Scenario))
