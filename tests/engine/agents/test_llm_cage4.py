"""The language model on CAGE 4: the same prompt, each agent's own records, and the commands that use them."""

import hashlib
import re

import numpy as np
import pytest
from mock_server import completion, mock_server
from support import finished_run, official, query

from watchfloor.engine.agents.llm.briefing import Briefing, prompt_text
from watchfloor.engine.agents.loading import make_agent
from watchfloor.engine.errors import InputError
from watchfloor.engine.games.cage2 import Cage2, load_scenario
from watchfloor.engine.games.cage4 import Cage4
from watchfloor.engine.games.cage4.host_logs import ENTRIES, value_of
from watchfloor.engine.games.cage4.terms import Field
from watchfloor.engine.protocols import NOTHING
from watchfloor.models.settings import LLMSettings

GAME = Cage4()
ANALYST = Briefing(GAME, LLMSettings())
ON_CAGE4 = {"game": "cage4", "game.steps": 60}
HOST = "RZA-User1"
SHELL = {HOST: [Field.SSH_LOGINS, Field.NEW_PROCESSES]}


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


def after(*steps):
    """Return the team's view after these steps. Each is a move of the first agent, or records by host."""
    start = GAME.make_env(1, "sleep", 60).reset(np.array([0]))
    view = GAME.make_view(start)
    for step in steps:
        actions, evidence = np.zeros(5, np.int64), np.zeros_like(start.evidence)
        if isinstance(step, str):
            actions[0] = GAME.action_named(step)
        else:
            for name, fields in step.items():
                host = GAME.host_names.index(name)
                evidence[GAME.defenders[host], host, fields] = 1
        view = view.after(actions, start._replace(evidence=evidence))
    return view


def log_after(*steps):
    view = after(*steps)
    [situation] = ANALYST.situations.of(view)[ANALYST.logs.hosts(view) == GAME.host_names.index(HOST)]
    return " ".join(ANALYST.situations.report(situation).lines)


def server(choose):
    """Return a server that answers each question with the action and the urgency that `choose` gives for it."""

    def reply(request):
        action, urgency = choose(question := request["messages"][-1]["content"])
        rest = f"Intruder inside: no\nCase: unimportant\nAction: {action}\nUrgency: {urgency}"
        return completion(f"Reading: I read {question.splitlines()[-1]}\n{rest}")

    return mock_server(reply)


def reimaging_after_logins(question):
    return ("reimage", "high") if "SSH" in question else ("skip", "none")


def test_the_prompt_is_cage_2s_word_for_word_but_for_its_list_of_actions():
    (_, ours), *our_examples = ANALYST.prompt.turns
    (_, theirs), *their_examples = Briefing(official(), LLMSettings()).prompt.turns
    assert our_examples == their_examples
    assert len(our_examples) == 16
    (instructions, listed), (their_instructions, their_list) = ours.split("Actions:"), theirs.split("Actions:")
    assert instructions == their_instructions
    assert re.findall(r"- (\w+):", listed) == re.findall(r"- (\w+):", their_list)
    for kind in ("Analyse", "Remove", "Restore", "Decoy"):
        steps = GAME.actions[GAME.action_named(f"{kind} {HOST}")].duration
        assert re.search(rf"- {ANALYST.prompt.word_for(kind)}: .*takes {steps} steps", listed)


@pytest.mark.parametrize(("rules", "released"), [("official", "beff81eea3b4749a"), ("thesis", "c321982603180ce4")])
def test_cage_2s_questions_and_template_are_those_that_cached_answers_and_stored_runs_know(rules, released):
    game = Cage2(load_scenario(), rules)
    briefing = Briefing(game, LLMSettings())
    questions = [briefing.prompt.question(briefing.situations.report(n)) for n in range(briefing.situations.count)]
    assert hashlib.sha256(repr((briefing.prompt.turns, questions)).encode()).hexdigest().startswith(released)
    assert hashlib.sha256(prompt_text("analyst", game=game).encode()).hexdigest().startswith("66dbe228b69231bc")


def test_a_prompt_from_a_file_is_taken_word_for_word(tmp_path):
    (file := tmp_path / "mine.jinja").write_text(prompt_text("analyst").replace("search the disk", "look"))
    assert "- audit: look for malware (free)\n" in Briefing(GAME, LLMSettings(prompt=str(file))).prompt.turns[0][1]


@pytest.mark.parametrize("prompt", ["per-host", "reasoner", "initial", "standard", "optimised"])
def test_cage_2s_own_prompts_are_refused_by_name(prompt):
    with pytest.raises(InputError, match=f"The prompt {prompt} is only for CAGE 2, not for CAGE 4. Use analyst"):
        make_agent("lookup", GAME, LLMSettings(prompt=prompt))


def test_a_record_stands_until_the_action_that_answers_it_is_done():
    remove, restore = (f"Remove {HOST}", {}, {}), (f"Restore {HOST}", {}, {}, {}, {})
    source, root = {HOST: [Field.SCANS_MADE]}, {HOST: [Field.CMD_FILES, Field.ESCALATE_FILES]}
    assert re.search("SSH port.*new process", log_after(SHELL, {}, {}))
    assert re.fullmatch("A new process[^.]*.", log_after(SHELL, *restore, {HOST: [Field.NEW_PROCESSES]}, {}))
    assert log_after(SHELL, *remove) == "We ended the suspicious processes."
    assert "SSH" in log_after(SHELL, *remove[:2], SHELL), "red moves after blue, so this shell came after the Remove"
    assert re.search("We ended.*source.*escalate", log_after(SHELL, source, root, *remove))
    assert log_after(SHELL, source, root, *restore) == ""
    assert "high local port" in log_after({HOST: [Field.HIGH_PORT_PROCESSES]})
    assert log_after({HOST: [Field.HIGH_PORT_PROCESSES, Field.SCANS]}, {}) == ""


def test_no_line_gives_a_verdict_and_few_questions_are_possible():
    lines = [*(line for entry in ENTRIES for line in entry), *GAME.describe_records([1] * len(Field))]
    verdicts = r"(?i)attack|intru|exploit|compromis|malic|malware|breach|clean|infect|scan|shell|user|refused|login"
    assert not re.search(verdicts, " ".join(lines))
    assert len(set(GAME.describe_records([1] * len(Field)))) == len(Field) - 1, "only the list of hosts has no line"
    assert len({ANALYST.prompt.question(report) for report in GAME.host_logs.situations}) == 44


def test_a_hosts_value_follows_the_costs_of_its_zone_in_each_phase():
    user, server = GAME.host_names.index("OPA-User0"), GAME.host_names.index("OPA-Server0")
    assert [value_of(phase, user) for phase in range(3)] == [0.58, 5.83, 0.58]
    assert [value_of(phase, server) for phase in range(3)] == [0.25, 2.5, 0.25]


def test_each_agent_is_advised_from_its_own_records_alone_and_a_busy_one_is_asked_nothing():
    with server(reimaging_after_logins) as url, make_agent("llm", GAME, LLMSettings(url, reader="text")) as llm:
        busy = llm.assess(after(SHELL, f"Analyse {HOST}").only(slice(1)))
        assert (busy.probabilities.argmax(), busy.questions[0], busy.subjects[0], llm.calls) == (0, 0, NOTHING, [])
        advice = llm.advise(after(SHELL | {"OFF-User2": SHELL[HOST]}))
        names = [GAME.action_names[action] for action in advice.argmax(axis=1)]
        assert names == [f"Restore {HOST}", "Sleep", "Sleep", "Sleep", "Restore OFF-User2"]
        quiet, attacked = llm.assess(after({})), llm.assess(after(SHELL))
        assert np.array_equal(quiet.probabilities[1:], attacked.probabilities[1:])
        assert np.array_equal(quiet.questions[1:], attacked.questions[1:])
        assert not (advice * ~after().time_step.action_mask).any()


def test_an_intruder_that_has_left_no_record_changes_no_question():
    env, agent = GAME.make_env(4, "finite_state", 200), make_agent("lookup", GAME, LLMSettings())
    view = GAME.make_view(env.reset(np.arange(4)), keeps_past=False)
    recorded, hidden = np.zeros((len(view), GAME.hosts), np.bool_), 0
    for _ in range(200):
        actions = agent.advise(view).argmax(axis=1)
        view = view.after(actions, env.step(actions))
        recorded |= view.evidence.any(axis=2)
        situations, access = ANALYST.situations.of(view), env.hosts(env.snapshot())["access"]
        rows, places = np.nonzero(situations != NOTHING)
        hosts = ANALYST.logs.hosts(view)[rows, places]
        assert np.array_equal(GAME.defenders[hosts], rows % 5)
        unseen = ~recorded[rows, hosts]
        assert not any(GAME.host_logs.situations[each].lines for each in set(situations[rows, places][unseen]))
        hidden += np.count_nonzero(access[rows // 5, hosts][unseen])
    assert hidden > 100


def test_guided_training_logs_the_reading_behind_each_acting_agents_advice():
    changes = ON_CAGE4 | {"teacher": "llm", "episodes": 8, "llm.reader": "text"}
    with server(reimaging_after_logins) as url:
        run = finished_run(
            "cage4-guided",
            changes | {"llm.model": url, "guidance.1.steps": 2, "ppo.overlap": False, "log.steps_every": 1},
        )
    steps = query(run, "SELECT advised, asked_about, reading FROM steps WHERE acting")
    restores = [step for step in steps if step[0] != "Sleep"]
    assert len(restores) > 3
    assert all(advised == f"Restore {host}" and "SSH" in reading for advised, host, reading in restores)
    assert all(reading.startswith("I read") for *_, reading in steps)
