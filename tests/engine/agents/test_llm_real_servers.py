"""The LLM teacher on llama-server and Ollama, each started on loopback. `.ci/run` installs them."""

import json
import os
import shutil
import subprocess
import urllib.request
from contextlib import closing, contextmanager

import gguf
import numpy as np
import psutil
import pytest
from support import PER_HOST, SMALLER, SMALLEST, cli, finished_run, free_port, query, wait_for

from watchfloor.engine import paths
from watchfloor.engine.agents.loading import make_agent
from watchfloor.engine.games.cage2 import BlueView, Cage2, load_scenario
from watchfloor.models.llm.client import LanguageModel, model_hash
from watchfloor.models.llm.fetch import obtain
from watchfloor.models.llm.protocol import Ask, Chat, Field, ModelError, Passage
from watchfloor.models.settings import LLMSettings
from watchfloor.prompts.chat import apply_chat_template

GAME = Cage2(load_scenario(), "thesis")
QUIET = BlueView.of(GAME, np.zeros((1, 54), np.float32))
# A small model, dressed as a thinking one: unless it is told not to, it starts inside a thought that never ends.
JINJA_THAT_THINKS = r"""
{%- for message in messages %}{{ '<|im_start|>' + message.role + '\n' }}
{%- if message.reasoning_content %}{{ '<think>\n' + message.reasoning_content + '\n</think>\n' }}{% endif %}
{{- message.content + '<|im_end|>\n' }}{% endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}
{%- if enable_thinking is not false %}{{ '<think>\n' }}{% endif %}{% endif %}"""
GO_THAT_THINKS = '''TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
{{ if .Think }}<think>{{ end }}"""'''
# Left to itself, the model answers this with a sentence.
CAPITAL = Chat((), "", "What is the capital of France?")
CITIES = (Field("city", "City:", (" Berlin", " Paris", " Rome")),)


def quietly(*_):
    pass


def file_of(model):
    return obtain(model, paths.models(), quietly).path


def identity_of(url):
    return model_hash(LLMSettings(url), paths.models(), quietly)


def program(name):
    if found := shutil.which(name):
        return found
    missing = f"{name} is not on PATH. It is on conda-forge, and .ci/run shows how to install it."
    return pytest.fail(missing) if os.environ.get("CI") else pytest.skip(missing)


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@contextmanager
def serving(command, url, folder, **variables):
    """The server sees none of the user's settings or models."""

    def ready():
        assert server.poll() is None, log.read_text()
        try:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/v1/models").close()
        except OSError:
            return False
        return True

    log, variables = folder / "server.log", variables | {"HOME": str(folder), "PATH": os.environ["PATH"]}
    with log.open("w") as output, psutil.Popen(command, env=variables, stdout=output, stderr=output) as server:
        try:
            wait_for(ready)
            yield url
        finally:
            for process in (*server.children(recursive=True), server):
                process.kill()


def llama_server(folder, *options):
    port = free_port()
    command = [program("llama-server"), "--host", "127.0.0.1", "--port", port, "--offline", "--no-warmup"]
    command += ["--threads", 1, "--parallel", 1, "--flash-attn", "off", *options]
    return serving(list(map(str, command)), f"http://127.0.0.1:{port}", folder, OMP_NUM_THREADS="1")


@pytest.fixture(scope="module")
def thinking_llama_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama-server")
    (template := folder / "thinks.jinja").write_text(JINJA_THAT_THINKS)
    model = file_of(SMALLER)
    with llama_server(folder, "--model", model, "--ctx-size", 1024, "--chat-template-file", template) as url:
        yield url


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    """Yields a function that creates a model from a GGUF file, and returns its URL."""
    folder, host = tmp_path_factory.mktemp("ollama"), f"127.0.0.1:{free_port()}"
    variables = {"OLLAMA_HOST": host, "OLLAMA_MODELS": str(folder / "models"), "OLLAMA_NO_CLOUD": "1"}

    def create(name, file, *lines):
        (folder / "Modelfile").write_text("\n".join((f"FROM {file}", "PARAMETER num_thread 1", *lines)))
        command = program("ollama"), "create", name, "--file", folder / "Modelfile"
        subprocess.run(command, env=variables | {"HOME": str(folder)}, check=True, capture_output=True)
        return f"http://{host}#{name}"

    with serving([program("ollama"), "serve"], f"http://{host}", folder, **variables):
        yield create
    shutil.rmtree(folder / "models")


@pytest.fixture(scope="module")
def thinking_ollama(ollama):
    return ollama("thinker", file_of(SMALLER), GO_THAT_THINKS, "PARAMETER num_ctx 2048")


@pytest.fixture(params=["thinking_llama_server", "thinking_ollama"])
def server(request):
    return request.getfixturevalue(request.param)


def other_weights(folder):
    """A copy of the smallest model that differs in one weight, and in nothing else."""
    shutil.copy(file_of(SMALLEST), copy := folder / "model.gguf")
    norm = next(tensor for tensor in gguf.GGUFReader(copy, "r+").tensors if tensor.name == "output_norm.weight")
    norm.data[0] += 1
    return copy


def test_the_servers_think_unless_they_are_told_not_to(server):
    """Otherwise the tests below would show nothing about thinking."""
    url, _, name = server.partition("#")
    body = {"model": name, "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 3, "temperature": 0}
    request = urllib.request.Request(f"{url}/v1/chat/completions", json.dumps(body).encode())
    with urllib.request.urlopen(request) as reply:
        message = json.load(reply)["choices"][0]["message"]
    assert message.get("reasoning") or message.get("reasoning_content")
    assert not message["content"]


@pytest.mark.parametrize("reader", ["logits", "constrained"])
def test_a_thinking_model_on_a_server_scores_what_it_scores_locally(server, reader):
    changes = PER_HOST | {"agent": "llm", "teacher": "none", "episodes": 32, "llm.model": server, "llm.reader": reader}
    run = finished_run(changes=changes)
    assert query(run, "SELECT DISTINCT read_by, cached FROM llm_calls") == [(reader, 0)]
    assert run.curve().normalised_return.mean() >= 71  # locally 74.2


def test_a_model_that_strays_from_the_form_is_held_to_it(server):
    model = LanguageModel.connect(LLMSettings(server, cache=False), paths.cache(), apply_chat_template, quietly)
    with closing(model.backend):
        assert "capital" in model.backend.ask([Ask(CAPITAL, CITIES, "text", 4)])[0].text
        assert model.backend.ask([Ask(CAPITAL, CITIES, "constrained", 8)])[0].probabilities == ((0, 1, 0),)


def test_a_server_writes_its_reading_and_then_chooses(thinking_ollama):
    with closing(make_agent("llm", GAME, LLMSettings(thinking_ollama, cache=False))) as teacher:
        teacher.advise(BlueView.at_start(GAME))
    assert [call.read_by for call in teacher.calls] == ["logits"] * 2
    assert all(len(call.reading.split()) > 3 and "Intruder inside" not in call.reading for call in teacher.calls)


def test_a_grammar_holds_a_reading_to_its_place_before_the_choice(thinking_llama_server):
    settings = LLMSettings(thinking_llama_server, cache=False)
    model = LanguageModel.connect(settings, paths.cache(), apply_chat_template, quietly)
    cities = (Field("city", "\nCity:", CITIES[0].words),)
    with closing(model.backend):
        [said] = model.backend.ask([Ask(CAPITAL, cities, "constrained", 12, Passage("Reading:", "\n", 12))])
    assert (said.probabilities, bool(said.reading), said.text) == (((0, 1, 0),), True, "City: Paris")


def test_llama_server_cuts_short_the_thoughts_of_a_model_that_has_no_switch(tmp_path):
    (template := tmp_path / "always.jinja").write_text(
        JINJA_THAT_THINKS.replace("enable_thinking is not false", "true")
    )
    with llama_server(tmp_path, "--model", file_of(SMALLER), "--chat-template-file", template) as url:
        model = LanguageModel.connect(LLMSettings(url, cache=False), paths.cache(), apply_chat_template, quietly)
        with closing(model.backend):
            assert "Paris" in model.backend.ask([Ask(CAPITAL, CITIES, "text", 14)])[0].text


def test_ollama_streams_the_rationale_of_a_thinking_model(thinking_ollama):
    with closing(make_agent("llm", GAME, LLMSettings(thinking_ollama, "per-host", cache=False))) as teacher:
        teacher.explain(GAME.action_named("Analyse User1"), QUIET)
        parts = [wait_for(teacher.reason)]
        while not parts[-1].done:
            parts.append(wait_for(teacher.reason))
    assert len(parts) > 2
    assert "User1" in parts[-1].text


def test_a_prompt_that_a_server_has_no_room_for_is_refused_with_the_cure(ollama, tmp_path):
    url = ollama("cramped", file_of(SMALLEST), "PARAMETER num_ctx 128")
    assert "larger OLLAMA_CONTEXT_LENGTH" in cli("teacher", "ask", "--model", url).stderr
    with closing(make_agent("llm", GAME, LLMSettings(url, "per-host"))) as teacher:
        teacher.explain(GAME.action_named("Analyse User1"), QUIET)
        with pytest.raises(ModelError, match="do not fit the context"):
            wait_for(teacher.reason)
    with llama_server(tmp_path, "--model", file_of(SMALLEST), "--ctx-size", 256) as url:
        assert "larger --ctx-size" in cli("teacher", "ask", "--model", url).stderr


def test_ollamas_model_is_known_by_its_weights_and_not_by_its_context_or_age(ollama, tmp_path):
    url = ollama("mine", file_of(SMALLEST), "PARAMETER num_ctx 512")
    first = identity_of(url)
    assert identity_of(ollama("mine", file_of(SMALLEST), "PARAMETER num_ctx 1024")) == first
    model = LanguageModel.connect(LLMSettings(url), paths.cache(), apply_chat_template, quietly)
    assert identity_of(ollama("mine", other_weights(tmp_path))) != first
    with closing(model.backend), pytest.raises(ModelError, match="changed while it was in use"):
        model.backend.ask([Ask(CAPITAL, CITIES, "text", 1)])


def test_llama_servers_model_is_known_by_its_weights_and_not_by_its_context(tmp_path):
    def served(context):
        with llama_server(tmp_path, "--model", tmp_path / "model.gguf", "--ctx-size", context) as url:
            return identity_of(url)

    shutil.copy(file_of(SMALLEST), tmp_path / "model.gguf")
    first = served(256)
    assert served(512) == first
    other_weights(tmp_path)
    assert served(256) != first


def test_a_routers_model_is_the_same_before_and_after_it_is_loaded(tmp_path):
    (folder := tmp_path / "models").mkdir()
    for name, model in (("small", SMALLEST), ("large", SMALLER)):
        (folder / f"{name}.gguf").symlink_to(file_of(model))
    with llama_server(tmp_path, "--models-dir", folder, "--ctx-size", 256) as url:
        assert identity_of(f"{url}#small") == identity_of(f"{url}#small") != identity_of(f"{url}#large")
