"""Scenario and spec files, as people write them."""

import pytest
from support import SMALL

from watchfloor.engine.config.loading import PRESETS, load_spec, parse_change
from watchfloor.engine.errors import InputError
from watchfloor.engine.games.cage2 import load_scenario
from watchfloor.engine.runs.preflight import check


def as_saved_on_windows(text):
    return b"\xef\xbb\xbf" + ("\n\n" + text + "\n\n").replace("\n", "\r\n").encode()


def test_bom_crlf_and_letter_case_change_nothing(tmp_path):
    scenario = SMALL.read_text().replace("os: linux", "OS: Linux").replace("subnets", "Subnets")
    (tmp_path / "NET.YML").write_bytes(as_saved_on_windows(scenario))
    assert load_scenario(str(tmp_path / "NET.YML")) == load_scenario(str(SMALL))
    spec = (PRESETS / "thesis-llm.toml").read_text().replace('"llm"', '"LLM"').replace('kind = "mask"', 'Kind = "Mask"')
    (tmp_path / "mine.toml").write_bytes(as_saved_on_windows(spec))
    assert load_spec(str(tmp_path / "mine.toml")) == load_spec("Thesis-LLM")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("reveals: [Mail]", "reveals: [Mial]", r"hosts.Desk.reveals: there is no host 'Mial'. Did you mean 'Mail'"),
        ("value: 0.2", "valeu: 0.2", r"hosts.Desk.valeu: there is no such field. Did you mean 'value'"),
        ("value: 0.2", "value: 0.25", "hosts.Desk.value: 0.25 has more than one decimal"),
        ("value: 0.2", "value: .nan", "hosts.Desk.value: nan is not a usable number"),
        ("value: 0.2", "value: -1", "hosts.Desk.value: Expected `float` >= 0"),
        ("value: 0.2,", "", "hosts.Desk: The field `value` is missing"),
        ("80/web/user", "80/web", "hosts.Desk.listeners: '80/web' is not a listener"),
        ("  Mail: {", "  Desk: {", "line 10: this is not valid YAML: 'Desk' appears twice"),
        ("[Kiosk, Desk]", "[Kiosk]", "hosts.Desk: it is in no subnet"),
        ("critical: true, outage_cost: 20,", "", "exactly one host"),
        ("name: small", 'name: "\\e[2J"', "name: .* is not a name"),
        ("foothold: Kiosk", "foothold: [", "line"),
    ],
)
def test_a_bad_scenario_is_refused_by_file_and_field(tmp_path, old, new, message):
    (file := tmp_path / "net.yaml").write_text(SMALL.read_text().replace(old, new))
    with pytest.raises(InputError, match=message) as refusal:
        load_scenario(str(file))
    assert str(file) in str(refusal.value)


def test_a_network_without_a_route_is_refused_only_for_b_line(tmp_path):
    (file := tmp_path / "net.yaml").write_text(SMALL.read_text().replace("pivot: Files", "pivot: Mail"))
    with pytest.raises(InputError, match=r"no route for B-line: nothing leads from \w+ to Pump"):
        check(load_spec("guided", {"game.scenario": str(file)}))
    assert check(load_spec("guided", {"game.scenario": str(file), "game.red": "meander"}))[1].hosts == 5


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BOMB, "limit of 200,000"),
        ("[" * 20 + "]" * 20, "nested"),
        ("[" * 100_000, "nest"),
        ("#" * 2_000_000, "1 MiB"),
        ("", "Expected `object`"),
    ],
    ids=["aliases", "nesting", "endless nesting", "size", "empty"],
)
def test_input_past_a_limit_is_refused(tmp_path, content, message):
    (file := tmp_path / "net.yaml").write_text(content)
    with pytest.raises(InputError, match=message):
        load_scenario(str(file))


def test_settings_change_by_dotted_key():
    changes = ["ppo.hidden=[8, 4]", "guidance.1.hold = 5", "game.red=Meander", "game.green=False", "ppo.actor_lr=1e-4"]
    spec = load_spec("thesis-llm", dict(map(parse_change, changes)))
    assert (spec.ppo.hidden, spec.game.red, spec.game.green, spec.ppo.actor_lr) == ((8, 4), "meander", False, 1e-4)
    assert [technique.hold for technique in spec.guidance] == [32, 5]


def test_a_table_changes_only_the_settings_that_it_names():
    assert load_spec("guided", {"ppo": {"epochs": 4}}) == load_spec("guided", {"ppo.epochs": 4})


@pytest.mark.parametrize(("text", "message"), [("\n", "no settings"), ('[[guidance]]\nkind = "mask"', "no teacher")])
def test_a_spec_that_would_silently_train_the_baseline_is_refused(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_spec(str(tmp_path / "mine.toml"))


def test_a_spec_finds_its_scenario_beside_itself(tmp_path):
    (tmp_path / "mine.toml").write_text('game.scenario = "net.yaml"')
    assert load_spec(str(tmp_path / "mine.toml")).game.scenario == str(tmp_path / "net.yaml")


def test_the_baseline_has_the_settings_of_the_thesis():
    ppo = load_spec("thesis-baseline").ppo
    assert (ppo.hidden, ppo.games, ppo.epochs, ppo.minibatches, ppo.clip) == ((256, 128, 64), 8, 30, 1, 0.2)
    assert (ppo.actor_lr, ppo.critic_lr, ppo.entropy, ppo.entropy_decay) == (0.0016, 0.0016, 0.005, 0.99)
    assert (ppo.actor_max_norm, ppo.critic_max_norm, ppo.gamma, ppo.gae_lambda) == (0.5, 0.1, 0.99, 0.95)
