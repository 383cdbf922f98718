"""Finds the next step of note in a run, and the agent that it is about."""

import json
from functools import partial
from typing import NamedTuple

import numpy as np

from ..games.status import Activity, Belief, flagged_from
from ..protocols import NOTHING, Game
from .reader import RunReader
from .records import Frame, Position
from .review import SEARCH_SECONDS

_NEXT_ACTIVITY = """(SELECT substr(activity, 1 + (SELECT key FROM json_each(:hosts) WHERE value = {}), 1)
                     FROM frames AS next WHERE next.episode = frames.episode AND next.step = frames.step + 1)"""
_UNSEEN = f"{_NEXT_ACTIVITY} != '{Activity.EXPLOIT:d}'"
_BEFORE = """(SELECT {} FROM frames AS last
              WHERE last.episode = frames.episode AND last.step = frames.step - 1 AND last.agent = 0)"""
_DEFENDED = "IN (SELECT value FROM json_each(:defended))"
# These are about one of several attackers' moves on a host that blue defends.
_MOVE, _TARGET, _OUTCOME = (f"json_extract(red.value, '$.{field}')" for field in ("move", "target", "outcome"))
_ANY_RED = f"EXISTS (SELECT 1 FROM json_each(red_moves) AS red WHERE {_TARGET} {_DEFENDED} AND {{}})"
_MISSED_EXPLOIT = f"{_MOVE} = 'exploit' AND {_OUTCOME} = 'succeeded' AND {_UNSEEN.format(_TARGET)}"
_MISSED = f"""red_move = 'exploit' AND red_success AND {_UNSEEN.format("frames.red_target")}
              OR EXISTS (SELECT 1 FROM json_each(phished) WHERE value {_DEFENDED})
              OR {_ANY_RED.format(_MISSED_EXPLOIT)}"""
_IMPACT = _ANY_RED.format(f"{_MOVE} = 'impact' AND {_OUTCOME} != 'in_progress'")
_FLAGGED = f"newly_flagged({_BEFORE.format('belief')}, belief)"
_RETAKEN = f"newly_flagged(belief, {_BEFORE.format('belief')})"
_FLOOD = _ANY_RED.format(f"{_MOVE} = 'flood' AND {_OUTCOME} = 'succeeded'")
_NEW_PHASE = f"phase != {_BEFORE.format('phase')}"
NEWS = "flagged host, new phase or new episode"
NOTABLE = {
    "breach that blue missed": f"agent = 0 AND ({_MISSED})",
    "disagreement": "proposed != advised",
    "override": "chosen_by = 'operator'",
    "impact": f"agent = 0 AND (red_move = 'impact' AND red_success OR {_IMPACT})",
    "unfamiliar step": "familiarity <= :threshold",
    "bookmark": "(episode, step) IN (SELECT episode, step FROM bookmarks)",
    "flagged host": f"agent = 0 AND step > 1 AND {_FLAGGED}",
    "new phase": f"agent = 0 AND {_NEW_PHASE}",
}
SWARM_NEWS = "lost drone or new episode"
NOTABLE_IN_A_SWARM = {
    "lost drone": NOTABLE["flagged host"],
    "retaken drone": f"agent = 0 AND step > 1 AND {_RETAKEN}",
    "flood": f"agent = 0 AND {_FLOOD}",
    **{kind: NOTABLE[kind] for kind in ("breach that blue missed", "disagreement", "override", "bookmark")},
}
_NEWS = f"agent = 0 AND (step = 1 OR {_FLAGGED} OR {_NEW_PHASE})"
_SEARCHES = NOTABLE | NOTABLE_IN_A_SWARM | {NEWS: _NEWS, SWARM_NEWS: _NEWS}


class Note(NamedTuple):
    """What is of note at a step that was found, and whose business that is."""

    words: str
    agent: int


def notable_kinds(game: Game, withheld: bool = False) -> list[str]:
    """Return the `NOTABLE` kinds of step that this game can have. Some need the truth, which may be `withheld`."""
    kinds = NOTABLE_IN_A_SWARM if game.is_swarm else [kind for kind in NOTABLE if game.mission or kind != "new phase"]
    return [kind for kind in kinds if not (withheld and _needs_truth(kind))]


def _needs_truth(kind: str) -> bool:
    return "red_" in _SEARCHES[kind]


def news_kind(game: Game) -> str:
    """Return the kind of step at which a run that is told to run on waits."""
    return SWARM_NEWS if game.is_swarm else NEWS


def _newly_flagged(level: Belief, before: object, now: object) -> bool:
    """Return whether, between two states' beliefs, blue has come to believe that red is on another host."""
    held = str(level.value)
    return any(was < held <= belief for was, belief in zip(str(before), str(now), strict=False))


def next_notable(run: RunReader, kind: str, position: Position, forward: bool) -> Position | None:
    """Find the next or the previous step that is of one of the `NOTABLE` kinds, or else `NEWS`, for any agent."""
    if _needs_truth(kind):
        run.require_revealed("That search")
    sign, order = (">", "ASC") if forward else ("<", "DESC")
    sql = f"""SELECT episode, step FROM frames WHERE (episode, step) {sign} (:episode, :step) AND {_SEARCHES[kind]}
              ORDER BY 1 {order}, 2 {order} LIMIT 1"""
    game = run.header.game
    defended = [game.host_names[host] for host in np.flatnonzero(game.hosts_of())]
    facts = {"hosts": json.dumps(game.host_names), "defended": json.dumps(defended), "threshold": run.header.threshold}
    with run.open(SEARCH_SECONDS) as db:
        db.create_function("newly_flagged", 2, partial(_newly_flagged, flagged_from(game)))
        row = db.execute(sql, position._asdict() | facts).fetchone()
        return row and Position(*map(int, row))


def note_on(run: RunReader, kind: str, position: Position, agent: int) -> Note:
    """Describe a step that was found. It is about this `agent`, unless it concerns only others."""
    game, words = run.header.game, kind.capitalize()
    if (frame := run.frame(position, agent)) is None:
        return Note(words, agent)
    if kind in (SWARM_NEWS, "lost drone", "retaken drone"):
        return _change_of_hands(run, frame, retaken=kind == "retaken drone")
    places: list[str] = []
    if kind in (NEWS, "flagged host", "new phase"):
        before = run.frame(position._replace(step=position.step - 1))
        pairs = zip(game.host_names, before.sightings if before else (), frame.sightings, strict=False)
        places = [name for name, was, now in pairs if was.belief < Belief.USER <= now.belief and kind != "new phase"]
        if places:
            words = f"{places[0]} is flagged"
        elif before and game.mission:
            words = f"Phase {frame.phase}, {game.mission.phases[frame.phase]}, starts"
        else:
            words = "A new episode starts"
    elif kind == "impact" and (outcome := frame.outcome):
        places = [move.target for move in outcome.red_moves if move.move == "impact" and not move.steps_left]
    elif kind == "breach that blue missed" and (outcome := frame.outcome):
        exploits = (move for move in outcome.red_moves if (move.move, move.outcome) == ("exploit", "succeeded"))
        places = [*outcome.phished, *(move.target for move in exploits)]
    agents = [defender for defender in map(game.defender_of, places) if defender != NOTHING]
    if kind in ("disagreement", "override"):
        sql = f"SELECT agent FROM frames WHERE episode = ? AND step = ? AND {NOTABLE[kind]} ORDER BY agent"
        with run.open() as db:
            agents = [range(len(game.agents))[number] for (number,) in db.execute(sql, position)]
    return Note(words, agent if agent in agents or not agents else agents[0])


def _change_of_hands(run: RunReader, frame: Frame, retaken: bool) -> Note:
    """Name the drone that has just been lost or retaken. A loss is the business of the nearest drone that sees it."""
    game, before = run.header.game, run.frame(frame.position._replace(step=frame.position.step - 1))
    for drone, (was, now) in enumerate(zip(before.sightings if before else (), frame.sightings, strict=False)):
        held, lost = (now, was) if retaken else (was, now)
        if frame.swarm and held.belief < flagged_from(game) <= lost.belief:
            agent = drone if retaken else frame.swarm.sight.nearest_witness(drone)
            words = f"{game.host_names[drone]} is {'retaken' if retaken else 'lost'}"
            return Note(words, frame.agent if agent is None else agent)
    return Note("A new episode starts", frame.agent)
