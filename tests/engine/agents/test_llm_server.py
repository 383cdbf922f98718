"""A model behind an OpenAI-compatible server: llama-cpp-python's own on loopback, and mocks that misbehave."""

import json
import math
import socket
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from mock_server import completion, mock_server
from support import SMALLEST, cli, finished_run, free_port, query, wait_for

from watchfloor.engine import paths
from watchfloor.engine.agents.loading import make_agent
from watchfloor.engine.games.cage2 import BlueView, Cage2, load_scenario
from watchfloor.models.llm.client import model_hash
from watchfloor.models.llm.fetch import obtain
from watchfloor.models.llm.protocol import ModelError
from watchfloor.models.settings import LLMSettings

GAME = Cage2(load_scenario(), "thesis")
QUIET = BlueView.of(GAME, np.zeros((1, 54), np.float32))
KEY = "sk-never-to-be-logged"
SHORT = """{% set scope = "host" %}
{% set responses = {"Restore": ("wipe", "reimage"), "Analyse": ("monitor", "look")} %}
{% set threats = ("low", "high") %}{% set response_lead = "Response:" %}{% set threat_lead = "\\nThreat:" %}
{% set examples = (({"belief": "user"}, "Restore", "high"), ({}, "Analyse", "low")) * 2 %}
{% macro question(host) %}A host is {{ "infected" if host.belief == "user" else "clean" }}.{% endmacro %}"""


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("WATCHFLOOR_API_KEY", KEY)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.fixture(scope="module")
def real_server():
    model, port = str(obtain(SMALLEST, paths.models(), lambda *_: None).path), free_port()
    command = [sys.executable, "-m", "llama_cpp.server", "--api_key", KEY, "--n_ctx", "512"]
    command += ["--n_threads", "1", "--n_threads_batch", "1", "--model", model, "--host", "127.0.0.1"]

    def listening():
        assert server.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(
        [*command, "--port", str(port)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            wait_for(listening)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def answer_of(tmp_path, **settings):
    (file := tmp_path / "short.jinja").write_text(SHORT)
    with closing(
        make_agent("llm", GAME, LLMSettings(prompt=str(file), threads=1, **{"cache": False} | settings))
    ) as teacher:
        teacher.advise(QUIET)
        [call] = teacher.calls
        return call


def test_a_real_server_gives_what_the_same_model_gives_locally(real_server, tmp_path):
    local, served = answer_of(tmp_path, model=SMALLEST), answer_of(tmp_path, model=real_server)
    ours, theirs = (json.loads(call.answer)["response"] for call in (local, served))
    assert theirs == pytest.approx(ours, abs=0.15)  # builds round differently
    assert (served.read_by, served.prompt_tokens) == ("logits", local.prompt_tokens)
    assert answer_of(tmp_path, model=real_server, reader="text").read_by == "pattern"
    constrained = answer_of(tmp_path, model=real_server, reader="constrained")
    assert (constrained.read_by, constrained.raw) == ("constrained", local.raw)


def test_a_real_server_streams_the_rationale_and_needs_its_key(real_server, tmp_path, monkeypatch):
    with closing(make_agent("llm", GAME, LLMSettings(real_server, "per-host", cache=False))) as teacher:
        teacher.explain(GAME.action_named("Analyse User1"), QUIET)
        parts = [wait_for(teacher.reason)]
        while not parts[-1].done:
            parts.append(wait_for(teacher.reason))
    assert len(parts) > 2
    assert "User1" in parts[-1].text
    monkeypatch.setenv("WATCHFLOOR_API_KEY", "wrong")
    with pytest.raises(ModelError, match="Put its key in WATCHFLOOR_API_KEY"):
        answer_of(tmp_path, model=real_server)


def test_a_passing_error_is_retried_and_the_rest_are_explained(tmp_path):
    with mock_server(503, 503, "monitor, low") as url:
        assert answer_of(tmp_path, model=url, reader="text", retries=2).read_by == "pattern"
        with pytest.raises(ModelError, match="no log-probabilities"):
            answer_of(tmp_path, model=url)
    with mock_server(None) as url, pytest.raises(ModelError, match=r"within llm\.timeout"):
        answer_of(tmp_path, model=url, timeout=0.2, retries=0)
    with pytest.raises(ModelError, match="cannot be reached"):
        answer_of(tmp_path, model=url, retries=0)
    with mock_server("wipe high", models=("a", "b")) as url:
        assert answer_of(tmp_path, model=f"{url}#b", reader="text").raw == "wipe high"
        with pytest.raises(ModelError, match="It has: a, b"):
            answer_of(tmp_path, model=url)


def test_parse_failures_are_counted_and_shown_and_the_key_is_never_logged():
    changes = {"agent": "llm", "teacher": "none", "llm.reader": "text", "llm.prompt": "standard", "episodes": 1}
    with mock_server(f"action1 host2 {KEY}", "Reinstall and reimage host3", "", 400) as url:
        run = finished_run(changes=changes | {"llm.model": url, "llm.cache": False})
    assert query(run, "SELECT read_by FROM llm_calls") == [("pattern",), ("meaning",), ("failed",)]
    assert {action for (action,) in query(run, "SELECT action FROM steps")} == {
        *("Analyse Enterprise0", "Restore Enterprise1", "Analyse User0")
    }
    assert run.status().answers == {"pattern": 1, "meaning": 1, "failed": 1}
    assert "you sent Bearer $WATCHFLOOR_API_KEY" in run.status().message
    assert KEY.encode() not in run.path.read_bytes()
    assert f"--trust {url}" in cli("resume", run.name, "--headless").stderr


@pytest.mark.parametrize("url", ["http://me:secret@127.0.0.1/v1", "http://127.0.0.1/v1?key=secret"])
def test_a_url_that_holds_a_secret_is_refused(url):
    refusal = cli("train", "--headless", "--model", url).stderr
    assert "WATCHFLOOR_API_KEY" in refusal
    assert "secret" not in refusal


def test_an_answer_that_was_not_read_is_asked_again_and_one_that_was_read_is_not(tmp_path):
    with mock_server("", "wipe high", 400) as url:
        calls = [answer_of(tmp_path, model=url, reader="text", cache=True) for _ in range(3)]
    assert [(call.read_by, call.cached) for call in calls] == [("failed", False), ("pattern", False), ("pattern", True)]


def test_an_unreadable_answer_in_the_cache_is_not_served(tmp_path, monkeypatch):
    monkeypatch.setenv("WATCHFLOOR_CACHE", str(tmp_path))
    with mock_server("wipe high", "monitor low") as url:
        answer_of(tmp_path, model=url, reader="text", cache=True)
        [file] = (tmp_path / "answers").iterdir()
        file.write_text(file.read_text().replace("wipe high", ""))
        assert answer_of(tmp_path, model=url, reader="text", cache=True).raw == "monitor low"


@pytest.mark.parametrize(
    "reply",
    [
        completion("", "length", reasoning_content="Let me see"),
        completion(None, "length", reasoning="Let me see"),
        completion("<think>Should I wipe it? The threat is high", "length"),
        completion("<think>Hm.</think>Response: wi", "length"),
        completion("", "length"),
    ],
)
def test_a_model_that_will_not_stop_thinking_stops_the_run_with_the_cure(tmp_path, reply):
    with mock_server(lambda _: reply) as url, pytest.raises(ModelError, match=r"thinking.*Raise llm\.max_tokens"):
        answer_of(tmp_path, model=url, reader="text")


def test_the_answer_is_read_after_the_thoughts_and_not_within_them(tmp_path):
    words = [
        "<think>",
        "Response:",
        " wipe",
        "\nThreat:",
        " high",
        "?</think>",
        "Response:",
        " monitor",
        "\nThreat:",
        " low",
    ]
    steps = [{"token": word, "logprob": 0, "top_logprobs": []} for word in words]
    steps[7] |= {"logprob": math.log(0.75), "top_logprobs": [{"token": " wipe", "logprob": math.log(0.25)}]}
    with mock_server(lambda _: completion("".join(words), logprobs={"content": steps})) as url:
        weighed, read = answer_of(tmp_path, model=url), answer_of(tmp_path, model=url, reader="text")
    assert json.loads(weighed.answer)["response"] == pytest.approx({"wipe": 0.25, "monitor": 0.75})
    assert json.loads(read.answer) == {"response": {"wipe": 0, "monitor": 1}, "threat": {"low": 1, "high": 0}}


@pytest.mark.parametrize("refused", [("max_tokens", "temperature", "logprobs"), ("reasoning_effort",)])
def test_only_the_parameters_that_a_server_refuses_are_left_out(tmp_path, refused):
    def reply(request):
        if name := next((name for name in refused if name in request), None):
            hint = " Use 'max_completion_tokens' instead." if name == "max_tokens" else ""
            return 400, {"error": {"message": f"Unsupported parameter: '{name}'.{hint}", "param": name}}
        accepted.append(request)
        return completion("Response: wipe\nThreat: high")

    accepted = []
    with mock_server(reply) as url:
        assert answer_of(tmp_path, model=url, reader="constrained").read_by == "constrained"
    [request] = accepted
    kept = {"max_tokens": 24, "temperature": 0, "reasoning_effort": "none", "logprobs": True}
    assert all(request.get(name) == (None if name in refused else value) for name, value in kept.items())
    assert request.get("max_completion_tokens") == (24 if "max_tokens" in refused else None)


def test_a_schema_comes_with_examples_in_its_form_and_keeps_what_the_model_has_already_said(tmp_path):
    def in_json(request):
        asked.append(request)
        return completion('{"response": "wipe", "threat": "high"}')

    asked = []
    with mock_server("Response: wipe, of course", in_json) as url:
        call = answer_of(tmp_path, model=url, reader="constrained")
    assert json.loads(call.answer) == {"response": {"wipe": 1, "monitor": 0}, "threat": {"low": 0, "high": 1}}
    [request] = asked
    assert json.loads(request["messages"][1]["content"]) == {"response": "wipe", "threat": "high"}
    allowed = request["response_format"]["json_schema"]["schema"]["properties"]
    assert (allowed["response"]["enum"], allowed["threat"]["enum"]) == (["wipe"], ["low", "high"])


def test_a_servers_reason_is_shown_whatever_its_shape(tmp_path):
    refusal = 400, {"error": "out of memory"}
    with mock_server(lambda _: refusal) as url, pytest.raises(ModelError, match="status 400, out of memory"):
        answer_of(tmp_path, model=url)


@pytest.mark.parametrize(("name", "dated"), [("llama:latest", True), ("llama", False)])
def test_the_date_on_a_card_tells_models_apart_only_on_ollama(name, dated):
    card = {"id": name, "created": 1}
    with mock_server("", models=[card.copy]) as url:
        before = model_hash(LLMSettings(f"{url}#llama"), paths.models(), lambda *_: None)
        card["created"] = 2
        assert (model_hash(LLMSettings(url), paths.models(), lambda *_: None) != before) == dated


def test_a_prompt_that_ollama_cut_behind_a_gateway_is_refused(tmp_path):
    reply = completion("wipe high", usage={"prompt_tokens": 8, "completion_tokens": 2})
    with mock_server(lambda _: reply, models=["llama:latest"]) as url, pytest.raises(ModelError, match="do not fit"):
        answer_of(tmp_path, model=url, reader="text")


@pytest.mark.parametrize(
    ("reply", "state", "detail"),
    [
        (completion("", "length", reasoning="Let me see"), "fault", "thinking"),
        (completion(""), "fault", "cannot be read"),
        (
            completion(
                "Intruder inside: no\nCase: unimportant\nAction: skip\nUrgency: none",
                logprobs={"content": [{"token": ".", "logprob": 0}]},
            ),
            "ok",
            "",
        ),
    ],
)
def test_the_doctor_finds_fault_with_answers_that_cannot_be_read(reply, state, detail):
    with mock_server(lambda _: reply) as url:
        result = cli("doctor", "--model", url, "--json")
    [check] = [check for check in json.loads(result.stdout) if check["name"] == "model"]
    assert (check["state"], result.exit_code) == (state, state == "fault")
    assert detail in check["detail"]


def test_an_answer_that_names_no_host_is_not_read_as_the_first_host():
    steps = [{"token": word, "logprob": -0.1, "top_logprobs": []} for word in ("action", "2", ":")]
    steps[2]["top_logprobs"] = [{"token": " host", "logprob": -3}]
    strayed = completion("action2:", logprobs={"content": steps})
    with mock_server(lambda _: strayed, '{"response": "action2", "host": "host3"}') as url:
        settings = LLMSettings(url, prompt="standard", reader="constrained", cache=False)
        with closing(make_agent("llm", GAME, settings)) as teacher:
            assert GAME.action_names[teacher.advise(QUIET).argmax()] == "Restore Enterprise1"
