"""A model behind an OpenAI-compatible server: a real llama.cpp one on loopback, and a mock that misbehaves."""

import json
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from support import SMALLEST, cli, finished_run, free_port, query, wait_for

from watchfloor.engine import paths
from watchfloor.engine.sim.game import Game
from watchfloor.engine.sim.scenarios import load_scenario
from watchfloor.engine.sim.view import BlueView
from watchfloor.engine.teachers import make_teacher
from watchfloor.models.llm.fetch import obtain
from watchfloor.models.llm.protocol import ModelError
from watchfloor.models.settings import LLMSettings

GAME = Game(load_scenario(), "thesis")
QUIET = BlueView(GAME, np.zeros((1, 54), np.float32))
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
    """llama.cpp's own llama-server if it is installed, or else the one that comes with llama-cpp-python."""
    model, port = str(obtain(SMALLEST, paths.models(), lambda *_: None).path), free_port()
    own = ["llama-server", "--api-key", KEY, "--threads", "1", "--ctx-size", "512"]
    bundled = [sys.executable, "-m", "llama_cpp.server", "--api_key", KEY, "--n_ctx", "512"]
    bundled += ["--n_threads", "1", "--n_threads_batch", "1"]
    command = [*(own if shutil.which("llama-server") else bundled), "--model", model, "--host", "127.0.0.1"]

    def listening():
        assert server.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(
        [*command, "--port", str(port)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        wait_for(listening)
        yield f"http://127.0.0.1:{port}"
        server.kill()


def answer_of(tmp_path, **settings):
    (file := tmp_path / "short.jinja").write_text(SHORT)
    with closing(
        make_teacher("llm", GAME, LLMSettings(prompt=str(file), cache=False, threads=1, **settings))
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
    assert answer_of(tmp_path, model=real_server, reader="constrained").read_by == "constrained"


def test_a_real_server_streams_the_rationale_and_needs_its_key(real_server, tmp_path, monkeypatch):
    with closing(make_teacher("llm", GAME, LLMSettings(real_server, cache=False))) as teacher:
        teacher.explain(GAME.action_named("Analyse User1"), QUIET)
        parts = [wait_for(teacher.reason)]
        while not parts[-1].done:
            parts.append(wait_for(teacher.reason))
    assert len(parts) > 2
    assert "User1" in parts[-1].text
    monkeypatch.setenv("WATCHFLOOR_API_KEY", "wrong")
    with pytest.raises(ModelError, match="Put its key in WATCHFLOOR_API_KEY"):
        answer_of(tmp_path, model=real_server)


@contextmanager
def mock_server(*replies, models=("only",)):
    """Each reply is a status or a text; the last one repeats. None hangs."""
    waiting = list(replies)

    class Handler(BaseHTTPRequestHandler):
        def send(self, status, body):
            self.send_response(status)
            for header in (("Content-Type", "application/json"), ("retry-after-ms", 1)):
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_GET(self):
            self.send(200, {"data": [{"id": name} for name in models]})

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            if (reply := waiting.pop(0) if len(waiting) > 1 else waiting[0]) is None:
                time.sleep(1)
            elif isinstance(reply, int):
                self.send(reply, {"error": {"message": f"you sent {self.headers['Authorization']}"}})
            else:
                self.send(200, {"choices": [{"message": {"content": reply}}]})

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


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
