"""Finds out which attention heads a trained Transformer needs, by removing one at a time.

    python examples/ablation.py [FOLDER]

It trains one layer with four heads on Dyck-1, the balanced strings of brackets. It then sets each
head's output to zero in turn, and scores the model again on the run's test strings.
"""

import sys
from collections.abc import Callable

import numpy as np

import jflt

HEADS = 4


def without(*heads: int) -> Callable[[np.ndarray], np.ndarray]:
    """Returns a function that sets the outputs of these heads to zero.

    jflt applies it to the activation `head_outputs`, whose last axis holds the features of the
    first head, then those of the second, and so on.
    """

    def zero(x: np.ndarray) -> np.ndarray:  # x is [batch, time, features].
        size = x.shape[-1] // HEADS
        for head in heads:
            x[:, :, head * size : (head + 1) * size] = 0
        return x

    return zero


def main(out: str = "runs/ablation") -> dict[str, float]:
    """Prints the accuracy under each ablation, and returns a dictionary of those accuracies."""
    config = jflt.Config(
        "dyck-1", d_model=16, heads=HEADS, layers=1, epochs=10, bins="2-50", test_size=200, out=out
    )
    run = jflt.train(config)

    ablations = {"nothing": without()}
    ablations |= {f"head {head}": without(head) for head in range(HEADS)}
    ablations["all heads"] = without(*range(HEADS))
    accuracies = {}
    for removed, function in ablations.items():
        (record,) = run.evaluate(patch={"layer0/head_outputs": function})
        accuracies[removed] = record["accuracy"]
        print(f"With {removed} removed, {record['accuracy']:.1%} of the strings are right.")
    return accuracies


if __name__ == "__main__":
    main(*sys.argv[1:])
