"""A setting is honoured or refused."""

import dataclasses

import pytest

import jflt
from jflt.runs.config import left_unsaid
from jflt.runs.experiment import resolve


@pytest.mark.parametrize(
    "change", [{"steps": 500}, {"params": 3000}, {"init_from": "runs/source"}, {"epochs": 3}]
)
def test_replacing_a_setting_is_the_same_as_giving_it(change):
    replaced = dataclasses.replace(jflt.Config("dyck-2"), **change)
    assert replaced == jflt.Config("dyck-2", **change)
    assert left_unsaid(replaced) == left_unsaid(jflt.Config("dyck-2", **change))


@pytest.mark.parametrize(
    "settings",
    [
        {"lang": "chomsky-duplicate-string"},
        {"lang": "parity", "task": "state"},
        {"lang": "parity", "task": "lm"},
        {"lang": "parity", "task": "masked", "model": "encoder"},
        {"lang": "parity", "task": "permuted", "model": "encoder"},
    ],
)
def test_a_softmax_refuses_the_squared_error(settings):
    with pytest.raises(jflt.UsageError, match="has a softmax"):
        resolve(jflt.Config(**settings, loss="mse"))
    assert resolve(jflt.Config(**settings)).config.loss != "mse"
    assert resolve(jflt.Config(**settings, loss="cross_entropy")).config.loss == "cross_entropy"


@pytest.mark.parametrize("more", [{}, {"also": "first"}, {"task": "classify", "lm_weight": 1}])
def test_sigmoids_take_either_loss(more):
    for given, used in (None, "mse"), ("mse", "mse"), ("cross_entropy", "cross_entropy"):
        own = resolve(jflt.Config("parity", loss=given, **more))
        assert own.config.loss == own.task.objective.sigmoid_loss == used
