"""The training, validation and test strings of a run."""

import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Iterable, Sequence
from random import Random
from typing import Any

import numpy as np

from jflt import memory
from jflt.config import Config
from jflt.data.negatives import with_non_members
from jflt.languages.machine import Word
from jflt.parsing import Window


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    name: str
    role: str  # train, validation or test
    window: Window
    symbols: np.ndarray  # every string's alphabet indices, end to end
    lengths: np.ndarray
    topped_up: int = 0  # strings drawn uniformly after the paper's sampler ran dry
    targets: np.ndarray | None = None  # a file's own labels, in place of the machine's

    @classmethod
    def of(cls, name: str, role: str, window: Window, words: list[Word], **more: Any) -> "Split":
        symbols = np.fromiter(itertools.chain.from_iterable(words), np.int32)
        return cls(name, role, window, symbols, np.array(list(map(len, words)), np.int32), **more)

    @functools.cached_property
    def words(self) -> list[Word]:
        symbols = self.symbols.tolist()
        ends = itertools.accumulate(self.lengths.tolist(), initial=0)
        return [tuple(symbols[start:end]) for start, end in itertools.pairwise(ends)]


def draw_splits(config: Config, train_only: bool = False) -> list[Split]:
    """Train, validation, then the bins; each avoids the earlier ones as far as it can."""
    assert config.train_lengths and config.train_size and config.test_size and config.bins
    window = config.train_lengths
    plan = [("train", "train", window, config.train_size)]
    if train_only:
        return _draw(config, plan, ())
    plan += [("validation", "validation", window, config.test_size)]
    return _draw(config, plan + _bin_plan(config.bins, config.test_size), ())


def draw_bins(config: Config, seen: Sequence[Split]) -> list[Split]:
    """The bins of `config` alone, avoiding the strings in `seen`."""
    assert config.test_size and config.bins
    return _draw(config, _bin_plan(config.bins, config.test_size), seen)


_Plan = list[tuple[str, str, Window, int]]


def _bin_plan(bins: Iterable[Window], size: int) -> _Plan:
    return [(f"bin{index}", "test", window, size) for index, window in enumerate(bins)]


def _draw(config: Config, plan: _Plan, seen: Sequence[Split]) -> list[Split]:
    lang, classifies = config.language, config.task == "classify"
    strings, longest = sum(size for *_, size in plan), max(window[1] for _, _, window, _ in plan)
    # As Python tuples, then as padded tokens, weights and targets with their working copies.
    bytes_per_symbol = 48 + 4 * (
        len(lang._minimal.states) if config.task == "state" else len(lang.alphabet)
    )
    memory.require(
        f"{strings:,} strings of up to {longest:,} symbols", strings * longest * bytes_per_symbol
    )
    samplers = [lang._sampler(window, config.sampler) for _, _, window, _ in plan]

    taken = {word for split in seen for word in split.words}
    splits = []
    for (name, role, window, size), sampler in zip(plan, samplers, strict=True):
        # A generator for each split keeps the training strings the same when the bins change.
        rng = Random(f"{config.data_seed} {name}")
        # Recognition is trained on the empty string too, whether or not it is a member.
        words: list[Word] = [()] * (classifies and role == "train" and window[0] == 0)
        members = -((len(words) - size) // 2) if classifies else size
        taken.update(words)
        if role == "train":
            sample = sampler.with_repeats_if_few(members, rng, avoid=taken)
        else:
            sample = sampler.distinct(members, rng, avoid=taken)
        words += (
            with_non_members(lang, sample.words, window, rng, taken) if classifies else sample.words
        )
        if classifies:
            del words[size:]
            rng.shuffle(words)
        taken.update(words)
        splits.append(Split.of(name, role, window, words, topped_up=sample.topped_up))
    return splits


def describe(splits: Iterable[Split]) -> list[dict[str, Any]]:
    """Each split's size, and how many of its strings an earlier split has too."""
    records = []
    earlier: set[Word] = set()
    for split in splits:
        distinct = set(split.words)
        records.append(
            {
                "name": split.name,
                "role": split.role,
                "lengths": list(split.window),
                "strings": len(split.words),
                "distinct": len(distinct),
                "shared": len(distinct & earlier),
                "topped_up": split.topped_up,
            }
        )
        earlier |= distinct
    return records


def digest(splits: Iterable[Split]) -> str:
    """A fingerprint of the strings, in their order."""
    sha = hashlib.sha256()
    for split in splits:
        sha.update(f"{split.name} {len(split.lengths)}".encode())
        sha.update(split.lengths.astype("<i4").tobytes() + split.symbols.astype("<i4").tobytes())
        sha.update(b"" if split.targets is None else split.targets.tobytes())
    return sha.hexdigest()


def to_arrays(splits: Iterable[Split]) -> dict[str, np.ndarray]:
    arrays = {}
    for split in splits:
        arrays[f"{split.name}.symbols"] = split.symbols.astype(
            np.min_scalar_type(split.symbols.max(initial=0))
        )
        arrays[f"{split.name}.lengths"] = split.lengths
        if split.targets is not None:
            arrays[f"{split.name}.targets"] = split.targets
    return arrays


def from_arrays(records: Iterable[dict[str, Any]], arrays: dict[str, np.ndarray]) -> list[Split]:
    """Undoes `describe` and `to_arrays`."""
    return [
        Split(
            record["name"],
            record["role"],
            tuple(record["lengths"]),
            arrays[f"{record['name']}.symbols"].astype(np.int32),
            arrays[f"{record['name']}.lengths"],
            record["topped_up"],
            arrays.get(f"{record['name']}.targets"),
        )
        for record in records
    ]
