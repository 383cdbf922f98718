"""The prompts that have the model read the evidence before it chooses, their control, and their export."""

import json
import re
import threading
from contextlib import closing

import numpy as np
import pytest
from mock_server import completion, mock_server
from support import SMALLEST, cli, finished_run, official, query, rollout_of

import watchfloor
from watchfloor.engine import paths
from watchfloor.engine.agents.history import batch_views, view_at
from watchfloor.engine.agents.llm.briefing import Briefing
from watchfloor.engine.agents.loading import make_agent
from watchfloor.engine.errors import InputError
from watchfloor.engine.experiments.chat_export import ChatExport
from watchfloor.engine.experiments.evaluation import play_cell
from watchfloor.engine.games.cage2 import ENTRIES, BlueView, Cage2, load_scenario
from watchfloor.engine.store import review
from watchfloor.engine.store.records import Position
from watchfloor.models.llm.context import Context
from watchfloor.models.llm.fetch import obtain
from watchfloor.models.llm.lookup import nearest
from watchfloor.models.llm.messages import Decide, Load, Prompt
from watchfloor.models.llm.protocol import Field, Passage
from watchfloor.models.llm.slots import Slots
from watchfloor.models.settings import LLMSettings

GAME = official()
ANALYST = Briefing(GAME, LLMSettings())


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


def after(*moves, target="User1", exploit=0):
    """Return blue's view after these moves, against a B-line that goes for this host and is detected."""
    env = GAME.make_env(1, "b_line", 30)
    view = GAME.make_view(env.reset(np.array([0])))
    env.simulator.force(GAME.scenario.number[target], exploit, 1)
    for actions in np.array([[GAME.action_named(move)] for move in moves]):
        view = view.after(actions, env.step(actions))
    return view


def log_of(view, host):
    situations = ANALYST.situations
    return " ".join(situations.report(situations.of(view)[0, GAME.scenario.number[host]]).lines)


def analyst(choose):
    """Return a server's reply that answers each question with the action and urgency that `choose` gives for it."""

    def reply(request):
        action, urgency = choose(question := request["messages"][-1]["content"])
        reading = f"I read {question.split()[-1]} Do not reimage or skip."
        return completion(
            f"Reading: {reading}\nIntruder inside: no\nCase: unimportant\nAction: {action}\nUrgency: {urgency}"
        )

    return reply


def advice_of(reply, view, **settings):
    with (
        mock_server(reply) as url,
        closing(make_agent("llm", GAME, LLMSettings(url, reader="text", **settings))) as llm,
    ):
        return GAME.action_names[llm.advise(view).argmax()], llm.calls


def test_a_hosts_log_keeps_an_alert_until_blue_answers_it_and_a_scan_for_one_step():
    sleep = ["Sleep"] * 3
    assert "each open port" in log_of(after(*sleep[:2]), "User1")
    assert "port 4444" in log_of(after(*sleep), "User1") == log_of(after(*sleep, *sleep), "User1")
    assert "port 4444" in log_of(after(*sleep[:2], "Remove User1"), "User1"), "the exploit came after the Remove"
    assert "We ended" in log_of(after(*sleep, "Remove User1"), "User1")
    assert "executable" in log_of(after(*sleep, "Remove User1", "Analyse User1"), "User1")
    assert log_of(after(*sleep, "Restore User1"), "User1") == ""
    assert "logged in" in log_of(after(*sleep, exploit=7), "User1")
    assert log_of(after(*sleep), "User2") == ""


def test_no_log_line_holds_a_verdict_and_no_example_shows_the_games_evidence():
    lines = " ".join(line for entry in ENTRIES.values() for line in entry)
    assert not re.search(r"(?i)attack|intru|exploit|compromis|malic|malware|breach|clean|infect|scan", lines)
    for rules in ("official", "thesis"):
        turns = Briefing(Cage2(load_scenario(), rules), LLMSettings()).prompt.turns
        examples = " ".join(text for role, text in turns if role == "user")
        assert len(examples) > 500
        assert not re.search(r"(?i)ssh|port\b|4444|decoy|executable|connect|process|log.?in|nothing", examples)


@pytest.mark.parametrize("rules", ["thesis", "official"])
def test_even_random_play_on_a_large_network_raises_few_questions(rules):
    agent = watchfloor.load_agent("random", rules=rules, scenario="generated-200")
    briefing, rollout = Briefing(agent.game, LLMSettings()), rollout_of(agent, "mixed", 60, 20)
    situations = briefing.situations
    possible = {briefing.prompt.question(situations.report(each)) for each in range(situations.count)}
    *_, view = batch_views(agent.game, rollout.actions, rollout.observations, rollout.evidence())
    assert len({briefing.prompt.question(situations.report(each)) for each in set(situations.of(view).flat)}) > 3
    assert len(possible) <= 80


@pytest.mark.parametrize(
    ("on_the_shell", "on_a_server", "advised"),
    [
        (("reimage", "high"), ("protect", "low"), "Restore User1"),
        (("kill", "low"), ("skip", "high"), "Remove User1"),
        (("kill", "low"), ("audit", "medium"), "Analyse Enterprise0"),
        (("skip", "high"), ("skip", "high"), "Sleep"),
    ],
)
def test_the_advice_is_whatever_the_model_chose_for_the_host_that_it_finds_most_urgent(
    on_the_shell, on_a_server, advised
):
    def choose(question):
        return on_the_shell if "4444" in question else on_a_server if "server" in question else ("skip", "none")

    assert advice_of(analyst(choose), after("Sleep", "Sleep", "Sleep"), cache=False)[0] == advised


def test_a_choice_that_cannot_be_played_counts_as_waiting_and_not_as_the_next_best():
    view = BlueView.at_start(GAME)
    view.memory["decoys"] = 255
    assert advice_of(analyst(lambda _: ("protect", "high")), view, cache=False)[0] == "Sleep"


def test_a_server_gets_a_steps_new_questions_at_once():
    def meet(_):
        together.wait(timeout=30)
        return "skip", "none"

    together = threading.Barrier(3)
    _, calls = advice_of(analyst(meet), after("Sleep", "Sleep", "Sleep"), cache=False, retries=0)
    assert [call.choice for call in calls] == ["Wait"] * 3


def test_every_advised_step_has_the_reading_on_the_host_that_it_was_about_even_from_the_cache():
    def choose(question):
        return ("reimage", "high") if re.search("4444|logged in", question) else ("skip", "none")

    changes = {"teacher": "llm", "game.rules": "official", "episodes": 8, "llm.reader": "text"}
    with mock_server(analyst(choose)) as url:
        _, run = (finished_run(changes=changes | {"llm.model": url}) for _ in range(2))
    assert query(run, "SELECT min(cached) FROM llm_calls") == [(1,)]
    steps = query(run, "SELECT episode, step, advised, asked_about, reading FROM steps")
    assert all(reading.startswith("I read") for *_, reading in steps)
    restores = [step for step in steps if step[2] != "Sleep"]
    assert len(restores) > 20
    for episode, step, advised, host, text in restores[:20]:
        reading = run.frame(Position(episode, step)).reading
        assert (advised, reading.step, reading.text, reading.choice) == (f"Restore {host}", step, text, "Restore")
        assert reading.given.endswith(log_of(view_at(run, Position(episode, step)), host))
    earlier = run.readings(Position(1, 30))
    assert 30 > earlier[0].step > earlier[1].step
    assert len({(reading.host, reading.given) for reading in earlier}) == len(earlier)


def test_a_batch_gives_each_question_the_answer_that_it_gets_alone_and_the_choice_follows_the_reading():
    context = Context(Load(str(obtain(SMALLEST, paths.models(), print).path), 1, 512, batch=3))
    head, tail = "<|im_start|>user\n", "<|im_end|>\n<|im_start|>assistant\n"
    bodies = ("What colour is grass?", "Tell me what colour the sky is on a clear day.", "What colour is blood?")
    prompts = tuple(Prompt(head, body, tail) for body in bodies)
    fields = (Field("colour", "\nSo the colour is", (" green", " blue", " red")),)

    def ask(prompts, lead="It is"):
        return context.answer(Decide(prompts, fields, "logits", 8, Passage(lead, "\n", 10)))

    alone = [ask((prompt,))[0] for prompt in prompts]
    assert ask(prompts) == alone == ask(prompts[::-1])[::-1]
    assert len({said.reading for said in alone}) == 3
    misled = [ask(prompts[:1], f"It is {colour}, bright {colour}.")[0].text.split()[-1] for colour in ("blue", "red")]
    assert misled == ["blue", "red"]


def test_a_real_model_writes_its_reading_into_the_workbenchs_answer():
    options = "--model", SMALLEST, "--set=llm.threads=1", "--set=llm.reading_tokens=12", "--why", "--json"
    asked = json.loads(cli("teacher", "ask", "--scenario", "generated-4", *options).stdout)
    call = asked["exchange"]
    assert call["raw"].startswith(f"Reading: {asked['rationale']}\nIntruder inside: ")
    assert (call["read_by"], len(asked["rationale"].split()) > 2) == ("logits", True)


def test_the_reasoner_is_told_the_history_and_its_choice_is_read_after_its_thoughts():
    def reply(request):
        asked.append(request)
        return completion("Reading: Restore User2?\n\nAction: Analyse would not do.\n**Action:** Remove\nHost: User1")

    asked = []
    advised, [call] = advice_of(
        reply, after("DecoyTomcat Enterprise0", "Sleep", "Sleep"), prompt="reasoner", cache=False
    )
    assert (advised, call.reading) == ("Remove User1", "Restore User2?\n\nAction: Analyse would not do.")
    assert call.raw.endswith("do.\n**Action:** Remove\nHost: User1")
    assert asked[0]["max_tokens"] == 624
    for told in ("step 3: a new process connected out to port 4444", "step 1: Decoy Enterprise0", "on ports 443"):
        assert told in call.given
    cut_short = completion("Reading: I might Restore User1, or", "length")

    def finish_when_asked(request):
        return completion("Action: Analyse\nHost: User2") if len(request["messages"]) > 1 else cut_short

    advised, [call] = advice_of(finish_when_asked, after("Sleep"), prompt="reasoner", cache=False)
    assert (advised, call.reading) == ("Analyse User2", "I might Restore User1, or")


def test_lookup_plays_the_prompts_examples_with_no_model():
    assert nearest("a ransom note", ["a backup", "a note", "a ransom note appeared"]) == 2
    thesis = Cage2(load_scenario(), "thesis")
    with make_agent("lookup", thesis, LLMSettings("no/such-model", "per-host")) as agent:
        assert 80 + play_cell(agent, "b_line", 32, 100, 0).mean / 2.62 > 73, "these examples hand over the policy"
    with make_agent("lookup", thesis, LLMSettings("no/such-model")) as agent:
        play_cell(agent, "b_line", 32, 100, 0)
        assert len({call.raw for call in agent.calls}) > 2
        assert {call.raw for call in agent.calls} <= {text for _, text in agent.briefing.prompt.turns}
    with pytest.raises(InputError, match="reads blue's raw evidence"):
        watchfloor.load_agent("lookup").act(np.zeros(52))


@pytest.mark.parametrize("prompt", ["analyst", "per-host", "reasoner"])
def test_a_chat_export_answers_each_question_with_the_best_known_action(prompt, tmp_path):
    run = finished_run(changes={"agent": "rules", "game.rules": "official", "episodes": 3, "game.steps": 6})
    out = tmp_path / "chat.jsonl"
    assert "distinct questions" in cli("export", run.path, "--chat", "--prompt", prompt, "--out", out).stdout
    chats = [json.loads(line)["messages"] for line in out.read_text().splitlines()]
    assert {(chat[-2]["role"], chat[-1]["role"]) for chat in chats} == {("user", "assistant")}
    answers = {chat[-2]["content"]: chat[-1]["content"] for chat in chats}
    assert len(answers) == len(chats) > 3
    if prompt == "analyst":
        assert all(
            ("inside: yes" in answer) == bool(re.search("4444|logged in", question))
            for question, answer in answers.items()
        )
        assert re.search("Action: (skip|protect)", answers["Host: a minor workstation\nLog: Nothing was recorded."])
    elif prompt == "reasoner":
        assert all(re.search(r"\nAction: \w+\nHost: \w+$", answer) for answer in answers.values())
    assert "Name no table" in cli("export", run.path, "steps", "--chat").stderr


def test_one_costly_override_does_not_become_the_answer_for_every_quiet_server(monkeypatch):
    run = finished_run(changes={"agent": "rules", "game.rules": "official", "episodes": 1, "game.steps": 3})
    monkeypatch.setattr(review, "overrides", lambda _: {Position(1, 1): GAME.action_named("Restore Enterprise1")})
    chats = [chat["messages"] for chat in ChatExport(run, LLMSettings(), lambda *_: None).conversations()]
    [answer] = [
        chat[-1]["content"] for chat in chats if chat[-2]["content"].endswith("server\nLog: Nothing was recorded.")
    ]
    assert re.search("Action: (skip|protect|audit|kill)", answer)


def test_the_examples_are_evaluated_once_even_if_the_batch_and_the_cache_grow(monkeypatch):
    context = Context(Load(str(obtain(SMALLEST, paths.models(), print).path), 1, 1024, batch=2))
    head, fields = "The analyst restored a host. " * 30, (Field("word", "", (" yes", " no")),)
    context.answer(Decide((Prompt(head, "Well?", ""),), fields, "logits", 8))
    evaluated, decode = [], Slots._decode
    monkeypatch.setattr(Slots, "_decode", lambda self, parts: evaluated.extend(parts.values()) or decode(self, parts))
    prompts = Prompt(head, "Again?", ""), Prompt(head, "And again? " * 20, "")
    context.answer(Decide(prompts, fields, "logits", 8))
    assert 60 < sum(map(len, evaluated)) < 100
