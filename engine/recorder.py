"""Follows a session and writes it to the run file."""

from __future__ import annotations

import time
from collections import Counter
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .breakpoints import hit
from .commands import Ruling
from .desk import Desk
from .records import Position
from .rollout import Rollout
from .session import WATCHED, Observer, Session
from .store.overview import PHASES
from .store.rows import episode_columns, frame_rows
from .store.writer import RunWriter

if TYPE_CHECKING:
    from ..models.learning import UpdateReport

CHECKPOINT_SECONDS = 30


class Recorder(Observer):
    """A step that someone is looking at is written before it is shown. The rest go in when their episodes end."""

    def __init__(self, session: Session, writer: RunWriter, desk: Desk, seconds: float = 0) -> None:
        """A resumed run has taken some `seconds` already. It plays what is in the file again without waiting."""
        self._session, self._writer, self._desk = session, writer, desk
        self._threshold = session.monitor.threshold if session.monitor else 0.0
        self._critic = session.trainer.model.values if session.trainer else None
        self._batch_started = self._checkpointed = time.monotonic()
        self._started = self._batch_started - seconds
        self._speed: float | None = None
        self._shown: int | None = None  # the latest step of this batch that was written while it waited
        self._logged_until = desk.status.position
        self._logged_episodes = desk.status.episodes_done

    def _frames(self, rollout: Rollout, games: NDArray[np.intp], first: int, pending: bool) -> None:
        self._writer.frames(frame_rows(rollout, self._critic, games, first, pending))

    def starting(self) -> None:
        session, held = self._session, self._desk.status.held_weight
        done = session.episodes_done
        begun = done < self._logged_episodes or (self._logged_until and self._logged_until.episode > done)
        if not begun and held != session.script.weight_after(done):
            session.script.weights[done] = held
            self._writer.rows("held_weights", [{"episodes": done, "weight": held}])

    def attending(self) -> bool:
        return self._desk.attending() or bool(self._desk.status.breakpoints)

    def review(self, rollout: Rollout) -> Ruling | None:
        position, desk = Position(rollout.first_episode + WATCHED, rollout.played + 1), self._desk
        if self._logged_until and position < self._logged_until:
            return None
        if not desk.status.paused and (reason := hit(desk.status.breakpoints, rollout, WATCHED, self._threshold)):
            desk.break_off(reason)
        if not desk.attending():
            return None
        with self._writer.atomic():
            self._frames(rollout, np.array([WATCHED]), self._shown or 0, True)
            self.llm_calls(position.episode)
            desk.publish(**position._asdict(), message="")
        self._shown = rollout.played
        return desk.await_ruling(position)

    def played(self, rollout: Rollout) -> None:
        session, now = self._session, time.monotonic()
        kept = (rollout.first_episode - 1 + np.arange(rollout.games)) % session.spec.log.steps_every == 0
        watched = self._shown is not None
        kept[WATCHED] |= watched or rollout.steered[:, WATCHED].any()
        games, whole = np.flatnonzero(kept), rollout.played == rollout.steps
        pending = self._shown == rollout.played
        self._speed = rollout.played * rollout.games / (now - self._batch_started)
        self._shown, self._batch_started = None, now
        # Whoever was watching sees that game's last frame; otherwise the newest decision is shown.
        newest = Position(
            rollout.first_episode + (WATCHED if watched else games.max(initial=0)), rollout.played + watched
        )
        until = self._logged_until
        if not whole and until and until.episode >= rollout.first_episode and not self._passed(rollout, until):
            return  # the file has more of these episodes than was played again
        with self._writer.atomic():
            self.llm_calls(rollout.first_episode)
            if whole:
                self._writer.columns("episodes", episode_columns(rollout, now - self._started))
                # Up to the batch's last episode, the agent stands as it was before this update.
                for episode in session.spec.log.checkpoints:
                    if rollout.first_episode <= episode < session.episodes_done:
                        self.keep_agent(episode)
            done = max(session.episodes_done, self._logged_episodes)
            news = {"episodes_done": done, "steps_per_second": round(self._speed), "message": ""}
            if len(games) and rollout.played:
                self._frames(rollout, games, 0, pending)
                if (
                    not self._logged_until
                    or newest >= self._logged_until
                    or rollout.first_episode > self._logged_episodes
                ):
                    news |= {"episode": int(newest.episode), "step": newest.step}
            self._desk.publish(**news)

    def _passed(self, rollout: Rollout, logged: Position) -> bool:
        return rollout.first_episode > self._logged_episodes and rollout.played >= logged.step

    def updated(self, teacher_weight: float, report: UpdateReport | None) -> None:
        session, now = self._session, time.monotonic()
        episodes = session.episodes_done
        if report:
            row = {"episodes": episodes, "teacher_weight": teacher_weight, **report._asdict()}
            row |= {f"{phase}_seconds": session.seconds[phase] for phase in PHASES}
            self._writer.update(row | {"steps_per_second": self._speed, "seconds": now - self._started})
        session.seconds.clear()
        asked, self._desk.wants_checkpoint = self._desk.wants_checkpoint, False
        if asked or now - self._checkpointed > CHECKPOINT_SECONDS:
            self.checkpoint(asked)
        elif episodes in session.spec.log.checkpoints:
            self.keep_agent(episodes)

    def keep_agent(self, episodes: int, asked_for: bool = False) -> None:
        if episodes and (trainer := self._session.trainer):
            from ..models import checkpoint

            lasting = self._session.spec.log.checkpoints
            self._writer.checkpoint(episodes, *checkpoint.save(trainer.model.networks), lasting, asked_for)

    def checkpoint(self, asked_for: bool = False) -> None:
        """The agent, and all that it takes to resume, unless the run is in the middle of an update."""
        session = self._session
        if (state := session.state()) is None:
            return
        with self._writer.atomic():
            self.keep_agent(session.episodes_done, asked_for)
            self._writer.resume_point(session.episodes_done, time.monotonic() - self._started, state)
        self._checkpointed = time.monotonic()

    def llm_calls(self, episode: int) -> None:
        for teacher in self._session.teachers.values():
            teacher.calls[:] = [
                call for call in teacher.calls if not (self._logged_until and self._writer.has_logged(call))
            ]
            if read := Counter(call.read_by for call in teacher.calls if call.read_by):
                self._desk.publish(answers=dict(read + Counter(self._desk.status.answers)))
            self._writer.llm_calls(episode, teacher.calls)
