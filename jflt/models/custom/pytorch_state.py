"""Gives each member its own copy of what a PyTorch module holds beside its trained weights.

One instance of the module serves every member. A member's state is put into it for one pass, and
afterwards the instance is put back as it was built. So whatever the module holds is one of these:

- state, which each member stores. It changes in training, is drawn at random, or is small;
- a cache, which the module fills by itself and so fills again in every pass;
- a large constant, such as a causal mask, which the constructor builds and nobody stores.

PyTorch does not say which is which, so a few trial passes find out.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from flax.traverse_util import flatten_dict, unflatten_dict

from jflt.models.parameters import Layout

# A tensor of up to this many numbers is stored even if no trial changed it, as a later step may.
_SMALL = 1024
_INTERNAL = frozenset(vars(torch.nn.Module()))
_REGISTRIES = ("_parameters", "_buffers", "_non_persistent_buffers_set", "_modules")


class Trial(NamedTuple):
    """The inputs of one trial pass."""

    train: bool
    tokens: np.ndarray
    lengths: np.ndarray
    seed: int


class _Slot(NamedTuple):
    """A place where a module holds something: its buffers, its parameters or its attributes."""

    holder: Any
    key: str
    is_attribute: bool

    @property
    def value(self) -> Any:
        return self.holder[self.key]


class _Seen(NamedTuple):
    """A value at one moment. A tensor is copied, because it may then be changed in place."""

    value: Any
    copy: Any
    version: int

    @classmethod
    def of(cls, value: Any) -> "_Seen":
        if _is_tensor(value):
            return cls(value, value.detach().clone(), value._version)  # noqa: SLF001 (no other way)
        return cls(value, value.copy() if type(value) in (list, dict, set) else value, 0)

    def was_written(self, now: Any) -> bool:
        """Counts a write that left the same numbers too, as another step might write others."""
        if _is_tensor(self.value):
            is_same = now is self.value and now._version == self.version  # noqa: SLF001
            return not (is_same and _equal(self.copy, now))
        if type(self.value) in (list, dict, set):
            return now is not self.value or len(now) != len(self.copy)
        return now != self.value if _is_number(now) else now is not self.value


class ModuleState:
    """Knows which of a module's values are state, and swaps a member's in and out.

    Attributes:
        layout: The state's entries in float32 numbers, or None if the module has no state.
        as_built: The state of the instance that was given, as one vector.
        constants: The small tensors that are stored although no trial changed them.
        written: The names of what the trials changed.
        unkept: Those of them that are not stored.
        lost: The name of a supposed constant that a training step has changed, if there is one.
    """

    def __init__(
        self,
        module: torch.nn.Module,
        other: torch.nn.Module,
        trials: Sequence[Trial],
        run: Callable[[torch.nn.Module, Trial], Any],
    ) -> None:
        """`other` was built from another seed, and is used up by the trials that `run` makes."""
        self._module = module
        built = {name: slot.value for name, slot in _slots(module).items()}
        tried = _Findings(built, other, trials, run)
        self._types: dict[str, Any] = {}  # A tensor has its dtype here, and a number its class.
        self._aliases: dict[str, str] = {}  # One tensor may be held under several names.
        first_name: dict[int, str] = {}
        for name, value in built.items():
            if name in tried.counters:
                self._types[name], self._aliases[name] = tried.counters[name], name
            elif _is_tensor(value) and tried.is_state(name, value):
                self._aliases[name] = first_name.setdefault(id(value), name)
                self._types[self._aliases[name]] = value.dtype
        self._shapes = {name: np.shape(built[name]) for name in self._types}
        floats = {name: _as_floats(built[name]) for name in self._types}
        self.layout = Layout.of({n: own.shape for n, own in floats.items()}) if floats else None
        self.as_built = self.read(module)
        self.constants = {n: floats[n] for n in floats.keys() - tried.written - tried.random}
        self.written = tried.written
        self.unkept = sorted(tried.written - self._aliases.keys())
        self._caches = [name for name in self.unkept if _is_tensor(built.get(name))]
        self._watched = {
            name: _Seen.of(value)
            for name, value in built.items()
            if name not in self._aliases and name not in tried.written
            if _is_tensor(value) or _is_number(value)
        }
        self.lost: str | None = None

    def read(self, module: torch.nn.Module) -> np.ndarray:
        """Gives the state that an instance of the module holds now, as one float32 vector."""
        if self.layout is None:
            return np.zeros(0, np.float32)
        slots, floats = _slots(module), {}
        for name, shape in self.layout.shapes.items():
            value = _value(slots, name)
            found = _as_floats(value) if _is_tensor(value) or _is_number(value) else None
            if found is None or found.shape != shape:
                self.lost, found = name, np.zeros(shape, np.float32)
            floats[name] = found
        return self.layout.to_flat(unflatten_dict(floats, sep="/"))

    @contextlib.contextmanager
    def holding(self, state: np.ndarray, train: bool) -> Iterator[None]:
        """Lends the module a member's state. Nothing that happens inside outlasts the block."""
        saved = [(part, dict(vars(part))) for part in self._module.modules()]
        try:
            for part, attributes in saved:
                for key, value in attributes.items():
                    is_the_users = key in _REGISTRIES or key not in _INTERNAL
                    if is_the_users and type(value) in (list, dict, set):
                        vars(part)[key] = value.copy()
            slots, values = _slots(self._module), self._unpacked(state)
            for name, first in self._aliases.items():
                slots[name].holder[slots[name].key] = values[first]
            for name in self._caches:
                slots[name].holder[slots[name].key] = slots[name].value.detach().clone()
            yield
            self._check_constants(train)
        finally:
            for part, attributes in saved:
                vars(part).update(attributes)
                for key in vars(part).keys() - attributes.keys():
                    del vars(part)[key]

    def _unpacked(self, state: np.ndarray) -> dict[str, Any]:
        if self.layout is None:
            return {}
        floats = flatten_dict(self.layout.to_tree(state), sep="/")
        return {
            n: _from_floats(floats[n], kind, self._shapes[n]) for n, kind in self._types.items()
        }

    def _check_constants(self, train: bool) -> None:
        """Undoes changes to supposed constants, and notes one that training should have kept."""
        slots = _slots(self._module)
        now = {name: _value(slots, name) for name in self._watched}
        changed = [name for name, seen in self._watched.items() if not _equal(seen.copy, now[name])]
        # A table that has grown is a cache after all, and a number beside it is its length.
        has_grown = any(np.shape(now[n]) != np.shape(self._watched[n].copy) for n in changed)
        if changed and train and not has_grown:
            self.lost = changed[0]
        for name in changed:
            if _is_tensor(tensor := self._watched[name].value):
                tensor.data = self._watched[name].copy.clone()


class _Findings:
    """What the trial passes did to the values that a module holds."""

    def __init__(
        self,
        built: dict[str, Any],
        other: torch.nn.Module,
        trials: Sequence[Trial],
        run: Callable[[torch.nn.Module, Trial], Any],
    ) -> None:
        self.written: set[str] = set()
        self._in_training: set[str] = set()
        self._unfit: set[str] = set()  # These have no fixed shape, or follow from the weights.
        self.counters: dict[str, type] = {}
        now = self._look(other, built)
        self.random = {n for n, v in built.items() if _is_tensor(v) and not _equal(v, now.get(n))}
        for trial in trials:
            before = {name: _Seen.of(value) for name, value in now.items()}
            # The checks before training meet the same error, and report it with its inputs.
            with contextlib.suppress(Exception):
                run(other, trial)
            now = self._look(other, built)
            written = {n for n in now if n not in before or before[n].was_written(now[n])}
            self.written |= written
            self._in_training |= written if trial.train else set()
            # The last trial is as wide as the one before, so it changes no cache's length.
            self.counters = {
                n: type(now[n]) for n in written if _is_number(now[n]) and _is_number(built.get(n))
            }

    def is_state(self, name: str, tensor: torch.Tensor) -> bool:
        if name in self._unfit or not tensor.numel():
            return False
        if name in self._in_training or name in self.random:
            return True
        return name not in self.written and tensor.numel() <= _SMALL

    def _look(self, module: torch.nn.Module, built: dict[str, Any]) -> dict[str, Any]:
        slots = _slots(module)
        for name, first in built.items():
            if _is_tensor(first):
                now = _value(slots, name)
                if not _same_kind(first, now) or (slots[name].is_attribute and now.requires_grad):
                    self._unfit.add(name)
        return {name: slot.value for name, slot in slots.items()}


def _slots(module: torch.nn.Module) -> dict[str, _Slot]:
    """Finds all that a module and its parts hold beside trained weights. Names have slashes."""
    found = {}
    for path, part in module.named_modules():
        prefix, attributes = f"{path.replace('.', '/')}/" if path else "", vars(part)
        for key in attributes:
            # An RNN keeps lists of its own weights, which it renews when they are swapped.
            if key not in _INTERNAL and not key.startswith("_flat_weight"):
                found[prefix + key] = _Slot(attributes, key, is_attribute=True)
        for key, weight in attributes["_parameters"].items():
            if weight is not None and not weight.requires_grad:
                found[prefix + key] = _Slot(attributes["_parameters"], key, is_attribute=False)
        for key, _ in attributes["_buffers"].items():  # In TorchScript, this cannot be iterated.
            found[prefix + key] = _Slot(attributes["_buffers"], key, is_attribute=False)
    return found


def _value(slots: dict[str, _Slot], name: str) -> Any:
    """Gives None for what the module has deleted."""
    return slots[name].value if name in slots else None


def _is_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.layout == torch.strided


def _is_number(value: Any) -> bool:
    return type(value) in (bool, int, float)


def _same_kind(tensor: torch.Tensor, other: Any) -> bool:
    return _is_tensor(other) and (other.shape, other.dtype) == (tensor.shape, tensor.dtype)


def _equal(one: Any, other: Any) -> bool:
    """Compares two tensors or two numbers. Here NaN equals NaN."""
    if not _is_tensor(one):
        return _is_number(other) and (one == other or bool(np.isnan([one, other]).all()))
    return _same_kind(one, other) and (
        torch.equal(one, other) or torch.allclose(one, other, rtol=0, atol=0, equal_nan=True)
    )


def _fits_in_a_float(dtype: torch.dtype) -> bool:
    return dtype == torch.float32 or dtype.itemsize <= 2


def _as_floats(value: Any) -> np.ndarray:
    """What float32 cannot hold is cut into pieces of 16 bits, along a new last axis."""
    tensor = value.detach() if _is_tensor(value) else torch.tensor(value, dtype=torch.float64)
    if _fits_in_a_float(tensor.dtype):
        return tensor.float().numpy().copy()
    flat = tensor.resolve_conj().reshape(-1).clone(memory_format=torch.contiguous_format)
    return flat.view(torch.uint16).float().reshape(*tensor.shape, -1).numpy()


def _from_floats(floats: np.ndarray, kind: Any, shape: Sequence[int]) -> Any:
    """Undoes `_as_floats`, for a tensor's dtype or a number's class."""
    if not isinstance(kind, torch.dtype):
        return kind(_from_floats(floats, torch.float64, ()).item())
    tensor = torch.tensor(floats)
    if _fits_in_a_float(kind):
        return tensor.to(kind)
    return tensor.reshape(-1).to(torch.uint16).view(kind).reshape(tuple(shape))
