"""The adapter for a custom module in PyTorch, which runs it inside JAX's programs.

JAX cannot trace PyTorch, so the program calls back to Python, which JAX calls the *host*. The two
sides of that call are the two classes here. `TorchAdapter` is what JAX traces: it makes the
callbacks, and defines their gradient. `_Host` answers them with one instance of the module, into
which it puts a member's weights and state for each pass.

The forward pass of a training step keeps its autograd graph under a number, the *handle*. JAX hands
that to the backward pass, which takes the graph and frees it.
"""

import contextlib
import functools
import itertools
import threading
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax.experimental.buffer_callback import buffer_callback
from jaxtyping import Array

from jflt.models.custom.adapter import Adapter, by_feature, listed_no_decay
from jflt.models.custom.pytorch_state import ModuleState, Trial
from jflt.models.model import STATE
from jflt.models.parameters import Layout

# A pass swaps the module's weights and seeds PyTorch's one generator, so passes take turns.
_pass_lock = threading.Lock()


class _Pass(NamedTuple):
    """The result of one pass through the module.

    Attributes:
        logits: Its output, [batch, time, columns].
        leaves: The weights that it used, for which a gradient can be asked.
        state: The member's state after the pass.
    """

    logits: torch.Tensor
    leaves: list[torch.Tensor]
    state: np.ndarray


class _Host:
    """One instance of the module, which serves every member.

    Where a method takes `*inputs`, they are the arguments of `_pass` from `flat` to `seed`.

    Attributes:
        inner: The instance.
        layout: Where each trained parameter lies in a member's flat vector.
        no_decay: The names that the module's author has exempted from weight decay.
        state: What the instance holds beside its trained parameters.
    """

    def __init__(self, adapter: "TorchAdapter") -> None:
        self._build = functools.partial(adapter.module, **dict(adapter.arguments))
        self.inner = self._built(0)
        parameters = self.inner.named_parameters()
        trained = {name: weight for name, weight in parameters if weight.requires_grad}
        for weight in trained.values():
            if weight.dtype != torch.float32 or weight.device.type != "cpu":
                raise ValueError("its parameters must be float32, and on the CPU")
        shapes = {name.replace(".", "/"): weight.shape for name, weight in trained.items()}
        self.layout = Layout.of(shapes)
        self._names = [name.replace("/", ".") for name in self.layout.shapes]
        self._sizes = [trained[name].numel() for name in self._names]
        self.no_decay = _marked_no_decay(self.inner)
        self.state = ModuleState(self.inner, self._built(1), adapter.state_trials(), _plain_pass)
        self._graphs: dict[int, tuple[torch.Tensor, list[torch.Tensor]]] = {}
        self._handles = itertools.count()

    def initial(self, seed: Any) -> tuple[np.ndarray, np.ndarray]:
        """Returns the flat weights and the state that this seed builds."""
        module = self._built(int(seed))
        return self._weights_of(module), self.state.read(module)

    def forward(self, train: bool, *inputs: Any) -> tuple[np.ndarray, np.ndarray]:
        """Returns the logits and the new state, where no gradient will be asked for."""
        with torch.no_grad():
            done = self._pass(train, *inputs)
        return done.logits.numpy(), done.state

    def forward_and_keep(self, train: bool, *inputs: Any) -> tuple[Any, np.ndarray]:
        """Returns what `forward` does, and the handle under which the graph is kept."""
        handle = next(self._handles) % 2**31
        with torch.enable_grad():
            done = self._pass(train, *inputs)
        self._graphs[handle] = done.logits, done.leaves
        return (done.logits.detach().numpy(), done.state), np.array(handle, np.int32)

    def backward(self, handle: Any, cotangent: Any) -> np.ndarray:
        """Returns the gradient of the flat weights, given that of the logits of a kept pass."""
        logits, leaves = self._graphs.pop(int(handle))
        grads = torch.autograd.grad(
            logits, leaves, torch.from_numpy(cotangent), materialize_grads=True
        )
        return torch.cat([grad.reshape(-1) for grad in grads]).numpy()

    def outputs(self, *inputs: Any) -> dict[str, np.ndarray]:
        """Returns the output of each direct submodule, or the first if it returns several."""
        found: dict[str, np.ndarray] = {}

        def keep(name: str, submodule: Any, given: Any, output: Any) -> None:
            if isinstance(output, tuple):
                output = output[0]
            if isinstance(output, torch.Tensor):
                found[f"{name}/output"] = output.float().numpy().copy()

        with torch.no_grad():
            self._pass(False, *inputs, hook=keep)
        return found

    def both_ways(self, trials: Sequence[Trial]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields the logits of an instance that is left to itself, and those that a member gets."""
        plain, generator = self._built(0), torch.Generator().manual_seed(0)
        for name in self._names:  # A weight that starts at zero would hide what it multiplies.
            weight = plain.get_parameter(name).data
            weight += 0.1 * torch.randn(weight.shape, generator=generator)
        flat, first = self._weights_of(plain), self.state.read(plain)
        expected = [_plain_pass(plain, trial) for trial in trials]
        for _ in range(2):  # A second member would meet whatever the first has left behind.
            state = first
            for wanted, (train, *inputs) in zip(expected, trials, strict=True):
                with torch.set_grad_enabled(train):
                    logits, _, state = self._pass(train, flat.copy(), state, *inputs)
                yield wanted, logits.detach().numpy()

    def _weights_of(self, module: torch.nn.Module) -> np.ndarray:
        named = dict(module.named_parameters())
        return torch.cat([named[name].detach().reshape(-1) for name in self._names]).numpy()

    def _built(self, seed: int) -> torch.nn.Module:
        with _seeded(seed):
            return self._build()

    def _pass(
        self,
        train: bool,
        flat: Any,
        state: Any,
        tokens: Any,
        lengths: Any,
        seed: Any,
        *,
        hook: Any = None,
    ) -> _Pass:
        """Runs the module once, with one member's weights and state.

        Args:
            train: Whether this is a training step.
            flat: The member's parameters, as one vector.
            state: The member's state, as one vector.
            tokens: The batch, [batch, time].
            lengths: The number of tokens in each row.
            seed: The seed of the pass's random draws, such as dropout's.
            hook: A forward hook for the direct submodules, which is first given each one's name.
        """
        parts = zip(
            torch.from_numpy(flat).split(self._sizes), self.layout.shapes.values(), strict=True
        )
        leaves = [part.view(shape).requires_grad_() for part, shape in parts]
        weights = dict(zip(self._names, leaves, strict=True))
        inputs = torch.from_numpy(tokens).long(), torch.from_numpy(lengths).long()
        with _seeded(int(seed)), self.state.holding(state, train):
            children = self.inner.named_children() if hook else ()
            hooks = [
                child.register_forward_hook(functools.partial(hook, name))
                for name, child in children
            ]
            try:
                logits = torch.func.functional_call(
                    self.inner.train(train), weights, inputs, {"train": train}
                )
            finally:
                for registered in hooks:
                    registered.remove()
            return _Pass(logits.float(), leaves, self.state.read(self.inner) if train else state)


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Waits for any other pass to end, and seeds PyTorch's generator for this block alone."""
    with _pass_lock, torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        yield


def _plain_pass(module: torch.nn.Module, trial: Trial) -> np.ndarray:
    """Calls the module as a training loop in PyTorch would."""
    inputs = torch.from_numpy(trial.tokens).long(), torch.from_numpy(trial.lengths).long()
    with _seeded(trial.seed), torch.set_grad_enabled(trial.train):
        return module.train(trial.train)(*inputs, train=trial.train).detach().float().numpy()


def _marked_no_decay(module: torch.nn.Module) -> list[str]:
    """Reads the marks that Mamba, flash-linear-attention and S4 put on their parameters."""
    names = []
    for path, submodule in module.named_modules():
        names += listed_no_decay(submodule, [path] if path else [])
    for name, weight in module.named_parameters():
        owner = module.get_submodule(name.rpartition(".")[0])
        if weight.requires_grad and (
            getattr(weight, "_no_weight_decay", False)
            or getattr(weight, "_optim", {}).get("weight_decay") == 0
            or isinstance(owner, torch.nn.LayerNorm | torch.nn.RMSNorm)
        ):
            names.append(name)
    return names


@functools.lru_cache(maxsize=64)
def _host_of(adapter: "TorchAdapter") -> _Host:
    return _Host(adapter)


def _on_host(function: Any, shapes: Any, *arguments: Any) -> Any:
    """Calls a Python function on NumPy arrays from inside a JAX program.

    `jax.pure_callback` would do the same. But it copies on XLA's threads, and can wait forever
    where those are few.

    Args:
        function: Takes the arguments as NumPy arrays, and returns a tree of arrays.
        shapes: The shapes and types of that tree.
        *arguments: Its arguments, which may be traced.
    """

    def call(_: Any, outputs: Any, *buffers: Any) -> None:
        results = function(*(np.asarray(buffer).copy() for buffer in buffers))
        jax.tree.map(lambda output, result: np.copyto(np.asarray(output), result), outputs, results)

    return buffer_callback(call, shapes, vmap_method="sequential")(*map(jnp.asarray, arguments))


def _shaped(arrays: Any) -> Any:
    return jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, np.float32), arrays)


class TorchAdapter(Adapter):
    """Runs a subclass of `torch.nn.Module`."""

    calls_pytorch: ClassVar[bool] = True

    def _run(self, tokens: Array, lengths: Array, train: bool) -> Array:
        """Returns the logits, which PyTorch computes in a callback on the host.

        JAX cannot differentiate a callback, so a second one runs PyTorch's backward pass. If Flax
        is initialising, the module's fresh weights and state become the member's.
        """
        host = _host_of(self.clone(parent=None))
        flat_shape = jax.ShapeDtypeStruct((host.layout.size,), np.float32)
        if self.is_initializing():
            shapes = flat_shape, _shaped(host.state.as_built)
            first, state = _on_host(host.initial, shapes, jax.random.bits(self.make_rng("params")))
            for name, tree in host.layout.to_tree(first).items():
                self.put_variable("params", name, tree)
            if host.state.layout:
                self._keep_state(state)
        # A trial pass finds the shape, and lets a mistake surface here with its own message.
        shapes = _shaped(host.forward(train, *_blank_inputs(host, tokens)))

        @jax.custom_vjp
        def run(*inputs: Array) -> tuple[Array, Array]:
            return _on_host(functools.partial(host.forward, train), shapes, *inputs)

        def forward(*inputs: Array) -> tuple[tuple[Array, Array], Array]:
            with_handle = shapes, jax.ShapeDtypeStruct((), np.int32)
            return _on_host(functools.partial(host.forward_and_keep, train), with_handle, *inputs)

        def backward(handle: Array, cotangents: tuple[Array, Array]) -> tuple[Array | None, ...]:
            gradient = _on_host(host.backward, flat_shape, handle, cotangents[0])
            return gradient, None, None, None, None

        run.defvjp(forward, backward)
        seed = jax.random.bits(self.make_rng("dropout")) if train else jnp.uint32(0)
        logits, state = run(*_flat(host, self.variables), tokens, lengths, seed)
        if train and self._given_state() is not None:
            self._keep_state(state)
        return logits

    @nn.nowrap
    def state_trials(self) -> list[Trial]:
        """Returns the passes that find the module's state.

        The evaluations come first and fill any cache, so that training changes only state.
        """
        steps = [(tokens, lengths) for train, tokens, lengths in self._trial_inputs() if train]
        longest = np.zeros((1, self.longest_bin), np.int32), np.full(1, self.longest_bin)
        passes = [(False, *steps[0]), (False, *longest)] + [(True, *step) for step in steps]
        return [Trial(*inputs, seed) for seed, inputs in enumerate(passes)]

    @nn.nowrap
    def state_shapes(self) -> dict[str, tuple[int, ...]]:
        layout = _host_of(self).state.layout
        return layout.shapes if layout else {}

    @nn.nowrap
    def default_state(self) -> np.ndarray:
        return _host_of(self).state.as_built

    @nn.nowrap
    def constant_state(self) -> dict[str, np.ndarray]:
        return _host_of(self).state.constants

    @nn.nowrap
    def writes_buffers(self) -> bool:
        return bool(_host_of(self).state.written)

    @nn.nowrap
    def check_state(self) -> None:
        host = _host_of(self)
        trials = [Trial(*inputs, seed) for seed, inputs in enumerate(self._trial_inputs())]
        self._require_agreement(lambda: host.both_ways(trials), host.state.unstored)

    @nn.nowrap
    def require_state_kept(self) -> None:
        if name := _host_of(self).state.lost:
            raise self.refusal(
                f"changed {name.replace('/', '.')} in a way that it did not in its first steps, so "
                "jflt could not store the change. Make it a buffer whose shape never changes, and "
                "write to it in every training step, if only with add_(0)."
            )

    @nn.nowrap
    def _listed_no_decay(self) -> list[str]:
        return _host_of(self).no_decay

    @nn.nowrap
    def activations(self, variables: Any, tokens: Array, lengths: Array) -> dict[str, Array]:
        host = _host_of(self)
        inputs = *_flat(host, variables), tokens, lengths.clip(min=1), 0
        named = _on_host(host.outputs, _shaped(host.outputs(*_blank_inputs(host, tokens))), *inputs)
        return by_feature(named, tokens.shape)


def _flat(host: _Host, variables: Any) -> tuple[Array, Any]:
    """Returns the weights and the state that these variables hold, each as one vector."""
    state = variables.get(STATE, {}).get("packed", host.state.as_built)
    return host.layout.to_flat(dict(variables["params"])), state


def _blank_inputs(host: _Host, tokens: Array) -> tuple[Any, ...]:
    """Returns inputs of the same shape for a pass that only finds the shapes of the outputs."""
    rows, time = tokens.shape
    return *host.initial(0), np.zeros((rows, time), np.int32), np.full(rows, time), 0
