"""Users' modules on transductions: the field `separator`, and the check for seeing the answer."""

import dataclasses

import flax.linen as nn
import jax.numpy as jnp
import pytest

from jflt import UsageError
from jflt.models.catalogue import find_model
from jflt.models.spec import Lengths, Shape
from jflt.tasks.rows import Visibility
from tests.building import COPYING

GENERATE = Shape(3, 2, Lengths(16, 16), COPYING)
SLOTS = GENERATE._replace(answering=dataclasses.replace(COPYING, is_fed_back=False))
LANGUAGE = GENERATE._replace(answering=None)


class PrefixMean(nn.Module):
    """Each position takes the mean of the whole input and of the answer so far, but for a flaw."""

    vocabulary: int
    columns: int
    separator: int
    flaw: str = ""

    @nn.compact
    def __call__(self, tokens, lengths, *, train):
        places, is_separator = jnp.arange(tokens.shape[1])[None], tokens == self.separator
        input_end = jnp.argmax(is_separator, axis=1)[:, None]
        last_seen = {
            "prefix one too long": jnp.maximum(places, input_end + 1),
            "unmasked": jnp.broadcast_to(lengths[:, None] - 1, tokens.shape),
        }.get(self.flaw, jnp.maximum(places, input_end))
        seen = places[None] <= last_seen[..., None]
        x = seen @ nn.Embed(self.vocabulary, 4)(tokens) / seen.sum(axis=-1, keepdims=True)
        if self.flaw == "length":
            x += lengths[:, None, None]
        if self.flaw == "needs a separator":
            x /= is_separator.any(axis=1)[:, None, None]
        return nn.Dense(self.columns)(x)


class WithDefault(PrefixMean):
    separator: int = 0


class WithText(PrefixMean):
    separator: str = ","


def bound(module, **args):
    spec = find_model(module)
    sizes = {"pos": "none", "d_model": 4, "heads": 1, "layers": 1, "d_ffn": None}
    return spec.bind(spec.checked_args(tuple(args.items()), "none", {}), **sizes)


def verify(shape, needs, **args):
    model = bound(PrefixMean, **args)
    model.spec.verify(shape, model, needs)


def test_a_model_may_see_the_whole_input_of_a_transduction_and_of_nothing_else():
    verify(GENERATE, Visibility.GENERATION)
    with pytest.raises(UsageError, match="is not causal: "):
        verify(LANGUAGE, Visibility.CAUSAL, separator=2)


def test_an_unmasked_model_may_fill_slots():
    verify(SLOTS, Visibility.SLOTS, flaw="unmasked")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flaw", "message"),
    [
        ("unmasked", "it would see the answer.*--answer=slots"),
        ("prefix one too long", r"it would see the answer\."),
        ("length", "it would see the answer's length"),
        ("needs a separator", "not finite for a row without a separator"),
    ],
)
def test_a_model_that_cannot_generate_is_refused(flaw, message):
    with pytest.raises(UsageError, match=message):
        verify(GENERATE, Visibility.GENERATION, flaw=flaw)


def test_only_a_transduction_fills_in_the_separator():
    def given(module, shape, **args):
        return dict(bound(module, **args).build(shape).arguments).get("separator")

    assert given(PrefixMean, GENERATE) == given(WithDefault, SLOTS) == 2
    assert given(WithDefault, LANGUAGE) is given(WithText, GENERATE) is None
    assert given(PrefixMean, LANGUAGE, separator=1) == 1
    with pytest.raises(UsageError, match="needs a value for separator"):
        given(PrefixMean, LANGUAGE)
    with pytest.raises(UsageError, match="set by the task, to 2"):
        given(PrefixMean, GENERATE, separator=1)
