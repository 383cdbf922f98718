"""The wrapper that `watchfloor.record` puts around a PettingZoo environment."""

from typing import Any

from pettingzoo.utils import BaseParallelWrapper

from ...games.adapter import Adapter
from .recording import Options
from .wrappers import Recorded, calling, not_ours


class RecordedParallelEnv(Recorded, BaseParallelWrapper):  # type: ignore[misc]
    """A `ParallelEnv` whose episodes make a run. The shaped reward is the mean of what its agents get."""

    def __init__(self, env: Any, options: Options) -> None:
        if not isinstance(env.unwrapped, Adapter):
            raise not_ours(env)
        super().__init__(env)
        self._start_recording(calling(env.unwrapped), options)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        with self._resetting(seed):
            return self.env.reset(seed=seed, options=options)

    def step(self, actions: Any, *messages: Any, **keywords: Any) -> Any:
        self.recording.will_step()
        _, rewards, terminated, truncated, _ = result = self.env.step(actions, *messages, **keywords)
        self.recording.stepped(sum(rewards.values()) / len(rewards))
        if all(terminated[agent] or truncated[agent] for agent in rewards):
            self._ended((0,))
        return result
