"""Refuses, before a run is made, what its engine would trip over later."""

from itertools import pairwise
from typing import NamedTuple

from ...models.guidance.techniques import AuxiliaryLoss, BehaviourCloning, Features, Mask
from ..agents.attachments import attach
from ..config.footprint import require_memory
from ..config.players import kind_of, require_known_network
from ..config.spec import RewardSettings, RunSpec
from ..errors import InputError, suggest
from ..games import Scenario
from ..games.emulation import Gap, require_emulated, require_namespaces
from ..games.features import require_inputs
from ..protocols import Game
from ..store import tensorboard
from ..store.overrides import read_overrides
from ..store.records import NO_ATTACHMENTS, Attachments

NO_EMULATED_TRAINING = (
    "--emulate is for `play` and `evaluate`, as is `emulate` in a file. Train on the simulator, and then try it: "
    "watchfloor evaluate RUN --emulate"
)


class Checked(NamedTuple):
    """All that it takes to make a run, on this machine or on another."""

    spec: RunSpec
    game: Game
    attachments: Attachments
    scenario: Scenario | None


def game_of(spec: RunSpec) -> Game:
    """Make a spec's game, and check that the spec fits it."""
    game = spec.game.on(spec.game.load_scenario())
    require_fit(spec, game)
    return game


def require_fit(spec: RunSpec, game: Game) -> None:
    """Refuse settings that do not go together, or not with this game."""
    game.require_attacker(spec.game.red)
    game.require_length(spec.game.steps)
    if spec.external or "external" in map(kind_of, spec.bases):
        raise InputError("Only watchfloor.record makes a run of your own learner. Wrap its environment in that.")
    require_emulator_settings(spec, game)
    if spec.log.tensorboard:
        tensorboard.require_installed()
    if spec.reward.function is not None and kind_of(spec.reward.function) != "code":
        raise InputError(f"reward.function: write '{spec.reward.function}' as module:attribute, as in mine:reward.")
    if spec.learns:
        require_known_network(spec.policy.network)
        game.action_set(spec.policy.actions)
        require_inputs(game, spec.policy, "policy.")
        _require_known_causes(spec.reward, game)
    _require_team_settings(spec, game)
    if spec.learns and spec.policy.network == "graph":
        _require_graph_settings(spec, game)
    if spec.varies_scenario:
        _require_scenario_settings(spec, game)
    if any(earlier >= later for earlier, later in pairwise((*spec.extended_after, spec.episodes))):
        raise InputError("extended_after: each number must be lower than the next, and the last lower than episodes.")
    if spec.learns and spec.games != 1:
        raise InputError(f"games is for an agent that does not learn. Set {spec.agent}.games.")
    for place, technique in enumerate(spec.techniques if spec.agent == "dqn" else ()):
        if isinstance(technique, AuxiliaryLoss | BehaviourCloning) or (
            isinstance(technique, Mask) and technique.mode != "sampling"
        ):
            raise InputError(
                f"guidance.{place}: this technique changes how an actor is trained, and DQN has none. "
                "Use masks at sampling, reward_shaping or features."
            )
    if spec.opening and spec.opening.red_moves and kind_of(spec.game.red) != "code":
        raise InputError(f"opening.red_moves is for an attacker of your own, and {spec.game.red} chooses for itself.")
    if spec.opening and any(action >= len(game.actions) for action, *_ in spec.opening.moves):
        raise InputError(f"opening.moves: this game's actions run from 0 to {len(game.actions) - 1}.")


def _require_known_causes(reward: RewardSettings, game: Game) -> None:
    if reward.without and reward.function:
        raise InputError("reward.function takes the place of reward.without, so the two cannot both be set. Keep one.")
    for cause in reward.without:
        if cause not in game.causes:
            raise InputError(f"reward.without: {game.describe()} has no cost '{cause}'. {suggest(cause, game.causes)}")


def require_emulator_settings(spec: RunSpec, game: Game) -> None:
    """Refuse what the emulator cannot play, and its settings in a run that is not emulated."""
    if not spec.emulate:
        if spec.gap != Gap():
            raise InputError("gap: these are settings of the emulator. Leave them out, or add --emulate.")
        return
    if spec.learns:
        raise InputError(NO_EMULATED_TRAINING)
    require_emulated(game)
    if spec.games != 1:
        raise InputError("games: the emulator plays one episode at a time. Leave it out.")
    if spec.opening:
        raise InputError("opening: an emulated episode cannot be played again, so it cannot start as another did.")


def _require_team_settings(spec: RunSpec, game: Game) -> None:
    """Refuse the settings for a team of agents where they cannot apply."""
    if spec.reward.credit == "own" and game.defenders is None:
        raise InputError(f"reward.credit: the hosts are not shared out among agents in {game.describe()}. Use team.")
    if spec.reward.credit == "own" and spec.reward.function:
        raise InputError(
            "reward.function takes the place of reward.credit=own, so the two cannot both be set. Keep one."
        )
    if spec.agent == "ppo" and spec.ppo.team_critic and len(game.agents) == 1:
        raise InputError(f"ppo.team_critic: there is only one agent in {game.describe()}.")
    if spec.agent == "ppo" and spec.ppo.team_critic and spec.ppo.shared:
        raise InputError("ppo.team_critic needs a critic of its own. Set ppo.team_critic=false or ppo.shared=false.")
    if spec.policy.network != "per-host":
        return
    if game.parts is None:
        raise InputError(f"policy.network: per-host is for CAGE 3 and CAGE 4, not for {game.describe()}. Use mlp.")
    for place, technique in enumerate(spec.techniques):
        if isinstance(technique, Features) and technique.encoding != "one_hot":
            raise InputError(
                f"guidance.{place}.encoding: an action's number means nothing to the per-host network, which treats "
                "all hosts alike. Use one_hot."
            )


def _require_graph_settings(spec: RunSpec, game: Game) -> None:
    if not game.is_host_graph:
        cure = "Use per-host, as the preset champion does there." if game.parts else "Use mlp."
        raise InputError(f"policy.network: graph is for CAGE 2 without Block, not for {game.describe()}. {cure}")
    if not spec.hidden:
        raise InputError(f"{spec.agent}.hidden: the graph network needs at least one layer.")
    if spec.shows_advice:
        raise InputError("guidance: the graph network takes no advice as features. Use another technique, or mlp.")


def _require_scenario_settings(spec: RunSpec, game: Game) -> None:
    """Refuse whatever is tied to one network, in a run that trains on many."""
    tied = {
        "policy.network=graph": spec.policy.network != "graph",
        "agent=ppo": spec.agent != "ppo",
        "ppo.overlap=false": spec.overlaps,
        "teacher=none": spec.teacher != "none",
        "no monitor": spec.monitor is not None,
    }
    if needed := [setting for setting, is_lacking in tied.items() if is_lacking]:
        raise InputError(
            f"scenarios.families: training on many networks needs {' and '.join(needed)}. "
            "To train on game.scenario alone, add --set 'scenarios.families=[]'."
        )
    if spec.scenarios.hosts[0] > spec.scenarios.hosts[1]:
        raise InputError("scenarios.hosts: give the fewest hosts first, and then the most.")
    for red in spec.scenarios.reds:
        if red not in game.attackers:
            raise InputError(f"scenarios.reds: '{red}' is not a built-in attacker. {suggest(red, game.attackers)}")


def check(spec: RunSpec, scenario: Scenario | None = None, inherited: Attachments = NO_ATTACHMENTS) -> Checked:
    """Check a spec, on the network that it names unless a `scenario` is given, and read every file that it names."""
    scenario = scenario or spec.game.load_scenario()
    game = spec.game.on(scenario)
    require_fit(spec, game)
    require_memory(spec, game)
    spec, attachments = attach(spec, game, inherited)
    if spec.learns and spec.policy.actions == "no_decoys" and kind_of(spec.teacher) == "operator":
        for example in read_overrides(spec.teacher, game, attachments).examples:
            if game.actions[example.action].family == "Decoy":
                raise InputError(
                    f"One of the overrides is {game.action_names[example.action]}, and this agent lays no decoys. "
                    "Add --set policy.actions=all."
                )
    if spec.emulate:
        require_namespaces()
    return Checked(spec, game, attachments, scenario)
