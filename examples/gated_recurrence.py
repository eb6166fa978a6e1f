"""Builds a new recurrent model from `jflt.ops.linear_recurrence`, and benchmarks it.

The model is gated linear attention whose gates lie in [-1, 1], and not in [0, 1]. A negative gate
flips the sign of a row of the state, so the model can track parity by flipping at each 1. Run it
with

    python examples/gated_recurrence.py
"""

from typing import Any

import flax.linen as nn
import jax

import jflt


class SignedGates(nn.Module):
    """A stack of layers, each with a gated recurrence and then a feed-forward network.

    Each head keeps a matrix S as its state. At every position it computes

        S = gate * S + outer((1 - |gate|) * k, v)
        read = q @ S
    """

    vocabulary: int  # jflt fills in these four fields.
    columns: int  # This is the number of outputs.
    d_model: int
    layers: int
    head_size: int = 8  # You can set any other field, as with model_args="head_size=4".

    @nn.compact
    def __call__(self, tokens: jax.Array, lengths: jax.Array, *, train: bool) -> jax.Array:
        heads = max(1, self.d_model // self.head_size)
        x = nn.Embed(self.vocabulary, self.d_model)(tokens)
        for _ in range(self.layers):
            u = nn.RMSNorm()(x)
            q, k, v, gate = (nn.DenseGeneral((heads, self.head_size))(u) for _ in range(4))
            gate = nn.tanh(2 * gate)
            read = jflt.ops.linear_recurrence(q, (1 - abs(gate)) * k, v, decay=gate)
            x += nn.DenseGeneral(self.d_model, axis=(-2, -1))(nn.RMSNorm()(read))
            x += nn.Dense(self.d_model)(nn.gelu(nn.Dense(2 * self.d_model)(nn.RMSNorm()(x))))
        return nn.Dense(self.columns)(nn.RMSNorm()(x))


def main(tasks: str = "parity,dyck-2", **options: Any) -> None:
    """Trains the model on these tasks, and prints its outcomes beside the stored baselines'."""
    report = jflt.bench(SignedGates, tasks=tasks, **options)
    for row in report["rows"]:
        print(f"{row['lang']:16} {row['model']:32} {row['outcome']}")


if __name__ == "__main__":
    main()
