"""The what-if and the scorecard describe the agent on screen, and the planner works on top of any agent."""

import json
import os
import pickle
import sys

import numpy as np
import pytest
from msgspec import structs
from pilot import drive, typed
from support import cli, edited, finished_run, official, resumed, rollout_of, stopping_after, story

import watchfloor
from watchfloor.console.app import Console
from watchfloor.engine.agents.agent import Agent, Assessment
from watchfloor.engine.agents.history import batch_views, view_at
from watchfloor.engine.analysis.messages import Refusal, Score, Successor, WhatIf
from watchfloor.engine.analysis.worker import Analyst
from watchfloor.engine.config.loading import load_spec
from watchfloor.engine.config.spec import Opening
from watchfloor.engine.games.cage2.planner.belief import Filter
from watchfloor.engine.games.cage2.planner.lookahead import Lookahead
from watchfloor.engine.games.cage2.simulator import Simulator
from watchfloor.engine.runs import launch
from watchfloor.engine.runs.preflight import check
from watchfloor.engine.runs.process import Engine
from watchfloor.engine.store import review
from watchfloor.engine.store.reader import RunReader
from watchfloor.engine.store.records import Position, Status

GAME = official()
RESTORE = GAME.action_named("Restore Op_Host0")  # red never goes there, so it costs just its fee of 1
# It restores that host at every fifth step, which only its own count of the steps tells it.
COUNTER = f"""
import pathlib
pathlib.Path("ran").touch()

class One:
    def reset(self, seed):
        self.steps = 0

    def act(self, observation):
        self.steps += 1
        return 0 if self.steps % 5 else {RESTORE}

class Many:
    reset = One.reset

    def act_batch(self, observations):
        return [One.act(self, None)] * len(observations)
"""


@pytest.fixture
def counter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "counter.py").write_text(COUNTER)
    yield tmp_path
    sys.modules.pop("counter", None)


def played(agent, red="b_line", steps=30, episodes=1, **changes):
    settings = {"agent": agent, "teacher": "none", "game.red": red, "game.steps": steps, "episodes": episodes}
    return finished_run("champion", settings | {"log.steps_every": 1} | changes)


def own_pick(run, position, successor=Successor()):  # noqa: B008 - it is frozen
    pick = run.frame(position).decision.proposed
    return Analyst(run).answer(WhatIf(position, (pick,), successor=successor))


def test_the_forecast_for_the_agents_pick_is_what_that_agent_then_pays():
    run = played("champion", steps=24, episodes=300, games=300)
    analyst, said, control, paid = Analyst(run), [], [], []
    for episode in range(1, 301):
        logged = review.episode(run, episode)
        paid.append(-sum(logged.rewards[6:]))
        if episode <= 30:
            asked = WhatIf(Position(episode, 7), (logged.outcomes[0][6].action,))
            said.append(analyst.answer(asked).forecasts[0].cost)
            control.append(analyst.answer(structs.replace(asked, successor=Successor("rules"))).forecasts[0].cost)
    assert analyst.answer(asked).horizon == 18
    assert np.mean(said) == pytest.approx(np.mean(paid), rel=0.15)
    assert np.mean(control) > 2 * np.mean(paid)


@pytest.mark.parametrize("rules", ["official", "thesis"])
def test_the_rules_cost_exactly_the_same_through_views_as_in_the_kernel(rules):
    agent = watchfloor.load_agent("rules", rules=rules)
    rollout = rollout_of(agent, "meander", 9, 1)
    *_, view = batch_views(agent.game, rollout.actions, rollout.observations, rollout.evidence())
    beliefs = Filter(agent.game)
    known = beliefs.of_view(view)
    compiled, through_views = (
        Lookahead(beliefs, policy)._costs(known, [3, 20, 41], 300, 20) for policy in (None, agent)
    )
    assert (compiled == through_views).all()
    assert compiled.std(axis=1).all()


class Witness(Agent):
    """Plays as another agent does, and keeps the last view that it was asked about."""

    def __init__(self, inner):
        super().__init__(inner.game)
        self.inner = inner

    def consults(self):
        return [self.inner]

    def assess(self, view):
        self.view, self.said = view.copy(), self.inner.advise(view)
        return Assessment(self.said)


@pytest.mark.parametrize("name", ["tree", "forensic", "lookup"])
def test_an_agent_plays_on_with_the_memory_evidence_and_recognition_of_a_real_episode(name):
    run = played(name, red="meander")
    beliefs, witness = Filter(GAME), Witness(watchfloor.load_agent(name))
    known = beliefs.of_view(view_at(run, Position(1, 12)))
    before = known.view.memory.copy()
    Lookahead(beliefs, witness).forecast(known, [0], horizon=6)
    assert (known.view.memory == before).all()
    imagined = witness.view
    moves, observations, evidence = (np.stack(part) for part in imagined.past)
    assert (imagined.step, len(moves), len(evidence)) == (16, 16, 16)
    assert evidence[11:].any()
    # The same episodes, met one step at a time from their start, give the same memory and the same choices.
    fresh = watchfloor.load_agent(name)
    start = [np.concatenate([np.zeros_like(part[:1]), part]) for part in (observations, evidence)]
    for view in batch_views(GAME, moves, *start):
        said = fresh.advise(view)
    assert (view.memory == imagined.memory).all()
    assert (said == witness.said).all()


def test_an_exploring_agent_meets_the_same_draws_after_every_candidate():
    beliefs = Filter(GAME)
    sleep, monitor = Lookahead(beliefs, watchfloor.load_agent("random")).samples(beliefs.start, [0, 1])
    assert (sleep == monitor).all()
    assert sleep.min() < 1 < sleep.mean()


def test_evidence_tells_the_filter_what_the_observation_leaves_open():
    simulator = Simulator(GAME, 200, "b_line", 10)
    simulator.reset(np.arange(200))
    seen = [(simulator.observe(), simulator.evidence())]
    for _ in range(3):  # B-line sweeps, scans a user host and exploits it
        simulator.step(np.zeros(200, np.int64))
        seen.append((simulator.observe(), simulator.evidence()))
    observations, evidence = map(np.stack, zip(*seen, strict=True))
    beliefs, doubted = Filter(GAME), 0
    for row in range(12):
        root = simulator.state.hosts["privileged"][row]
        for records in (evidence[:, [row]], None):
            *_, view = batch_views(GAME, np.zeros((3, 1), np.int64), observations[:, [row]], records)
            sure = (beliefs.of_view(view).games.hosts["privileged"] == root).all()
            assert sure or records is None
            doubted += not sure
    assert doubted


@pytest.mark.parametrize("name", ["counter:One", "counter:Many"])
def test_code_plays_on_from_its_own_notes_and_only_once_it_is_named(counter, name):
    run = played(name, red="sleep", steps=15)
    del sys.modules["counter"]
    (counter / "ran").unlink()
    position = Position(1, 10)
    stand_in = own_pick(run, position).plays_on
    assert (stand_in.agent, name in stand_in.why_not) == ("rules", True)
    assert isinstance(own_pick(run, position, Successor(name)), Refusal)
    assert not (counter / "ran").exists()
    outlook = own_pick(run, position, Successor(trusted=(name,)))
    assert (outlook.plays_on.agent, outlook.forecasts[0].cost) == (name, 2)  # at steps 10 and 15


def test_a_learner_plays_on_as_its_nearest_checkpoint_and_a_planner_as_its_base():
    run = finished_run(changes={"log.checkpoints": [1, 8]})
    assert [own_pick(run, Position(episode, 3)).plays_on.checkpoint for episode in (2, 7, 15)] == [1, 8, 16]
    edited(run, "DELETE FROM checkpoints")
    assert "no checkpoint yet" in own_pick(run, Position(2, 3)).plays_on.why_not
    stand_in = own_pick(played("planner@sleep", steps=2), Position(1, 1)).plays_on
    assert (stand_in.agent, "too slow" in stand_in.why_not) == ("sleep", True)
    assert "no agent or run" in own_pick(run, Position(2, 3), Successor("nobody")).reason.lower()


def steered(count):
    """Return a run against Sleep in which the operator accepts, takes the agent's pick and overrides, in turn."""
    analyse = GAME.action_named("Analyse Op_Server0")
    ways = [(analyse, "teacher", True), (0, "agent", True), (RESTORE, "operator", True)]
    moves = [*(ways * count)[:count], (0, "agent", False)]
    changes = {"agent": "sleep", "teacher": "rules", "episodes": 1, "game.red": "sleep", "game.steps": count + 2}
    spec = structs.replace(load_spec("champion", changes), opening=Opening(1, tuple(moves)))
    run = launch.create_run(check(spec), "steered", Status())
    Engine(run.path, attended=False).run()
    os.close(run.lock)
    return RunReader(run.path)


def test_the_scorecard_has_every_step_that_the_operator_decided():
    analyst, steps = Analyst(steered(105)), []
    while len(steps) < 105:
        part = analyst.answer(Score(len(steps), Successor("rules")))
        assert part.total == 105
        steps += part.steps
    assert [step.chosen_by for step in steps] == ["teacher", "agent", "operator"] * 35
    assert [step.regrets["operator"].cost for step in steps[30:]] == pytest.approx([0, 0, 1] * 25)


async def test_the_list_is_sorted_folded_and_named_and_another_agent_can_play_on(counter):
    app = Console(steered(12), replay=True)
    async with app.run_test(size=(80, 24)) as pilot:
        await drive(
            app, pilot, ("j", "Jump"), ("colon 1 0 enter", "step 10/14"), ("w", "5 steps, with sleep playing on")
        )
        shown = await drive(app, pilot, ("", "and 130 tied"))  # all but the two picks and the 13 Restores are free
        rows = [line for line in shown.splitlines() if "±" in line]
        assert [row.split("±")[0].split()[-1] for row in rows] == ["0.00", "0.00", "1.00"]
        await drive(app, pilot, (typed("res op_host0"), "Restore Op_Host0"), ("tab", "Who plays on"))
        await drive(app, pilot, (f"{typed('another')} enter", "enter confirms"))
        await drive(app, pilot, (f"{typed('counter')} colon M a n y enter", "with counter:Many playing on"))
        shown = await drive(app, pilot, ("escape y", "These are 12 steps"))
        assert "4 accepts, 4 own picks, 4 overrides" in " ".join(shown.replace("│", " ").split())
        assert "counter:Many" in shown


def test_the_planner_improves_on_the_agent_under_it():
    cell = ["--red", "b_line", "--steps", "12", "--episodes", "2", "--json"]
    alone, on_top = (json.loads(cli("evaluate", name, *cell).stdout)["total"] for name in ("sleep", "Planner@Sleep"))
    assert on_top > alone + 3
    agent = pickle.loads(pickle.dumps(watchfloor.load_agent("planner@champion")))
    assert agent.act(np.zeros(52)) in GAME.useful_actions
    for name in ("planner@planner", "planner@ppo"):
        assert "name another agent that can play" in cli("evaluate", name).stderr


def test_a_run_holds_the_agent_under_its_planner_and_resumes_without_its_file(tmp_path, monkeypatch):
    tree = tmp_path / "idle.tree"
    tree.write_text("Analyse! critical\n")
    changes = {"teacher": f"planner@{tree}", "game.steps": 2, "episodes": 4, "ppo.games": 1, "handover.guided.games": 1}
    whole = finished_run(changes=changes)
    stopping_after(monkeypatch, 5)
    stopped = finished_run(changes=changes)
    assert stopped.status().state == "stopped"
    tree.unlink()
    assert story(resumed(stopped)) == story(whole)


def test_code_under_a_planner_needs_trust_and_must_not_change(counter, monkeypatch):
    stopping_after(monkeypatch, 3)
    run = played("planner@counter:Many", "sleep", 2, episodes=3)
    assert "--trust counter:Many" in cli("resume", run.path, "--headless").stderr
    (counter / "counter.py").write_text(COUNTER + "# edited\n")
    assert "counter:Many has changed" in cli("resume", run.path, "--headless", "--trust", "counter:Many").stderr
