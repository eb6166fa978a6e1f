"""One new part of each kind, written as BUILD.md says, outside the package."""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

from jflt.languages.catalogue import CATALOGUE
from jflt.languages.language import Defaults, Language
from jflt.languages.machine import Dfa
from jflt.models.attention.base import Attention
from jflt.models.catalogue import MODELS
from jflt.models.families import NO_ATTENTION, RecurrentSpec, TransformerSpec, WholeSpec
from jflt.models.layers.dense import Dense
from jflt.models.layers.initializers import PYTORCH_LINEAR, constant
from jflt.models.model import Model
from jflt.models.options import length
from jflt.models.positions.base import Products, Scheme, dot_scores, key_distances
from jflt.models.positions.catalogue import POSITIONS, SchemeSpec
from jflt.models.recurrent.base import Layer, unroll
from jflt.tasks.catalogue import TASKS
from jflt.tasks.objectives import DEFAULT_LOSS, Outputs, Sigmoids, Softmax
from jflt.tasks.rows import Vocabulary
from jflt.tasks.task import Task


class Echo(Task):
    """After each symbol, name the one before it. After the first, no column is on."""

    name = "echo"

    @classmethod
    def create(cls, language, settings):
        vocabulary = Vocabulary.of(language.alphabet, settings.bos)
        outputs = Outputs(language.alphabet, Sigmoids(settings.loss or DEFAULT_LOSS))
        return cls(language, vocabulary, outputs)

    def targets_of(self, words):
        targets = []
        for word in words:
            rows = np.zeros((len(word), len(self.outputs.names)), np.uint8)
            for position in range(1, len(word)):
                rows[position, word[position - 1]] = 1
            targets.append(rows)
        return np.concatenate(targets)


class First(Task):
    """After each symbol, name the string's first symbol. One is right, so this has a softmax."""

    name = "first-symbol"

    @classmethod
    def create(cls, language, settings):
        vocabulary = Vocabulary.of(language.alphabet, settings.bos)
        return cls(language, vocabulary, Outputs(language.alphabet, Softmax()))

    def targets_of(self, words):
        firsts = [word[0] for word in words for _ in word]
        return np.eye(len(self.outputs.names), dtype=np.uint8)[firsts]


class Window(Model):
    """A whole model, which sees only the last `reach` tokens. It may use any Flax layers."""

    d_model: int
    reach: int

    @nn.compact
    def __call__(self, tokens, lengths, *, train):
        x = nn.Embed(self.vocabulary, self.d_model)(tokens)
        return nn.Conv(self.columns, (self.reach,), padding="CAUSAL")(x)


class LeakyLayer(Layer):
    """A recurrent layer, which keeps a moving average at a rate that depends on the input."""

    uses_cache: ClassVar[bool] = True

    @nn.compact
    def __call__(self, x):  # [features, batch, time]
        projected = Dense(2 * self.width, PYTORCH_LINEAR, name="input")(x)

        def step(hidden, inputs):  # They are [width, batch] and [2 * width, batch].
            rate, value = jnp.split(inputs, 2)
            return hidden + nn.sigmoid(rate) * (value - hidden)

        hidden = unroll(self, step, jnp.zeros((self.width, x.shape[1])), projected)
        self.sow("intermediates", "hidden", hidden)  # for `Run.activations` and the probes
        return hidden


class SlidingAttention(Attention):
    """A kind of attention, in which a query sees only the last `window` positions."""

    window: int
    uses_cache: ClassVar[bool] = True

    def attend(self, x, lengths):
        def reach(query):  # The first key that it sees, and the one after its last.
            return jnp.maximum(query + 1 - self.window, 0), query + 1

        return self.attend_within(x, x, reach)


class Ramp(Scheme):
    """A positional scheme that changes the input: it adds the position modulo `period`."""

    period: int

    def on_input(self, x, train):  # [features, batch, time]
        return x + (jnp.arange(x.shape[-1]) % self.period)[None, None]


class LogDistance(Scheme):
    """A positional scheme that changes attention: a score falls with the log of the distance."""

    @nn.compact
    def in_attention(self, heads, size, time, causal):
        # Each head learns its slope. The last argument is the fan-in, which an initializer needs.
        slopes = self.param("slopes", constant(1.0), (heads, 1, 1, 1), 1)

        def score(queries, keys, first):
            distances = jnp.abs(key_distances(first, queries.shape[-1], time))
            # Attention divides the scores by the root of `size`, which a bias must make up for.
            bias = size**0.5 * slopes * jnp.log1p(distances)[None, None]
            return dot_scores(queries, keys, first) - bias

        return Products(score)


NO_BB = Language(
    "no-bb", "no bb", Dfa("ab", {0: {"a": 0, "b": 1}, 1: {"a": 0}}, {0, 1}), Defaults()
)

ONE_LAYER = NO_ATTENTION | {"layers": 1}

TASKS.register(Echo)
TASKS.register(First)
MODELS.register(WholeSpec("window", "tests.toys:Window", (length("reach", 1),), ONE_LAYER))
MODELS.register(RecurrentSpec("leaky", "tests.toys:LeakyLayer"))
MODELS.register(TransformerSpec("sliding", "tests.toys:SlidingAttention", (length("window", 2),)))
POSITIONS.register(SchemeSpec("ramp", "tests.toys:Ramp", (length("period", 2),)))
POSITIONS.register(SchemeSpec("log", "tests.toys:LogDistance", in_attention=True))
CATALOGUE.register(NO_BB)
