"""Prompt files, what they are told, and how answers are read. No model is needed for these."""

import json
import math
import re

import numpy as np
import psutil
import pytest
from support import children_with, cli, official, rollout_of, wait_for

import watchfloor
from watchfloor.engine.agents.history import batch_views
from watchfloor.engine.agents.llm.briefing import Briefing
from watchfloor.engine.errors import InputError
from watchfloor.engine.experiments.questions import draw_questions
from watchfloor.engine.games.cage2 import BlueView, Cage2, load_scenario
from watchfloor.models.llm.logprobs import Token, read_fields
from watchfloor.models.llm.protocol import Field
from watchfloor.models.settings import LLMSettings
from watchfloor.prompts.chat import apply_chat_template
from watchfloor.prompts.reading import read_text
from watchfloor.prompts.reports import HostReport

THESIS = Cage2(load_scenario(), "thesis")
QUIET = BlueView.of(THESIS, np.zeros((1, 54)))
PER_HOST = cli("teacher", "prompt", "per-host").stdout


def from_file(tmp_path, text, game=THESIS):
    (file := tmp_path / "mine.jinja").write_text(text, encoding="utf-8", newline="")
    return Briefing(game, LLMSettings(prompt=str(file)))


def test_hosts_stand_at_the_hops_and_under_the_aliases_of_the_thesis():
    assert THESIS.scenario.hops == {"Op_Server0": 0, "Enterprise2": 1, "Enterprise0": 2, "Enterprise1": 2} | {
        f"User{number}": 3 for number in range(1, 5)
    }
    briefing = Briefing(THESIS, LLMSettings(prompt="standard"))
    question = briefing.prompt.question(briefing.networks.report(QUIET, 0))
    assert re.findall(r"^host(\d+)", question, re.MULTILINE) == [
        "8",
        "4",
        "2",
        "3",
        "10",
        "11",
        "12",
        "13",
        "1",
        "5",
        "6",
        "7",
        "9",
    ]
    assert not any(name in briefing.prompt.preamble + question for name in (*THESIS.scenario.hosts, "Restore"))


@pytest.mark.parametrize("prompt", ["initial", "standard", "optimised"])
def test_each_whole_network_prompt_can_give_the_state_as_json(prompt):
    game = official()
    briefing, view = Briefing(game, LLMSettings(prompt=prompt, state="json")), draw_questions(game, 5, 0)[-1].view
    question = briefing.prompt.question(briefing.networks.report(view, 0))
    state = json.loads(question[question.index("{") : question.rindex("}") + 1])
    assert [bool(state[label]["suspicious_processes"]) for label in briefing.labels] == (view.belief[0] > 1).tolist()
    assert [bool(state[label].get("decoy_ports")) for label in briefing.labels] == (
        view.memory["decoys"][0] > 0
    ).tolist()


def test_games_that_look_alike_get_one_question_whatever_their_seeds_addresses_and_truth():
    briefing, rollout = (
        Briefing(THESIS, LLMSettings(prompt="standard")),
        rollout_of(watchfloor.load_agent("sleep", rules="thesis"), "mixed", 4, 60),
    )
    *_, view = batch_views(THESIS, rollout.actions, rollout.observations)
    questions = [briefing.prompt.question(briefing.networks.report(view, game)) for game in range(60)]
    assert len(set(questions)) == len(set(zip(questions, map(bytes, view.observations), strict=True))) < 60


@pytest.mark.parametrize("rules", ["thesis", "official"])
def test_a_large_network_asks_about_as_few_questions_as_a_small_one(rules):
    def distinct(scenario):
        agent = watchfloor.load_agent("rules", rules=rules, scenario=scenario)
        briefing, rollout = Briefing(agent.game, LLMSettings(prompt="per-host")), rollout_of(agent, "b_line", 32, 50)
        seen = {
            int(s)
            for v in batch_views(agent.game, rollout.actions, rollout.observations)
            for s in briefing.situations.of(v).flat
        }
        return len({briefing.prompt.question(briefing.situations.report(situation)) for situation in seen})

    assert distinct("generated-200") <= 2 * distinct("cage2")


def test_decoy_means_the_port_that_red_would_try_first_and_an_unread_answer_means_nothing():
    game = official()
    briefing, view = Briefing(game, LLMSettings()), BlueView.of(game, np.zeros((3, 52)))
    view.memory["decoys"][1, 1] = 0b10  # Haraka stands
    odds = np.full((3, 13, len(briefing.kinds)), -np.inf)
    odds[:2, 1, briefing.kinds.index("Decoy")] = 0
    advised = [game.action_names[action] for action in briefing.advice(view, odds).argmax(axis=1)]
    assert advised == ["DecoyHarakaSMPT Enterprise0", "DecoyTomcat Enterprise0", "Sleep"]


def test_a_copied_prompt_is_the_same_however_it_is_saved(tmp_path):
    saved = from_file(tmp_path, "\ufeff" + PER_HOST.replace("\n", "\r\n"))
    assert saved.prompt.turns == Briefing(THESIS, LLMSettings(prompt="per-host")).prompt.turns


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("{{ evidence(host) }}", "{{ host.access }}", "line 45: .* has no attribute 'access'"),
        ("{% endfor -%}", "", "line 41: .*endfor"),
        ('"kill"', '"Wipe"', "two words for the response are the same"),
        ('"Remove":', '"Delete":', "the actions are Wait, Analyse"),
        ('scope = "host"', 'scope = "hosts"', "scope"),
        ("macro question", "macro query", "needs a macro named question"),
        ("You defend", "{{ cycler.__init__.__globals__ }}", "unsafe"),
        ("You defend", '{% include "/etc/hostname" %}', "etc/hostname"),
        ("You defend", "{{ [[[0] * 999] * 999] * 999 }}", "not allowed|more than 1 s"),
        ("You defend", "{% set a = [1] %}" + "{% set a = [a, a] %}" * 40 + "{{ a }}", "not allowed|more than 1 s"),
        ("You defend", '{% set a = "x" * 99999 %}{{ a | replace("x", a) }}', "not allowed"),
        ("You defend", '{% set a = "x" * 99999 %}{{ a.join(a) }}', "not allowed"),
        ("You defend", '{{ "x" * 10000000000 }}', "line 35: .*memory is not allowed"),
        ("You defend", '{{ "x" * 2000000 }}', "characters is not allowed"),
        ("You defend", "{{ ([[0] * 99] * 199999) | sum(start=[]) }}", "more than 1 s"),
        ("You defend", "{{ 1 / 0 }}", "line 35: ZeroDivisionError"),
        (
            "You defend",
            "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
            "line 35: it runs for more than 1 s",
        ),
    ],
)
def test_a_bad_prompt_is_refused_with_the_cause(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=f"mine.jinja.*({cause})"):
        from_file(tmp_path, PER_HOST.replace(old, new))


def test_a_prompt_may_use_all_of_jinjas_filters_and_outlives_its_process(tmp_path):
    text = """{{ "{} of {}".format([1, 2] | sum, 2**3) }}, {{ "%.1f" | format(1.26 | round(1)) | indent(2, true) }}"""
    briefing = from_file(tmp_path, PER_HOST.replace("{{ evidence(host) }}", text))
    [renderer] = children_with("renderer")
    renderer.kill()
    wait_for(lambda: renderer.status() == psutil.STATUS_ZOMBIE)
    assert briefing.prompt.question(HostReport()) == "A workstation 3 of 8,   1.3."


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("action2 host10", ([1, 9], "pattern")),
        ("I'd use **Action 3** on HOST_1, not action2 on host12.", ([2, 0], "pattern")),
        ("Wipe host4", ([1, 3], "meaning")),
        ("actionx hostx", (None, "failed")),
        ("", (None, "failed")),
    ],
)
def test_free_text_is_read_by_pattern_then_by_meaning_or_else_counted_as_failed(text, read):
    def nearness(text, meanings):
        return np.array([0.1 + ("Wipe" in text and "reimage" in meaning) for meaning in meanings])

    assert read_text(text, Briefing(THESIS, LLMSettings(prompt="standard")).prompt.blanks, nearness) == read


def test_a_servers_log_probabilities_are_read_along_what_it_wrote():
    def token(text, **others):
        shares = {name.replace("_", " ").lstrip("n"): share for name, share in others.items()}
        return Token(
            text, {name: math.log(share) for name, share in {text: 1 - sum(shares.values()), **shares}.items()}
        )

    written = token("action"), token("2", n1=0.2, nx=0.2), token(" host"), token("1", n2=0.5), token("0", _=0.4)
    fields = Field("response", "", ("action1", "action2")), Field("host", "", (" host1", " host10", " host2"))
    assert np.concatenate(read_fields(written, fields)) == pytest.approx([0.25, 0.75, 0.2, 0.3, 0.5])
    assert read_fields([token("No")], fields) is None


def test_a_chat_format_without_a_system_role_gets_those_words_from_the_user():
    template = "{% for m in messages %}{{ raise_exception('no') if m.role == 'system' }}<{{ m.content }}>{% endfor %}"
    assert apply_chat_template(template, [("system", "Be brief."), ("user", "Hi")], "", "") == "<Be brief.\n\nHi>"


def test_a_chat_format_that_drops_the_system_message_gets_those_words_from_the_user():
    template = "{% for m in messages if m.role != 'system' %}<{{ m.content }}>{% endfor %}"
    assert apply_chat_template(template, [("system", "Be brief."), ("user", "Hi")], "", "") == "<Be brief.\n\nHi>"


@pytest.mark.parametrize(
    ("template", "prompt"),
    [
        ("{% generation %}{{ messages[0].content }}{% endgeneration %}!", "Hi!"),
        ("{{ '<{}>'.format(messages[0].content) }}", "<Hi>"),
        ("{{ messages[0].content | indent(2, true) }}", "  Hi"),
        ("{% set seen = [] %}{% set _ = seen.append(messages.pop().content) %}{{ seen[0] }}", "Hi"),
        ("{{ {'b': '<é>', 'a': 1} | tojson(ensure_ascii=false) }}", '{"b": "<é>", "a": 1}'),
        ("{{ bos_token + functions + messages[0].content + eos_token }}", "<s>Hi</s>"),
    ],
)
def test_a_chat_template_may_use_what_real_ones_use(template, prompt):
    assert apply_chat_template(template, [("user", "Hi")], "<s>", "</s>") == prompt


@pytest.mark.parametrize(
    ("before_answers", "opening", "expected"),
    [
        ("", "{{ '<think></think>' if enable_thinking is false else '<think>' }}", "<think></think>"),
        ("", "<think>", "<think>\n\n</think>\n\n"),
        ("<final>", "", "<final>"),
        ("<text>", "<thought>", "<text>"),
        (" ", "", ""),
    ],
)
def test_a_chat_ends_where_the_answer_begins_and_not_where_the_thoughts_do(before_answers, opening, expected):
    turn = f"[{{{{ m.role }}}}]{{{{ '{before_answers}' if m.role == 'assistant' }}}}{{{{ m.content }}}}"
    template = "{% for m in messages %}" + turn + "{% endfor %}{% if add_generation_prompt %}[assistant]" + opening
    assert apply_chat_template(template + "{% endif %}", [("user", "Hi")], "", "") == f"[user]Hi[assistant]{expected}"


@pytest.mark.parametrize(
    ("fault", "cause"), [("{{ raise_exception('No tools') }}", "No tools"), ("{{ lipsum.__globals__.os }}", "unsafe")]
)
def test_a_chat_template_that_fails_gives_the_line(fault, cause):
    with pytest.raises(ValueError, match=f"line 2: .*{cause}"):
        apply_chat_template(f"Hello\n{fault}", [("system", "Be brief."), ("user", "Hi")], "", "")
