"""A custom model with `initial_state` and `step` is proved, refuted or refused, as it deserves."""

import dataclasses
import logging
import math

import numpy as np
import pytest

import jflt
from jflt.analysis.proofs import checker
from jflt.analysis.proofs.exploration import PATTERN_LENGTH, Explorer
from jflt.analysis.proofs.forecasts import steps_until_wrong
from jflt.analysis.proofs.outputs import is_right_in_pieces
from jflt.analysis.proofs.prover import Prover, as_recurrence, require_faithful_step
from jflt.analysis.proofs.ranges import Ranges
from jflt.analysis.proofs.simulation import Simulator
from jflt.analysis.sentences import of_proof
from jflt.models.stepping import disagreement
from tests import recurrent_models as models
from tests.building import network


def on_parity(model, gain=3.0, bias=0.0):
    """The unit changes its sign at each 1, and the two outputs are the automaton's states."""

    def weights(tree):
        tree["gains"][:] = gain, -gain
        tree["readout"][:] = (5, -5), (bias, -bias)

    return network("parity", weights, model=model, task="state")


def decide(net, **limits):
    return Prover(net, "uniform", (1, 200), 100, effort=0.1, **limits).decide()


@pytest.mark.parametrize("model", [models.Flipping, models.Counting])
def test_a_model_that_tracks_parity_is_proved_about_its_step(model):
    net = on_parity(model)
    record, certificate = decide(net)
    assert (record["verdict"], record["right_to"], record["about"]) == ("proved", None, "step")
    assert "about the model's method step" in of_proof(record)
    # With this gain the unit of the first model fades, and with this bias both are wrong at once.
    recurrence, automaton = as_recurrence(
        on_parity(model, 0.9, 0.1 if model is models.Flipping else 6)
    )
    forged = dataclasses.replace(certificate, digest=recurrence.digest)
    assert checker.flaw(forged, recurrence, automaton)


@pytest.mark.parametrize(
    ("bias", "halvings", "is_right"), [(1e-3, 24, True), (1e-3, 3, False), (-1e-6, 24, False)]
)
def test_halving_settles_a_loose_output_and_misses_no_narrow_mistake(bias, halvings, is_right):
    recurrence, automaton = as_recurrence(on_parity(models.Notched, bias=bias))
    box = Ranges.box(np.full((1, 1), -1.0), np.full((1, 1), 1.0))
    assert is_right_in_pieces(recurrence, box, 0, automaton, 0, halvings) == is_right


def test_a_slow_decay_is_forecast_and_then_confirmed_where_it_tells():
    """The unit's size is gain ** length, and an odd string is wrong once that is below 0.2."""
    gain = float(np.float32(1 - 5e-5))
    net, length = on_parity(models.Linear, gain, bias=1.0), math.log(0.2) / math.log(gain)
    recurrence, automaton = as_recurrence(net)
    explorer = Explorer(Simulator(recurrence), automaton, 100_000)
    patterns = np.repeat([[0], [1]], PATTERN_LENGTH, axis=1)
    assert (
        length - 20 <= steps_until_wrong(explorer, np.zeros(2, int), patterns)[1] <= 1.35 * length
    )

    record, _ = decide(net)
    assert (record["verdict"], record["about"]) == ("refuted", "call")
    assert record["counterexample"]["length"] == pytest.approx(length, rel=0.01)
    assert length > 32_000


@pytest.mark.slow
def test_an_operation_without_a_rule_is_named_and_mistakes_are_still_found():
    record, certificate = decide(on_parity(models.Arctangent), max_length=100)
    assert (record["verdict"], certificate) == ("unknown", None)
    assert "`atan`" in record["obstacle"] and "`atan`" in of_proof(record)
    assert decide(on_parity(models.Arctangent, 0.9, 0.1)).record["verdict"] == "refuted"


@pytest.mark.parametrize(
    ("model", "cause"),
    [(models.Forgetful, "disagree: after the tokens"), (models.Growing, "turns")],
)
def test_a_step_that_is_not_the_model_is_refused(model, cause):
    net = on_parity(model)
    with pytest.raises(jflt.UsageError, match=cause):
        require_faithful_step(net)
    record, certificate = decide(net, max_length=20)  # This is what `analyze` and `compare` do.
    assert (record["verdict"], certificate) == ("unknown", None) and cause in record["obstacle"]


def test_a_mistake_on_whole_rows_outranks_a_proof_about_the_step():
    record, certificate = decide(on_parity(models.Tiring))
    assert (record["counterexample"]["length"], certificate) == (151, None)


def test_an_integer_counter_does_not_stop_where_a_float_would():
    recurrence, _ = as_recurrence(on_parity(models.Expiring))
    box = Ranges.box(np.array([[0.9], [0]]), np.array([[1], [2.0**24]]))
    with np.errstate(all="ignore"):
        after, _ = recurrence.step(box, np.array([0]))
    assert 0.9 <= after.low[0, 0] <= after.high[0, 0] <= 1 and np.isnan(after.high[1, 0])


def test_a_huge_logit_hides_no_disagreement():
    net = on_parity(models.Masking)
    assert "`step` gives the logit" in disagreement(net.model, net.params)


@pytest.mark.parametrize("model", [models.LinenCell, models.NnxElman])
def test_the_layers_of_flax_have_steps_and_rules(model):
    net = network("tomita-4", model=model, d_model=5)
    assert disagreement(net.model, net.params) is None
    recurrence, _ = as_recurrence(net)
    state, word = recurrence.start(), (0, 1, 1, 0)
    for token, wanted in zip(word, net.predict([word])[0], strict=True):
        state, logits = recurrence.step(state, np.array([token]))
        for end in (logits.low, logits.high):
            np.testing.assert_allclose(1 / (1 + np.exp(-end[:, 0])), wanted, atol=1e-3)


@pytest.mark.slow
def test_generation_uses_a_step_only_if_it_agrees(monkeypatch, caplog):
    words = [(0, 1, 1), (1, 0, 0, 1, 1)]

    class WithoutStep(models.Flipping):
        step = None

    def answers(model):
        return network("huang-repeat-copy", model=model).answers(words)

    wanted = answers(WithoutStep)
    monkeypatch.setattr("jflt.training.decoding._until_settled", None)  # It reads whole rows.
    assert answers(models.Flipping) == wanted
    monkeypatch.undo()
    with caplog.at_level(logging.WARNING, "jflt"):
        assert answers(models.Forgetful) == wanted
    assert "generates without its `step`" in caplog.text


@pytest.mark.slow
def test_a_trained_custom_model_gets_a_certificate_that_verifies(tmp_path):
    sizes = {"d_model": 4, "train_size": 600, "test_size": 30, "epochs": 12, "lr": 0.02}
    lengths = {"train_lengths": "2-24", "bins": "2-24"}
    run = jflt.train(
        jflt.Config("tomita-4", model=models.NnxElman, out=tmp_path, **sizes, **lengths)
    )
    found = jflt.prove(run, effort=0.2)
    assert (found["verdict"], found["about"]) == ("proved", "step")
    assert jflt.prove(run, certificate=found["certificate"])["verdict"] == "proved"
