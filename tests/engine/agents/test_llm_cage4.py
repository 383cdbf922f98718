"""The language model on CAGE 4: the same prompt, each agent's own records, and the commands that use them."""

import hashlib
import json
import re

import numpy as np
import pytest
from mock_server import completion, mock_server
from support import cli, finished_run, official, query

from watchfloor.engine.agents.llm.briefing import Briefing, prompt_text
from watchfloor.engine.agents.loading import make_agent
from watchfloor.engine.errors import InputError
from watchfloor.engine.experiments.questions import DIFFICULTIES, draw_questions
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


@pytest.fixture(scope="module")
def questions():
    return draw_questions(GAME, 10, 0)


def test_a_seeded_question_is_one_acting_agents_and_as_hard_as_its_logs_are_many(questions):
    assert [question.difficulty for question in questions] == ["easy"] * 2 + ["medium"] * 4 + ["hard"] * 4
    for question in questions:
        [situations] = ANALYST.situations.of(question.view)
        entries = sum(bool(ANALYST.situations.report(each).lines) for each in situations if each != NOTHING)
        assert DIFFICULTIES[question.difficulty][0] <= entries <= DIFFICULTIES[question.difficulty][1]


def test_an_answer_is_on_target_if_it_meets_an_intruder_or_none_shows(questions):
    held = frozenset([GAME.host_names.index(HOST)])
    answers = [GAME.action_named(name) for name in (f"Remove {HOST}", "Restore RZA-User0", f"Analyse {HOST}")]
    for shows, expected in ((True, [True, False, False]), (False, [True, False, True])):
        assert list(map(questions[0]._replace(held=held, shows_intruder=shows).is_met_by, answers)) == expected


def test_the_workbench_marks_answers_by_the_truth_and_sets_rules_beside_the_model():
    with server(lambda _: ("skip", "none")) as url:
        options = "--game", "cage4", "--model", url, "--reader", "text", "--json"
        bench = cli("teacher", "bench", *options, "--questions", 5, "--episodes", 2, "--set", "game.steps=20")
    model, _, rules, _ = json.loads(bench.stdout)["rows"]
    assert (model["on_target"]["hard"], model["regret"], model["episodes"]) == (0, {}, 2)
    assert rules["on_target"]["all"] > model["on_target"]["all"]
    assert "has no planner" in cli("teacher", "bench", "--game", "cage4", "--bertscore").stderr


def test_the_printed_prompt_is_the_one_that_the_game_is_asked_with(tmp_path):
    (file := tmp_path / "mine.jinja").write_text(cli("teacher", "prompt", "analyst", "--game", "cage4").stdout)
    assert Briefing(GAME, LLMSettings(prompt=str(file))).prompt.turns == ANALYST.prompt.turns
    assert cli("teacher", "prompt", "--game", "cage4").stdout == "analyst\n"
    assert "only for CAGE 2" in cli("teacher", "prompt", "reasoner", "--game", "cage4").stderr


def test_a_runs_steps_can_be_asked_about_and_exported_as_conversations(tmp_path):
    run = finished_run(changes={"game": "cage4", "game.steps": 200, "agent": "rules", "episodes": 4})
    removes = query(run, "SELECT episode, step, action FROM steps WHERE action LIKE 'Remove %'")
    episode, step, action = next(row for row in removes if re.search("ADM|OFF|PUB", row[2]))
    with server(reimaging_after_logins) as url:
        ask = "teacher", "ask", "--run", run.path, "--for", "blue_agent_4", "--model", url, "--reader", "text"
        asked = json.loads(cli(*ask, "--step", f"{episode}:{step}", "--json").stdout)
        assert "has no choice to make" in cli(*ask, "--step", f"{episode}:{step + 1}").stderr
    assert asked["rules"] == action
    assert "process" in asked["state"][action.split()[1]]
    assert all(host.startswith(("ADM", "OFF", "PUB")) for host in asked["state"])
    chats = [
        json.loads(line)["messages"] for line in cli("export", run.path, "--chat", "--out", "-").stdout.splitlines()
    ]
    answers = {chat[-2]["content"]: chat[-1]["content"] for chat in chats}
    on_a_server = "Host: a valuable server\nLog: "
    assert re.search("inside: no\n.*\nAction: audit\nUrgency: low", answers[f"{on_a_server}Nothing was recorded."])
    assert re.search("inside: yes\n.*\nAction: kill\nUrgency: high", answers[on_a_server + log_after(SHELL)])
