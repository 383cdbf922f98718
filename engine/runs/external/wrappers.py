"""The wrappers that `watchfloor.record` puts around an environment. They change nothing that passes through them.

The seeds and the game's own actions come from the journal of the innermost environment. So any wrappers may stand in
between, and that environment may be in another process.
"""

import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, VectorEnv, VectorWrapper

from ...errors import InputError
from ...games.adapter import Adapter, Played
from ...games.journal import Episode
from ...protocols import Array
from ...training.red_gym import RedEnv, RedVectorEnv
from .recording import Options, Recording

# Calls a method by name on each innermost environment, and returns what each returned.
Call = Callable[..., Sequence[Any]]


def not_ours(env: object) -> InputError:
    """Return the error for an environment that cannot be recorded. It names the innermost one, and not a wrapper."""
    inner: Any = getattr(env, "unwrapped", env)
    if getattr(inner, "envs", None):  # a batch of single environments
        inner = inner.envs[0].unwrapped
    if isinstance(inner, RedEnv | RedVectorEnv):
        return InputError(
            "record: the learner is red in Cage2Red-v0, and only an environment in which blue plays can be recorded. "
            "To see what your attacker has learned, name it as --red module:attribute in `play` or `evaluate`."
        )
    return InputError(
        f"record: {type(inner).__name__} is not one of the environments in which blue plays, and does not wrap one. "
        "Make one with gymnasium.make, gymnasium.make_vec, watchfloor.parallel_env or Stable-Baselines3's make_vec_env."
    )


def _read_journals(call: Call, journals: int, env_indices: Sequence[int], under_way: bool) -> Sequence[Episode | None]:
    """Return the episodes of these environments, which share one journal or have one each."""
    if journals == 1:
        [episodes] = call("read_journal", env_indices, under_way)
        return list(episodes)
    each = call("read_journal", (0,), under_way)
    return [each[index][0] for index in env_indices]


def calling(adapter: Adapter) -> Call:
    return lambda method, *arguments: [getattr(adapter, method)(*arguments)]


class Recorded:
    """What all the wrappers share. `recording` is the run, which ends when the environment is closed."""

    def _start_recording(
        self, call: Call, options: Options, resets_at_once: bool = False, has_workers: bool = False
    ) -> None:
        self._resets_at_once = resets_at_once
        parts: Sequence[Played] = call("open_journal", resets_at_once)
        try:
            if any(part != parts[0] for part in parts):
                raise InputError(
                    "record: these environments differ in their keywords, and a run has one game. Record each by "
                    "itself. For a mix of attackers, there is red='mixed'."
                )
            self.recording = Recording(parts[0]._replace(num_envs=len(parts) * parts[0].num_envs), options)
        except BaseException:
            call("close_journal")
            raise
        self._read = partial(_read_journals, call, len(parts))
        # Workers are not asked to close their journals. After Ctrl-C they may be gone, or in the middle of a step.
        if not has_workers:
            self.recording.read_unfinished = partial(self._read, under_way=True)
            self.recording.on_close = partial(call, "close_journal")
        weakref.finalize(self, self.recording.close_unasked)

    def _ended(self, env_indices: Sequence[int]) -> None:
        if not self.recording.closed:
            self.recording.ended(env_indices, self._read_journals(env_indices), self._resets_at_once)

    def _read_journals(self, env_indices: Sequence[int]) -> Sequence[Episode | None]:
        return self._read(env_indices, False)

    @contextmanager
    def _resetting(self, seed: object = None, envs: Array | slice = slice(None)) -> Iterator[None]:
        """Stand around a reset. Its environments' episodes are read before it, and are logged only if it succeeds."""
        unfinished = self.recording.unfinished()
        episodes = dict(zip(unfinished, self._read(unfinished, True), strict=True)) if unfinished else {}
        yield
        self.recording.was_reset(seed, envs, episodes)

    def _batch_stepped(self, rewards: Array, ended: Array) -> None:
        self.recording.stepped(np.array(rewards))
        if np.count_nonzero(ended):
            self._ended(np.flatnonzero(ended).tolist())

    def close(self, **keywords: Any) -> None:
        """End the run, and close the environment. Called while an error passes, it ends the run with that error."""
        try:
            self.recording.close(sys.exception())
        finally:
            super().close(**keywords)  # type: ignore[misc]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> Any:
        self.close()


class RecordedEnv(Recorded, gymnasium.Wrapper[Any, Any, Any, Any]):
    """A single Gymnasium environment whose episodes make a run."""

    def __init__(self, env: gymnasium.Env[Any, Any], options: Options) -> None:
        if not isinstance(env.unwrapped, Adapter):
            raise not_ours(env)
        super().__init__(env)
        self._start_recording(calling(env.unwrapped), options)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        with self._resetting(seed):
            return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        self.recording.will_step()
        _, reward, terminated, truncated, _ = result = self.env.step(action)
        self.recording.stepped(float(reward))
        if terminated or truncated:
            self._ended((0,))
        return result


class RecordedVectorEnv(Recorded, VectorWrapper):
    """A Gymnasium vector environment whose episodes make a run, in any mode of vectorisation and of autoreset."""

    def __init__(self, env: VectorEnv[Any, Any, Any], options: Options) -> None:
        inner: Any = env.unwrapped
        if not isinstance(inner, Adapter) and not (
            hasattr(inner, "call") and all(inner.call("has_wrapper_attr", "open_journal"))
        ):
            raise not_ours(env)
        super().__init__(env)
        at_once = env.metadata.get("autoreset_mode") == AutoresetMode.SAME_STEP
        call = calling(inner) if isinstance(inner, Adapter) else inner.call
        self._start_recording(call, options, at_once, has_workers=isinstance(inner, AsyncVectorEnv))

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        envs = (options or {}).get("reset_mask", slice(None))  # Gymnasium takes this out of the dictionary
        with self._resetting(seed, envs):
            return self.env.reset(seed=seed, options=options)

    def step(self, actions: Any) -> Any:
        self.recording.will_step()
        _, rewards, terminated, truncated, _ = result = self.env.step(actions)
        self._batch_stepped(rewards, np.logical_or(terminated, truncated))
        return result
