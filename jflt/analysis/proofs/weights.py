"""A network's weights as the proofs read them."""

from typing import Any, TypeVar

import jax
import numpy as np

from jflt.training.network import Network

Values = TypeVar("Values", bound=Any)  # They are `Ranges`, `Balls` or `Points`.
Weights = dict[str, Any]


def weights_of(network: Network) -> Weights:
    """Gives them in float64, without any outputs that serve training alone."""
    tree, columns = network.tree(), len(network.task.outputs.names)
    tree["readout"] = {name: own[..., :columns] for name, own in tree["readout"].items()}
    return jax.tree.map(lambda array: np.asarray(array, float), tree)


def dense(x: Values, weights: Weights, summands: int = 0) -> Values:
    kernel = weights["kernel"]
    return x.linear(kernel, weights.get("bias", np.zeros(kernel.shape[1])), summands)
