"""The temporal convolutional network of Bai et al. (2018)."""

from typing import Any, ClassVar

import flax.linen as nn
from jaxtyping import Array

from jflt.models.layers.convolution import (
    Convolution,
)
from jflt.models.layers.dense import Dense, Features
from jflt.models.layers.initializers import PYTORCH_LINEAR
from jflt.models.recurrent.base import Layer, Recurrent


class TemporalBlock(Layer):
    """Two dilated causal convolutions around a residual, without the authors' weight norm."""

    kernel_size: int
    dilation: int
    uses_cache: ClassVar[bool] = True

    @nn.compact
    def __call__(self, x: Features) -> Features:
        if self.dilation == 1:  # The first block reads one-hot tokens.
            x = Dense(self.width, PYTORCH_LINEAR, name="input")(x)
        y, sizes = x, (self.kernel_size, self.width, PYTORCH_LINEAR, self.dilation)
        for name in ("first", "second"):
            y = nn.relu(Convolution(*sizes, name=name)(y))
        output = nn.relu(x + y)
        self.sow("intermediates", "output", output)
        return output


class TemporalNetwork(Recurrent):
    def layer_fields(self, number: int, tokens: Array, lengths: Array) -> dict[str, Any]:
        return {"dilation": 2**number}
