"""Every `llm.` setting and every option of the workbench has an effect, or is refused with the cure."""

import json
import sqlite3

import pytest
from support import cli

from watchfloor.engine.agents.llm.settings import require_honoured
from watchfloor.engine.errors import InputError
from watchfloor.engine.games.cage2 import Cage2, load_scenario
from watchfloor.models.settings import LLMSettings

GAME = Cage2(load_scenario(), "thesis")
# Settings are checked without connecting.
SERVER = "http://127.0.0.1:8080"


@pytest.mark.parametrize(
    ("settings", "refusal"),
    [
        ({"model": SERVER, "threads": 2}, "llm.threads .* --threads"),
        ({"model": SERVER, "context": 8192}, "llm.context .* OLLAMA_CONTEXT_LENGTH"),
        ({"model": SERVER, "gpu_layers": -1}, "llm.gpu_layers .* --gpu-layers"),
        ({"model": SERVER, "reuse_prefix": False}, "llm.reuse_prefix .* a server decides"),
        ({"retries": 0}, "llm.retries .* only a server"),
        ({"state": "json"}, "llm.state .* --prompt standard"),
        ({"meaning": "bertscore"}, "llm.meaning .* llm.reader=text"),
        ({"prompt": "standard", "reader": "constrained", "temperature": 1}, "llm.temperature .* llm.reader=logits"),
        ({"rationale": "mine.jinja"}, "llm.rationale .* --prompt per-host"),
        ({"prompt": "per-host", "reading_tokens": 9}, "llm.reading_tokens .* no reading"),
        ({"prompt": "per-host", "max_tokens": 3}, "llm.max_tokens = 3: .* 7 or more"),
    ],
)
def test_a_setting_with_no_effect_is_refused(settings, refusal):
    with pytest.raises(InputError, match=refusal):
        require_honoured(GAME, [LLMSettings(**settings)])


def test_a_default_is_refused_only_if_it_was_typed_and_a_setting_only_if_no_contender_uses_it():
    require_honoured(GAME, [LLMSettings(SERVER, retries=0, meaning="bertscore")], ["llm.threads"])
    require_honoured(GAME, [LLMSettings(state="json"), LLMSettings(state="json", prompt="standard")])
    with pytest.raises(InputError, match=r"llm\.context"):
        require_honoured(GAME, [LLMSettings(SERVER)], ["LLM.context"])


@pytest.mark.parametrize(
    ("command", "refusal"),
    [
        ("teacher ask --step 1:1", "--step would have no effect: it names a step of a run. Add --run"),
        ("teacher ask --run a --preset guided", "--preset would have no effect"),
        ("teacher ask --run a --scenario cage2", "--scenario would have no effect"),
        ("teacher ask --run a --difficulty easy", "--difficulty would have no effect"),
        ("teacher ask --run a --seed 0", "--seed would have no effect"),
        ("teacher ask --run a --set game.rules=official", "game.rules would have no effect"),
        ("teacher ask --set game.red=meander", "game.red would have no effect"),
        ("teacher ask --set llm.rationale=rationale", "Add --why"),
        ("teacher ask --set llm.state=json", "llm.state would have no effect"),
        ("teacher bench --set llm.rationale=rationale", "no rationale is written"),
        ("teacher bench --reader text --set llm.reader=logits", "--reader takes its place"),
        ("teacher bench --episodes 0 --set game.steps=10", "no episode is played"),
        ("teacher bench --set llm.retries=1", "llm.retries would have no effect"),
        ("evaluate lookup --model other.gguf", "lookup asks no model"),
        ("evaluate lookup --prompt standard", "the prompt standard has none"),
        ("evolve --llm first --jobs 1 --set llm.reader=text", "Use llm.reader=logits or constrained"),
        ("evolve --llm first --jobs 1 --set llm.prompt=standard", "llm.prompt would have no effect"),
    ],
)
def test_an_option_with_no_effect_is_refused(command, refusal):
    result = cli(*command.split())
    assert result.exit_code == 2
    assert refusal in result.stderr


@pytest.mark.parametrize(("version", "state"), [((3, 25, 3), "fault"), ((3, 26, 0), "ok")])
def test_the_doctor_needs_the_sqlite_of_rhel_8(monkeypatch, version, state):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", version)
    checks = json.loads(cli("doctor", "--model", "owner/not-fetched", "--json").stdout)
    assert [check["state"] for check in checks if check["name"] == "SQLite"] == [state]
