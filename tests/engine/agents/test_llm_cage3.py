"""The language model on CAGE 3: each drone's own log, few questions, and the commands that use them."""

import json
import math
import re
from collections import Counter

import numpy as np
import pytest
from mock_server import completion, mock_server
from support import cli, finished_run, query

from watchfloor.engine.agents.llm.briefing import Briefing, prompt_text
from watchfloor.engine.agents.loading import make_agent
from watchfloor.engine.errors import InputError
from watchfloor.engine.games.cage3 import Cage3
from watchfloor.engine.games.cage4 import Cage4
from watchfloor.engine.protocols import NOTHING
from watchfloor.models.settings import LLMSettings

GAME = Cage3()
ANALYST = Briefing(GAME, LLMSettings())
QUESTIONS = [ANALYST.prompt.question(ANALYST.situations.report(each)) for each in range(ANALYST.situations.count)]
ON_CAGE3 = {"game": "cage3", "game.steps": 80, "episodes": 1}


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


def server():
    """Return a server that retakes when it is nearest, and otherwise sweeps wherever it is asked."""

    def reply(request):
        question = request["messages"][-1]["content"]
        action, urgency = ("retake", "high") if "two closest" in question else ("sweep", "low")
        rest = f"Intruder inside: no\nCase: friendly\nAction: {action}\nUrgency: {urgency}"
        return completion(f"Reading: I read {' '.join(question.split())}\n{rest}")

    return mock_server(reply)


def test_no_line_gives_a_verdict_no_example_shows_one_and_few_questions_are_possible():
    lines = {line for situation in GAME.host_logs.situations for line in situation.lines}
    assert not re.search(
        r"(?i)attack|intru|exploit|compromis|captur|lost|worm|\bred\b|shell|retake|\d", " ".join(lines)
    )
    assert not any(line in text for line in lines for _, text in ANALYST.prompt.turns)
    assert len(set(QUESTIONS)) == 28


def test_each_question_follows_from_that_drones_own_observation_and_messages():
    env, rng, met = GAME.make_env(1, "worm", 120), np.random.default_rng(0), Counter()
    view = GAME.make_view(env.reset(np.array([3])), keeps_past=False)
    for _ in range(120):
        actions = np.where(rng.random(18) < 0.02, rng.integers(19, 37, size=18), GAME.idle_action)  # a few Blocks
        view = view.after(actions, env.step(actions))
        situations = ANALYST.situations.of(view)
        assert (situations[~view.time_step.acting] == NOTHING).all()
        for drone in rng.permutation(np.flatnonzero(view.time_step.acting))[:5].tolist():
            seen, heard = view.observations[drone].tolist(), {high for full, high, _ in view.evidence[drone] if full}
            places = {other: (x, y) for other, x, y, _ in np.reshape(seen[40:], (17, 4)).tolist() if x or y}
            for other, situation in enumerate(situations[drone]):
                question = "" if situation == NOTHING else QUESTIONS[situation]
                facts = {
                    "our own": other == drone,
                    "blocked": seen[1 + other],
                    "one alert": other != drone and seen[20 + other],
                    "new process": other == drone and seen[19],
                    "in range": other in places.keys() - heard,
                }
                assert {words: words in question for words in facts} == {k: bool(v) for k, v in facts.items()}
                if facts["in range"]:
                    distance = math.dist(seen[38:40], places[other])
                    others = [math.dist(places[each], places[other]) for each in places.keys() & heard]
                    if distance not in others:
                        assert ("two closest" in question) == (sum(each < distance for each in others) < 2)
                met.update(words for words in (*facts, "two closest", "are closer") if words in question)
    assert len(met) == 7


def test_an_answer_becomes_an_action_only_where_it_can_be_played_and_the_log_names_its_drone():
    with server() as url:
        settings = ON_CAGE3 | {"agent": "llm", "teacher": "llm", "llm.model": url, "llm.reader": "text"}
        run = finished_run(changes=settings)
    steps = query(run, "SELECT agent, action, asked_about, reading FROM steps WHERE acting")
    assert {action.split()[0] for _, action, _, _ in steps} == {"Remove", "Retake"}
    for agent, action, drone, reading in steps:
        if action == "Remove":
            assert (drone, "our own" in reading) == (agent.replace("blue_agent", "drone"), True)
        else:
            assert (action, "two closest" in reading) == (f"Retake {drone}", True)


def test_the_printed_prompt_is_the_swarms_own_and_no_other_game_is_offered_its_actions(tmp_path):
    (file := tmp_path / "mine.jinja").write_text(cli("teacher", "prompt", "analyst", "--game", "cage3").stdout)
    settings = LLMSettings(prompt=str(file))
    assert Briefing(GAME, settings).prompt.turns == ANALYST.prompt.turns
    assert "drone" in ANALYST.prompt.turns[0][1]
    assert "drone" not in prompt_text("analyst")
    assert Briefing(Cage4(), settings).kinds == ("Wait", "Remove")
    with pytest.raises(InputError, match=r"The prompt reasoner is only for CAGE 2, not for CAGE 3. Use analyst"):
        make_agent("lookup", GAME, LLMSettings(prompt="reasoner"))


def test_a_runs_steps_can_be_asked_about_and_exported_as_conversations():
    run = finished_run(changes=ON_CAGE3 | {"agent": "rules"})
    step, agent, action = query(
        run, "SELECT step, agent, action FROM steps WHERE action LIKE 'Retake%' AND step > 1 ORDER BY step"
    )[0]
    with server() as url:
        ask = "teacher", "ask", "--run", run.path, "--step", f"1:{step}", "--model", url, "--reader", "text", "--json"
        asked = json.loads(cli(*ask, "--for", agent).stdout)
    assert asked["rules"] == next(iter(asked["advice"])) == action
    assert "did not arrive" in asked["state"][action.split()[1]]
    lines = cli("export", run.path, "--chat", "--out", "-").stdout.splitlines()
    answers = {chat[-2]["content"]: chat[-1]["content"] for chat in (json.loads(line)["messages"] for line in lines)}
    assert "Action: sweep" in answers["Drone: our own\nLog: Nothing happened on our drone."]
    assert "Action: retake" in answers[asked["exchange"]["given"]]
