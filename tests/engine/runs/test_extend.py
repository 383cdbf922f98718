"""`resume --episodes`."""

import shutil
from pathlib import Path

import pytest
from support import cli, edited, finished_run, query, resumed, stopping_after, story

from watchfloor.engine.runs import recorder
from watchfloor.engine.store.reader import RunReader

RELEASED = Path(__file__).parents[2] / "data" / "released"
ANNEALED = {"teacher": "none", "ppo.anneal": True, "ppo.entropy": 0.1, "ppo.entropy_decay": 1, "ppo.final_gamma": 0.5}
DQN = {"teacher": "none", "game.steps": 10, "dqn.hidden": [8], "dqn.games": 8, "dqn.average": 0.1}
CLONED = {"guidance.0.hold": 8, "guidance.1.hold": 8, "guidance.1.steps": 2, "guidance.1.imagined": 64, "ppo.games": 8}


def test_a_run_with_no_schedule_becomes_the_run_that_was_longer_from_the_start():
    run = finished_run()
    assert cli("resume", run.name, "--episodes", 32, "--headless").stderr == ""
    longer = RunReader(run.path)
    assert (longer.status().state, longer.header.spec.episodes) == ("finished", 32)
    assert story(longer) == story(finished_run(changes={"episodes": 32}))
    assert 16 in longer.checkpoints()


@pytest.mark.parametrize(
    ("preset", "changes"),
    [
        ("thesis-llm", ANNEALED),
        ("double-dqn", DQN),
        ("guided", CLONED),
        ("thesis-llm", {"agent": "random", "games": 8}),
    ],
)
def test_it_goes_on_alike_from_its_kept_state_from_its_start_and_before_it_has_ended(preset, changes, monkeypatch):
    changes = changes | {"episodes": 20}
    run = finished_run(preset, changes)
    before, agent = story(run), run.checkpoint(20)
    assert run.has_resume_point()
    extended = resumed(run, episodes=36)
    after = story(extended)
    assert [later[: len(earlier)] for earlier, later in zip(before[:3], after, strict=False)] == list(before[:3])
    assert (len(after[0]), extended.checkpoint(20)) == (36, agent)
    stopping_after(monkeypatch, 15)
    assert story(resumed(finished_run(preset, changes), episodes=36)) == after
    monkeypatch.setattr(recorder, "KEPT_BYTES", 0)
    stateless = finished_run(preset, changes)
    assert not stateless.has_resume_point()
    assert story(resumed(stateless, episodes=36)) == after


def test_an_annealed_rate_takes_up_the_line_that_leads_to_the_new_end():
    run = resumed(resumed(finished_run(changes=ANNEALED), episodes=32), episodes=40)
    shares = [10 * coefficient for (coefficient,) in query(run, "SELECT entropy_coefficient FROM updates")]
    assert shares == pytest.approx([1, 1 - 8 / 16, 1 - 16 / 32, 1 - 24 / 32, 1 - 32 / 40])


def test_gamma_stays_at_its_final_value(monkeypatch):
    from watchfloor.models import ppo

    gammas, estimate = [], ppo.generalised_advantages
    monkeypatch.setattr(ppo, "generalised_advantages", lambda *given: gammas.append(given[2].gamma) or estimate(*given))
    resumed(finished_run(changes=ANNEALED), episodes=48)
    assert gammas == pytest.approx([0.99] + 5 * [0.5])


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_a_run_of_an_earlier_release_is_played_again_and_then_extended(version, tmp_path):
    run = RunReader(Path(shutil.copy(RELEASED / f"format-{version}.db", tmp_path)))
    before = query(run, "SELECT episode, seed, raw_return FROM episodes")
    result = cli("resume", run.path, "--episodes", 12, "--headless")
    assert "first plays its episodes again" in result.stderr
    assert result.exit_code == 0, result.stderr
    after = query(run, "SELECT episode, seed, raw_return FROM episodes")
    assert (after[:8], len(after)) == (before, 12)


def test_a_run_that_does_not_play_as_it_did_is_refused_and_stays_finished():
    run = finished_run()
    edited(run, "DELETE FROM resume_point; UPDATE episodes SET raw_return = 1 WHERE episode = 11")
    before = story(run)
    result = cli("resume", run.name, "--episodes", 32, "--headless")
    assert (result.exit_code, "in episode 11, raw_return was 1" in result.stderr) == (2, True)
    again = RunReader(run.path)
    assert (again.status().state, again.header.spec, story(again)) == ("finished", run.header.spec, before)


def test_a_run_is_not_shortened_and_an_experiments_run_is_left_alone(tmp_path):
    run = finished_run()
    for episodes in (-1, 8, 16):
        assert "can only make it longer" in cli("resume", run.name, "--episodes", episodes, "--headless").stderr
    assert "episodes" in cli("resume", run.name, "--episodes", 1 << 70, "--headless").stderr
    job = shutil.copy(run.path, tmp_path / "variant.seed0.0123456789.db")
    assert "belongs to an experiment" in cli("resume", job, "--episodes", 32, "--headless").stderr
    assert RunReader(run.path).status().state == "finished"
