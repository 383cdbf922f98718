"""What the name of an agent or a teacher stands for."""

from typing import Literal

from ...models.settings import NETWORKS
from ..errors import InputError
from ..user_code import is_code

LEARNERS = ("ppo", "dqn")
TREES = ("tree", "tree-guarded", "tree-no-switch")
# The trained agents that ship with Watchfloor. Each is made by the preset of the same name.
CAGE2_PRETRAINED = ("champion", "forensic")
PRETRAINED = (*CAGE2_PRETRAINED, "generalist", "cage3-champion", "cage4-champion")
# These are built in, and can both play and advise.
ADVISERS = (*PRETRAINED, "llm", "lookup", "planner", "rules", "react", *TREES, "operator")
AGENTS = ("sleep", "random", *ADVISERS)
TEACHERS = (*ADVISERS, "none")
# The name of the planner on top of an agent is this, and then the name of that agent.
ON_TOP = "planner@"
# The agent of a run that `watchfloor.record` made. No run or kept agent can have this name.
EXTERNAL = "your learner"
NO_AGENT = "This run was recorded from your own training loop, so it holds no agent."

Kind = Literal[
    "none", "learner", "sleep", "random", "rules", "llm", "planner", "tree", "operator", "code", "trained", "external"
]


def kind_of(name: str) -> Kind:
    """Classify a player by its name alone. A name of no other kind is that of a trained agent."""
    match name:
        case "none" | "sleep" | "random" | "rules" | "llm" | "planner":
            return name
        case _ if name.lower().startswith(ON_TOP):
            return "planner"
        case "lookup":  # it is made as the language model is, from the same prompt
            return "llm"
        case "react":  # CAGE 3's second set of fixed rules
            return "rules"
        case _ if name == EXTERNAL:
            return "external"
        case _ if name in LEARNERS:
            return "learner"
        case _ if name.partition("@")[0] == "operator":
            return "operator"
        case _ if name in TREES or name.lower().endswith(".tree"):
            return "tree"
        case _ if is_code(name):
            return "code"
    return "trained"


def base_of(name: str) -> str:
    """Return the AGENT of `planner@AGENT`, whose files, code or model it uses. Any other name is its own base."""
    while name.lower().startswith(ON_TOP):
        name = name[len(ON_TOP) :]
    return name


def plays_as_teacher(agent: str) -> bool:
    """Return whether an agent is a teacher that plays its own advice."""
    return kind_of(agent) not in ("learner", "sleep", "random", "trained")


def require_known_network(name: str) -> None:
    if name not in NETWORKS and kind_of(name) != "code":
        raise InputError(
            f"policy.network: there is no network '{name}'. Use {', '.join(NETWORKS)}, or name your own as "
            "module:attribute, as in mine:Network."
        )
