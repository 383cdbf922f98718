"""Where in a run the console is looking. The live view is a replay with the playhead on the newest frame."""

from ..engine.games.status import Activity
from ..engine.protocols import NOTHING, Game
from ..engine.store import recall
from ..engine.store.reader import RunReader
from ..engine.store.records import Frame, Position
from .text import absence

BEFORE_FIRST = Position(0, 0)
AFTER_LAST_STEP = 1 << 62


class Playhead:
    """Holds the frame on screen, which is one step of a run as one of its agents met it.

    While it is `following`, it moves to each new frame that the engine writes.
    """

    def __init__(self, reader: RunReader, following: bool, agent: int = 0) -> None:
        self.reader = reader
        self.following = following
        self.agent = agent
        self.status = reader.status()
        self.frame: Frame | None = None
        self.seen: dict[int, recall.Seen] = {}  # by step, around the frame
        self.handover = reader.header.spec.planned_handover(self.game)
        self.refresh()

    @property
    def game(self) -> Game:
        return self.reader.header.game

    @property
    def has_several_agents(self) -> bool:
        return len(self.game.agents) > 1

    @property
    def at_the_controls(self) -> bool:
        """Whether keys steer the engine, rather than move through the recording."""
        return self.following and self.status.live

    @property
    def answered(self) -> bool:
        """Whether the operator has answered for this agent, at a step that still waits for others."""
        return self.at_the_controls and self.agent in self.status.answered

    @property
    def awaits_rationale(self) -> bool:
        """Whether the engine could still write, or finish, the rationale for this frame."""
        frame, status = self.frame, self.status
        if not (status.live and frame and frame.decision and frame.decision.advised is not None):
            return False
        if frame.reading:  # It was written before the choice, and logged with it.
            return False
        if self.following and status.state == "running" and status.speed is None:
            return False  # Steps go by too fast for a rationale.
        return not (frame.rationale and frame.rationale.done)

    @property
    def shows_only_untrained(self) -> bool:
        """Whether the run has trained, but has ended with the steps of no episode but its first, which is on screen."""
        spec, status = self.reader.header.spec, self.status
        if status.live or not (spec.learns and spec.log.steps_every > 1 and status.episodes_done > 1):
            return False
        on_first = self.frame is not None and self.frame.position.episode == 1
        return on_first and self.reader.nearest(Position(2, 0), forward=True) is None

    @property
    def last_choice(self) -> int:
        """The step before this one at which the agent last had a choice, or 0."""
        history = self.frame.history if self.frame else ()
        return next((outcome.step for outcome in reversed(history) if outcome.acting), 0)

    @property
    def news(self) -> recall.Seen:
        """All that the agent has seen since it last chose, with the gravest first."""
        alerts: dict[tuple[Activity, int], None] = {}
        evidence: dict[str, list[str]] = {}
        if (frame := self.frame) is None:
            return recall.Seen((), {})
        if frame.swarm:  # A drone is never busy, and forgets all while it is lost.
            return self.seen[frame.position.step]
        for step in range(self.last_choice + 1, frame.position.step + 1):
            if seen := self.seen.get(step):
                alerts |= dict.fromkeys(seen.alerts)
                for host, records in seen.evidence.items():
                    evidence.setdefault(host, []).extend(records)
        if self.has_several_agents:  # A busy agent's records pile up, and false alarms must not crowd out the rest.
            hosts = sorted(evidence, key=lambda host: -frame.sightings[self.game.host_numbers[host]].belief)
            evidence = {host: evidence[host] for host in hosts}
        return recall.Seen(tuple(sorted(alerts, key=lambda alert: -alert[0])), evidence)

    def why_no_choice(self) -> str | None:
        """Return a notice if the agent is busy or out of the game at this step, and otherwise None."""
        if self.frame is None or self.frame.over or self.frame.decision:
            return None
        state = "busy at this step" if self.frame.busy else absence(self.game)
        cure = "Press tab for another agent." if self.has_several_agents else "Press n for the next step."
        return f"{self.game.agents[self.agent]} is {state}. {cure}"

    def describe_step(self) -> str:
        """Name the step on screen for a dialog's title, with its agent if the game has several."""
        episode, step = self.frame.position if self.frame else BEFORE_FIRST
        place = f"episode {episode}, step {step}"
        return f"{place}, for {self.game.agents[self.agent]}" if self.has_several_agents else place

    def refresh(self) -> bool:
        """Catch up with the engine. Return whether anything on screen may have changed."""
        before = self.status
        self.status = self.reader.status()
        moved = self.status != before
        # The engine completes the header as it starts. A recording does so once more as it ends.
        recording_ended = self.reader.header.spec.external and before.state != self.status.state
        if moved and (before.state in ("starting", "no_model") or recording_ended):
            self.reader.header = self.reader.read_header()
        old = self.frame
        if old and not moved and not self.awaits_rationale:
            return False
        if self.following:
            self._load(self.status.position)
        elif old:
            self._load(old.position)
        else:
            self._load(self.reader.nearest(BEFORE_FIRST, forward=True))
        return moved or old is None or self.frame is None or self.frame.rationale != old.rationale

    def select_agent(self, agent: int) -> None:
        """Show the same step for another agent. After the last agent comes the first."""
        self.agent = agent % len(self.game.agents)
        if self.frame:
            self._load(self.frame.position)

    def select_next_unanswered(self) -> bool:
        """Show the next agent that has a choice at this step and no answer yet. Return whether there is one."""
        if self.frame is None:
            return False
        count = len(self.game.agents)
        for offset in range(1, count + 1):
            agent = (self.agent + offset) % count
            turn = self.frame.team[agent]
            if agent not in self.status.answered and turn.decision and not turn.outcome:
                self.select_agent(agent)
                return True
        return False

    def select_subject(self, reason: str) -> None:
        """Show the agent that a breakpoint's reason starts with, or that defends the host which it starts with.

        For a drone, that is the nearest one that sees it.
        """
        subject, agents = reason.partition(" ")[0], self.game.agents
        agent = agents.index(subject) if subject in agents else self.game.defender_of(subject)
        if self.frame and self.frame.swarm and subject in self.game.host_numbers:
            witness = self.frame.swarm.sight.nearest_witness(self.game.host_numbers[subject])
            agent = NOTHING if witness is None else witness
        if agent not in (NOTHING, self.agent):
            self.select_agent(agent)

    def follow(self) -> None:
        self.following = True
        self._load(self.status.position)

    def step(self, direction: int) -> bool:
        """Go one frame on or back, into another episode if need be. Return whether there was such a frame."""
        if self.frame is None:
            return False
        episode, step = self.frame.position
        return self.seek(Position(episode, step + direction), forward=direction > 0)

    def change_episode(self, direction: int) -> None:
        """Go to the start of the next or the previous episode that has steps recorded."""
        if self.frame is None:
            return
        episode = self.frame.position.episode
        if direction > 0:
            found = self.reader.nearest(Position(episode + 1, 0), forward=True)
        else:
            found = self.reader.nearest(Position(episode - 1, AFTER_LAST_STEP), forward=False) or self.frame.position
        if found:
            self.seek(Position(found.episode, 1))

    def seek(self, position: Position, forward: bool = True) -> bool:
        """Go to this frame, or to the nearest one in that direction. Return whether there was one."""
        found = self.reader.nearest(position, forward)
        if found is None:
            return False
        newest = self.status.position
        if self.status.live and newest and found >= newest:
            self.follow()
        else:
            self.following = False
            self._load(found)
        return True

    def _load(self, position: Position | None) -> None:
        self.frame = self.reader.frame(position, self.agent) if position else None
        self.seen = recall.seen_up_to(self.reader, position, self.agent) if position else {}
