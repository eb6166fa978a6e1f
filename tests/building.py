"""Shortcuts to the parts of an experiment, for tests of a single layer."""

import numpy as np

import jflt
from jflt.languages.answer_lengths import AnswerLength
from jflt.models.catalogue import MODELS
from jflt.models.parameters import layout_of
from jflt.models.spec import Lengths, Shape
from jflt.runs.experiment import resolve
from jflt.tasks.rows import Answering, Visibility
from jflt.training.network import Network

# Tokens 0 and 1 are the symbols, and an answer is as long as its input.
COPYING = Answering(2, (0, 1), AnswerLength.told(per_symbol=1), is_fed_back=True, bos=False)


def experiment(lang=None, **settings):
    return resolve(jflt.Config(lang, **settings))


def spec(lang):
    return jflt.language(lang)


def build(
    kind, pos="none", *, model_args=(), max_length=10_000, train_length=0, answering=None, **given
):
    sizes = {
        "vocabulary": 3,
        "columns": 2,
        "d_model": 6,
        "heads": 2,
        "layers": 2,
        "d_ffn": 5,
    } | given
    lengths = Lengths(max_length, train_length)
    needs = sizes.pop("needs", Visibility.CAUSAL)
    shape = Shape(sizes.pop("vocabulary"), sizes.pop("columns"), lengths, answering, needs)
    return MODELS[kind].bind(tuple(dict(model_args).items()), pos=pos, **sizes).build(shape)


def noise(model):
    return np.random.default_rng(0).normal(0, 0.5, layout_of(model).size).astype(np.float32)


def network(lang, params=None, engine="auto", **settings):
    """Has random weights, or those that a function makes of a tree of zeros."""
    resolved = experiment(lang, **settings)
    model = resolved.module()
    flat = noise(model)
    if params:
        params(tree := layout_of(model).to_tree(np.zeros_like(flat)))
        flat = np.asarray(layout_of(model).to_flat(tree), np.float32)
    return Network(resolved.task, model, flat, engine)
