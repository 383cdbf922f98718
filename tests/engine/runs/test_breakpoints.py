"""A run that goes flat out waits at each step, in any environment of its batch, that meets a breakpoint."""

import os

import pytest
from support import QUICK, detached_run, finished_run, query, resumed, steer, story, wait_for

from watchfloor.engine.config.loading import load_spec
from watchfloor.engine.runs import launch
from watchfloor.engine.runs.controller import Controller, Stopped
from watchfloor.engine.runs.preflight import check
from watchfloor.engine.runs.process import Engine
from watchfloor.engine.store.commands import Override, Run, SetBreakpoints
from watchfloor.engine.store.reader import RunReader
from watchfloor.engine.store.records import Breakpoints, Position, Status

ENTERPRISE1 = 2
FLAGGED = Breakpoints(hosts=(ENTERPRISE1,))


def stopping_run(monkeypatch, changes, breakpoints, decide=lambda _: []):
    """Play a run in this process, and go on at once from each stop. Return the run and where it stopped."""
    stops = []

    def go_on(controller, position, _):
        assert controller.status.stopped_by
        stops.append(position)
        controller.publish(paused=False, stopped_by=None)
        for decision in (decisions := decide(position)):
            controller._writer.command(0, decision, controller.status, None)
        return decisions

    monkeypatch.setattr(Controller, "await_decisions", go_on)
    spec = load_spec("thesis-llm", {"teacher": "rules"} | QUICK | changes)
    run = launch.create_run(check(spec), "thesis-llm", Status(breakpoints=breakpoints))
    Engine(run.path, attended=False).run()
    os.close(run.lock)
    return RunReader(run.path), stops


def newly_flagged(run, at):
    before = run.frame(Position(at.episode, at.step - 1))
    return before and before.sightings[ENTERPRISE1].belief < 2 <= run.frame(at).sightings[ENTERPRISE1].belief


def disagrees(run, at):
    return (decision := run.frame(at).decision).agent.argmax() != decision.advised


@pytest.mark.parametrize(
    ("breakpoints", "meets"),
    [
        (Breakpoints(disagreement=True), disagrees),
        (Breakpoints(unsure=0.9), lambda run, at: run.frame(at).decision.agent.max() < 0.9),
        (FLAGGED, newly_flagged),
    ],
    ids=["disagreement", "unsure", "flagged"],
)
def test_it_waits_at_exactly_the_steps_that_meet_the_breakpoint(breakpoints, meets, monkeypatch):
    players = {"agent": "champion", "teacher": "tree", "game.rules": "official", "game.red": "meander"}
    run, stops = stopping_run(monkeypatch, players | {"episodes": 4, "games": 4, "game.steps": 30}, breakpoints)
    steps = [Position(episode, step) for episode in range(1, 5) for step in range(1, 31)]
    assert sorted(stops) == [at for at in steps if meets(run, at)]
    assert {at.episode for at in stops} - {1}
    assert len(stops) < len(steps)


def test_after_the_handover_every_environment_is_still_checked_and_the_run_learns_the_same(monkeypatch):
    changes = {"guidance": [], "game.steps": 4}
    plain = finished_run(changes=changes)
    run, stops = stopping_run(monkeypatch, changes, Breakpoints(disagreement=True))
    assert {at.episode for at in stops} == set(range(1, 17))
    assert story(run) == story(plain)


def test_an_override_in_another_environment_is_played_there_and_again_when_the_run_resumes(monkeypatch):
    def override(position):
        return [Override(position, 5)] if position in ((3, 2), (6, 2)) else []

    def override_and_stop(position):
        if position.step == 4:
            raise Stopped
        return override(position)

    changes, always = {"game.steps": 5}, Breakpoints(unsure=1)
    whole, _ = stopping_run(monkeypatch, changes, always, override)
    assert query(whole, "SELECT episode, step, action FROM frames WHERE steered") == [(3, 2, 5), (6, 2, 5)]
    cut, _ = stopping_run(monkeypatch, changes, always, override_and_stop)
    assert cut.status().state == "stopped"
    assert story(resumed(cut, paused=False, breakpoints=Breakpoints())) == story(whole)


def test_the_step_that_waits_in_another_environment_can_be_seen_and_answered():
    run = detached_run(changes={"agent": "random", "episodes": 10**4, "games": 64, "log.steps_every": 1000})
    wait_for(lambda: run.status().position)
    for command in (SetBreakpoints(FLAGGED), Run()):
        assert steer(run, command) is None
    status = wait_for(lambda: (status := run.status()).stopped_by and status)
    assert status.episode > 1
    assert status.stopped_by == f"Enterprise1 is flagged in episode {status.episode}"
    assert newly_flagged(run, status.position)
    assert steer(run, Override(status.position, 5)) is None
    assert wait_for(lambda: run.frame(status.position).outcome).action == 5
