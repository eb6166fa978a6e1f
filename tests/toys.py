"""One new part of each kind, written as BUILD.md says, outside the package."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

from jflt.languages.catalogue import CATALOGUE
from jflt.languages.language import Defaults, Language
from jflt.languages.machine import Dfa
from jflt.models.catalogue import MODELS
from jflt.models.families import NO_ATTENTION, WholeSpec
from jflt.models.model import Model
from jflt.models.options import length
from jflt.models.positions.base import Scheme
from jflt.models.positions.catalogue import POSITIONS, SchemeSpec
from jflt.tasks.catalogue import TASKS
from jflt.tasks.objectives import DEFAULT_LOSS, Outputs, Sigmoids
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


class Window(Model):
    """Sees only the last few tokens."""

    d_model: int
    reach: int

    @nn.compact
    def __call__(self, tokens, lengths, *, train):
        x = nn.Embed(self.vocabulary, self.d_model)(tokens)
        return nn.Conv(self.columns, (self.reach,), padding="CAUSAL")(x)


class Ramp(Scheme):
    period: int

    def on_input(self, x, train):
        return x + (jnp.arange(x.shape[-1]) % self.period)[None, None]


NO_BB = Language(
    "no-bb", "no bb", Dfa("ab", {0: {"a": 0, "b": 1}, 1: {"a": 0}}, {0, 1}), Defaults()
)

ONE_LAYER = NO_ATTENTION | {"layers": 1}

TASKS.register(Echo)
MODELS.register(WholeSpec("window", "tests.toys:Window", (length("reach", 1),), ONE_LAYER))
POSITIONS.register(SchemeSpec("ramp", "tests.toys:Ramp", (length("period", 2),)))
CATALOGUE.register(NO_BB)
