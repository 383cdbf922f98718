"""Follows the loop, and writes what it plays and learns to the run file."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ..store.commands import OperatorDecision
from ..store.overview import PHASES
from ..store.reader import RunReader
from ..store.records import Position
from ..store.writer import RunWriter
from ..training.callbacks import Callback
from ..training.loop import Loop
from ..training.rollout import Rollout
from .breakpoints import hits
from .controller import Controller
from .replay_check import LoggedBatch
from .rows import Columns, episode_columns, step_tables
from .tour import Tour

if TYPE_CHECKING:
    from ...models.learning import UpdateReport

CHECKPOINT_SECONDS = 30
# Where a checkpoint is very large, they are spaced out so that saving takes no more than this share of the time.
MOST_SAVING = 0.05
# A finished run keeps its state if that is no larger than this. Otherwise it is played again to be extended.
KEPT_BYTES = 32_000_000
# An update that takes longer than this says what it is doing.
QUICK_UPDATE_SECONDS = 0.3


class Recorder(Callback):
    """The callback that keeps a run's log.

    A step that someone is looking at is written before it is shown. The rest go in when their episodes end, on
    another thread while the agent learns.

    A resumed run first plays again what the log holds beyond its checkpoint. That is only checked, never written.
    """

    def __init__(
        self, loop: Loop, reader: RunReader, writer: RunWriter, controller: Controller, on_caught_up: Callable[[], None]
    ) -> None:
        """`on_caught_up` is called once all that was logged has been played again, and found the same."""
        self._loop, self._reader, self._writer, self._controller = loop, reader, writer, controller
        self._threshold = loop.ood_detector.threshold if loop.ood_detector else 0.0
        self._critic = loop.trainer.values_at if loop.trainer else None
        self._batch_started = time.monotonic()
        self._next_checkpoint = self._batch_started + CHECKPOINT_SECONDS
        self._started = self._batch_started
        self._speed: float | None = None
        self._shown: dict[int, int] = {}  # by environment, the latest step that was written while it waited
        self._reason: str | None = None  # why the step that is to be reviewed must wait, if it meets a breakpoint
        self._unfinished: set[int] = set()  # those whose step has no outcome in the log yet
        # The checkpoint on which a run stopped is kept for good, since it may have been named since.
        self._lasting = [*loop.spec.log.checkpoints, *reader.checkpoints()]
        self._logged_episodes = controller.status.episodes_done
        self._resumed = controller.status.position is not None
        self._logged: LoggedBatch | None = None
        self._on_caught_up, self._replaying = on_caught_up, True
        self._tour = Tour(loop.spec, loop.game, controller) if controller.status.touring else None
        self._learning_since = 0.0
        self._updates_are_slow = True  # until one has been timed

    def starting(self) -> None:
        loop, held = self._loop, self._controller.status.held_weight
        done = loop.episodes_done
        begun = self._replaying and (done < self._logged_episodes or self._reader.nearest(Position(done + 1, 0), True))
        self._logged = LoggedBatch(self._reader, done + 1, loop.next_batch_size()) if begun else None
        if begun:
            return
        self._catch_up()
        if self._tour:
            self._tour.pace_batch(done, loop.next_batch_size())
        if held != loop.script.weight_after(done):
            loop.script.weights[done] = held
            self._writer.rows("held_weights", [{"episodes": done, "weight": held}])

    def _catch_up(self) -> None:
        if self._replaying:
            self._replaying = False
            self._started = time.monotonic() - (self._reader.recent()[0] or 0)
            self._on_caught_up()

    def _tables(self, rollout: Rollout, envs: NDArray[np.intp], first: int, pending: bool) -> dict[str, Columns]:
        """Return these environments' rows for each table, checked against the log where it has them already."""
        tables = step_tables(rollout, self._critic, envs, first, pending)
        if self._logged:
            return {table: self._logged.check(table, columns) for table, columns in tables.items()}
        return tables

    def _write(self, tables: dict[str, Columns]) -> None:
        for table, columns in tables.items():
            self._writer.columns(table, columns)

    def _is_new(self, rollout: Rollout) -> bool:
        """Return whether play has come to a step that the log does not hold yet."""
        return self._logged is None or (not self._logged.whole and rollout.played >= self._logged.steps_played)

    def attending(self) -> bool:
        return self._controller.attending() or bool(self._controller.status.breakpoints)

    def needs_all_advice(self) -> bool:
        status = self._controller.status
        return status.breakpoints.disagreement and not status.paused

    def to_review(self, rollout: Rollout) -> Iterator[int]:
        """Yield the watched environment and then, for as long as the run goes on, any other that meets a breakpoint."""
        if rollout.other_scenario or not self._is_new(rollout):
            return
        controller, watched = self._controller, rollout.watched
        if self._replaying and self._logged:
            self._tables(rollout, np.array(self._logged.envs, np.intp), 0, pending=True)
            self._catch_up()
        reasons, seen = self._hits(rollout), {watched}
        self._reason = reasons.get(watched)
        if self._reason or controller.attending():
            yield watched
            reasons = self._hits(rollout)  # At each stop, the operator may pause or change the breakpoints.
        while others := reasons.keys() - seen:
            env_index = min(others)
            seen.add(env_index)
            self._reason = reasons[env_index]
            yield env_index
            reasons = self._hits(rollout)

    def _hits(self, rollout: Rollout) -> dict[int, str]:
        status = self._controller.status
        return hits(status.breakpoints, rollout, self._threshold) if status.breakpoints and not status.paused else {}

    def review(self, rollout: Rollout) -> Sequence[OperatorDecision]:
        controller, watched = self._controller, rollout.watched
        position = Position(rollout.first_episode + watched, rollout.played + 1)
        with self._writer.atomic():
            self._write_shown(rollout)
            self.llm_calls(position.episode)
            if self._tour:
                place = rollout.played, rollout.rows_of(watched)
                self._tour.pace_step((rollout.actions[place].tobytes(), rollout.questions[place].tobytes()))
            if self._reason:
                controller.break_off(self._reason)
            controller.publish(**position._asdict(), message="")
        return controller.await_decisions(position, rollout.view.only(rollout.rows_of(watched)))

    def _write_shown(self, rollout: Rollout) -> None:
        """Write the watched environment up to the step that waits, and what came of earlier waits in the others."""
        watched = rollout.watched
        played_since = {env_index for env_index in self._unfinished if self._shown[env_index] < rollout.played}
        for env_index in played_since | {watched}:
            first = self._shown.get(env_index, 0)
            self._write(self._tables(rollout, np.array([env_index]), first, pending=env_index == watched))
        self._unfinished = (self._unfinished - played_since) | {watched}
        self._shown[watched] = rollout.played

    def _kept_envs(self, rollout: Rollout) -> NDArray[np.intp]:
        """Return the environments whose steps go into the log, which holds steps only of the run's own network."""
        if rollout.other_scenario:
            return np.zeros(0, np.intp)
        episodes = rollout.first_episode + np.arange(rollout.num_envs)
        kept = (episodes - 1) % self._loop.spec.log.steps_every == 0
        kept |= rollout.by_env(rollout.steered).any(axis=(0, 2))
        kept[list(self._shown)] = True
        if self._logged:
            kept[self._logged.envs] = True
        return np.flatnonzero(kept)

    def played(self, rollout: Rollout) -> None:
        loop, now = self._loop, time.monotonic()
        envs, lengths = self._kept_envs(rollout), rollout.lengths()
        watched, pending = bool(self._shown), rollout.played in self._shown.values()
        self._speed = int(lengths.sum()) / (now - self._batch_started)
        self._shown.clear()
        self._unfinished.clear()
        self._batch_started = self._learning_since = now
        if self._logged and rollout.over:
            self._logged.check("episodes", episode_columns(rollout, 0))
        tables = self._tables(rollout, envs, 0, pending) if len(envs) and rollout.played else None
        if not self._is_new(rollout):
            return
        self._catch_up()
        with self._writer.in_background():
            self.llm_calls(rollout.first_episode)
            if rollout.over:
                self._writer.columns("episodes", episode_columns(rollout, time.monotonic() - self._started))
                # Up to the batch's last episode, the agent stands as it was before this update.
                for episode in loop.spec.log.checkpoints:
                    if rollout.first_episode <= episode < loop.episodes_done:
                        self._keep_agent(episode)
            news = {"episodes_done": loop.episodes_done, "steps_per_second": round(self._speed), "message": ""}
            if tables:
                self._write(tables)
                # Whoever was watching sees that episode's last frame; otherwise the newest decision is shown.
                newest = rollout.watched if watched else int(envs.max())
                last_step = int(lengths[newest]) + (1 if watched else 0)
                news |= {"episode": rollout.first_episode + newest, "step": last_step}
            self._controller.publish(**news)
        if not rollout.over:  # the run is ending, and must hear of any failure
            self._writer.wait()

    def learning(self, task: str, share: float | None) -> None:
        if time.monotonic() - self._learning_since > QUICK_UPDATE_SECONDS or self._updates_are_slow:
            self._controller.report(f"{task}, after episode {self._loop.episodes_done:,}", share)

    def updated(self, teacher_weight: float, report: UpdateReport | None) -> None:
        loop, episodes = self._loop, self._loop.episodes_done
        self._updates_are_slow = time.monotonic() - self._learning_since > QUICK_UPDATE_SECONDS
        if loop.trainer:
            with loop.timed("log"):
                self._writer.wait()
        self._controller.report("", None)
        if self._replaying:
            if episodes < self._logged_episodes or self._reader.nearest(Position(episodes + 1, 0), forward=True):
                loop.seconds.clear()
                return
            self._catch_up()
        now = time.monotonic()
        self._log_late_updates()
        if report:
            self._log_update(episodes, teacher_weight, report)
        elif not loop.spec.overlaps:
            loop.seconds.clear()
        asked, self._controller.wants_checkpoint = self._controller.wants_checkpoint, False
        if asked or now > self._next_checkpoint:
            self.checkpoint(asked)
        elif episodes in loop.spec.log.checkpoints:
            self._keep_agent(episodes)

    def _log_late_updates(self) -> None:
        """Log the updates that were made while a later batch was played. No teacher had any weight in them."""
        if trainer := self._loop.trainer:
            for episodes, report in trainer.take_late_reports().items():
                self._log_update(episodes, 0.0, report)

    def _log_update(self, episodes: int, teacher_weight: float, report: UpdateReport) -> None:
        """Log an update with the time of each phase since the one before."""
        loop = self._loop
        seconds = {f"{phase}_seconds": loop.seconds[phase] for phase in PHASES}
        loop.seconds.clear()
        row = {"episodes": episodes, "teacher_weight": teacher_weight, **report._asdict(), **seconds}
        with loop.timed("log"):
            self._writer.update(row | {"steps_per_second": self._speed, "seconds": time.monotonic() - self._started})

    def _keep_agent(self, episodes: int, asked_for: bool = False) -> None:
        if episodes and (trainer := self._loop.trainer):
            from ...models import checkpoint

            self._writer.checkpoint(episodes, *checkpoint.save(trainer.model.networks), self._lasting, asked_for)

    def checkpoint(self, asked_for: bool = False) -> None:
        """Save the agent and all that it takes to resume, or to extend the run. In mid-update there is neither.

        Nor is there once a batch could not be written, since the checkpoint would then be ahead of the log.
        """
        loop, start = self._loop, time.monotonic()
        self._writer.wait()
        if self._writer.has_failed or (state := loop.state()) is None:
            return
        with self._writer.atomic():
            self._log_late_updates()
            self._keep_agent(loop.episodes_done, asked_for)
            if loop.episodes_done < loop.spec.episodes or sum(part.nbytes for part in state.values()) <= KEPT_BYTES:
                self._writer.resume_point(loop.episodes_done, start - self._started, state)
            else:
                self._writer.drop_resume_point()
        now = time.monotonic()
        self._next_checkpoint = now + max(CHECKPOINT_SECONDS, (now - start) / MOST_SAVING)

    def wind_up(self) -> None:
        """Write what is left when the run ends or stops. One that had not caught up with its log leaves it alone."""
        if not self._replaying:
            self.llm_calls(self._controller.status.episode)
            self.checkpoint()

    def llm_calls(self, episode: int) -> None:
        """Log the calls that the agent and the teacher have made to a language model since the last time."""
        for teacher in self._loop.players:
            teacher.calls[:] = [call for call in teacher.calls if not (self._resumed and self._writer.has_logged(call))]
            if read := Counter(call.read_by for call in teacher.calls if call.read_by):
                self._controller.publish(answers=dict(read + Counter(self._controller.status.answers)))
            self._writer.llm_calls(episode, teacher.calls)
