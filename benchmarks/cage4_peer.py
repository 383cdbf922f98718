"""The original CAGE 4 simulator, set up as its official evaluation does it."""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

CHECKOUT_HELP = "a checkout of cage-challenge-4; gym, networkx and prettytable must be importable"
LENGTH = 500
# The original imports these, and never uses them in play.
UNUSED = {
    "pygame": ("pygame", "pygame.freetype"),
    "ray": ("ray", "ray.rllib", "ray.rllib.env", "ray.rllib.env.multi_agent_env"),
}


def make_original(checkout: Path, seed: Any) -> tuple[Any, Any]:
    """Return the original's `CybORG`, and the `BlueFlatWrapper` around it. `seed` is a number or a generator."""
    if not (checkout / "CybORG" / "Agents" / "Wrappers" / "BlueFlatWrapper.py").exists():
        raise SystemExit(f"{checkout} is not a checkout of cage-challenge-4.")
    if "CybORG" not in sys.modules:
        for package, modules in UNUSED.items():
            if find_spec(package) is None:
                sys.modules.update({module: MagicMock(MultiAgentEnv=object) for module in modules})
        sys.path.insert(0, str(checkout))
    from CybORG import CybORG
    from CybORG.Agents import EnterpriseGreenAgent, FiniteStateRedAgent, SleepAgent
    from CybORG.Agents.Wrappers import BlueFlatWrapper
    from CybORG.Simulator.Scenarios import EnterpriseScenarioGenerator

    scenario = EnterpriseScenarioGenerator(
        blue_agent_class=SleepAgent,
        green_agent_class=EnterpriseGreenAgent,
        red_agent_class=FiniteStateRedAgent,
        steps=LENGTH,
    )
    cyborg = CybORG(scenario, "sim", seed=seed)
    return cyborg, BlueFlatWrapper(cyborg)
