"""Training: what models learn, the update rules, the scores, and the selection of an epoch."""

import dataclasses
import itertools

import jax
import numpy as np
import pytest

import jflt
from jflt.training import batches
from jflt.training.devices import Placement
from jflt.training.optimizers import Optimizer, Schedule, Tuning
from tests.building import spec
from tests.conftest import TINY


@pytest.fixture
def train(tmp_path):
    folders = (tmp_path / str(number) for number in itertools.count())
    return lambda **settings: jflt.train(jflt.Config(**TINY | {"out": next(folders)} | settings))


@pytest.fixture
def train_in_full(tmp_path):
    return lambda lang, **settings: jflt.train(jflt.Config(lang, out=tmp_path, **settings)).result[
        "members"
    ]


def test_an_lstm_learns_parity_within_three_epochs(train_in_full):
    (member,) = train_in_full("parity", model="lstm", epochs=3)
    assert member["best"] == member["selected"] == [1, 1]


@pytest.mark.parametrize(("pos", "accuracy"), [("cos", 1), ("none", 0)])
def test_bare_attention_needs_cos_for_aa_star(train_in_full, pos, accuracy):
    (member,) = train_in_full("aa-star", model="bare", pos=pos, d_model=8, lr=0.001)
    assert member["best"] == [accuracy, accuracy]


@pytest.mark.slow
def test_a_transformer_without_positions_generalises_on_shuffle_2(train_in_full):
    settings = {"d_model": 8, "heads": 1, "seeds": "0-1", "lr": "0.01,0.005", "epochs": 40}
    members = train_in_full("shuffle-2", **settings)
    assert any(member["best"][0] >= 0.99 and member["best"][1] >= 0.9 for member in members)


@pytest.mark.parametrize("name", ["rmsprop", "adam", "adamw", "sgd"])
def test_update_rules_equal_their_formulas(name):
    rng, steps, decay = np.random.default_rng(0), 6, 0.1 * (name == "adamw")
    optimizer = Optimizer(name, Schedule("cosine", steps=steps))
    tuning = Tuning(0.1, clip=1.5, weight_decay=decay or None)
    ours = expected = rng.normal(size=5).astype(np.float32)
    state, mean, square = optimizer.initial_state(ours), 0, 0
    for step in range(steps):
        gradient = rng.normal(size=5).astype(np.float32)
        ours, state = optimizer.update(ours, state, gradient, step, tuning)
        gradient = gradient * min(1, 1.5 / np.linalg.norm(gradient))
        if name == "rmsprop":
            square = 0.99 * square + 0.01 * gradient**2
            gradient = gradient / (np.sqrt(square) + 1e-8)
        elif name != "sgd":
            mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
            spread = np.sqrt(square / (1 - 0.999 ** (step + 1)))
            gradient = mean / (1 - 0.9 ** (step + 1)) / (spread + 1e-8) + decay * expected
        expected = expected - 0.1 * (1 + np.cos(np.pi * step / steps)) / 2 * gradient
    np.testing.assert_allclose(ours, expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "option",
    [
        {"optimizer": "adamw", "schedule": "cosine"},
        {"optimizer": "sgd", "lr": 0.5, "clip": 0.01},
        {"loss": "cross_entropy"},
        {"reshuffle": True},
        {"bos": True},
        {"model_args": "readout_bias=true"},
        {"batch_size": 1000},
    ],
)
def test_each_option_takes_effect_and_still_learns(train, option):
    plain, changed = (
        train(**settings).result["members"][0]["train_loss"] for settings in ({}, option)
    )
    assert changed != plain and changed[-1] < changed[0]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["fused", "xla"])
@pytest.mark.parametrize("lang", ["dyck-1", "tomita-2"])
def test_scores_equal_a_naive_count(train, engine, lang):
    run = train(
        lang=lang,
        engine=engine,
        bos=True,
        lr=0.02,
        epochs=4,
        train_lengths="2-14",
        bins="2-14,15-90",
    )
    for split in run.splits.scored:
        strings = [spec(run.language).decode(word) for word in split.words]
        misses = [
            output
            - [
                [c in run.language.next_symbols(s[: t + 1]) for c in run.columns]
                for t in range(len(s))
            ]
            for s, output in zip(strings, run.predict(strings, weights="final"), strict=True)
        ]
        right = [(np.abs(miss) < 0.5).all(axis=1) for miss in misses]
        last, chance = np.mean([positions[-1] for positions in right]), 0.5 ** len(run.columns)
        assert run.result["members"][0]["scores"]["final"][split.name] == pytest.approx(
            {
                "accuracy": np.mean([positions.all() for positions in right]),
                "token_accuracy": np.concatenate(right).mean(),
                "last_accuracy": last,
                "scaled_accuracy": (np.concatenate(right).mean() - chance) / (1 - chance),
                "scaled_last_accuracy": (last - chance) / (1 - chance),
                "loss": np.square(np.concatenate(misses)).mean(),
            },
            abs=1e-6,
        )


def test_best_selected_and_final_follow_the_history(train):
    run = train(lang="dyck-1", epochs=30, lr=0.03, seeds="0-3")
    for index, member in enumerate(run.result["members"]):
        by_split = {
            name: [r for r in run.history() if (r["member"], r["split"]) == (index, name)]
            for name in ("validation", "bin0", "bin1")
        }
        chosen = min(by_split.pop("validation"), key=lambda r: (-r["accuracy"], r["loss"]))
        curves = [[record["accuracy"] for record in records] for records in by_split.values()]
        assert chosen["step"] == 3 * chosen["epoch"]
        assert member["best"] == [max(curve) for curve in curves]
        assert member["selected"] == [curve[chosen["epoch"] - 1] for curve in curves]
        assert member["final"] == [curve[-1] for curve in curves]
    assert any(member["selected_epoch"] < 30 for member in run.result["members"])
    for weights in ("selected", "final"):
        rescored = [r["loss"] for r in run.evaluate(weights=weights)]
        kept = [r for r in run.scores() if r["weights"] == weights and r["split"] != "validation"]
        assert rescored == pytest.approx([record["loss"] for record in kept])


@pytest.mark.parametrize("engine", ["fused", "xla"])
def test_members_stop_and_diverge_by_themselves(train, engine):
    settings = {"lang": "tomita-1", "engine": engine, "early_stop": True, "epochs": 8}
    quick, wild, slow, _ = train(lr="0.05,1e38,1e-9,1e-8", **settings).result["members"]
    assert (quick["status"], wild["status"], slow["status"]) == ("stopped", "diverged", "done")
    assert quick["epochs"] < 8 == slow["epochs"] and quick["final"] == [1, 1]
    assert wild["train_loss"][-1] is None and wild["final"] == [0, 0]


def test_fused_members_do_not_depend_on_company_or_cores(train):
    together = train(seeds="0-2", lr="0.01,0.002", pos="sin").result["members"]
    (alone,) = train(seeds=1, lr=0.002, pos="sin", threads=1).result["members"]
    assert alone == together[3]


def test_engines_agree_for_the_first_steps(train):
    fused, xla = (train(seeds="0-4", engine=name, epochs=1).result for name in ("fused", "xla"))
    assert (fused["engine"], xla["engine"]) == ("fused", "xla")
    losses = [[member["train_loss"][0] for member in result["members"]] for result in (fused, xla)]
    assert len(set(losses[0])) == 5
    np.testing.assert_allclose(*losses, atol=1e-5)


def test_a_long_epoch_is_split_without_changing_it(train, monkeypatch):
    whole = train(optimizer="adam", schedule="cosine").result
    monkeypatch.setattr(batches, "SEGMENT_SECONDS", 1e-9)
    assert train(optimizer="adam", schedule="cosine").result == whole


@pytest.mark.slow
@pytest.mark.parametrize("reshuffle", [False, True])
def test_xla_compiles_once_for_an_architecture(train, compilations, reshuffle):
    def compiled():
        return compilations.count("train_steps"), compilations.count("count_errors")

    settings = {"engine": "xla", "reshuffle": reshuffle, "d_ffn": 3 + reshuffle}
    before = compiled()
    train(**settings)
    train(**settings, seeds=7, lr=0.1, epochs=5)
    assert compiled() == (before[0] + 1, before[1] + 1)


def test_large_ensembles_are_split_to_fit_the_device():
    @dataclasses.dataclass(frozen=True)
    class Gpu:
        platform: str = "gpu"

        def memory_stats(self):
            return {"bytes_limit": 16e9}

    assert Placement((Gpu(),), True).group_size(256, bytes_each=1e6) == 256
    assert Placement((Gpu(),), True).group_size(500, bytes_each=40e6) == 167
    assert Placement((Gpu(),) * 4, True).group_size(5, bytes_each=1e6) == 8
    assert Placement(tuple(jax.devices()), False).group_size(500, bytes_each=1e6) == 1
