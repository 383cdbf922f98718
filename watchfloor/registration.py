"""Registers the Gymnasium ids. Importing Gymnasium takes longer than `--help` may, so this waits for someone to."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


def _register(gymnasium: ModuleType) -> None:
    for name, rules, steps in (("Cage2-v0", "official", 100), ("Cage2Thesis-v0", "thesis", 32)):
        gymnasium.register(
            f"watchfloor/{name}",
            entry_point="watchfloor.engine.sim.gym:CageEnv",
            vector_entry_point="watchfloor.engine.sim.gym:CageVectorEnv",
            kwargs={"rules": rules, "max_steps": steps},
        )


class _AfterGymnasium:
    """A finder that lets the others find Gymnasium, and registers once it has been loaded."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "gymnasium":
            return None
        found = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        if (spec := next(filter(None, found), None)) and spec.loader:
            load = spec.loader.exec_module

            def load_and_register(module: ModuleType) -> None:
                load(module)
                _register(module)

            spec.loader.exec_module = load_and_register  # type: ignore[method-assign]
        return spec


def register() -> None:
    if "gymnasium" in sys.modules:
        _register(sys.modules["gymnasium"])
    else:
        sys.meta_path.insert(0, _AfterGymnasium())
