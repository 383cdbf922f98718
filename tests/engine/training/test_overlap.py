"""`ppo.overlap`: play goes on while PPO learns, and nothing depends on where or when an update is made."""

import os
from contextlib import closing, nullcontext

import numpy as np
import pytest
import torch
from support import children_with, cli, finished_run, query, resumed, stopping_after, story, wait_for

from watchfloor.engine.agents.scripted import BuiltInAgent
from watchfloor.engine.config.loading import load_spec
from watchfloor.engine.runs import process, recorder
from watchfloor.engine.runs.preflight import check
from watchfloor.engine.store.records import Position, Scripted
from watchfloor.engine.training.callbacks import Callback
from watchfloor.engine.training.learner_process import WORKER, LearnerProcess
from watchfloor.engine.training.loop import Loop
from watchfloor.models.ppo import PPO

SMALL = {"episodes": 48, "ppo.games": 8, "ppo.hidden": [16], "game.steps": 16, "ppo.overlap": True}


@pytest.fixture(autouse=True)
def engines_on_one_core(monkeypatch):
    monkeypatch.setattr(process, "learner_process", lambda *_: nullcontext())


class Weights(Callback):
    """Keeps the weights that played each batch, and calls `between` after each update."""

    def __init__(self, loop, between=lambda: None):
        self.loop, self.between, self.by_batch = loop, between, []
        loop.run(self)
        self.by_batch.append(self.now())

    def now(self):
        return torch.cat([network.weights for network in self.loop.trainer.model.networks.values()])

    def played(self, rollout):
        self.by_batch.append(self.now())

    def updated(self, teacher_weight, report):
        self.between()

    def __eq__(self, other):
        return torch.equal(torch.stack(self.by_batch), torch.stack(other.by_batch))


def make_loop(changes=None, preset="champion", **keywords):
    spec, game, *_ = check(load_spec(preset, SMALL | (changes or {})))
    return Loop(spec, game, **keywords)


def test_each_batch_is_played_one_update_behind_and_the_run_ends_with_them_all():
    loop = make_loop()
    behind, in_step = Weights(loop).by_batch, Weights(make_loop({"ppo.overlap": False})).by_batch
    assert torch.equal(behind[1], in_step[0])
    assert torch.equal(behind[2], in_step[1])
    assert not torch.equal(behind[2], behind[1])
    assert loop.state()["learner.updates"] == 6


def test_the_ratio_is_taken_against_the_probabilities_that_were_played(monkeypatch):
    prepare, gaps = PPO._prepare, []

    def compare(learner, experience, *others):
        batch, report = prepare(learner, experience, *others)
        gaps.append(abs(batch.old_log_probabilities.exp().numpy().ravel() - experience.probabilities.ravel()).max())
        return batch, report

    monkeypatch.setattr(PPO, "_prepare", compare)
    Weights(make_loop({"ppo.epochs": 4}, "thesis-baseline"))  # its critic is separate, so it would work them out anew
    assert len(gaps) == 6
    assert max(gaps) < 1e-6


def test_another_process_gives_the_same_weights_through_a_late_start_a_save_and_its_death(monkeypatch, caplog):
    changes, update, made_here = {"episodes": 96}, PPO.update, []
    alone = Weights(loop := make_loop(changes))

    def count(learner, experience, guidance):
        made_here.append(round(12 * experience.progress))
        return update(learner, experience, guidance)

    def interfere():
        if loop.episodes_done == 16:
            monkeypatch.setattr(learner, "is_ready", is_ready)
        elif loop.episodes_done in (40, 72):
            loop.state()
        if loop.episodes_done == 72:
            [child] = children_with(WORKER)
            child.kill()
            os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)

    monkeypatch.setattr(PPO, "update", count)
    with closing(LearnerProcess(loop.spec, loop.game)) as learner:
        wait_for(is_ready := learner.is_ready)
        monkeypatch.setattr(learner, "is_ready", lambda: False)
        loop = make_loop(changes, process=learner)
        assert Weights(loop, interfere) == alone
    assert "ended with status -9. The run goes on" in caplog.text
    assert made_here == [0, 1, 9, 10, 11]


def test_an_override_is_taught_before_the_next_batch():
    loop = make_loop({"episodes": 32})
    action = next(action for action in loop.trainer.extractor.actions if loop.game.actions[action].family == "Decoy")
    loop.script.moves[Position(9, 1)] = {0: Scripted(action, "operator", True)}
    likelihoods = []
    callback = Callback()
    callback.played = lambda rollout: likelihoods.append(rollout.probabilities[0, 0, action])
    loop.run(callback)
    assert likelihoods[1] < 0.2
    assert likelihoods[2] >= loop.spec.corrections.confidence


def test_a_teacher_that_is_called_back_guides_the_newest_weights():
    def weights(overlap):
        changes = {"teacher": "rules", "ppo.epochs": 2, "ppo.overlap": overlap}
        spec, game, *_ = check(load_spec("thesis-llm", SMALL | changes))
        loop = Loop(spec, game, teacher=BuiltInAgent(game, "rules"))
        loop.script.weights.update({16: 0.0, 24: 1.0})
        return Weights(loop)

    assert weights(True) == weights(False)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_checkpoints_and_a_stop_change_nothing_and_each_update_is_logged_once(precision, monkeypatch):
    changes = SMALL | {"teacher": "none", "ppo.precision": precision, "log.steps_every": 1}
    whole = finished_run("champion", changes)
    assert query(whole, "SELECT episodes FROM updates") == [(episodes,) for episodes in range(8, 49, 8)]
    monkeypatch.setattr(recorder, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(recorder, "MOST_SAVING", np.inf)
    stopping_after(monkeypatch, 16 * 3 + 5)
    assert story(resumed(finished_run("champion", changes))) == story(whole)


def test_the_log_says_what_auto_came_to():
    run = finished_run("champion", SMALL | {"teacher": "none", "episodes": 8})
    has_instructions = torch.cpu._is_avx512_bf16_supported()
    assert run.header.versions["precision"] == ("bfloat16" if has_instructions else "float32")


def test_overlap_is_refused_where_a_teacher_guides_to_the_end():
    said = cli("train", "guided", "--teacher=rules", "--episodes=64", "--set=ppo.overlap=true", "--headless").stderr
    assert "once the teacher has handed over" in said
