"""The class that a block subclasses, and the model that stacks such blocks.

A block needs only `mix`, the sublayer that looks at earlier positions. This one is linear attention
with a learned decay for each head:

    class DecayingBlock(Block):
        heads: int

        def mix(self, u):
            sizes = self.d_model, self.d_model, self.d_model, self.heads
            parts = linear_parts(u, "input", sizes, normal(0.02))
            q, k, v, gate = (split_heads(part, self.heads) for part in parts)
            read = recurrence(self, q, k, v, decay=nn.sigmoid(gate))
            return linear(merge_heads(read), "out", self.d_model, normal(0.02))

A `ModernRnnSpec` in `models/catalogue.py` gives it a name for `--model`. It decodes with a cache as
long as it reaches earlier positions only through the functions of `across_time.py`.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jflt.models import caching
from jflt.models.activations import current_editor, expose
from jflt.models.layers.dense import EXACT
from jflt.models.layers.initializers import Initializer, constant, normal
from jflt.models.model import Model, Part, Stepper
from jflt.models.modern_rnns.layers import Norm, Stream, linear

# Up to this many tokens, a product with one-hot rows is cheaper than a lookup, whose gradient is a
# scatter.
_WIDEST_ONE_HOT = 128


class Block(nn.Module):
    """One layer of a `ModernRnn`.

        x = x + mix(norm(x))
        x = x + feed_forward(norm(x))    # only if the model has a `d_ffn`

    A subclass's further fields are filled in by name, from `heads` and the model's options.

    Attributes:
        d_model: The width of the residual stream.
        d_ffn: The hidden width of the feed-forward network, or None if there is none.
        layers: The number of blocks in the model.
        number: This block's place among them, counted from 0.
    """

    d_model: int
    d_ffn: int | None
    layers: int
    number: int

    @nn.compact
    def __call__(self, x: Stream) -> Stream:
        x = self.before_mixing(x)
        return self.finish(x, self.mix(self.norm("norm1")(x)))

    def before_mixing(self, x: Stream) -> Stream:
        """Returns the residual stream as the first sublayer finds it. A subclass may change it."""
        return x

    def mix(self, u: Stream) -> Stream:
        """Maps the normalised stream to what is added to the stream, without looking ahead."""
        raise NotImplementedError

    def feed_forward(self, u: Stream, hidden: int) -> Stream:
        """Does the same within each position. Only a block that has a `d_ffn` defines it."""
        raise NotImplementedError

    def finish(self, x: Stream, mixed: Stream) -> Stream:
        """Adds the result of `mix` to the stream, and then that of any feed-forward network."""
        x += self.show("attention_output", mixed)
        if self.d_ffn:
            x += self.feed_forward(self.norm("norm2")(x), self.d_ffn)
        return self.show("output", x)

    @nn.nowrap
    def show(self, name: str, x: Float[Array, "batch time ..."], is_state: bool = False) -> Array:
        """Offers an activation to `Run.activations`, and returns it as any patch leaves it.

        A recurrence's state cannot be patched, because the later steps have already been taken.
        """
        if not self.is_mutable_collection("intermediates") and not current_editor():
            return x
        by_feature = jnp.moveaxis(x.reshape(*x.shape[:2], -1), -1, 0)
        if is_state:
            self.sow("intermediates", name, by_feature)
            return x
        return jnp.moveaxis(expose(self, name, by_feature), 0, -1).reshape(x.shape)

    @property
    def depth(self) -> float:
        """How deep the block lies: 0 if it is the first or the only one, and 1 for the last."""
        return self.number / max(1, self.layers - 1)

    @staticmethod
    def norm(name: str) -> nn.Module:
        """Makes the norm that comes before each sublayer, and before the readout."""
        return Norm(1e-5, name=name)

    @staticmethod
    def embedding_init(d_model: int) -> Initializer:
        """Says how the model's embedding starts."""
        return normal(0.02)

    @staticmethod
    def readout_init(d_model: int) -> Initializer:
        """Says how the kernel of the model's readout starts."""
        return normal(0.02)


class ModernRnn(Model):
    """An embedding, a stack of blocks, a norm and a readout.

    Attributes:
        d_model: The width of the embedding and of the residual stream.
        layers: The number of blocks.
        layer: The class of the blocks, with its sizes and options.
        readout_bias: Whether the readout has a bias. None means that it has not.
    """

    d_model: int
    layers: int
    layer: Part[Block]
    readout_bias: bool | None

    @property
    def offers_readout(self) -> bool:
        return True

    @property
    def has_fixed_state(self) -> bool:
        return True

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "batch time"], lengths: Int[Array, " batch"], *, train: bool
    ) -> Float[Array, "batch time columns"]:
        block = self.layer.module
        blocks = [self.layer(number=n, name=f"layer{n}") for n in range(self.layers)]
        x = block.norm("final_norm")(self.run_blocks(blocks, self._embed(tokens)))
        bias = constant(0.0) if self.readout_bias else None
        logits = linear(x, "readout", self.columns, block.readout_init(self.d_model), bias)
        self.offer_readout(jnp.moveaxis(x, -1, 0))
        return logits

    def run_blocks(self, blocks: list[Any], x: Stream) -> Stream:
        """Passes the embedded tokens through the blocks in turn."""
        for block in blocks:
            x = block(x)
        return x

    def _embed(self, tokens: Int[Array, "batch time"]) -> Stream:
        initializer = self.layer.module.embedding_init(self.d_model)
        table = self.param("embed", initializer, (self.vocabulary, self.d_model), self.d_model)
        if self.vocabulary > _WIDEST_ONE_HOT:
            return jnp.asarray(table)[tokens]
        one_hot = jax.nn.one_hot(tokens, self.vocabulary, dtype=table.dtype)
        return jnp.tensordot(one_hot, table, 1, precision=EXACT)

    @nn.nowrap
    def stepper(self, variables: Any, tokens: Array) -> Stepper:
        return caching.stepper_of(self, variables, *tokens.shape)
