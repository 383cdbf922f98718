"""The detached engine, as a real process."""

import signal
import stat
import time

import pytest
from support import detached_run, engine_of, query, wait_for

from watchfloor.engine.store.commands import Accept, Override, Pause, Run, SetSpeed, Step, Stop, TakeAgent, UseRules
from watchfloor.engine.store.records import Position


def reach(run, episode, step):
    wait_for(lambda: run.status().position == (episode, step))
    return run.frame(Position(episode, step))


def end(run):
    wait_for(lambda: not run.channel.engine_lives())
    return run.status().state


def test_the_operator_steers_training_and_is_never_sampled():
    run = detached_run()
    names, expected = run.header.game.action_names, []
    for step, decision, chooser in ((1, Accept, "teacher"), (2, TakeAgent, "agent"), (3, Override, "operator")):
        frame = reach(run, 1, step)
        assert frame.outcome is None
        run.channel.send(Override(frame.position, 0) if decision is Override else decision(frame.position))
        action = {Accept: frame.decision.advised, TakeAgent: frame.decision.proposed, Override: 0}[decision]
        expected.append((step, names[action], chooser))
    reach(run, 1, 4)
    for command in (Override(Position(1, 3), 5), Override(Position(1, 4), 78), UseRules(), Step()):
        run.channel.send(command)
    reach(run, 1, 5)
    assert stat.S_IMODE(run.channel.folder.stat().st_mode) == 0o700
    run.channel.send(Run())
    assert end(run) == "finished"
    assert query(run, "SELECT step, action, chosen_by FROM steps WHERE steered") == expected
    assert query(run, "SELECT samples FROM updates") == [(253,), (256,)]
    assert query(run, "SELECT kind, refused IS NOT NULL FROM commands") == [
        ("accept", 0), ("take_agent", 0), ("override", 0), ("override", 1), ("override", 1), ("use_rules", 1),
        ("step", 0), ("run", 0),
    ]  # fmt: skip


def test_of_two_answers_to_one_step_only_the_first_is_obeyed():
    run = detached_run(changes={"agent": "random"})
    position = reach(run, 1, 1).position
    for command in (Override(position, 3), Override(position, 4), Stop()):
        run.channel.send(command)
    assert end(run) == "stopped"
    assert query(run, "SELECT step, action FROM steps") == [(1, "Analyse Enterprise2")]


def test_a_paced_run_pauses_and_a_signal_stops_it_with_every_step_kept():
    run = detached_run(changes={"episodes": 10**6}, paused=False, speed=200)
    wait_for(lambda: run.status().episode > 1)
    run.channel.send(SetSpeed(20))
    run.channel.send(Pause())
    wait_for(lambda: run.status().state == "paused")
    time.sleep(0.3)
    status = run.status()
    time.sleep(0.3)
    assert run.status() == status
    engine_of(run).send_signal(signal.SIGTERM)
    assert end(run) == "stopped"
    assert query(run, "SELECT count(*) FROM steps") == [(status.episodes_done * 32 + (status.step - 1) * 8,)]
    assert query(run, "SELECT max(episodes) FROM checkpoints") == [(status.episodes_done,)]


def test_a_killed_engine_shows_as_lost_and_what_was_shown_is_in_the_file():
    run = detached_run(changes={"agent": "rules"})
    run.channel.send(Step())
    shown = reach(run, 1, 2)
    engine_of(run).kill()
    assert end(run) == "lost"
    assert run.frame(shown.position).history == shown.history


@pytest.mark.parametrize(
    ("answer", "state", "teacher"), [(UseRules(), "finished", "rules"), (Stop(), "stopped", "llm")]
)
def test_without_its_model_the_engine_says_why_and_never_swaps_teachers_unasked(tmp_path, answer, state, teacher):
    (model := tmp_path / "broken.gguf").write_bytes(b"GGUF" + bytes(100))
    run = detached_run(changes={"teacher": "llm", "llm.model": str(model), "agent": "random"}, paused=False)
    wait_for(lambda: run.status().state == "no_model")
    assert "broken" in run.status().message
    run.channel.send(answer)
    assert (end(run), run.read_header().spec.teacher) == (state, teacher)
