"""Each technique against values worked out from the thesis's formulas (4.4)."""

from math import log

import numpy as np
import pytest
import torch

from watchfloor.engine.spec import load_spec
from watchfloor.models.guidance import AuxiliaryLoss, Guidance, Mask

POLICY = np.array([[0.5, 0.3, 0.2]], np.float32)
ADVICE = np.array([[0.0, 0.25, 0.75]], np.float32)


def test_the_thesis_schedule_holds_32_episodes_then_fades_by_quarters():
    guidance = [Guidance(load_spec("thesis-llm").guidance, played) for played in range(0, 136, 8)]
    assert [g.weight for g in guidance[:9]] == [1, 1, 1, 1, 0.75, 0.5, 0.25, 0, 0]
    assert [g.entropy_bonus * 1e4 for g in guidance[3:]] == pytest.approx(
        [0, 5, 10, 15, 20, 17.5, 15, 12.5, 10, 7.5, 5, 2.5, 0, 0]
    )


def test_an_abrupt_schedule_stops_at_once():
    assert [Mask(hold=24, fade=1).weight(played) for played in (16, 23, 24, 80)] == [1, 1, 0, 0]


def test_the_mask_scales_all_but_the_teachers_action_and_renormalises():
    assert Mask().mask(POLICY, ADVICE, 0.75)[0] == pytest.approx(np.array([0.125, 0.075, 0.2]) / 0.4)
    assert Mask().mask(POLICY, ADVICE, 1)[0].tolist() == [0, 0, 1]
    assert Mask().mask(np.array([[1, 0, 0]], np.float32), ADVICE, 1)[0].tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("target", "teachers"),
    [("action", -log(0.2)), ("distribution", 0.25 * log(0.25 / 0.3) + 0.75 * log(0.75 / 0.2))],
)
def test_the_auxiliary_loss_mixes_ppos_with_the_teachers(target, teachers):
    mixed = AuxiliaryLoss(target=target).loss(torch.tensor(2.0), torch.tensor(POLICY).log(), torch.tensor(ADVICE), 0.25)
    assert mixed.item() == pytest.approx(0.75 * 2 + 0.25 * teachers)
