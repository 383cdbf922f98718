"""Follows a session and writes it to the run file."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

import numpy as np

from .commands import Ruling
from .desk import Desk
from .records import Position
from .rollout import Rollout
from .session import WATCHED, Observer, Session
from .store.rows import episode_rows, frame_rows
from .store.writer import RunWriter

if TYPE_CHECKING:
    from ..models.learning import UpdateReport

CHECKPOINT_SECONDS = 30


class Recorder(Observer):
    """A step that someone is looking at is written before it is shown. The rest go in when their episodes end."""

    def __init__(self, session: Session, writer: RunWriter, desk: Desk) -> None:
        self._session, self._writer, self._desk = session, writer, desk
        self._started = self._batch_started = self._checkpointed = time.monotonic()
        self._speed: float | None = None
        self._shown: int | None = None  # the latest step of this batch that was written while it waited

    def attending(self) -> bool:
        return self._desk.attending()

    def review(self, rollout: Rollout) -> Ruling | None:
        position = Position(rollout.first_episode + WATCHED, rollout.played + 1)
        with self._writer.atomic():
            self._writer.frames(frame_rows(rollout, self._session.agent, np.array([WATCHED]), self._shown or 0, True))
            self.llm_calls(position.episode)
            self._desk.publish(**position._asdict(), message="")
        self._shown = rollout.played
        return self._desk.await_ruling(position)

    def played(self, rollout: Rollout) -> None:
        session, now = self._session, time.monotonic()
        kept = (rollout.first_episode - 1 + np.arange(rollout.games)) % session.spec.log.steps_every == 0
        watched = self._shown is not None
        kept[WATCHED] |= watched
        games, whole = np.flatnonzero(kept), rollout.played == rollout.steps
        pending = self._shown == rollout.played
        self._speed = rollout.played * rollout.games / (now - self._batch_started)
        self._shown, self._batch_started = None, now
        with self._writer.atomic():
            self.llm_calls(rollout.first_episode)
            if whole:
                self._writer.rows("episodes", episode_rows(rollout, now - self._started))
                # Up to the batch's last episode, the agent stands as it was before this update.
                for episode in session.spec.log.checkpoints:
                    if rollout.first_episode <= episode < session.episodes_done:
                        self.checkpoint(episode)
            news = {"episodes_done": session.episodes_done, "steps_per_second": round(self._speed), "message": ""}
            if len(games) and rollout.played:
                self._writer.frames(frame_rows(rollout, session.agent, games, 0, pending))
                # Whoever was watching sees that game's last frame; otherwise the newest decision is shown.
                newest = Position(
                    rollout.first_episode + (WATCHED if watched else int(games[-1])), rollout.played + watched
                )
                news |= newest._asdict()
            self._desk.publish(**news)

    def updated(self, teacher_weight: float, report: UpdateReport | None) -> None:
        now, episodes = time.monotonic(), self._session.episodes_done
        if report:
            row = {"episodes": episodes, "teacher_weight": teacher_weight, **report._asdict()}
            self._writer.rows("updates", [row | {"steps_per_second": self._speed, "seconds": now - self._started}])
        if episodes in self._session.spec.log.checkpoints or now - self._checkpointed > CHECKPOINT_SECONDS:
            self.checkpoint(episodes)

    def checkpoint(self, episodes: int) -> None:
        if episodes and (trainer := self._session.trainer):
            from ..models import checkpoint

            self._writer.checkpoint(
                episodes, *checkpoint.save(trainer.model.networks), self._session.spec.log.checkpoints
            )
            self._checkpointed = time.monotonic()

    def llm_calls(self, episode: int) -> None:
        for teacher in self._session.teachers.values():
            self._writer.llm_calls(episode, teacher)
