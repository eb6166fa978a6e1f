"""Looks for the machine's counters and states in a network's activations."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
from scipy import optimize, special

from jflt._base.parsing import Record
from jflt.languages.machine import Dfa, Word
from jflt.training.network import Network

_Probe = Callable[[np.ndarray, np.ndarray, np.ndarray], float | None]

_PAIRS_AT_ONCE = 2_000_000  # of positions, in one head's attention weights
_RIDGE = 1e-4


def probe_network(
    network: Network, untrained: Network, words: Sequence[Word]
) -> dict[str, list[Record]]:
    """Linear probes are fitted on every second word, and scored on the others."""
    trained, baseline = _Observed.of(network, words), _Observed.of(untrained, words)
    machine = network.task.language.machine
    states = [state for word in words for state in machine.trace(word)]
    positions = (
        np.concatenate([np.arange(1, len(word) + 1) for word in words])
        + network.task.vocabulary.bos
    )
    held_out = np.repeat(np.arange(len(words)) % 2 == 1, [len(word) for word in words])
    counters = np.array([machine.counters(state) for state in states], float).T
    targets: list[tuple[Record, np.ndarray]] = [
        ({"target": name, "counter": index}, values)
        for index, counter in enumerate(counters)
        for name, values in (("counter/position", counter / positions), ("counter", counter))
    ]

    linear: list[tuple[Record, _Probe, np.ndarray]] = [
        (about | {"metric": "r2"}, _explained_variance, values) for about, values in targets
    ]
    if isinstance(machine, Dfa):
        about = {"target": "state", "counter": None, "metric": "accuracy"}
        linear.append((about, _classifier_accuracy, np.unique(states, return_inverse=True)[1]))
    return {
        "correlations": [
            {"activation": name, **about, **_best_coordinate(pearson(features, values))}
            for name, features in trained.features.items()
            for about, values in targets
        ],
        "linear": [
            {
                "activation": name,
                **about,
                "trained": fit(features, values, held_out),
                "untrained": fit(baseline.features[name], values, held_out),
            }
            for name, features in trained.features.items()
            for about, fit, values in (linear if held_out.any() else ())
        ],
        "uniformity": [
            {"activation": name, "head": head, "distance": float(now), "untrained": float(before)}
            for name, distances in trained.distances.items()
            for head, (now, before) in enumerate(
                zip(distances, baseline.distances[name], strict=True)
            )
        ],
    }


def _best_coordinate(r: np.ndarray) -> Record:
    best = int(np.abs(r).argmax())
    return {"coordinate": best, "r": float(r[best]), "by_coordinate": r.tolist()}


@dataclasses.dataclass(frozen=True)
class _Observed:
    features: dict[str, np.ndarray]  # [positions of all words, width]
    distances: dict[str, np.ndarray]  # [heads]: attention's mean distance from uniform

    @classmethod
    def of(cls, network: Network, words: Sequence[Word]) -> "_Observed":
        longest = max(words, key=len)
        size = max(1, min(len(words), _PAIRS_AT_ONCE // len(longest) ** 2))
        features: dict[str, list[np.ndarray]] = {}
        distances: dict[str, list[np.ndarray]] = {}
        for first in range(0, len(words), size):
            some = words[first : first + size]
            filled = [*some, *[longest] * (size + 1 - len(some))]  # so that one shape is compiled
            for named in network.activations(filled)[: len(some)]:
                for name, array in named.items():
                    if array.ndim == 3:
                        distances.setdefault(name, []).append(
                            distance_from_uniform(array)[:, network.task.vocabulary.bos :].T
                        )
                    elif not name.endswith("/values"):
                        features.setdefault(name, []).append(array[network.task.vocabulary.bos :])
        return cls(
            {name: np.concatenate(parts).astype(float) for name, parts in features.items()},
            {name: np.concatenate(parts).mean(axis=0) for name, parts in distances.items()},
        )


def visible_keys(weights: np.ndarray) -> np.ndarray:
    """Gives [queries, keys]. Attention that never looks ahead is taken to be causal."""
    return np.tri(weights.shape[-1], dtype=bool) | np.triu(weights, 1).any()


def distance_from_uniform(weights: np.ndarray) -> np.ndarray:
    """Gives [heads, queries]: total variation, from 0 for uniform towards 1 for a single key."""
    visible = visible_keys(weights).astype(np.float32)
    return np.abs(weights - visible / visible.sum(axis=1, keepdims=True)).sum(axis=-1) / 2


def _standardized(x: np.ndarray, like: np.ndarray) -> np.ndarray:
    """A column that is constant but for float32's rounding becomes 0."""
    deviation = like.std(axis=0)
    varies = deviation > 1e-6 * np.abs(like).max(axis=0)
    return (x - like.mean(axis=0)) / np.where(varies, deviation, np.inf)


def pearson(features: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Correlates each column with `values`, giving 0 where either is constant."""
    return _standardized(values, values) @ _standardized(features, features) / len(values)


def _with_intercept(features: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    return np.column_stack([_standardized(features, features[~held_out]), np.ones(len(features))])


def _explained_variance(
    features: np.ndarray, values: np.ndarray, held_out: np.ndarray
) -> float | None:
    x = _with_intercept(features, held_out)
    fit, truth = x[~held_out], values[held_out]
    weights = np.linalg.solve(fit.T @ fit + _RIDGE * np.eye(x.shape[1]), fit.T @ values[~held_out])
    return (
        float(1 - np.mean((x[held_out] @ weights - truth) ** 2) / truth.var())
        if truth.var()
        else None
    )


def _classifier_accuracy(features: np.ndarray, labels: np.ndarray, held_out: np.ndarray) -> float:
    """Gives the held-out accuracy of multinomial logistic regression."""
    x, classes = _with_intercept(features, held_out), labels.max() + 1
    fit, one_hot = x[~held_out], np.eye(classes)[labels[~held_out]]

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = special.log_softmax(fit @ flat.reshape(-1, classes), axis=1)
        loss = -(one_hot * log_p).sum() / len(fit) + _RIDGE * flat @ flat / 2
        return loss, (fit.T @ (np.exp(log_p) - one_hot)).ravel() / len(fit) + _RIDGE * flat

    start = np.zeros(x.shape[1] * classes)
    found = optimize.minimize(
        loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": 100}
    )
    return float(
        np.mean((x[held_out] @ found.x.reshape(-1, classes)).argmax(axis=1) == labels[held_out])
    )
