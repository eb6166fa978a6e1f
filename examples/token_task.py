"""Defines a task by a function, and compares two architectures on it.

    python examples/token_task.py

The task is to name, at each position, the token that came three positions earlier. Both models
train on strings of up to 16 tokens, and are tested on up to 64.
"""

import numpy as np

import jflt

VOCABULARY = 4
DELAY = 3


def sample(rng: np.random.Generator, length: int) -> tuple[np.ndarray, list[int]]:
    """Draws the tokens and the targets of one example.

    The first three positions have no token that far back. They get the target -100, which marks a
    position that is neither trained on nor scored.
    """
    tokens = rng.integers(VOCABULARY, size=length)
    return tokens, [-100] * DELAY + list(tokens[:-DELAY])


task = jflt.token_task(sample, vocabulary=VOCABULARY, outputs=VOCABULARY, name="delay")


def main(out: str = "sweeps/delay", steps: int = 2000) -> None:
    """Trains both models, and prints the share of strings that each gets right, by length."""
    jflt.sweep(
        out=out,
        lang=task,
        model=["lstm", "transformer"],  # A list gives a setting several values.
        pos="sin",  # The LSTM ignores this.
        steps=steps,
        train_lengths="4-16",
        bins="4-16,17-32,33-64",
        test_size=200,
    )
    for row in jflt.table(out):
        print(f"{row['model']:12} lengths {row['lengths']}: {row['selected']:.1%}")


if __name__ == "__main__":
    main()
