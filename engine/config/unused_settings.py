"""Refuses a setting that would have no effect, so that nothing that the user asks for is ignored."""

import inspect
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ..errors import InputError
from ..games import SHARED_SETTINGS, find_game
from ..user_code import import_attribute
from .loading import dotted
from .players import base_of, kind_of, plays_as_teacher
from .spec import RunSpec

_CRITIC_SETTINGS = ("critic_epochs", "critic_lr", "critic_max_norm")
_TEAM_GAMES = {"cage3": "CAGE 3", "cage4": "CAGE 4"}


def require_used(specs: Iterable[RunSpec], changes: Mapping[str, Any], source: object) -> None:
    """Refuse a change that has no effect on any of the specs."""
    candidates = list(specs)
    for key, value in dotted(changes):
        reasons = [why_unused(key, value, spec) for spec in candidates]
        if reasons and all(reasons):
            raise InputError(f"{source}: {key} would have no effect: {reasons[0]}")


def require_among(changes: Mapping[str, Any], usable: Collection[str], command: str) -> None:
    """Refuse a change to a setting that a command does not read. `usable` holds keys, and names of whole tables."""
    for key, _ in dotted(changes):
        if key not in usable and key.partition(".")[0] not in usable:
            raise InputError(f"`{command}` does not use {key}. Leave it out. It takes: {', '.join(usable)}.")


def why_unused(key: str, value: Any, spec: RunSpec) -> str | None:
    """Say why a setting has no effect on this spec's run, and what would give it one."""
    table, _, setting = key.partition(".")
    kinds, team_game = set(map(kind_of, spec.bases)), _TEAM_GAMES.get(spec.game.name)
    if value == []:  # it asks for nothing, and gets that
        return None
    if spec.external and table != "game":
        return None if describes_recording(key) else "your own loop does the training."
    if table == "game" and setting not in (*SHARED_SETTINGS, *find_game(spec.game.name).own_settings):
        return f"the game {spec.game.name} has no such setting. Leave it out."
    if table == "gap" and not spec.emulate:
        return "it is a setting of the emulator. Leave it out, or add --emulate to `play` or `evaluate`."
    if key == "gap.longest_delay" and not spec.gap.late_records:
        return "no record is late. Leave it out, or raise gap.late_records."
    if table in ("ppo", "handover", "dqn") and spec.agent != (learner := "dqn" if table == "dqn" else "ppo"):
        return (
            f"it is for {learner.upper()}, and the agent is {spec.agent}. Leave it out, or train with agent={learner}."
        )
    if (table in ("policy", "scenarios", "corrections", "guidance") or key == "log.checkpoints") and not spec.learns:
        return f"it is for an agent that learns, and {spec.agent} only plays. Leave it out, or use `train`."
    if key in ("ppo.hidden", "dqn.hidden") and not _takes_hidden_sizes(spec.policy.network):
        return f"{spec.policy.network} has no parameter hidden_sizes. Leave it out, or add that parameter."
    if key == "trust" and not (kinds & {"trained", "tree", "operator"} or spec.ppo.critic_from):
        return "it lets a trained agent use code or a server again, and none plays or advises here. Leave it out."
    if table == "llm" and "llm" not in kinds:
        return "no language model plays or advises here. Leave it out, or make llm the teacher or the agent."
    if spec.teacher == "none" and (table == "guidance" or (key == "advice" and not plays_as_teacher(spec.agent))):
        return "there is no teacher. Leave it out, or name one."
    if key == "device" and spec.device != "cpu" and kind_of(base_of(spec.agent)) not in ("learner", "trained"):
        return f"the agent {spec.agent} is not a network. Leave it out."
    if key == "threads" and value != 1 and not kinds & {"learner", "trained", "tree", "operator", "code"}:
        return "it counts torch's threads, and no network plays here. Leave it out. The LLM has llm.threads."
    if table in ("ppo", "handover") and key.endswith(_CRITIC_SETTINGS) and spec.ppo.shared:
        return "the actor and the critic share one network, which takes the actor's settings. Or set ppo.shared=false."
    if key == "ppo.overlap" and spec.overlaps and any(each.weight(spec.episodes - 1) for each in spec.techniques):
        return "it applies once the teacher has handed over, and here it never does. Leave it out, or raise fade."
    if not spec.techniques and key.startswith(("handover.guided", "handover.fading", "ppo.critic_teacher_weight")):
        return "it applies while a teacher guides, and here none does. Leave it out, or use a preset with guidance."
    if key == "policy.actions" and spec.policy.actions == "no_decoys" and spec.game.option == "cage2-thesis":
        return "the thesis's game has no decoys. Leave it out, or add --game cage2."
    if key == "reward.base" and spec.reward.base == "normalised" and team_game:
        return f"{team_game} has no normalised reward. Leave it out. To rescale the reward, set reward.scale."
    if table == "guidance" and team_game and _sets_imagined_states(key, value):
        return (
            f"no states are imagined in {team_game}, where rehearsal uses only those that were played. "
            "Leave imagined out."
        )
    if key == "policy.memory" and not spec.policy.memory and spec.policy.network in ("per-host", "graph"):
        return f"the {spec.policy.network} network always reads blue's memory. Leave it out, or set policy.network=mlp."
    if key == "policy.message_passing" and spec.policy.network != "graph":
        return "only the graph network passes messages. Leave it out, or set policy.network=graph."
    if table == "scenarios" and not spec.scenarios.families:
        return "no other networks are drawn. Leave it out, or set scenarios.families."
    if key == "log.checkpoints" and min(spec.log.checkpoints, default=0) > spec.episodes:
        return f"the run ends after {spec.episodes} episodes. Name earlier ones."
    if key.startswith("guidance.") and spec.techniques and not any(each.weight(0) for each in spec.techniques):
        return "the teacher would never have any weight. Raise hold, or lower fade."
    if key == "advice" and spec.teacher == "none" and spec.agent == "rules":
        return "the agent rules is always sure of one action, and there is no teacher. Leave it out."
    for place, technique in enumerate(spec.techniques):
        if key in (f"guidance.{place}.every", f"guidance.{place}.decay") and not technique.fade:
            return f"the weight never fades. Leave it out, or raise guidance.{place}.fade."
    if table == "corrections" and setting == ("confidence" if spec.agent == "dqn" else "margin"):
        return "PPO takes corrections.confidence, and DQN takes corrections.margin."
    return None


def describes_recording(key: str) -> bool:
    """Return whether a setting says anything about a run that `watchfloor.record` made."""
    own = ("episodes", "policy.memory", "policy.evidence", "policy.actions", "log.steps_every", "log.tensorboard")
    return key in (*own, "seed") or key.startswith(("game.", "external.settings."))


def _sets_imagined_states(key: str, value: Any) -> bool:
    """Return whether a setting does so, by its own key or inside a whole technique or a list of them."""
    if isinstance(value, list):
        return any(_sets_imagined_states(key, each) for each in value)
    return bool(value.get("imagined")) if isinstance(value, dict) else key.endswith(".imagined")


def _takes_hidden_sizes(network: str) -> bool:
    """Return whether a network is given the setting `hidden`. Finding out imports the code that the user named."""
    factory = import_attribute(network) if kind_of(network) == "code" else None
    return not callable(factory) or "hidden_sizes" in inspect.signature(factory).parameters


def teaches(spec: RunSpec) -> bool:
    """Return whether the spec's teacher has any effect on what its agent learns."""
    return bool(spec.techniques or (spec.learns and kind_of(spec.teacher) == "operator" and spec.corrections.steps))


def require_guidance(spec: RunSpec, changes: Mapping[str, Any], source: object) -> None:
    """Refuse a teacher that would teach nothing, unless the `changes` say outright that there is no guidance."""
    if spec.learns and spec.teacher != "none" and not teaches(spec) and "guidance" not in dict(dotted(changes)):
        raise InputError(
            f"{source}: the teacher {spec.teacher} would teach nothing, as there is no guidance. Use a preset that has "
            """some, such as guided or thesis-llm, or add some, as in --set 'guidance=[{kind="mask"}]'. """
            "For a teacher that only advises you on screen, add --set 'guidance=[]'."
        )
