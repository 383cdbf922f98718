"""The engine: takes one run from its spec, or its latest checkpoint, to its end, and records why if it ends early."""

from __future__ import annotations

import platform
import signal
import sqlite3
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from ...models.llm.protocol import ModelError
from ..agents.agent import Agent
from ..agents.loading import make_agent
from ..config.players import base_of, kind_of
from ..config.trust import code_in, named_in
from ..errors import OUT_OF_MEMORY, InputError, is_out_of_memory
from ..games.emulation import RangeError
from ..store import tensorboard
from ..store.reader import ResumePoint, RunReader
from ..store.records import Attachments, RunHeader, Status
from ..store.writer import RunWriter
from ..training.learner_process import LearnerProcess, learner_process
from .controller import Controller, Stopped
from .rationale_writer import RationaleWriter
from .replay_check import Changed

if TYPE_CHECKING:
    from ..training.loop import Loop

PACKAGES = ("watchfloor", "numpy", "numba", "torch", "llama-cpp-python", "sqlite-utils")
DISK_ERRORS = ("SQLITE_FULL", "SQLITE_IOERR")
# On a network disk a reader holds up the writer. The run waits for it, however long, rather than fail.
PATIENCE_SECONDS = 20 * 24 * 3600


def versions_of(header: RunHeader, **others: str) -> dict[str, str]:
    """Return each library's version, after any others under which the run's earlier episodes were played."""
    now = {"game": header.game.id, "python": platform.python_version(), "sqlite": sqlite3.sqlite_version}
    now |= {name: metadata.version(name) for name in PACKAGES} | others
    earlier = {name: versions.split(", ") for name, versions in header.versions.items()}
    return {name: ", ".join(dict.fromkeys([*earlier.get(name, ()), version])) for name, version in now.items()}


class Engine:
    """Plays one run, whose lock the caller holds. If it is `attended`, it can ask the operator rather than give up."""

    def __init__(
        self, path: Path, attended: bool, on_status: Callable[[Status], None] = lambda _: None, one_core: bool = False
    ) -> None:
        """With `one_core`, as where each core has a run of its own, no process is started for the learner."""
        self._one_core = one_core
        self._reader, self._writer = RunReader(path, whole=True), RunWriter(path, PATIENCE_SECONDS)
        self._header, self._attended = self._reader.header, attended
        self.controller = Controller(self._reader, self._writer, on_status)
        self._resumed = self.controller.status.position is not None
        self.error: Exception | None = None

    @contextmanager
    def stopping_on_signals(self) -> Iterator[None]:
        """Let a signal stop the run at its next step, with all that was played in the file. A second one kills it."""

        def stop(number: int, _: object) -> None:
            self.controller.stopping = True
            signal.signal(number, signal.SIG_DFL)

        with ExitStack() as handlers:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                    before = signal.signal(number, stop)
                    handlers.callback(signal.signal, number, before)
            yield

    def run(self) -> Status:
        """Play until the run ends, stops or fails, and return the status with which it is left."""
        state, message = "finished", ""
        try:
            # The learner's process starts first, so that its imports go on beside this one's.
            started = nullcontext() if self._one_core else learner_process(self._header.spec, self._header.game)
            with started as process, tensorboard.following(self._reader), ExitStack() as cleanup:
                self._play(cleanup, process)
        except Stopped:
            state = "stopped"
        except Changed as error:  # a console tells of a run that failed; otherwise it only stays as it was
            state, message, self.error = "failed" if self._attended else "stopped", str(error), error
        except (InputError, ModelError, RangeError, FloatingPointError, OSError, sqlite3.OperationalError) as error:
            state, message, self.error = "failed", str(error), error
            if getattr(error, "sqlite_errorname", "").startswith(DISK_ERRORS):
                cure = "play again." if self._header.spec.emulate else "watchfloor resume RUN"
                message = f"The disk is full or cannot be written ({error}). Make room, then: {cure}"
        except Exception as error:
            state, message, self.error = "failed", traceback.format_exc(), error
            if is_out_of_memory(error):
                message, self.error = OUT_OF_MEMORY, InputError(OUT_OF_MEMORY)
        refused = isinstance(self.error, InputError | ModelError)
        return self.controller.end(state, message, lambda: refused and self._undo_extension())

    def _undo_extension(self) -> bool:
        """Give a finished run its old length back, if it has not got beyond it. Return whether that was so."""
        spec, status = self._header.spec, self.controller.status
        if spec.extended_after[-1:] != (status.episodes_done,) or status.episode > status.episodes_done:
            return False
        self._amend(spec=structs.replace(spec, episodes=status.episodes_done, extended_after=spec.extended_after[:-1]))
        return True

    def _play(self, cleanup: ExitStack, process: LearnerProcess | None) -> None:
        attachments = self._reader.attachments()
        players = self._make_players(cleanup, attachments)
        fingerprints = self._require_unchanged(attachments)
        if self._attended and (teacher := players.get(self._header.spec.teacher)):
            teacher.get_ready()
        self.controller.busy(
            f"Loading the {'emulator' if self._header.spec.emulate else 'simulator'} and the agent", None
        )
        # These take seconds to import, so the status and the model's download come first.
        from ..games import compiling
        from ..training.loop import Loop
        from .recorder import Recorder

        cleanup.enter_context(compiling.reporting(self.controller.report))
        spec, point = self._header.spec, self._reader.resume_point()
        if point:  # it holds all the weights, and a run from before format 3 has no copy of those that it started from
            policy, ppo = structs.replace(spec.policy, start_from=None), structs.replace(spec.ppo, critic_from=None)
            spec = structs.replace(spec, policy=policy, ppo=ppo)
        loop = Loop(spec, self._header.game, players.get(spec.agent), players.get(spec.teacher), attachments, process)
        if self._resumed and not loop.env.repeatable:
            raise Changed(f"An episode of {loop.game.describe()} cannot be played again, so the run cannot be resumed.")
        self._take_up(loop, point)
        del point  # a replay buffer can be large

        def describe() -> None:
            self._amend(
                versions=versions_of(self._header, **(loop.trainer.machine_choices() if loop.trainer else {})),
                fingerprints=fingerprints,
                tree=loop.drawn.outline if loop.drawn else None,
                threshold=loop.ood_detector.threshold if loop.ood_detector else None,
            )

        if not self._resumed:  # a console reads the header once the run has begun
            describe()
        recorder = Recorder(loop, self._reader, self._writer, self.controller, on_caught_up=describe)
        if loop.teacher:
            self.controller.rationale_writer = RationaleWriter(loop.teacher, self._reader, self._writer)
        self.controller.begin()
        try:
            loop.run(recorder)
        except BaseException:
            with suppress(sqlite3.OperationalError):  # the first error is the one to report
                cleanup.close()
                recorder.wind_up()
            raise
        cleanup.close()
        recorder.wind_up()

    def _take_up(self, loop: Loop, point: ResumePoint | None) -> None:
        """Bring the loop to the run's latest checkpoint, if it has one."""
        decided = self._reader.script()
        loop.script.moves.update(decided.moves)
        loop.script.weights.update(decided.weights)
        if point is None:
            return
        try:
            loop.restore(*point)
        except (ValueError, LookupError, RuntimeError) as error:
            raise InputError(f"{self._reader.path}: its checkpoint does not fit its spec: {error}.") from error

    def _make_players(self, cleanup: ExitStack, attachments: Attachments) -> dict[str, Agent]:
        """Return the run's teacher, and its agent unless that is a learner, by name."""
        spec, game = self._header.spec, self._header.game
        players = {}
        try:
            for name in dict.fromkeys((spec.teacher, spec.agent)):
                if kind_of(name) in ("none", "learner"):
                    continue
                device = spec.device if name == spec.agent else "cpu"
                busy, trusted = self.controller.busy, named_in(spec)
                player = make_agent(name, game, spec.llm, busy, attachments, trusted, device, name != spec.teacher)
                players[name] = cleanup.enter_context(player)
                self._note_model(player)
        except ModelError as error:
            if not self._attended or base_of(spec.agent) == "llm" or self._resumed:
                raise
            self.controller.offer_rules(str(error))
            self._amend(spec=structs.replace(spec, teacher="rules"))
            return self._make_players(cleanup, attachments)
        return players

    def _note_model(self, player: Agent) -> None:
        """Log which language model a player uses or, on resuming, refuse one that is not the one that was logged."""
        if player.llm_identity is None:
            return
        name, sha256 = player.llm_identity
        if not self._resumed:
            self._amend(model=name, model_sha256=sha256)
        elif self._header.model_sha256 not in (sha256, player.former_sha256):
            raise Changed(f"The model {name} is no longer the one that this run started with.")

    def _require_unchanged(self, attachments: Attachments) -> dict[str, str]:
        """Refuse to resume with a player, or other code, that is not as it was. Returns their fingerprints."""
        from ..agents.fingerprints import fingerprints

        spec, game, before = self._header.spec, self._header.game, self._header.fingerprints
        now: dict[str, str] = {}
        for name in (spec.agent, spec.teacher, *code_in(spec)):
            now |= fingerprints(name, spec, game, attachments)
        for name in now if self._resumed else ():
            if before.get(name, now[name]) != now[name]:
                what = f"The prompt {spec.llm.prompt}" if kind_of(name) == "llm" else name
                raise Changed(
                    f"{what} has changed since this run started. Put it back as it was, and resume. Or start a new run "
                    "from this one's agent, with policy.start_from."
                )
        return now

    def _amend(self, **changes: object) -> None:
        labels = self._reader.read_header().labels  # the operator may have changed them meanwhile
        self._header = structs.replace(self._header, **structs.asdict(labels), **changes)
        self._writer.header(self._header)


if __name__ == "__main__":
    engine = Engine(Path(sys.argv[1]), attended="--unattended" not in sys.argv[2:])
    with engine.stopping_on_signals():
        engine.run()
