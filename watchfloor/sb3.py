"""Recording for Stable-Baselines3: the wrapper for its `VecEnv`, and the callback that logs what its learners think."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import ActionWrapper, spaces
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper, unwrap_vec_wrapper

from .engine.errors import InputError
from .engine.games.journal import Episode
from .engine.runs.external.recording import Options, Recording
from .engine.runs.external.wrappers import Recorded, not_ours

__all__ = ["RecordCallback"]

# The attributes of a model that are logged as its settings, where it has them.
HYPERPARAMETERS = (
    "seed", "learning_rate", "gamma", "gae_lambda", "n_envs", "n_steps", "batch_size", "n_epochs", "ent_coef",
    "vf_coef", "max_grad_norm", "target_kl", "buffer_size", "learning_starts", "gradient_steps", "tau",
    "target_update_interval", "exploration_fraction", "exploration_final_eps", "policy_kwargs",
)  # fmt: skip


class RecordedVecEnv(Recorded, VecEnvWrapper):
    """A Stable-Baselines3 `VecEnv` whose episodes make a run."""

    def __init__(self, venv: VecEnv, options: Options) -> None:
        if not venv.has_attr("open_journal"):
            raise not_ours(venv)
        super().__init__(venv)
        self._start_recording(
            venv.env_method, options, resets_at_once=True, has_workers=not isinstance(venv.unwrapped, DummyVecEnv)
        )

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        self.recording.describe(settings=None if seed is None else {"seed": seed})
        return self.venv.seed(seed)

    def reset(self) -> Any:
        with self._resetting():
            return self.venv.reset()

    def step_async(self, actions: Any) -> None:
        self.recording.will_step()
        self.venv.step_async(actions)

    def step_wait(self) -> Any:
        _, rewards, ended, _ = result = self.venv.step_wait()
        self._batch_stepped(rewards, ended)
        return result

    def _read_journals(self, env_indices: Sequence[int]) -> Sequence[Episode | None]:
        return [episode for [episode] in self.venv.env_method("read_journal", indices=env_indices)]


class _LatestOutput:
    """A forward hook that keeps what a network was last given and gave, so that it need not be run a second time."""

    def __init__(self) -> None:
        self.latest: tuple[Any, torch.Tensor] | None = None

    def __call__(self, _module: torch.nn.Module, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        self.latest = None if output.requires_grad else (inputs[0], output)


class RecordCallback(BaseCallback):
    """Gives a recorded environment the model's action probabilities, values, losses and hyperparameters.

    It serves DQN and the actor-critic algorithms, such as PPO, A2C and MaskablePPO. It does not change the training.
    What it cannot log, it leaves out with a warning.
    """

    def __init__(self) -> None:
        super().__init__()
        self._output = _LatestOutput()
        self._recordings: list[tuple[slice, Recording]] = []
        self._hook: torch.utils.hooks.RemovableHandle | None = None
        self._collecting = self._is_readable = self._gives_probabilities = False

    def _on_training_start(self) -> None:
        model: Any = self.model
        self._let_go()
        self._recordings = _find_recordings(self.training_env)
        first = self._recordings[0][1]
        self._is_readable = isinstance(model, DQN | OnPolicyAlgorithm) and (
            isinstance(model, DQN) or hasattr(model.policy, "value_net")
        )
        if not self._is_readable:
            first.warn_once(
                f"RecordCallback cannot read the policy of {type(model).__name__}, so only the episodes are recorded. "
                "You can give the probabilities yourself, with env.recording.log_policy."
            )
            return
        self._gives_probabilities = _takes_the_games_actions(self.training_env, first)
        if not self._gives_probabilities:
            first.warn_once(
                "A wrapper changes the model's actions before the game gets them, so RecordCallback leaves the "
                "probabilities out. The episodes, values and losses are still recorded."
            )
        self._updates = model._n_updates
        settings = {name: getattr(model, name, None) for name in HYPERPARAMETERS}
        settings = {name: "a schedule" if callable(value) else value for name, value in settings.items()}
        steps_each = (model._total_timesteps - model.num_timesteps) // model.n_envs
        for envs, recording in self._recordings:
            given = {name: value for name, value in settings.items() if value not in (None, {})}
            recording.describe(type(model).__name__, given, steps_each * (envs.stop - envs.start))
        first.before_step = self._log_policy

    def _on_rollout_start(self) -> None:
        self._log_update()
        self._output.latest = None
        self._on_step()

    def _on_step(self) -> bool:
        self._collecting = True
        self._listen(self._is_readable and self._recordings[0][1].wants_policy)
        return True

    def _listen(self, wanted: bool) -> None:
        """Hook the network only while its output is wanted, since torch calls a hooked module more slowly."""
        if wanted and not self._hook:
            model: Any = self.model
            network = model.q_net if isinstance(model, DQN) else model.policy.value_net
            self._hook = network.register_forward_hook(self._output)
        elif self._hook and not wanted:
            self._hook.remove()
            self._hook = self._output.latest = None

    def _on_rollout_end(self) -> None:
        self._collecting = False

    def _on_training_end(self) -> None:
        self._log_update()
        self._let_go()

    def _let_go(self) -> None:
        for _, recording in self._recordings:
            recording.before_step = None
        self._listen(False)

    def _log_policy(self) -> None:
        """Log the distribution from which the next step's actions have just been drawn."""
        if not self._collecting:
            return
        self._collecting = False  # until the model's step is over, since another callback may play too
        probabilities, values = self._epsilon_greedy() if isinstance(self.model, DQN) else self._actor_critic()
        for envs, recording in self._recordings:
            try:
                recording.log_policy(
                    probabilities[envs] if self._gives_probabilities else None, None if values is None else values[envs]
                )
            except InputError as error:
                recording.warn_once(f"RecordCallback leaves out what it cannot log of the model's policy: {error}")

    def _actor_critic(self) -> tuple[Any, Any]:
        values = self._output.latest and self._output.latest[1].cpu().numpy()
        if not self._gives_probabilities:
            return None, values
        drawn: Any = self.model.policy.action_dist
        if hasattr(drawn, "distributions"):  # one for each agent, under a mask
            each = drawn.distributions
        else:
            each = drawn.distribution if isinstance(drawn.distribution, list) else [drawn.distribution]
        probabilities = each[0].probs if len(each) == 1 else torch.stack([part.probs for part in each], dim=1)
        return probabilities.cpu().numpy(), values

    def _epsilon_greedy(self) -> tuple[Any, Any]:
        """Return DQN's distribution, and its best action's value. Before it starts to learn, it plays at random."""
        model: Any = self.model
        actions, observations = int(model.action_space.n), model._last_obs
        if model.num_timesteps < model.learning_starts:
            return np.full((model.n_envs, actions), 1 / actions), None
        latest, self._output.latest = self._output.latest, None
        if latest and isinstance(observations, np.ndarray) and np.array_equal(latest[0].cpu().numpy(), observations):
            action_values = latest[1].cpu().numpy()
        else:  # it explored, and so did not run its network
            with torch.no_grad():
                action_values = model.q_net(model.policy.obs_to_tensor(observations)[0]).cpu().numpy()
            self._output.latest = None
        probabilities = np.full(action_values.shape, model.exploration_rate / actions)
        probabilities[np.arange(model.n_envs), action_values.argmax(axis=1)] += 1 - model.exploration_rate
        return probabilities, action_values.max(axis=1)

    def _log_update(self) -> None:
        """Log the figures that the model left in its logger, if it has learned since the last time."""
        model: Any = self.model
        if not self._is_readable or model._n_updates == self._updates:
            return
        self._updates, logged = model._n_updates, self.logger.name_to_value
        if isinstance(model, DQN):
            figures = {"critic_loss": logged.get("train/loss"), "epsilon": model.exploration_rate}
        else:
            entropy_loss = logged.get("train/entropy_loss")
            figures = {
                "actor_loss": logged.get("train/policy_gradient_loss", logged.get("train/policy_loss")),
                "critic_loss": logged.get("train/value_loss"),
                "entropy": None if entropy_loss is None else -entropy_loss,
                "entropy_coefficient": model.ent_coef,
                **{name: logged.get(f"train/{name}") for name in ("approx_kl", "clip_fraction", "explained_variance")},
            }
        for _, recording in self._recordings:
            recording.log_update(**figures)


def _takes_the_games_actions(env: VecEnv, recording: Recording) -> bool:
    """Return whether the model's choices reach the game as they are. A wrapper may reorder them, and keep the space."""
    space = env.action_space
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return False
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    return counts == recording.action_counts and not any(env.env_is_wrapped(ActionWrapper))


def _find_recordings(env: VecEnv) -> list[tuple[slice, Recording]]:
    """Return each recording with the environments that it follows. A model puts a single one in a `DummyVecEnv`."""
    if isinstance(whole := unwrap_vec_wrapper(env, RecordedVecEnv), RecordedVecEnv):
        return [(slice(0, env.num_envs), whole.recording)]
    singles = env.unwrapped.envs if isinstance(env.unwrapped, DummyVecEnv) else []
    found = [
        (slice(index, index + 1), single.get_wrapper_attr("recording"))
        for index, single in enumerate(singles)
        if single.has_wrapper_attr("recording")
    ]
    if not found:
        raise InputError("RecordCallback found no recording. Give the model watchfloor.record(env) in place of env.")
    return found
