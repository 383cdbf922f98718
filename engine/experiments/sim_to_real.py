"""The `sim-to-real` experiment, which plays agents that know only the simulator on the emulator.

As in Koutsoukos's slides, an OOD detector is fitted on an agent's simulated play, and is then shown its emulated play.
Every world starts its episodes from the same seeds, so its returns can be set against the simulator's one by one.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...models.intervals import margin_of_mean
from ...models.llm.fetch import Progress
from ..agents.ood import OODDetector
from ..config.players import base_of, kind_of
from ..config.unused_settings import require_among
from ..errors import InputError
from ..games.emulation import Gap
from ..protocols import Array
from .evaluation import Advance
from .evaluation_plan import EvaluationPlan, plan_evaluation
from .executors import Executor
from .fitting import fit_ood_detector
from .studies import Rows, Table, run_studies
from .transitions import Episodes, play_episodes

AGENTS = ("forensic", "champion", "tree", "tree-guarded", "rules", "llm")
# The episodes are as long as the one that the slides emulate. Each has B-line or Meander as its attacker.
SETTINGS = {
    "episodes": 50,
    "game.red": "mixed",
    "game.steps": 50,
    "gap.late_records": 0.2,
    "gap.lost_records": 0.2,
    "gap.background_traffic": 0.05,
    "gap.restore_steps": 2,
}
# For each episode in a world, a detector is fitted on so many simulated ones, and tried on so many fresh ones.
FITTING_FACTOR, FRESH_FACTOR = 200, 40
SIMULATOR, CONTROL = "simulator", "emulator, no gap"


def plan_sim_to_real(
    agents: Sequence[str], given: Mapping[str, Any], tell: Callable[[str], object]
) -> dict[str, EvaluationPlan]:
    """Check the experiment, and return each agent's plan. `given` holds the user's changes to `SETTINGS`."""
    require_among(given, ("seed", "episodes", "game", "gap", "llm"), "experiment sim-to-real")
    if not str(given.get("game.name", "cage2")).lower().startswith("cage2"):
        raise InputError(f"sim-to-real is only for CAGE 2, since {given['game.name']} has no emulator.")
    without_llm = {key: value for key, value in given.items() if not key.startswith("llm.")}
    asks_llm = {name: kind_of(base_of(name.lower())) == "llm" for name in agents or AGENTS}
    plans = {}
    for name, asks in asks_llm.items():
        # If no agent asks a model, the first one refuses the model's settings.
        own = given if asks or not any(asks_llm.values()) else without_llm
        changes = {**SETTINGS, **own, "agent": name, "emulate": True}
        plans[name] = plan_evaluation(changes, changes, None, (), (), tell)
    return plans


def worlds_of(gap: Gap) -> dict[str, Gap | None]:
    """Return the simulator, the emulator with no gap, with each of these settings that is on, and with them all."""
    alone = {
        "late records": Gap(late_records=gap.late_records, longest_delay=gap.longest_delay),
        "lost records": Gap(lost_records=gap.lost_records),
        "background traffic": Gap(background_traffic=gap.background_traffic),
        "slow Restore": Gap(restore_steps=gap.restore_steps),
    }
    alone = {name: each for name, each in alone.items() if each != Gap()}
    return {SIMULATOR: None, CONTROL: Gap(), **alone, **({"all together": gap} if len(alone) > 1 else {})}


def count_studies(plans: Mapping[str, EvaluationPlan]) -> int:
    return sum(1 + len(worlds_of(plan.spec.gap)) for plan in plans.values())


def fetch_models(plans: Mapping[str, EvaluationPlan], progress: Progress) -> None:
    """Load any language model once, so that the workers find it ready, and one that cannot be had is refused now."""
    for plan in plans.values():
        if base_of(plan.spec.agent) == "llm":
            plan.make_agent((), progress).close()


def _fit(plan: EvaluationPlan) -> OODDetector:
    [(red, steps)] = plan.cells
    with plan.make_agent(()) as agent:
        return fit_ood_detector(agent, [red], steps, FITTING_FACTOR * plan.episodes, plan.spec.seed)


def _play(plan: EvaluationPlan, gap: Gap | None) -> Episodes:
    [(red, steps)] = plan.cells
    episodes = FRESH_FACTOR * plan.episodes if gap is None else plan.episodes
    with plan.make_agent(()) as agent:
        if agent.explores:  # Its draws are the emulator's only if it plays one episode at a time here too.
            agent.max_envs = 1
        return play_episodes(agent, red, steps, episodes, plan.spec.seed, gap)


def run_sim_to_real(plans: Mapping[str, EvaluationPlan], executor: Executor, advance: Advance) -> list[Table]:
    """Play every agent in every world on the executor, and return the three tables."""
    # The last agent's fit starts first, so that a language model's answers are cached before its other studies.
    studies: dict[str, Callable[[], object]] = {name: partial(_fit, plans[name]) for name in reversed(list(plans))}
    for name, plan in plans.items():
        studies |= {f"{name} ({world})": partial(_play, plan, gap) for world, gap in worlds_of(plan.spec.gap).items()}
    results = run_studies(studies, executor, advance)
    returns: Rows = []
    flags: Rows = []
    examples: Rows = []
    for name, plan in plans.items():
        detector, simulated = results[name], results[f"{name} ({SIMULATOR})"].first(plan.episodes)
        for world in worlds_of(plan.spec.gap):
            played = results[f"{name} ({world})"]
            unfamiliar = played.unfamiliar_to(detector)
            flags.append((name, world, *_flag_figures(unfamiliar)))
            if world == SIMULATOR:
                returns.append((name, world, *_with_margin(simulated.returns), None, None, None))
                continue
            agrees = played.agrees_with(simulated)
            changes = played.returns - simulated.returns
            returns.append((name, world, *_with_margin(played.returns), *_with_margin(changes), _percent(agrees[-1])))
            if world != CONTROL or not agrees.all():
                example = _commonest_first(played, detector, unfamiliar & ~agrees)
                examples.append((name, world, example or "Nothing was flagged after any episode had parted."))
    [(red, steps)], episodes = plan.cells, plan.episodes
    return [
        Table(
            f"Return over {steps} steps against {red}, on the same {episodes:,} seeds in each world",
            ("agent", "world", "return", "its margin", "change", "change's margin", "% same"),
            returns,
        ),
        Table(
            f"What the OOD detector flags, beside its false alarms in {FRESH_FACTOR * episodes:,} simulated episodes",
            ("agent", "world", "% of episodes", "per 1,000 transitions", "its margin"),
            flags,
        ),
        Table(
            "The transition that is most often flagged first, once an episode has parted from the simulator's",
            ("agent", "world", "example"),
            examples,
        ),
    ]


def _with_margin(samples: Array) -> tuple[float, float | None]:
    return round(float(np.mean(samples)), 9) + 0.0, margin_of_mean(samples)  # adding 0.0 turns a negative zero plain


def _percent(conditions: Array) -> float:
    return 100 * float(np.mean(conditions))


def _flag_figures(unfamiliar: Array) -> tuple[float | None, ...]:
    """Return the percent of episodes with a flag, and the flags in 1,000 transitions with a margin over episodes."""
    return _percent(unfamiliar.sum(axis=0) > 0), *_with_margin(1000 * unfamiliar.mean(axis=0))


def _commonest_first(played: Episodes, detector: OODDetector, flagged: Array) -> str | None:
    """Describe each episode's first flagged transition, and return the description that the most of them have."""
    firsts = ((int(episode), int(flagged[:, episode].argmax())) for episode in np.flatnonzero(flagged.any(axis=0)))
    described = Counter(played.describe(detector.game, episode, step) for episode, step in firsts)
    return min(described, key=lambda words: (-described[words], len(words)), default=None)
