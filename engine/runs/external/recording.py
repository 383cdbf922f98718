"""The user's side of a recorded run. It notes what their loop does, and leaves all the slow work to a thread."""

import os
import sys
import time
import traceback
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import isfinite
from numbers import Integral
from pathlib import Path
from threading import current_thread
from typing import Any, NamedTuple, NoReturn, SupportsFloat

import numpy as np
from msgspec import structs
from numpy.typing import ArrayLike

from ...config.players import EXTERNAL
from ...config.spec import External, LogSettings, PolicySettings, RunSpec
from ...errors import InputError
from ...games.adapter import Played
from ...games.features import require_switches
from ...games.journal import Episode
from ...protocols import Array
from ...store.labels import make_labels
from ...store.records import NO_ATTACHMENTS, Status
from ..launch import create_run
from ..preflight import Checked
from .log_thread import End, LogThread
from .replay import Noted

# A row of probabilities may miss 1 by this much, as one in half precision does.
TOLERANCE = 0.02
LONGEST_LEARNER, LONGEST_SETTING = 32, 200
WAITING = "Waiting for your learner's first episode to end"
NO_STEPS = "It saw no step: train on the environment that `record` returns, and not on the one that it was given."
# The columns of the table of updates that a user can fill, in the order of `log_update`.
FIGURES = (
    "actor_loss", "critic_loss", "entropy", "entropy_coefficient", "approx_kl", "clip_fraction", "explained_variance",
    "epsilon",
)  # fmt: skip


Figures = ArrayLike | Mapping[str, ArrayLike]


class Options(NamedTuple):
    """The keywords of `watchfloor.record`, which describes them."""

    out: str | os.PathLike[str] | None = None
    name: str | None = None
    tags: Iterable[str] = ()
    note: str | None = None
    learner: str | None = None
    settings: Mapping[str, object] | None = None
    episodes: int | None = None
    steps_every: int = 16
    tensorboard: bool = False


class _Step(NamedTuple):
    """What the user's loop knew of one step, for each environment."""

    rewards: Any
    probabilities: Array | None
    values: Array | None


class Recording:
    """A run that is being made of the user's own training. It is the `recording` of what `watchfloor.record` returns.

    `path` is the run's file.
    """

    def __init__(self, played: Played, options: Options) -> None:
        game = played.settings.on(played.scenario)
        game_actions = np.array(played.game_actions)
        self._spec = _described(_spec_of(played, options), options.learner, options.settings)
        self._shape = played.num_envs, len(game.agents), game_actions.shape[1]
        tags = [options.tags] if isinstance(options.tags, str) else options.tags
        run = create_run(
            Checked(self._spec, game, NO_ATTACHMENTS, played.scenario),
            self._spec.agent_name,
            Status(message=WAITING),
            None if options.out is None else Path(options.out),
            labels=make_labels(options.name, tags, options.note),
        )
        self.path = run.path
        self.closed = False
        # Whether the steps of an episode that is under way may be kept. If not, `log_policy` can be spared.
        self.wants_policy = True
        # A callback may set this. It is called just before each such step, which is the time for `log_policy`.
        self.before_step: Callable[[], None] | None = None
        self.on_close: Callable[[], object] | None = None
        self.read_unfinished: Callable[[Sequence[int]], Sequence[Episode | None]] | None = None
        # How many actions each agent chooses among.
        self.action_counts = [game_actions.shape[1]] * len(game.agents)
        self._agents = game.agents
        self._process, self._earlier_error = os.getpid(), getattr(sys, "last_value", None)
        self._began = time.monotonic()
        self._episodes = self._steps_taken = 0
        self._lengths: set[int] = set()
        self._cut_at: int | None = None  # the length of the latest episode that a reset cut short
        self._warned: set[str] = set()
        self._expected_steps: int | None = None
        self._steps: list[_Step] = []
        self._first = np.zeros(played.num_envs, np.int64)  # where in that list each episode starts
        self._probabilities: Array | None = None
        self._values: Array | None = None
        self._figures = defaultdict[str, list[float]](list)
        self._update_mark = self._latest_update = 0.0, 0  # the seconds and the steps so far
        self._thread = LogThread(run, game_actions)
        self._thread.start()

    def log_policy(self, probabilities: Figures | None = None, values: Figures | None = None) -> None:
        """Give the action probabilities and the value estimates behind the next step. Call this before `step`.

        Either may be left out, and either may be a torch tensor. Probabilities have the shape of the step's actions
        and then one axis for the choices. Values have one number for each action, or one for each environment.
        With PettingZoo, each is a dictionary by agent.
        """
        num_envs, agents, actions = self._shape
        if probabilities is not None:
            given = self._in_rows(probabilities, actions)
            if given.shape[-1:] != (actions,) or given.size != num_envs * agents * actions:
                raise InputError(f"probabilities: give {num_envs * agents} row(s) of {actions}, not {given.shape}.")
            if not (given.min() >= 0 and np.abs(given.sum(axis=-1) - 1).max() <= TOLERANCE):
                raise InputError("probabilities: each row must be from 0 to 1, and add up to 1. Logits need a softmax.")
            self._probabilities = given.reshape(self._shape)
            if not self._external.gives_probabilities:
                self._change(external=structs.replace(self._external, gives_probabilities=True))
        if values is not None:
            given = self._in_rows(values, 1)
            if given.size not in (num_envs, num_envs * agents):
                raise InputError(f"values: give {num_envs * agents} number(s), not {given.shape}.")
            self._values = given.reshape(num_envs, -1)

    def _in_rows(self, given: Figures, width: int) -> Array:
        """Return the numbers as an array. In a dictionary by agent, a row that is shorter than `width` is padded."""
        if not isinstance(given, Mapping):
            return _floats(given)
        rows = [_floats(given[agent]).ravel() for agent in self._agents if agent in given]
        if len(given) != len(self._agents) or len(rows) != len(given) or max(map(len, rows)) > width:
            raise InputError(f"log_policy: give up to {width} number(s) for each of {', '.join(self._agents)}.")
        padded = np.zeros((len(rows), width), np.float32)
        for place, row in enumerate(rows):
            padded[place, : len(row)] = row
        return padded

    def log_update(
        self,
        *,
        actor_loss: SupportsFloat | None = None,
        critic_loss: SupportsFloat | None = None,
        entropy: SupportsFloat | None = None,
        entropy_coefficient: SupportsFloat | None = None,
        approx_kl: SupportsFloat | None = None,
        clip_fraction: SupportsFloat | None = None,
        explained_variance: SupportsFloat | None = None,
        epsilon: SupportsFloat | None = None,
    ) -> None:
        """Give the figures of an update. Updates between which no episode has ended are logged as their mean."""
        figures = actor_loss, critic_loss, entropy, entropy_coefficient, approx_kl, clip_fraction
        for name, figure in zip(FIGURES, (*figures, explained_variance, epsilon), strict=True):
            if figure is not None:
                self._figures[name].append(float(figure) if isinstance(figure, float) else _floats(figure).item())
        self._latest_update = time.monotonic() - self._began, self._steps_taken

    def describe(
        self, learner: str | None = None, settings: Mapping[str, object] | None = None, steps: int | None = None
    ) -> None:
        """Say what is learning, and for how many more `steps` in all. What `record` was told stays as it is."""
        self._spec = _described(self._spec, learner, settings)
        if steps is not None and (self._expected_steps or not self._external.expected):
            self._expected_steps = self._steps_taken + steps
        self._change()

    def close(self, error: BaseException | None = None) -> None:
        """End the run, with every episode that has ended in its file. `error` is what ended the user's loop, if any."""
        if os.getpid() != self._process:  # a forked worker has a copy
            return
        was_open, self.closed = not self.closed, True
        if was_open:
            if error is None and not self._thread.error:
                self._log_last_cut()
            self._send_update()
            self._thread.send(_end_after(error))
            if self.on_close:
                self.on_close()
        if current_thread() is not self._thread:  # the garbage collector may run in any thread
            self._thread.join()
        if was_open and (failure := self._thread.error):
            raise InputError(f"{self.path}: the recording has failed. {failure}") from failure
        if was_open and error is None and not self._episodes:
            why = f"None had ended after {self._steps_taken} step(s)." if self._steps_taken else NO_STEPS
            self.warn_once(f"{self.path} holds no episodes. {why}")

    def _log_last_cut(self) -> None:
        """Log an episode that is as long as the last one that was cut short, since a limit outside has ended it too."""
        env_indices = np.flatnonzero(len(self._steps) - self._first == self._cut_at).tolist() if self._cut_at else []
        if env_indices and self.read_unfinished:
            self.ended(env_indices, self.read_unfinished(env_indices), resets_at_once=True)

    def warn_once(self, message: str) -> None:
        """Python's own filter will not do, since it forgets what it has shown whenever a library changes it."""
        if message not in self._warned:
            self._warned.add(message)
            warnings.warn(message, stacklevel=3)

    def close_unasked(self) -> None:
        """End the run because the program is ending, or has dropped the environment."""
        error = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
        self.close(None if error is self._earlier_error else error)

    def __reduce__(self) -> NoReturn:
        raise InputError("A recorded environment cannot be copied or pickled. Copy the one that it wraps.")

    # The wrappers call the next five.

    def unfinished(self) -> list[int]:
        """Return the environments whose episodes have played some steps, and have not ended."""
        return [] if self.closed else np.flatnonzero(self._first < len(self._steps)).tolist()

    def was_reset(self, seed: object, envs: Array | slice, unfinished: Mapping[int, Episode | None]) -> None:
        """Hear that these environments have been reset. An `unfinished` episode there is logged as far as it got."""
        if cut := [index for index in np.arange(len(self._first))[envs].tolist() if index in unfinished]:
            self._cut_at = len(self._steps) - int(self._first[cut[0]])
            self.ended(cut, [unfinished[index] for index in cut], resets_at_once=True)
        self._first[envs] = len(self._steps)
        self._forget()
        if not self._steps_taken and _is_seed(seed):
            self._change(seed=int(seed))  # type: ignore[call-overload]

    def will_step(self) -> None:
        if self.before_step and self.wants_policy:
            self.before_step()

    def stepped(self, rewards: Any) -> None:
        """Hear each environment's reward, as the learner gets it. Nobody may change the array afterwards."""
        if not self.closed:
            self._steps.append(_Step(rewards, self._probabilities, self._values))
            self._probabilities = self._values = None
            self._steps_taken += self._shape[0]

    def ended(self, env_indices: Sequence[int], episodes: Sequence[Episode | None], resets_at_once: bool) -> None:
        """Hear that episodes have ended. Unless the next ones have begun already, the next step only starts them."""
        if self._thread.error:
            self.close()
        self._send_update()
        seconds, batch = time.monotonic() - self._began, self._episodes + 1
        rewards = np.array([step.rewards for step in self._steps], np.float64).reshape(len(self._steps), -1)
        notes: list[Noted] = []
        for index, episode in zip(env_indices, episodes, strict=True):
            if episode is not None and len(episode.actions):
                number = batch + len(notes)
                kept = (number - 1) % self._spec.log.steps_every == 0
                noted = Noted(number, batch, seconds, episode, kept, episode.rewards)
                notes.append(self._with_the_learners_side(noted, index, rewards))
        self._episodes += len(notes)
        self._thread.send(notes)
        self._first[list(env_indices)] = len(self._steps) + (0 if resets_at_once else 1)
        self._forget()
        self._lengths.update(len(noted.episode.actions) for noted in notes)
        if notes and self._expected_steps:
            self._expect(self._expected_steps, max(self._lengths))
        # Episodes of one length end in the order in which they began, so those under way are the next to end.
        in_order = self._shape[0] == 1 or len(self._lengths) == 1
        self.wants_policy = not in_order or -self._episodes % self._spec.log.steps_every < self._shape[0]

    def _with_the_learners_side(self, noted: Noted, index: int, rewards: Array) -> Noted:
        """Add the rewards that the learner got in one environment and, if the steps are kept, what it made of them."""
        first, (_, agents, actions) = self._first[index], self._shape
        length = len(noted.episode.actions)
        if len(self._steps) - first != length:
            if any(step.probabilities is not None or step.values is not None for step in self._steps[first:]):
                self.warn_once(
                    "The game takes other steps than your loop does, so probabilities and values cannot be matched to "
                    "its steps, and are left out. To keep them, drop the wrapper that adds steps."
                )
            return noted
        noted = noted._replace(shaped_rewards=rewards[first:, index])
        if not noted.kept:
            return noted
        probabilities = np.full((length, agents, actions), np.nan, np.float32)
        values = np.full((length, agents), np.nan, np.float32)
        for place, step in enumerate(self._steps[first:]):
            if step.probabilities is not None:
                probabilities[place] = step.probabilities[index]
            if step.values is not None:
                values[place] = step.values[index]
        return noted._replace(probabilities=probabilities, values=np.where(np.isfinite(values), values, np.nan))

    def _forget(self) -> None:
        """Drop the steps that belong to no episode that is still under way."""
        spent = min(int(self._first.min()), len(self._steps))
        del self._steps[:spent]
        self._first -= spent

    def _expect(self, steps: int, length: int) -> None:
        """Turn the steps that a learner is going to take into episodes, once their length is known."""
        if (episodes := max(1, steps // length)) > self._spec.episodes or not self._external.expected:
            self._change(episodes=episodes, external=structs.replace(self._external, expected=True))

    def _send_update(self) -> None:
        if not self._figures:
            return
        (seconds, steps), (seconds_before, steps_before) = self._latest_update, self._update_mark
        finite = {name: list(filter(isfinite, self._figures.pop(name, ()))) for name in FIGURES}
        means = {name: sum(figures) / len(figures) if figures else None for name, figures in finite.items()}
        samples = steps - steps_before
        row = {"episodes": self._episodes, "teacher_weight": 0.0, "samples": samples, "seconds": seconds}
        self._thread.send(row | means | {"steps_per_second": samples / (seconds - seconds_before)})
        self._update_mark = self._latest_update

    @property
    def _external(self) -> External:
        assert self._spec.external is not None
        return self._spec.external

    def _change(self, **changes: Any) -> None:
        self._spec = structs.replace(self._spec, **changes)
        self._thread.send(self._spec)


def _floats(numbers: Any) -> Array:
    """Return a copy as a NumPy array, since the user may write to their own again."""
    if hasattr(numbers, "detach"):
        numbers = numbers.detach().cpu().float().numpy()
    return np.array(numbers, np.float32)


def _is_seed(seed: object) -> bool:
    return isinstance(seed, Integral) and 0 <= int(seed) < 1 << 63


def _end_after(error: BaseException | None) -> End:
    if error is None or (isinstance(error, SystemExit) and not error.code):
        return End("finished")
    if not isinstance(error, Exception):  # such as Ctrl-C
        return End("stopped")
    return End("failed", "".join(traceback.format_exception(error)))


def _spec_of(played: Played, options: Options) -> RunSpec:
    require_switches(tensorboard=options.tensorboard)
    counts = {"steps_every": options.steps_every, "episodes": 1 if options.episodes is None else options.episodes}
    for keyword, count in counts.items():
        if isinstance(count, bool) or not _is_seed(count) or not count:
            raise InputError(f"{keyword}: give a whole number from 1 up, not {count!r}.")
    return RunSpec(
        episodes=int(counts["episodes"]),
        agent=EXTERNAL,
        game=played.settings,
        policy=PolicySettings(**played.inputs._asdict()),
        log=LogSettings(int(options.steps_every), checkpoints=(), tensorboard=bool(options.tensorboard)),
        external=External(expected=options.episodes is not None),
    )


def _described(spec: RunSpec, learner: str | None, settings: Mapping[str, object] | None) -> RunSpec:
    """Return the spec with whatever it does not say yet. A setting named `seed` becomes the run's seed."""
    known = spec.external or External()
    if learner is not None and not (isinstance(learner, str) and learner.isprintable()):
        raise InputError(f"learner: give a short name such as 'PPO', not {learner!r:.60}.")
    if not isinstance(settings, Mapping | None):
        raise InputError("settings: give a dictionary, such as vars(args).")
    given = dict(settings or {})
    if _is_seed(given.get("seed")):
        spec = structs.replace(spec, seed=int(given.pop("seed")))  # type: ignore[call-overload]
    texts = {str(key): str(value)[:LONGEST_SETTING] for key, value in given.items()}
    name = known.learner or (learner or "").strip()[:LONGEST_LEARNER]
    external = structs.replace(known, learner=name, settings=texts | known.settings)
    return structs.replace(spec, external=external)
