"""Plain vectors with the methods of `Ranges`, for searches that need no bound."""

from collections.abc import Sequence

import numpy as np

from jflt.analysis.proofs.ranges import NORM_EPSILON


class Points:
    __slots__ = ("values",)

    def __init__(self, values: np.ndarray) -> None:
        self.values = values  # [features, points]

    @classmethod
    def exactly(cls, values: np.ndarray) -> "Points":
        return cls(values)

    @classmethod
    def joined(cls, parts: Sequence["Points"]) -> "Points":
        return cls(np.concatenate([part.values for part in parts]))

    def split(self, parts: int) -> list["Points"]:
        return list(map(Points, self.values.reshape(parts, -1, self.values.shape[1])))

    def within(self, low: float, high: float) -> "Points":
        return self

    def linear(self, kernel: np.ndarray, bias: np.ndarray, summands: int = 0) -> "Points":
        return Points(kernel.T @ self.values + bias[:, None])

    def rounded(self, times: int) -> "Points":
        return self

    def __add__(self, other: "Points") -> "Points":
        return Points(self.values + other.values)

    def __mul__(self, other: "Points") -> "Points":
        return Points(self.values * other.values)

    def scaled(self, factor: float, shift: float = 0.0) -> "Points":
        return Points(factor * self.values + shift)

    def blend(self, a: "Points", b: "Points") -> "Points":
        return Points(b.values + self.values * (a.values - b.values))

    def tanh(self) -> "Points":
        return Points(np.tanh(self.values))

    def sigmoid(self) -> "Points":
        return Points(1 / (1 + np.exp(-self.values)))

    def norm(self, scale: np.ndarray, bias: np.ndarray) -> "Points":
        centred = self.values - self.values.mean(axis=0)
        standard = centred / np.sqrt((centred * centred).mean(axis=0) + NORM_EPSILON)
        return Points(standard * scale[:, None] + bias[:, None])
